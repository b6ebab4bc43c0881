"""The predictor of an optimised fit, from a solver that holds Gaussian observations of η."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.marginal.base import Marginal
from gpreg.posterior.components import SiteData, Spread
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.predictor import Predictor
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import weighted

SLIGHT = 1e-6  # of a standard error, in a finite difference


class Changes(NamedTuple):
    """A row for each unit of white noise, of what it does."""

    parameters: Floats
    coefficients: Floats  # of Φ
    offset: Floats


def coefficient_root(plan: Plan, solver: Solver) -> Floats:
    """The coefficients of all the columns of Φ have covariance root' root."""
    root = np.zeros((solver.count, plan.width))
    root[:, solver.active] = Conditional(plan, solver, integrate=True).root
    return root


def predictor_at(
    optimum: Optimum,
    plan: Plan,
    solver: Solver,
    weights: Floats,
    response: Floats,
    values: Floats,
    coefficients: Floats,
    root: Floats,
    of_family: Sequence[Changes] = (),
) -> Predictor:
    """`response` is less the offset, and `values` are in the data's units.

    `plan` is the optimum's, but may hold the matrices that a fit does not keep.
    """
    problem, split = optimum.problem, plan.basis_columns
    parts = _sampled_spread(optimum, solver, weights), *of_family
    changes, moves, shifts = map(np.vstack, zip(*parts, strict=True))
    changes = np.vstack([changes, np.zeros((len(root), values.size))])
    root = np.vstack([moves, root])
    sites = None
    if plan.structure:
        sites = SiteData.observed(problem, plan, weights, response[None], coefficients[None], root)
        assert sites.root is not None and sites.weights is not None
        for row, shift in zip(sites.root, shifts, strict=False):
            row -= plan.site_sums(weighted(weights, shift)) / sites.weights
    spread = Spread(problem.linear.report_change(changes, root[:, split:]), root[:, :split])
    basis, scales = coefficients[None, :split], np.array([solver.scale])
    return Predictor(problem, optimum.plan, values[None], basis, weights, scales, sites, spread)


def _sampled_spread(optimum: Optimum, solver: Solver, weights: Floats) -> Changes:
    """The uncertainty of the parameters that act through the offset."""
    problem, sampled = optimum.problem, optimum.problem.offset_slots
    changes = root_of(optimum, sampled)
    shifts = changes[:, sampled] @ problem.offset_slopes(optimum.values)
    return _followed(optimum.plan, solver, weights, changes, shifts)


def root_of(optimum: Optimum, slots: Integers) -> Floats:
    """Of the covariance of these parameters: (slots, all parameters)."""
    changes = np.zeros((slots.size, optimum.values.size))
    if slots.size:
        root = optimum.root[:, slots]
        changes[:, slots] = np.linalg.cholesky(root.T @ root).T
    return changes


def baseline_spread(marginal: Marginal, plan: Plan, solver: Solver, changes: Floats) -> Changes:
    """For these changes in a baseline hazard, each of which acts on a row as an offset would."""
    problem, weights = marginal.problem, marginal.weights
    likelihood, own = problem.family.compile(problem.response), problem.family_slots
    eta = marginal.offset + marginal.solver.mean()[0]
    nearby = np.vstack([marginal.values, marginal.values + SLIGHT * changes])[:, own]
    scores = np.array([likelihood.derivatives(each, eta)[1] for each in nearby])
    return _followed(plan, solver, weights, changes, (scores[0] - scores[1:]) / (SLIGHT * weights))


def _followed(
    plan: Plan, solver: Solver, weights: Floats, changes: Floats, shifts: Floats
) -> Changes:
    moves = np.zeros((len(changes), plan.basis_columns + solver.fixed))
    for move, shift in zip(moves, shifts, strict=True):
        move[solver.active] = -solver.covariance_times(weighted(solver.scale * weights, shift))[1]
    return Changes(changes, moves, shifts)
