"""A Gaussian for η that can be averaged through a link, which Laplace's cannot.

Where counts are zero, the likelihood is flat at the mode and falls steeply above it. Laplace's
method sees only the flat part, so half of its Gaussian lies at rates that the data rule out. The
variational Gaussian (Opper and Archambeau 2009) takes each row's slope and curvature on average
over itself instead. For a Poisson response its mean rates add up to the counts.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import exprel, softmax

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.marginal.laplace import STEP
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.predictor import Predictor
from gpreg.posterior.spread import coefficient_root, predictor_at
from gpreg.solvers.conditional import Conditional, mean_coefficients
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import pairs, unweighted, weighted

MOST_STEPS = 200
TOLERANCE = 1e-3  # of the change in η that is still to come, on average over the rows' leverage
LONGEST_STEP = 2.0  # in η, as a guard against overflow
LEAST_CURVATURE = 1e-300
NODES = 81


def variational_predictor(optimum: Optimum, laplace: Predictor) -> Predictor:
    """With θ at its estimate.

    At a distance d from the mode, a row's curvature is taken to be W exp(cd). That is exact for a
    Poisson response (c = 1) and a gamma one (c = −1), and matches three derivatives of a negative
    binomial. Its average over N(d, v) is its value at the `reach` d + cv/2, and so is the slope's.
    Any further predictors keep their expansion at the mode.
    """
    problem, plan, n = optimum.problem, replace(optimum.plan), len(optimum.problem.rows)
    values = problem.space.values(optimum.peak.theta[: problem.space.free.size])
    offset = problem.compile_offset()(values)
    mode = np.concatenate(
        [laplace.mean(problem.rows, each.terms) for each in problem.design.submodels]
    )
    slope, curvature, c = _expansion(optimum, mode)
    solver, mean, reach = plan.compile(), mode, np.zeros(n)
    # How each n entries of the precisions grow with the first predictor's own.
    powers = np.equal(pairs(problem.predictors, curvature.size > mode.size), 0).mean(axis=1)
    first = (np.arange(curvature.size) < n).astype(float)
    for _ in range(MOST_STEPS):
        weights = problem.floored(curvature * np.exp(np.outer(powers, c * reach).ravel()))
        gradient = slope - weighted(curvature * (1 - first), mean - mode)
        gradient[:n] -= curvature[:n] * reach * exprel(c * reach)
        response = mean - offset + unweighted(weights, gradient)
        solver.rows.observe(weights, response)
        if not solver.condition(values):
            return laplace
        mean, last = offset + solver.mean()[0], mean
        variance = Conditional(plan, solver, integrate=True).traces(first)
        short = (mean - mode)[:n] + c * variance / 2 - reach
        change = np.abs(short) + np.abs(mean - last)[:n]
        if np.average(change, weights=weights[:n] * variance) < TOLERANCE:
            break
        # More curvature means less variance, so a full step would overshoot by about this factor.
        reach += np.clip(short / (1 + c**2 * variance / 2), -LONGEST_STEP, LONGEST_STEP)
    return _predictor(optimum, plan, solver, weights, response, values)


def categorical_predictor(optimum: Optimum, laplace: Predictor) -> Predictor:
    """The same for categories, with each row's slope and curvature averaged by quadrature.

    Where the inputs separate the classes, half of Laplace's Gaussian likewise lies on the wrong
    side, which pulls every probability towards a half.
    """
    problem, plan = optimum.problem, replace(optimum.plan)
    values = problem.space.values(optimum.peak.theta[: problem.space.free.size])
    offset, mean = problem.compile_offset()(values), laplace.mean(problem.rows, None)
    likelihood, own = problem.family.compile(problem.response), values[problem.family_slots]
    nodes = np.linspace(-5, 5, NODES)  # Gauss-Hermite's would straddle the link's bend
    solver, sd, shares = plan.compile(), np.zeros_like(mean), softmax(-(nodes**2) / 2)
    for _ in range(MOST_STEPS):
        at_nodes = [likelihood.derivatives(own, mean + node * sd)[1:] for node in nodes]
        slopes, seconds = np.moveaxis(np.array(at_nodes), 1, 0)
        weights = np.maximum(-shares @ seconds, problem.least_curvature)
        response = mean - offset + shares @ slopes / weights
        solver.rows.observe(weights, response)
        if not solver.condition(values):
            return laplace
        step = offset + solver.mean()[0] - mean
        short = np.sqrt(Conditional(plan, solver, integrate=True).variances().clip(0)) - sd
        if np.max(np.abs(short) + np.abs(step)) < 10 * TOLERANCE:
            return _predictor(optimum, plan, solver, weights, response, values)
        mean = mean + step / 2
        # A full step would overshoot by v² dW/dv, where dW/dv = E[W (z² − 1)] / 2v.
        overshoot = sd**2 * np.abs(shares * (nodes**2 - 1) @ seconds) / 2
        sd += np.minimum(short / (2 + overshoot), LONGEST_STEP / 4)
    return laplace


def _predictor(
    optimum: Optimum, plan: Plan, solver: Solver, weights: Floats, response: Floats, values: Floats
) -> Predictor:
    coefficients, root = mean_coefficients(solver, plan.width), coefficient_root(plan, solver)
    values = optimum.problem.linear.report(values, coefficients[plan.basis_columns :])
    return predictor_at(optimum, plan, solver, weights, response, values, coefficients, root)


def _expansion(optimum: Optimum, mode: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's slope of the log likelihood, its curvature W, and c = d log W / dη."""
    problem = optimum.problem
    likelihood, own = problem.family.compile(problem.response), optimum.values[problem.family_slots]
    _, slope, second = likelihood.derivatives(own, mode)
    n, curvature = likelihood.size, -second
    curvature[:n] = np.maximum(curvature[:n], LEAST_CURVATURE)
    above = -likelihood.derivatives(own, mode + STEP * (np.arange(mode.size) < n))[2][:n]
    c = np.log(np.maximum(above, LEAST_CURVATURE) / curvature[:n]) / STEP
    return slope, curvature, c.clip(-1, 1)  # which it leaves only where the curvature changes sign
