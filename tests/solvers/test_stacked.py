"""Several linear predictors behind one solver, against dense algebra and finite differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import gpreg
from gpreg.marginal.criterion import Criterion
from gpreg.marginal.starts import first_demand
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.stacking import pairs, unweighted, weighted

N = 60


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.integers(20, size=N) / 20, rng.normal(size=N)
    eta = np.sin(5 * x) + z / 2
    y = eta + rng.normal(size=N) * np.exp(z / 3 - x)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.arange(N) % 6,
            "y": y,
            "count": rng.poisson(np.exp(1 + eta)) * (rng.random(N) > special.expit(z - 1)),
            "grade": np.digitize(y + rng.logistic(size=N), [-1, 0, 1]),
            "share": special.expit(y),
        }
    )


def planned(formula, data, solver="auto"):
    problem = gpreg.Model(formula, data, solver=solver)._problem
    return problem, problem.planner(1e-10).plan(first_demand(problem))


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("owner", [None, 0, 1, 2])
def test_a_solver_holds_the_joint_gaussian_posterior(data, owner, coupled):
    terms = ["z + gp(x) + (1 | g)"] * 3
    if owner is not None:
        terms[owner] = "z + gp(x, kernel='matern32') + (1 | g)"
    formula = "negbin(count, zeros='inflated') ~ {}; dispersion ~ {}; zero ~ {}".format(*terms)
    problem, plan = planned(formula, data, "basis" if owner is None else "state_space")
    assert (plan.structure and plan.site_owner) == owner
    rng, values = np.random.default_rng(1), problem.space.values(problem.space.start)
    roots = rng.normal(size=(N, 3, 4))
    blocks = roots @ roots.transpose(0, 2, 1) * (1 if coupled else np.eye(3))
    weights = np.concatenate([blocks[:, j, k] for j, k in pairs(3, coupled)])
    precision = np.einsum("ijk,il->jikl", blocks, np.eye(N)).reshape(3 * N, 3 * N)
    response, vector = rng.normal(size=(2, 3 * N))
    assert weighted(weights, vector) == pytest.approx(precision @ vector)
    assert unweighted(weights, precision @ vector) == pytest.approx(vector)

    prior = plan.stacked_fixed @ np.linalg.solve(plan.fixed_prior[:-1, :-1], plan.stacked_fixed.T)
    for each in problem.processes:
        own = slice(N * each.predictor, N * (each.predictor + 1))
        prior[own, own] += each.layout.covariance(values, each.x, each.x)
    marginal = prior + np.linalg.inv(precision)
    covariance = prior - prior @ np.linalg.solve(marginal, prior)

    solver = plan.compile()
    for summary in (None, plan.summarise(weights, response)):
        solver.rows.observe(weights, response, summary)
        assert solver.condition(values)
        assert solver.mean()[0] == pytest.approx(covariance @ precision @ response, abs=1e-5)
        assert solver.quadratic == pytest.approx(response @ np.linalg.solve(marginal, response))
        assert solver.covariance_times(vector)[0] == pytest.approx(covariance @ vector, abs=1e-5)
    determinant = solver.log_determinant + solver.fixed_log_determinant
    determinant -= np.linalg.slogdet(plan.fixed_prior[:-1, :-1])[1]
    assert determinant == pytest.approx(np.linalg.slogdet(marginal @ precision)[1])
    traces = (covariance @ precision).diagonal().reshape(3, N).sum(axis=0)
    assert Conditional(plan, solver, True).traces(weights) == pytest.approx(traces, abs=1e-5)


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize(
    ("formula", "solver"),
    [
        ("y ~ z + gp(x) + (1 | g); sigma ~ z + gp(x)", "auto"),
        ("y ~ nl('a * sin(b * x)', a=1, b=5); sigma ~ gp(x, kernel='matern32')", "state_space"),
        ("student(y) ~ gp(x); sigma ~ z", "dense"),
        ("beta(share) ~ gp(x); precision ~ z + (1 | g)", "auto"),
        (
            "poisson(count, zeros='inflated') ~ gp(x); zero ~ gp(z, kernel='matern32')",
            "state_space",
        ),
        ("negbin(count, zeros='inflated') ~ z + gp(x); zero ~ z", "basis"),
        ("ordinal(grade) ~ z + gp(x); scale ~ gp(x)", "auto"),
        ("nominal(grade) ~ z + gp(x)", "dense"),
    ],
)
def test_gradients_match_differences(data, formula, solver, method):
    problem, plan = planned(formula, data, solver)
    plan, theta = replace(plan, nugget=0.0), problem.space.start + 0.1
    if (criterion := Criterion(problem, plan, method)).held:
        theta = np.append(theta, np.full(plan.fixed.shape[1], 0.1))
    criterion(theta)
    gradient, steps = criterion.gradient(), 1e-3 * np.eye(theta.size)
    differences = [(criterion(theta + step) - criterion(theta - step)) / 2e-3 for step in steps]
    assert gradient == pytest.approx(differences, abs=2e-3, rel=1e-3)
