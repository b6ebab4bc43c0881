"""Predictions, effects and joint draws against the dense oracle, inside and outside the data."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpreg
from gpreg.posterior import evaluation
from tests.oracle import (
    PLANS,
    Kernel,
    Regression,
    Term,
    assert_moments,
    example,
    logit_laplace,
    planned,
)

NEW = example(9, seed=1).assign(
    a=[0.1, 0.5, 0.52, 1.005, 1.03, 1.2, -0.1, 40.0, 0.4],
    b=[0.3, 0.6, 0.60, 0.500, 0.50, 1.1, 0.20, 0.50, -30],
    site=[0.3, 0.65, 0.6, 0.5, 0.5, 1.1, 0.2, 0.5, -30],
)
SOME_PLANS = ["se", "two inputs", "two dense", "basis + dense"]


@cache
def fitted(name, method):
    truth = planned(name)
    options = {"priors": truth.params, "weights": "w", "solver": PLANS[name][1]}
    return truth, gpreg.fit(truth.formula, truth.data, method=method, seed=1, draws=500, **options)


def assert_band(mean, se, expected, tolerance=1e-3):
    """The tolerance is in posterior standard deviations."""
    sd = np.sqrt(np.diag(expected[1]))
    assert_allclose((mean - expected[0]) / sd, 0, atol=tolerance)
    assert_allclose(se, sd, rtol=tolerance)


@pytest.mark.parametrize("name", PLANS)
def test_means_and_variances(name):
    truth, fit = fitted(name, "ml")
    for rows in (NEW, truth.data):
        frame = fit.get_prediction(rows).summary_frame()
        assert_band(frame["mean"], frame["mean_se"], truth.predict(rows))
        assert_allclose(fit.predict(rows), frame["mean"], atol=1e-8)


@pytest.mark.parametrize("name", [name for name in PLANS if name != "linear"])
def test_centred_effects(name):
    truth, fit = fitted(name, "ml")
    for term in truth.terms:
        effect = fit.effect(term.label, NEW[term.inputs])
        assert_band(effect["mean"], effect["se"], truth.effect(term, NEW))


@pytest.mark.parametrize("method", ["ml", "mcmc"])
@pytest.mark.parametrize("name", SOME_PLANS)
def test_joint_draws(name, method):
    truth, fit = fitted(name, method)
    mean, covariance = truth.predict(NEW)
    noise = np.diag(truth.sigma**2 / NEW.w)
    assert_moments(fit.sample_predictive(NEW, seed=1, size=2000), mean, covariance + noise)
    term = truth.terms[-1]
    curves = fit.effect(term.label, NEW[term.inputs], draws=True, size=2000)
    assert_moments(curves, *truth.effect(term, NEW))


@pytest.mark.parametrize("name", SOME_PLANS)
def test_a_mixture_over_draws_has_the_exact_moments(name):
    truth, fit = fitted(name, "mcmc")
    frame = fit.get_prediction(NEW).summary_frame()
    assert_band(frame["mean"], frame["mean_se"], truth.predict(NEW), tolerance=0.1)
    assert_allclose(fit.predict(NEW), frame["mean"], atol=1e-8)
    term = truth.terms[0]
    effect = fit.effect(term.label, NEW[term.inputs])
    assert_band(effect["mean"], effect["se"], truth.effect(term, NEW), tolerance=0.1)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_a_laplace_fit_predicts_from_its_pseudo_observations(solver):
    data, term = example(), Term("a", Kernel("se", 1.3, 0.25))
    options = {"priors": term.params, "weights": "w", "solver": solver}
    fit = gpreg.fit("binary(event) ~ z + offset(o) + gp(a)", data, method="ml", **options)
    level = (fit.params["Intercept"] + fit.params["z"] * data.z + data.o).to_numpy()
    events, counts = data.event.to_numpy(), data.w.to_numpy()
    _, mode, curvatures = logit_laplace(term(data, data), level, events, counts)
    scores = counts * (events - stats.logistic.cdf(mode))
    mean = fit.params["Intercept"] + fit.params["z"] * NEW.z + NEW.o + term(NEW, data) @ scores
    assert_allclose(fit.predict(NEW, "linear"), mean, atol=1e-4)
    covariance = Regression(data.assign(w=curvatures), [term], 1.0).effect(term, NEW, counts)[1]
    assert_allclose(fit.effect("gp(a)", NEW[["a"]])["se"], np.sqrt(np.diag(covariance)), 1e-3)


@pytest.mark.parametrize("name", ["linear", "se", "basis + dense"])
def test_a_coefficient_with_a_vague_t_prior_is_as_uncertain_as_with_a_flat_one(name):
    truth = replace(planned(name), linear=("z", "u"))
    priors = truth.params | {"z": stats.t(3, 0, 1000)}
    options = {"priors": priors, "weights": "w", "solver": PLANS[name][1]}
    fit = gpreg.fit(truth.formula, truth.data, method="map", **options)
    names = ["Intercept", "z", "u"]
    assert_allclose(fit.cov_params().loc[names, names], truth.beta_covariance, 1e-3)
    frame = fit.get_prediction(NEW).summary_frame()
    assert_band(frame["mean"], frame["mean_se"], truth.predict(NEW), tolerance=5e-3)


def test_ordinal_probabilities_do_not_depend_on_a_covariates_origin():
    data = example()
    near, far = (
        gpreg.fit("ordinal(grade) ~ 0 + z", data.assign(z=data.z + shift), method="ml").predict()
        for shift in (0, 2000)
    )
    assert_allclose(far, near, atol=1e-6)


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")  # any draws will do
@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_marginal_dic(solver):
    data = example(40)
    formula = "y ~ z + offset(o) + gp(a)"
    fit = gpreg.fit(formula, data, weights="w", solver=solver, seed=1, draws=200, chains=2)

    def deviance(params):
        term = Term("a", Kernel("se", params["gp(a).sd"], params["gp(a).lengthscale"]))
        beta = [params["Intercept"], params["z"]]
        return -2 * Regression(data, [term], params["sigma"]).log_likelihood(beta)

    mean = np.mean([deviance(draw) for draw in fit.draws.to_dict("records")])
    error = 0.1 if solver == "basis" else 0.05  # a basis is itself an approximation
    assert fit.dic("marginal") == pytest.approx(2 * mean - deviance(fit.params), abs=error)


@pytest.mark.parametrize("right", ["gp(a)", "(1 | g) + (1 | h)"])
def test_a_contrast_with_rows_that_no_basis_contains(right):
    data = example(60).assign(g=np.arange(60) % 5, h=np.arange(60) % 7)
    data["y"] += np.sin(3.0 * data["g"]) + np.cos(5.0 * data["h"])
    first = data[:3].assign(a=[0.5, 1.2, 1.3], g=[0, 9, 9], h=[1, 1, 9])
    second = first.assign(a=[1.2, 1.3, 0.5], g=[9, 9, 8], h=[9, 2, 9])
    fast, slow = (
        gpreg.fit(f"y ~ z + {right}", data, method="reml", solver=solver)
        for solver in ("basis", "dense")
    )
    for new in (second, second[:1]):
        assert_allclose(fast.contrast(first, new), slow.contrast(first, new), atol=0.01)


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize("left", ["y", "binary(y > 0)"])
def test_the_short_cuts_at_training_rows_change_nothing(left):
    rng = np.random.default_rng(0)
    x = rng.integers(30, size=450) / 5
    data = {"x": x, "y": np.sin(x) + rng.normal(size=450)}
    formula, options = f"{left} ~ gp(x, kernel='matern32')", {"draws": 40, "chains": 1, "seed": 0}
    posterior = gpreg.fit(formula, data, solver="dense", **options).posterior
    rows, new = posterior.design.rows, posterior.design.encode({"x": [0.13, 2.71, 9]})
    unknown = replace(rows, source=None)
    assert_allclose(posterior.mean_predictor(rows), posterior.mean_predictor(unknown), atol=1e-6)
    for short, plain in [
        ((rows, None, None), (unknown,)),
        ((new, None, rows), (new, None, unknown)),
    ]:
        found, expected = posterior.predictor(*short), posterior.predictor(*plain)
        assert_allclose(found.mean, expected.mean, atol=1e-5)
        assert_allclose(
            0 if found.variance is None else found.variance, expected.variance, atol=1e-6
        )


def test_columns_that_few_draws_use_still_count():
    rng = np.random.default_rng(0)
    matrix, coefficients = rng.normal(size=(7, 60)), rng.normal(size=(100, 60))
    coefficients[2:, 10:] = 0
    assert_allclose(evaluation._sums(matrix, coefficients), coefficients @ matrix.T)
