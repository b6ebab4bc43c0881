"""Binomial, count, gamma, beta and Student responses, and fits under every link."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gpreg
from gpreg.families import FAMILIES, Response
from gpreg.marginal.criterion import Criterion

RNG, N = np.random.default_rng(0), 300
DATA = pd.DataFrame({"x": RNG.normal(size=N), "o": RNG.uniform(0, 1, N)})
DATA["w"], DATA["n"] = RNG.integers(1, 4, N), RNG.integers(1, 9, N)
ETA = 0.2 + 0.6 * DATA.x + DATA.o
DATA["k"] = RNG.binomial(DATA.n, stats.logistic.cdf(ETA - 1))
DATA["g"], DATA["s"] = RNG.gamma(2, np.exp(ETA) / 2), ETA + 0.5 * RNG.standard_t(3, N)
DATA["c"], DATA["r"] = RNG.poisson(DATA.g), np.searchsorted([0, 1, 2], ETA + RNG.logistic(size=N))
X = sm.add_constant(DATA.x)

SCIPY = {
    "binomial": ("logit", [], lambda eta: stats.binom(7, stats.logistic.cdf(eta))),
    "poisson": ("log", [], lambda eta: stats.poisson(np.exp(eta))),
    "negbin": ("log", [0.4], lambda eta: stats.nbinom(2.5, 1 / (1 + 0.4 * np.exp(eta)))),
    "gamma": ("log", [3.0], lambda eta: stats.gamma(3, scale=np.exp(eta) / 3)),
    "beta": ("logit", [6.0], lambda eta: stats.beta(6 * expit(eta), 6 * expit(-eta))),
    "student": ("identity", [0.5, 5.0], lambda eta: stats.t(5, eta, 0.5)),
}


@pytest.mark.parametrize("name", SCIPY)
@pytest.mark.parametrize("centre", [0, 14])
def test_families_match_scipy(name, centre):
    (link, values, distribution), rng = SCIPY[name], np.random.default_rng(1)
    trials = np.full(600, 7.0) if name == "binomial" else None
    eta, values = rng.normal(centre * (link != "logit"), 1, (1, 600)), np.array([values])
    exact, per = distribution(eta), 1 if trials is None else 7
    y = exact.rvs(random_state=rng).ravel().astype(float)
    extras = {} if trials is None else {"trials": trials}
    response = Response("y", FAMILIES[name], link, y, rng.uniform(1, 3, 600), extras=extras)
    family = response.family(response, np.zeros(600))
    density = exact.logpmf(y) if family.discrete else exact.logpdf(y)
    assert_allclose(family.log_density(response, eta, values), response.weights * density, 1e-7)
    assert_allclose(family.mean(eta, values), exact.mean() / per)
    assert_allclose(family.variance(eta, values), exact.var() / per)
    expected = [exact.cdf(y - family.discrete), exact.cdf(y)]
    assert_allclose(family.cdf(response, eta, values), expected, 1e-6)

    likelihood = family.compile(response)
    below, at, above = (
        np.array(likelihood.derivatives(values[0], eta[0] + h)) for h in (-1e-4, 0, 1e-4)
    )
    assert_allclose(at[1:], (above - below)[:2] / 2e-4, rtol=1e-4, atol=1e-5 + 0.01 * centre)

    draws = family.sample(response, eta, values, rng)
    uniform = rng.uniform(exact.cdf(draws - family.discrete), exact.cdf(draws))
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-3

    eta[0, 0], gaps = np.nan, replace(response, values=np.r_[y[0], np.nan, y[2:]])
    for result in (family.log_density(gaps, eta, values), *family.cdf(gaps, eta, values)):
        assert np.flatnonzero(np.isnan(result)).tolist() == [0, 1]
    assert np.isnan(family.sample(response, eta, values, rng)).sum() == 1


def glm_family(left, fit):
    links, name = sm.families.links, left.partition("(")[0]
    if name == "binomial":
        link = {"logit": links.Logit, "probit": links.Probit, "cloglog": links.CLogLog}
        return sm.families.Binomial(link.get(left.split("'")[1], links.Cauchy)())
    if name == "negbin":
        return sm.families.NegativeBinomial(alpha=fit.params["dispersion"])
    return sm.families.Poisson() if name == "poisson" else sm.families.Gamma(links.Log())


@pytest.mark.parametrize(
    "left",
    [
        *(f"binomial(k, n, link='{link}')" for link in ("logit", "probit", "cloglog", "t")),
        *("poisson(c)", "negbin(c)", "gamma(g)"),
    ],
)
def test_linear_fits_match_glm(left):
    priors = {"link.df": 1} if "'t'" in left else None
    fit = gpreg.fit(f"{left} ~ x + offset(o)", DATA, method="ml", weights="w", priors=priors)
    y = np.c_[DATA.k, DATA.n - DATA.k] if "binomial" in left else DATA[left[-2]]
    model = sm.GLM(y, X, glm_family(left, fit), offset=DATA.o, freq_weights=DATA.w)
    expected = model.fit(method="newton", scale=1 / fit.params.get("shape", 1.0))
    assert_allclose(fit.params[:2], expected.params, atol=1e-5)
    assert_allclose(fit.bse[:2], expected.bse, rtol=5e-3)
    assert_allclose(fit.llf, expected.llf, rtol=1e-8)
    family, response = fit.posterior.family, fit.posterior.problem.response
    saturated = family.saturated(
        response, response.values[None], fit.params.to_numpy()[None, 2:]
    ).sum()
    assert_allclose(2 * (saturated - fit.llf), expected.deviance / expected.scale, rtol=1e-6)


def test_dispersion_matches_statsmodels():
    fit = gpreg.fit("negbin(c) ~ x + offset(o)", DATA, method="ml")
    expected = sm.NegativeBinomial(DATA.c, X, offset=DATA.o).fit(disp=0, gtol=1e-9)
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=2e-3)


def test_student_matches_direct_maximisation():
    def loss(p):
        return -stats.t.logpdf(DATA.s, p[3], X @ p[:2], p[2]).sum()

    fit = gpreg.fit("student(s) ~ x", DATA, method="ml")
    best = optimize.minimize(loss, [0.5, 0.5, 0.6, 4], method="Nelder-Mead", tol=1e-9)
    assert_allclose([*fit.params, fit.llf], [*best.x, -best.fun], rtol=1e-4)
    hessian = sm.tools.numdiff.approx_hess(best.x, loss)
    assert_allclose(fit.bse, np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=0.01)


@pytest.mark.parametrize(
    ("link", "priors", "noise"),
    [
        ("cloglog", None, stats.gumbel_l),
        ("gev", {"link.xi": 0}, stats.gumbel_r),
        ("splogit", {"link.r": 1}, stats.logistic),
        ("spprobit", {"link.r": 1}, stats.norm),
        ("t", {"link.df": 1}, stats.cauchy),
    ],
)
def test_linear_fits_match_ordered_model(link, priors, noise):
    fit = gpreg.fit(f"ordinal(r, link='{link}') ~ 0 + x", DATA, method="ml", priors=priors)
    model = OrderedModel(DATA.r, DATA[["x"]], distr=noise)
    expected = model.fit(method="bfgs", disp=0, gtol=1e-7)
    cutpoints = model.transform_threshold_params(expected.params)[1:-1]
    assert_allclose(fit.params[:4], [expected.params["x"], *cutpoints], atol=1e-4)
    assert_allclose(fit.llf, expected.llf, rtol=1e-8)


@pytest.mark.parametrize(
    "left",
    [
        "student(s)",
        "negbin(c)",
        "beta(g / (1 + g))",
        *(f"ordinal(r, link='{link}')" for link in ("t", "gev", "splogit")),
    ],
)
def test_the_laplace_gradient_matches_differences(left):
    optimum = gpreg.fit(f"{left} ~ gp(x)", DATA, method="map").posterior.optimum
    criterion, theta = Criterion(optimum.problem, optimum.plan, "map"), optimum.peak.theta + 0.05
    steps = 1e-4 * np.eye(theta.size)
    criterion(theta)  # a cold start ends a tolerance away, which differences would magnify
    expected = [(criterion(theta + step) - criterion(theta - step)) / 2e-4 for step in steps]
    criterion(theta)
    assert_allclose(criterion.gradient(), expected, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("r", [0.3, 1, 3])
def test_the_power_beats_every_fixed_one_on_both_sides(r):
    formula = "binomial(y, 20, link='splogit') ~ x"
    data = DATA.assign(y=gpreg.simulate(formula, DATA, {"Intercept": 0, "x": 2, "link.r": r}, 1))
    fit = gpreg.fit(formula, data, method="ml")
    assert 1 / 1.5 < fit.params["link.r"] / r < 1.5 and np.isfinite(fit.bse).all()
    for fixed in (0.3, 0.9, 1, 1.1, 3):
        assert fit.llf > gpreg.fit(formula, data, method="ml", priors={"link.r": fixed}).llf - 1e-6


@pytest.mark.parametrize("xi", [-0.7, 0.7])
@pytest.mark.parametrize("method", ["ml", "map", "mcmc"])
def test_a_bounded_link_is_fitted_from_an_impossible_start(xi, method):
    formula, truth = "ordinal(y, link='gev') ~ x", {"Intercept": 1, "x": 2, "link.xi": xi}
    data = DATA.assign(y=gpreg.simulate(formula, DATA, truth | {"cutpoint": [1, 3]}, 1))
    fit = gpreg.fit(formula, data, method=method, priors={"link.xi": xi}, seed=1)
    assert abs(fit.params["x"] - 2) < 3 * fit.bse["x"] < 1


def test_student_follows_the_units():
    fit = gpreg.fit("student(s) ~ o + gp(x)", DATA, method="map")
    other = gpreg.fit("student(s) ~ o + gp(x)", DATA.assign(s=1e6 * DATA.s + 1e8), method="map")
    assert_allclose((other.fittedvalues - 1e8) / 1e6, fit.fittedvalues, atol=2e-3)


def test_the_unit_of_exposure_moves_only_the_intercept():
    fit = gpreg.fit("poisson(c) ~ x + offset(o)", DATA, method="map")
    other = gpreg.fit("poisson(c) ~ x + offset(o + 30)", DATA, method="map")
    assert_allclose(other.params, fit.params - [30, 0], atol=1e-8)


@pytest.mark.parametrize("left", ["poisson(c)", "negbin(c)", "binomial(k, n)"])
def test_a_cell_of_zeros_has_no_maximum(left):
    data = DATA.assign(c=DATA.c * (DATA.w > 1), k=DATA.k * (DATA.w > 1))
    with pytest.raises(gpreg.DataError, match="method='map'"):
        gpreg.fit(f"{left} ~ C(w)", data, method="ml")
    assert np.abs(gpreg.fit(f"{left} ~ C(w)", data, method="map").params).max() < 12


@pytest.mark.parametrize(
    ("left", "message"),
    [
        ("poisson(c - 1)", "holds -1,"),
        ("negbin(c * 0 + 2.5)", "holds 2.5,"),
        ("gamma(c)", "holds 0"),
        ("binomial(n + 1, n)", "exceeds the trials"),
        ("binomial(k, 0 * n)", "exceeds the trials"),
        ("binomial(k, 9.5)", "holds 9.5,"),
        ("binomial(n, n)", "every trial is a success"),
        ("binomial(k)", "number of trials"),
        ("poisson(c, link='logit')", "no link 'logit'"),
    ],
)
def test_bad_responses_are_named(left, message):
    with pytest.raises((gpreg.DataError, gpreg.FormulaError), match=message):
        gpreg.Model(f"{left} ~ x", DATA)


def test_trials_follow_the_rows():
    data = DATA[["k", "n", "x"]].astype(float)
    data.loc[0, ["k", "n"]], data.loc[1, "n"] = 0, np.nan
    design = gpreg.fit("binomial(k, n) ~ .", data, method="ml").posterior.problem.design
    assert design.coefficients == ("Intercept", "x")
    assert_allclose(design.response.take(slice(3)).sizes, DATA.n[2:5])
    assert_allclose(design.encode_response(DATA[:4]).sizes, DATA.n[:4])
    assert_allclose(design.blank_response(DATA[["x"]]).sizes, 1)


def test_a_column_of_zeros_and_ones_is_imputed_as_such():
    flag = (DATA.o > 0.5).astype(float)
    data = DATA.assign(y=DATA.s + 3 * flag, d=flag.mask(DATA.index % 5 == 0))
    fit = gpreg.fit("y ~ d * x", data, seed=1)
    assert set(np.unique(fit.imputed_draws)) == {0, 1}
    assert fit.params["d"] == pytest.approx(3.5, abs=0.3)
    assert fit.predict({"d": [0, 0.5, 1], "x": [0, 0, 0]}).diff().std() < 1e-9
