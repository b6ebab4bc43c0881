"""The posterior that a point estimate stands for: Gaussian, given the parameters at a peak."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg._cython.solver import Solver
from gpreg._types import Floats
from gpreg.inference.ascent import Peak
from gpreg.inference.criterion import Criterion
from gpreg.inference.optimum import Optimum
from gpreg.inference.posterior import Posterior
from gpreg.inference.predictor import Predictor, SiteData, Spread
from gpreg.inference.problem import Problem
from gpreg.solvers.conditional import Conditional


def posterior_at(
    problem: Problem, criterion: Criterion, method: str, peak: Peak, original: Optimum | None = None
) -> Posterior:
    """The criterion must have been evaluated last at the peak."""
    plan, marginal, linear = criterion.plan, criterion.marginal, problem.linear
    coefficients, split = criterion.coefficients(), plan.basis_columns
    gamma = coefficients[split:]
    llf = peak.value
    if method == "map":
        augmented = np.append(gamma, -1)
        llf = marginal.at(marginal.values, marginal.offset)
        llf += 0 if criterion.held else augmented @ plan.fixed_prior @ augmented / 2
    elif method == "reml":
        llf -= np.log(linear.scales).sum()  # the flat prior is on β, not γ

    response = marginal.response - marginal.offset + (plan.fixed @ gamma if criterion.held else 0)
    solver = marginal.solver
    if criterion.held and gamma.size:
        solver = plan.compile()
        solver.rows.observe(marginal.weights, response)
        solver.condition(marginal.values)
    root = np.zeros((solver.count, coefficients.size))
    root[:, solver.active] = Conditional(plan, solver, integrate=True).root
    values = linear.report(marginal.values, gamma)
    reported_root = linear.report_change(np.zeros((len(root), values.size)), root[:, split:])
    optimum = Optimum(
        problem, replace(plan), method, peak, values, float(llf), reported_root, original
    )

    changes, moves, shifts = _sampled_spread(optimum, solver, marginal.weights)
    root = np.vstack([moves, root])
    changes = np.vstack([linear.report_change(changes, moves[:, split:]), reported_root])
    sites = None
    if plan.structure:
        sites = SiteData.observed(
            problem, plan, marginal.weights, response[None], coefficients[None], root
        )
        assert sites.root is not None and sites.weights is not None
        for row, shift in zip(sites.root, shifts, strict=False):
            row -= np.bincount(plan.site, marginal.weights * shift) / sites.weights
    spread = Spread(changes, root[:, :split])
    predictor = Predictor(
        problem,
        optimum.plan,
        values[None],
        coefficients[None, :split],
        marginal.weights,
        np.array([solver.scale]),
        sites,
        spread,
    )
    return Posterior(problem, method, predictor, optimum=optimum)


def _sampled_spread(
    optimum: Optimum, solver: Solver, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The uncertainty of the parameters that act through the offset.

    A row for each, of what a unit of white noise does to the parameters, to the coefficients of Φ
    and to the offset.
    """
    problem, sampled = optimum.problem, optimum.problem.offset_slots
    changes = np.zeros((sampled.size, optimum.values.size))
    if sampled.size:
        root = optimum.root[:, sampled]
        changes[:, sampled] = np.linalg.cholesky(root.T @ root).T
    shifts = changes[:, sampled] @ problem.offset_slopes(optimum.values)
    moves = np.zeros((sampled.size, optimum.plan.basis_columns + solver.fixed))
    for move, shift in zip(moves, shifts, strict=True):
        move[solver.active] = -solver.covariance_times(solver.scale * weights * shift)[1]
    return changes, moves, shifts
