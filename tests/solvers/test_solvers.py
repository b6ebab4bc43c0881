"""Each kind of plan against the dense oracle, and every gradient against finite differences."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpreg
from gpreg.marginal.criterion import Criterion
from gpreg.solvers.demand import Demand
from tests.oracle import PLANS, example, numerical_gradient, planned

# A basis keeps its Kullback-Leibler error below 1e-7, and these errors go as its square root.
ACCURACY = 5e-4


def fit_fixed(name, method):
    truth = planned(name)
    options = {"priors": truth.params, "weights": "w", "solver": PLANS[name][1]}
    return truth, gpreg.fit(truth.formula, truth.data, method=method, **options)


@pytest.mark.parametrize("name", PLANS)
def test_likelihood_coefficients_and_freedom(name):
    truth, fit = fit_fixed(name, "ml")
    assert re.sub(r" \(.*?\)", "", fit.posterior.solver) == PLANS[name][2]
    assert fit.llf == pytest.approx(truth.log_likelihood(truth.beta), abs=ACCURACY)
    names = ["Intercept", "z"]
    sd = np.sqrt(truth.beta_covariance.diagonal())
    assert_allclose((fit.params[names] - truth.beta) / sd, 0, atol=ACCURACY)
    errors = fit.cov_params().loc[names, names] - truth.beta_covariance
    assert_allclose(errors / np.outer(sd, sd), 0, atol=ACCURACY)
    expected = {term.label: truth.edf(term) for term in truth.terms}
    assert fit.posterior.edf() == pytest.approx(expected, abs=ACCURACY)


@pytest.mark.parametrize("name", PLANS)
def test_restricted_likelihood(name):
    truth, fit = fit_fixed(name, "reml")
    assert fit.llf == pytest.approx(truth.restricted_log_likelihood(), abs=ACCURACY)


def assert_gradient(formula, data, method, **options):
    """Away from the optimum, where the gradient is not zero."""
    problem = gpreg.Model(formula, data, weights="w", **options)._problem
    criterion = Criterion(problem, plan_for(problem, method), method)
    point = np.append(problem.space.start, np.zeros(criterion.held * criterion.plan.fixed.shape[1]))
    point += np.random.default_rng(1).uniform(0.05, 0.3, point.size)
    cold = criterion(point)
    expected = numerical_gradient(criterion, point)
    assert criterion(point) == pytest.approx(cold, abs=1e-6)  # wherever Newton's method starts
    assert_allclose(criterion.gradient(), expected, rtol=2e-4, atol=2e-4)
    return criterion.plan


def plan_for(problem, method):
    planner = problem.planner(1e-9)
    if method != "map":
        planner = replace(planner, fixed_prior=0 * planner.fixed_prior)
    return planner.plan(Demand(problem.space.values(problem.space.start), 1e3))


@pytest.mark.parametrize("method", ["ml", "reml", "map"])
@pytest.mark.parametrize("response", ["y", "binary(event)"])
@pytest.mark.parametrize("name", ["rq", "sum", "two inputs", "two bases", "two dense"])
def test_gradient_of_each_plan(name, response, method):
    truth = planned(name)
    formula = truth.formula.replace("y ~", f"{response} ~")
    assert_gradient(formula, truth.data, method, solver=PLANS[name][1])


@pytest.mark.parametrize("method", ["ml", "reml", "map"])
@pytest.mark.parametrize("response", ["y", "ordinal(grade)"])
def test_gradient_of_a_basis_beside_a_dense_term(response, method):
    truth = planned("basis + dense")
    plan = assert_gradient(truth.formula.replace("y ~", f"{response} ~"), truth.data, method)
    assert plan.bases
    assert plan.structure


@pytest.mark.parametrize("method", ["ml", "reml", "map"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 0 + gp(a)",
        "y ~ z + gp(a, b, c, kernel='se + linear')",
        "ordinal(grade, link='probit') ~ 0 + z + gp(a)",
        "ordinal(grade) ~ z",
        "binary(event, link='probit') ~ z + gp(a)",
    ],
)
def test_gradient_of_other_models(formula, method):
    assert_gradient(formula, example(), method)


@pytest.mark.parametrize("solver", ["basis", "dense"])
@pytest.mark.parametrize("response", ["y", "binary(event)", "ordinal(grade)"])
def test_gradient_with_priors_on_coefficients(response, solver):
    priors = {"z": stats.t(3, 0.2, 0.5), "u": stats.norm(0.5, 0.3), "b": 0.7}
    formula = f"{response} ~ z + u + b + gp(a)"
    assert_gradient(formula, example(), "map", priors=priors, solver=solver)
