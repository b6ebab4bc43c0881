"""Coefficients beside `gp(x, by=)`, against differences of predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
N = 120


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g, z = rng.choice(["a", "b", "c"], N), rng.normal(size=N)
    x = 6 * rng.beta(1 + (g == "b"), 1)  # so the groups' own rows would give other averages
    eta = np.sin(x) + (g == "b") * 0.4 * x + z * (0.2 * x - 0.3)
    y, k = eta + rng.normal(0, 0.3, N), rng.poisson(np.exp(eta))
    return pd.DataFrame({"x": x, "g": g, "z": z, "y": y, "k": k})


def average_change(fit, data, first, second):
    """Draws of the difference in η between two settings, averaged over the rows."""
    rows = fit.posterior.design.encode(pd.concat([data.assign(**first), data.assign(**second)]))
    eta, _ = fit.posterior.predictor_draws(rows, np.random.default_rng(1), 4000)
    return (eta[:, :N] - eta[:, N:]).mean(axis=1)


@pytest.mark.parametrize(
    ("response", "method", "solver"),
    [
        ("y", "mcmc", "auto"),
        ("y", "mcmc", "dense"),
        ("y", "reml", "auto"),
        ("y", "ml", "dense"),
        ("poisson(k)", "mcmc", "auto"),
        ("poisson(k)", "map", "dense"),
    ],
)
def test_a_coefficient_is_the_average_difference(data, response, method, solver):
    formula = f"{response} ~ g + z + gp(x, by=g) + gp(x, by=z)"
    fit = gpreg.fit(formula, data, method=method, solver=solver, draws=250, seed=0, n_jobs=1)
    for name, *settings in [("g[T.b]", {"g": "b"}, {"g": "a"}), ("z", {"z": 1.0}, {"z": 0.0})]:
        change = average_change(fit, data, *settings)
        sd = change.std()
        assert fit.params[name] == pytest.approx(np.median(change), abs=0.15 * sd)
        assert fit.bse[name] == pytest.approx(sd, rel=0.1)
        assert_allclose(fit.conf_int().loc[name], np.quantile(change, [0.025, 0.975]), atol=sd / 2)
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2, rtol=0.01)
    assert "averaged over" in " ".join(str(fit.summary()).split())

    change = fit.effect("g", ["b", "a"], draws=True, size=4000) @ [1, -1]
    assert change.mean() == pytest.approx(fit.params["g[T.b]"], abs=0.15 * fit.bse["g[T.b]"])
    assert change.std() == pytest.approx(fit.bse["g[T.b]"], rel=0.05)
    assert fit.effect("g")["se"].max() < fit.bse["g[T.b]"] + fit.bse["g[T.c]"]


@pytest.mark.parametrize(
    ("coding", "weights"),
    [("g", [0, 1, 0]), ("0 + g", [-1, 1, 0]), ("C(g, contr.sum)", [0, -1, 1])],
)
def test_any_coding_gives_the_same_difference(data, coding, weights):
    fit = gpreg.fit(f"y ~ {coding} + gp(x, by=g)", data, method="reml")
    change = fit.predict(data.assign(g="b")) - fit.predict(data.assign(g="a"))
    assert fit.params.iloc[:3] @ weights == pytest.approx(change.mean())
    sd = average_change(fit, data, {"g": "b"}, {"g": "a"}).std()
    assert weights @ fit.cov_params().iloc[:3, :3] @ weights == pytest.approx(sd**2, rel=0.1)


def test_the_terms_add_up_to_the_prediction(data):
    fit = gpreg.fit("y ~ g + z + gp(x, by=g) + gp(x, by=z)", data, method="reml")
    g, curve, slope = (fit.effect(t, data)["mean"] for t in ("g", "gp(x, by=g)", "gp(x, by=z)"))
    rest = fit.predict() - g - curve - data.z * (fit.params["z"] + slope)
    assert np.ptp(rest) < 1e-8
    assert fit.params["Intercept"] == pytest.approx(fit.predict(data.assign(g="a", z=0.0)).mean())


def test_a_fixed_coefficient_takes_in_no_level(data):
    fit = gpreg.fit("y ~ z + gp(x, by=z)", data, method="reml", priors={"z": 0.25})
    assert fit.params["z"] == 0.25


def test_levels_with_missing_covariates(data):
    gappy = data.assign(x=data.x.mask(data.index < 8), g=data.g.mask(data.index > N - 6))
    formula = "y ~ g + z + gp(x, by=g)"
    fit = gpreg.fit(formula, gappy, draws=200, seed=0, n_jobs=1)
    seen = gappy.dropna()
    change = fit.predict(seen.assign(g="b")) - fit.predict(seen.assign(g="a"))
    assert fit.draws["g[T.b]"].mean() == pytest.approx(change.mean(), abs=0.01)
    assert len(fit.plot().axes) == 3
