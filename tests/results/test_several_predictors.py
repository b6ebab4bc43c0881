"""What a fit offers when it has several linear predictors, or a mass at zero."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpreg
from gpreg.posterior.predictor import Mixture
from gpreg.results.predictions import mixture as mix

RNG, N = np.random.default_rng(0), 240
DATA = pd.DataFrame({"x": RNG.uniform(-2, 2, N), "z": RNG.normal(size=N)})
DATA["g"], DATA["id"] = RNG.choice(["a", "b"], N), np.arange(N) % 20
CURVE, ZERO, SIGMA = np.sin(1.5 * DATA.x), expit(DATA.z - 0.5), np.exp(0.5 * DATA.z - 1)
DATA["y"] = RNG.normal(CURVE, SIGMA)
DATA["n"] = RNG.poisson(np.exp(1 + CURVE / 2)) * (RNG.random(N) > ZERO)
DATA["amount"] = RNG.gamma(2 * RNG.poisson(np.exp(CURVE)), 1.5)
DATA["kind"] = np.array(list("pqr"))[
    np.argmax(np.array([0 * CURVE, CURVE, DATA.z]) + RNG.gumbel(size=(3, N)), 0)
]
DATA["low"] = (DATA.n < 2) & (DATA.x < 0)
NEW = DATA[:6]
FORMULAS = {
    "sigma": "y ~ gp(x); sigma ~ z",
    "inflated": "poisson(n, zeros='inflated') ~ gp(x); zero ~ z",
    "hurdle": "gamma(amount, zeros='hurdle') ~ gp(x)",
    "tweedie": "tweedie(amount) ~ gp(x)",
    "nominal": "nominal(kind, reference='q') ~ z + gp(x)",
}


@cache
def fitted(name, method="map"):
    return gpreg.fit(FORMULAS[name], DATA, method=method, seed=1, n_jobs=1)


def test_the_points_of_a_joint_mixture_have_its_covariance_even_if_that_is_singular():
    roots = RNG.normal(size=(1, 2, 4, 3)) * [[1], [0], [1], [1]]
    variance, mean = roots @ roots.swapaxes(2, 3), RNG.normal(size=(1, 2, 4))
    eta, _ = mix.equal_points(Mixture(mean, variance, np.zeros((1, 0))), 500)
    for row in range(2):
        assert_allclose(np.cov(eta[:, row].T, ddof=0), variance[0, row], atol=1e-5)
    assert_allclose(eta.mean(axis=0), mean[0], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "method"), [*((name, "map") for name in FORMULAS), ("inflated", "mcmc")]
)
def test_means_bands_quantiles_and_averages_agree_with_joint_draws(name, method):
    fit = fitted(name, method)
    means, frame = fit.sample_mean(NEW, 1, size=8000), fit.get_prediction(NEW).summary_frame()
    se = np.ravel(frame["mean_se"].T)
    assert_allclose((np.ravel(frame["mean"].T) - means.mean()) / se, 0, atol=0.06)
    assert_allclose((means < np.ravel(frame["mean_ci_upper"].T)).mean(), 0.975, atol=0.008)
    assert_allclose(se, means.std(), rtol=0.06)
    assert_allclose(np.ravel(fit.avg_predictions(NEW)["mean"]), fit.predict(NEW).mean(), atol=0.01)
    draws = fit.sample_predictive(NEW, 1, size=8000).to_numpy()
    if name == "nominal":
        assert_allclose([(draws == k).mean(0) for k in "pqr"], fit.predict(NEW).T, atol=0.025)
        return
    assert np.all(abs(draws.mean(0) - frame["mean"]) < 4 * draws.std(0) / np.sqrt(8000))
    for level, found in fit.predict_quantiles(NEW, [0.1, 0.5, 0.9]).items():
        assert (draws < found.to_numpy()).mean(0).max() < level + 0.025
        assert (draws <= found.to_numpy()).mean(0).min() > level - 0.025


@pytest.mark.parametrize(
    ("name", "which", "truth"), [("sigma", "sigma", SIGMA), ("inflated", "zero", ZERO)]
)
def test_a_modelled_parameter_is_predicted_and_plotted(name, which, truth):
    fit = fitted(name)
    table = fit.get_prediction(DATA).summary_frame(0.01, which)
    assert truth.between(table.mean_ci_lower, table.mean_ci_upper).all()
    assert_allclose(fit.sample_mean(NEW, 1, which=which).mean(), table["mean"][:6], rtol=0.03)
    change = fit.contrast(NEW[:1], NEW[1:2], which)
    assert_allclose(change["mean"], table["mean"][0] - table["mean"][1])
    assert np.ptp(fit.predict(NEW, which, exclude=f"{which}.z")) < 1e-3
    assert fit.plot("predictions", x="z", which=which).axes[0].get_ylabel() == which
    assert any(ax.get_ylabel().endswith(which) for ax in fit.plot().axes)
    assert not fit.check()["flagged"].any()


@pytest.mark.parametrize(
    "formula", ["poisson(y, zeros='inflated') ~ gp(x)", "negbin(y) ~ gp(x); dispersion ~ z"]
)
def test_an_optimum_predicts_no_counts_in_a_run_of_zeros(formula):
    rng, x = np.random.default_rng(0), np.arange(120.0)
    rate = 30 * np.exp(-(((x - 20) / 6) ** 2)) + 15 * np.exp(-(((x - 100) / 5) ** 2))
    data = pd.DataFrame({"x": x, "z": DATA.z[:120], "y": rng.poisson(rate) * (x % 5 > 0)})
    fitted = gpreg.fit(formula, data, method="map").predict()
    assert fitted[45:75].max() < 0.05
    assert_allclose(fitted.sum(), data.y.sum(), rtol=0.25)


def test_a_parameter_without_a_formula_is_the_same_in_every_row():
    assert_allclose(fitted("hurdle").predict(NEW, "zero"), fitted("hurdle").params["zero"])
    with pytest.raises(ValueError, match="sigma"):
        fitted("hurdle").predict(NEW, "sigma")


def test_an_effect_does_not_need_the_offset_of_a_further_formula():
    fit = gpreg.fit("y ~ x; sigma ~ offset(z / 2)", DATA, method="ml")
    assert_allclose(fit.effect("x", [1], reference=0)["mean"], fit.params["x"])


def test_a_nominal_response_has_a_column_for_each_level():
    fit = fitted("nominal")
    assert fit.predict(NEW).columns.tolist() == list("pqr")
    without = fit.predict(NEW, "linear", exclude="gp(x)")
    for level in "pr":
        line = fit.params[f"{level}.Intercept"] + fit.params[f"{level}.z"] * NEW.z
        assert_allclose(without[level], line)
    shifted = gpreg.fit("nominal(kind) ~ offset(z)", DATA, method="ml")
    assert_allclose(shifted.predict(NEW[:1], "linear", exclude="offset"), [shifted.params])
    assert fit.contrast(NEW[:1], NEW[1:2], "linear")["se"].columns.tolist() == list("pr")
    assert_allclose(fit.resid + fit.predict(), pd.get_dummies(DATA.kind), atol=1e-12)
    assert_allclose(fit.avg_slopes("z")["mean"].sum(axis=1), 0, atol=1e-9)
    assert set(gpreg.simulate(FORMULAS["nominal"], DATA, fit.params, 1)) == set("pqr")
    for call in (fit.predict_quantiles, lambda: fit.predict(which="cumulative")):
        with pytest.raises(gpreg.NotAvailableError):
            call()


def test_a_level_that_one_group_alone_has_is_left_unscored():
    data = DATA.assign(kind=DATA.kind.mask(DATA.id == 3, "s"))
    with pytest.warns(UserWarning, match="12 of 240 rows were not scored"):
        gpreg.cross_validate("nominal(kind) ~ z", data, 2, "id", method="map", seed=0, n_jobs=1)


def test_curves_by_a_factor_leave_their_levels_to_their_own_predictor():
    formula = "y ~ g + sin(1.5 * x); sigma ~ g + gp(z, by=g)"
    fit = gpreg.fit(formula, DATA, method="map")
    logs = [np.log(fit.predict(DATA.assign(g=k), "sigma")).mean() for k in "ab"]
    assert_allclose(fit.params[["sigma.Intercept", "sigma.g[T.b]"]].cumsum(), logs, atol=0.02)


def test_a_missing_covariate_is_integrated_over_in_every_predictor():
    data = DATA.assign(z=DATA.z.mask(DATA.index % 8 == 0))
    fit = gpreg.fit("poisson(n, zeros='hurdle') ~ z; zero ~ z", data, seed=1, n_jobs=1)
    others = gpreg.fit("poisson(n, zeros='hurdle') ~ 1", data, seed=1, n_jobs=1)
    gaps = data.z.isna()
    assert_allclose(fit.loo().pointwise[gaps], others.loo().pointwise[gaps], atol=0.25)
    assert_allclose(fit.predict(data[:1], "zero"), (DATA.n == 0).mean(), atol=0.04)
    assert fit.avg_comparisons("z")["upper"].item() < 0
    assert fit.contrast(data[:1], data[:1], "zero")["se"].item() < 1e-9
    assert gpreg.compare({"z": fit, "none": others}).index[0] == "z"
    assert 3 < fit.deviance.effective_parameters < 25


def test_a_probability_of_zero_is_not_compared_with_a_density():
    fits = {"tweedie": fitted("tweedie"), "normal": gpreg.fit("amount ~ x", DATA, method="map")}
    with pytest.raises(gpreg.DataError, match="not on the scale of a probability"):
        gpreg.compare(fits)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("poisson(n + 1, zeros='hurdle') ~ x", "needs some zeros"),
        ("gamma(amount, zeros='inflated') ~ x", "takes zeros='hurdle', not 'inflated'"),
        ("gamma(amount) ~ x", "zeros='hurdle'"),
        ("gamma(y, zeros='hurdle') ~ x", "needs positive values"),
        ("tweedie(y) ~ x", "at least 0"),
        ("tweedie(amount, zeros='hurdle') ~ x", "zeros"),
        ("poisson(n) ~ x; zero ~ z", "zero"),
        ("nominal(kind, levels=['p', 'q', 'r', 's']) ~ x", "no rows at the level.s. 's'"),
        ("nominal(kind, reference='Q') ~ x", "not a value of 'kind'"),
        ("nominal(x) ~ z", "240 different values"),
        ("nominal(kind) ~ I(x > 1.97)", "separate '.' from the other rows"),
        ("poisson(n, zeros='hurdle') ~ x; zero ~ I(z > 2 & z < 2.6)", "separate the zeros"),
        ("poisson(n, zeros='hurdle') ~ low", "n is 0 or 1 in every row of a group"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises((gpreg.DataError, gpreg.FormulaError), match=message):
        gpreg.fit(formula, DATA, method="ml")
