"""The predictor of an optimised fit, from a solver that holds Gaussian observations of η."""

from __future__ import annotations

import numpy as np

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.posterior.components import SiteData, Spread
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.predictor import Predictor
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import weighted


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
) -> Predictor:
    """`response` is less the offset, and `values` are in the data's units.

    `plan` is the optimum's, but may hold the matrices that a fit does not keep.
    """
    problem, split = optimum.problem, plan.basis_columns
    changes, moves, shifts = _sampled_spread(optimum, solver, weights)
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
        move[solver.active] = -solver.covariance_times(weighted(solver.scale * weights, shift))[1]
    return changes, moves, shifts
