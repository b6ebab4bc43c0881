"""A normal response whose sigma has a formula, and the reading of formulas after a semicolon."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import gpreg

N = 120


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(N), "z": rng.normal(3, 1, N), "g": np.arange(N) % 30})
    frame["se"], frame["arm"] = rng.uniform(0.5, 2, N), np.resize(list("abc"), N)
    mean = np.sin(6 * frame.x) + frame.z + rng.normal(0, 0.5, 30)[frame.g]
    return frame.assign(y=rng.normal(mean, 0.1 * frame.se * np.exp(2 * frame.x)))


def test_maximum_likelihood_matches_a_direct_search(data):
    fit = gpreg.fit("y ~ z; sigma ~ x + offset(log(se))", data, method="ml")

    def cost(b):
        sigma = data.se * np.exp(b[2] + b[3] * data.x)
        return -stats.norm.logpdf(data.y, b[0] + b[1] * data.z, sigma).sum()

    direct = optimize.minimize(cost, [0, 1, 0, 0])
    assert list(fit.params.index) == ["Intercept", "z", "sigma.Intercept", "sigma.x"]
    assert fit.params.to_numpy() == pytest.approx(direct.x, abs=1e-4)
    assert fit.llf == pytest.approx(-direct.fun)
    steps, b = 1e-3 * np.eye(4), direct.x
    hessian = [
        [cost(b + s + t) - cost(b + s - t) - cost(b - s + t) + cost(b - s - t) for s in steps]
        for t in steps
    ]
    errors = np.sqrt(4e-6 * np.linalg.inv(hessian).diagonal())
    assert fit.bse.to_numpy() == pytest.approx(errors, rel=1e-2)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_a_constant_formula_gives_the_fit_with_one_sigma(data, method):
    """The joint mode would make sigma a fifth too small here."""
    weighted, formula = data.assign(w=data.se**-2), "y ~ z + gp(x) + (1 | g)"
    plain = gpreg.fit(formula, weighted, method=method, weights="w")
    fit = gpreg.fit(f"{formula}; sigma ~ 1", weighted, method=method, weights="w")
    params = fit.params.rename({"sigma.Intercept": "sigma"})
    params["sigma"] = np.exp(params["sigma"])
    assert params[plain.params.index].to_numpy() == pytest.approx(plain.params, rel=5e-3, abs=1e-3)
    assert fit.predict(data).to_numpy() == pytest.approx(plain.predict(data), abs=1e-3)


def test_default_priors_follow_the_units(data):
    formula = "y ~ z + gp(x); sigma ~ z + gp(x)"
    fit = gpreg.fit(formula, data, method="map")
    other = data.assign(y=1e9 + 1e4 * data.y, x=data.x / 1e3, z=1e3 + 50 * data.z)
    scaled = gpreg.fit(formula, other, method="map")
    assert (scaled.predict(other) - 1e9).to_numpy() == pytest.approx(
        1e4 * fit.predict(data), abs=20
    )
    sigmas = scaled.predict(other, which="sigma") / fit.predict(data, which="sigma")
    assert sigmas.to_numpy() == pytest.approx(1e4, rel=2e-3)


@pytest.mark.parametrize("method", ["mcmc", "reml"])
def test_noise_does_not_collapse_where_rounded_responses_tie(data, method):
    tied = data.assign(y=np.where(data.arm == "a", 3, data.y.round(1)))
    fit = gpreg.fit("y ~ arm; sigma ~ arm", tied, method=method, seed=0, n_jobs=1)
    sigma = fit.predict({"arm": ["a", "b"]}, which="sigma")
    assert 0.01 < sigma[0] < 0.04  # below the rounding's sd, but of its order
    assert sigma[1] == pytest.approx(tied.y[tied.arm == "b"].std(), rel=0.05)


def test_each_formula_has_its_own_columns_and_aliases(data):
    data = data.assign(twice=2 * data.z)[["y", "z", "twice", "x", "arm"]]
    with_dot = gpreg.fit("y ~ twice + gp(x); sigma ~ 0 + arm + . - x;", data, method="map")
    design = with_dot.posterior.design
    assert design.aliased == ("sigma.twice",)
    assert design.coefficients[2:] == ("sigma.arm[a]", "sigma.arm[b]", "sigma.arm[c]", "sigma.z")
    assert [design.submodel_of(label) for label in ("gp(x)", "twice", "sigma.z")] == [0, 0, 1]


def test_conditioning_at_the_estimates_takes_in_both_predictors(data):
    formula = "y ~ z + gp(x); sigma ~ gp(x)"
    updated = gpreg.fit(formula, data[:80], method="reml").condition(data[80:])
    fixed = updated.params.filter(like="gp(").to_dict()
    whole = gpreg.fit(formula, data, method="reml", priors=fixed)
    for which in ("mean", "sigma"):
        expected = whole.predict(data, which=which)
        assert updated.predict(data, which=which).to_numpy() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x; sd ~ x", {}, "no parameter 'sd'.*sigma"),
        ("poisson(g) ~ x; sigma ~ x", {}, "poisson response has no parameter 'sigma'"),
        ("y ~ x; sigma ~ x; sigma ~ z", {}, "sigma is given two formulas"),
        ("y ~ x; z", {}, "After a ;"),
        ("y ~ x; sigma ~ y", {}, "also on the right side"),
        ("y ~ x; sigma ~ offset(arm)", {}, "one number for each row"),
        ("y ~ x; sigma ~ nl('a * x', a=1)", {}, "cannot be in the linear predictor of sigma"),
        ("y ~ spike_slab(x, z); sigma ~ x", {}, "several linear predictors"),
        ("y ~ gp(x, z, penalty='lasso'); sigma ~ x", {}, "several linear predictors"),
        ("y ~ gp(x); sigma ~ x", {"method": "gcv"}, "with one sigma"),
        ("y ~ x; sigma ~ x", {"priors": {"sigma": 1}}, "not a parameter.*sigma"),
    ],
)
def test_mistakes_are_named(data, formula, options, message):
    with pytest.raises(gpreg.FormulaError, match=message):
        gpreg.fit(formula, data, **options)


def test_only_one_predictor_can_have_a_term_without_a_basis():
    x = np.linspace(0, 1, 2000)
    rough = "gp(x, kernel='matern12')"
    with pytest.raises(gpreg.DataError, match="only one linear predictor"):
        gpreg.fit(f"y ~ {rough}; sigma ~ {rough}", {"x": x, "y": np.sin(9 * x)})
