"""Simulated responses have the moments that their model gives them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpreg
from tests.oracle import PLANS, assert_moments, example, planned


@pytest.mark.parametrize("name", ["se", "sum", "two inputs", "two dense"])
def test_prior_draws_have_the_models_covariance(name):
    truth = planned(name)
    priors = truth.params | {"Intercept": stats.norm(1, 0.5), "z": stats.norm(-0.3, 0.2)}
    model = gpreg.Model(
        truth.formula, truth.data, priors=priors, weights="w", solver=PLANS[name][1]
    )
    draws = model.sample_prior(400, seed=1)
    mean = truth.data.o + truth.x @ [1, -0.3]
    covariance = truth.total + truth.x @ np.diag([0.25, 0.04]) @ truth.x.T
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).to_numpy().T).T
    assert_moments(white, 0, np.eye(len(mean)))


@pytest.mark.parametrize("name", ["se", "short", "rq", "three inputs", "basis + dense", "linear"])
def test_simulated_responses_whiten_to_standard_normals(name):
    truth = planned(name)
    params, data = truth.params | {"Intercept": 1.0, "z": -0.3}, truth.data.drop(columns="y")
    draws = [gpreg.simulate(truth.formula, data, params, seed, weights="w") for seed in range(12)]
    residuals = np.array(draws) - truth.x @ [1, -0.3] - data.o.to_numpy()
    variances, directions = np.linalg.eigh(truth.total)
    white = residuals @ directions / np.sqrt(variances)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(white[:, -4:].ravel(), "norm").pvalue > 1e-3  # where the processes rule


@pytest.mark.parametrize(
    ("formula", "params", "cumulative"),
    [
        ("binary(y) ~ z", {"Intercept": -1}, stats.logistic.cdf([0.5])),
        ("binary(y, link='probit') ~ z", {"Intercept": -1}, stats.norm.cdf([0.5])),
        (
            "ordinal(y, link='probit') ~ 0 + z",
            {"cutpoint[0|1]": -0.5, "cutpoint[1|2]": 1},
            stats.norm.cdf([-1, 0.5]),
        ),
        ("ordinal(y) ~ z", {"Intercept": -1, "cutpoint[1|2]": 1}, stats.logistic.cdf([0.5, 1.5])),
    ],
)
def test_categories_come_with_their_probabilities(formula, params, cumulative):
    data = pd.DataFrame({"z": np.tile([1.0, 0.0], 10_000)})
    y = gpreg.simulate(formula, data, params | {"z": 0.5}, seed=1)[data.z == 1]
    assert_allclose(
        [(y <= level).mean() for level in range(len(cumulative))], cumulative, atol=0.02
    )


def test_a_fits_own_parameters_simulate_on_the_callers_index():
    data = example().rename(index="row {}".format)
    formula = "ordinal(grade) ~ z + gp(a)"
    params = gpreg.fit(formula, data, method="map").params
    first, again, other = (gpreg.simulate(formula, data, params, seed) for seed in (1, 1, 2))
    assert first.index.equals(data.index)
    assert set(first) == set(data.grade)
    assert first.equals(again)
    assert not first.equals(other)


def test_every_parameter_needs_a_value():
    with pytest.raises(gpreg.FormulaError, match="sigma"):
        gpreg.simulate("y ~ z", example(), {"Intercept": 0, "z": 1}, seed=1)


@pytest.mark.parametrize("formula", ["binary(event) ~ z", "ordinal(grade) ~ 0 + z", "y ~ z"])
def test_default_priors_do_not_depend_on_a_covariates_units(formula):
    data = example()
    near, far = (
        gpreg.Model(formula, frame).sample_prior(50, seed=1)
        for frame in (data, data.assign(z=1000 * data.z + 1e6))
    )
    assert_allclose(far, near, atol=1e-6)


def test_flat_coefficients_are_drawn_around_the_response_whatever_the_offset():
    data = example()
    shifted = data.assign(o=data.o + 1000)
    near, far = (
        gpreg.Model("y ~ z + offset(o)", frame).sample_prior(400, seed=1).to_numpy().mean()
        for frame in (data, shifted)
    )
    assert_allclose([near, far], data.y.mean(), atol=0.25 * data.y.std())
