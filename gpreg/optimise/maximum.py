"""Find the posterior mode, or the maximum of the likelihood or the restricted likelihood."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpreg.errors import DataError
from gpreg.marginal.ascent import Peak
from gpreg.marginal.criterion import Criterion, holds_fixed_effects
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.modes import Modes, find_modes, warn_of
from gpreg.marginal.objective import LogPosterior, MarginalObjective
from gpreg.marginal.one_sided import ascend_side
from gpreg.marginal.starts import COSTLY, MANY_ROWS, first_demand
from gpreg.optimise.estimate import HEADROOM, Estimate
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.problem.separation import refuse_separation
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner

BASIS_TOLERANCE, COARSE_TOLERANCE = 1e-7, 5e-2  # the second for large and costly models
EVALUATIONS = 60  # of a search, counting a gradient as two


def refuse_saturation(problem: Problem, method: str) -> None:
    rows, columns = len(problem.rows), max(problem.linear.fixed_counts)
    if columns > rows or (columns == rows and problem.family.conjugate):
        raise DataError(
            f"The linear terms have {columns:,} columns for {rows:,} rows, so they fit any "
            f"response exactly and method={method!r} has no maximum. Select among them with "
            "spike_slab(), or with gp(..., penalty='lasso')."
        )


def _planner(problem: Problem) -> Planner:
    """With fine bases, unless they would be costly or would not fit in memory."""
    fine = problem.planner(BASIS_TOLERANCE, EVALUATIONS, draws=False)
    with suppress(DataError):
        bases = replace(fine.draft(first_demand(problem)), structure=None)
        if bases.operations() * fine.evaluations <= COSTLY * EVALUATIONS:
            return fine
    coarse = COARSE_TOLERANCE if len(problem.rows) > MANY_ROWS else COARSE_TOLERANCE**3
    return problem.planner(coarse, EVALUATIONS, draws=False)


def optimise(problem: Problem, method: str) -> Posterior:
    """The search starts from the posterior's modes, where the prior has kept it off plateaus."""
    problem = problem.for_optimiser(method)
    if method != "map":
        refuse_saturation(problem, method)
        refuse_separation(problem)
    planner = _planner(problem)
    flat = np.zeros_like(planner.fixed_prior)

    def for_method(plan: Plan) -> Plan:
        # Unless it can be counted as noise, a nugget grows into an effect of each site as sd → ∞.
        as_noise = problem.family.conjugate and plan.site_count == len(problem.rows)
        prior = plan.fixed_prior if method == "map" else flat
        return replace(plan, fixed_prior=prior, nugget=plan.nugget * as_noise)

    def in_theta_alone(plan: Plan) -> MarginalObjective:
        if not holds_fixed_effects(problem, method):
            return Criterion(problem, for_method(plan), method)
        marginal = marginal_for(problem, for_method(plan), integrate=False)
        return LogPosterior(marginal, prior=method == "map", jacobian=False)

    search = find_modes(problem, planner, HEADROOM, in_theta_alone)
    if search.screened and isinstance(search.objective, Criterion):
        best = Estimate(search.objective, search.peaks[0])
        return best.sharpened(_climb).posterior(warn_of(search.doubts))
    plan = for_method(search.plan)
    criterion = Criterion(problem, plan, method)
    peaks = [_with_gamma(search, peak) if criterion.held else peak for peak in search.peaks]
    break_point = criterion.marginal.break_point
    if break_point and len({break_point.side(each.theta) for each in peaks}) == 1:
        peaks.append(replace(peaks[0], theta=break_point.across(peaks[0].theta)))
    tops = (_climb(Estimate(criterion, each)) for each in peaks)
    best = max(tops, key=lambda top: top.peak.value).refined(planner, _climb).sharpened(_climb)
    return best.with_nugget_as_noise().posterior(warn_of(search.doubts))


def _climb(start: Estimate) -> Estimate:
    plan, criterion, peak = start.plan, start.criterion, start.peak
    tolerance = 2e-3 if plan.operations() > COSTLY else 1e-6 if plan.processes else 1e-12
    tolerance = max(tolerance, plan.tolerance) if plan.bases else tolerance
    edge = criterion.marginal.break_point
    return replace(start, peak=ascend_side(criterion, edge, peak.theta, peak.covariance, tolerance))


def _with_gamma(search: Modes, peak: Peak) -> Peak:
    """Append the fixed effects' joint mode, and their covariance there."""
    solver = search.objective.marginal.solver
    if not solver.fixed:
        return peak
    search.objective(peak.theta)
    unit = search.objective.marginal.problem.units
    root = unit[:, None] * solver.root[-solver.fixed :, -solver.fixed :]
    covariance = np.zeros((peak.theta.size + solver.fixed,) * 2)
    covariance[: peak.theta.size, : peak.theta.size] = peak.covariance
    covariance[peak.theta.size :, peak.theta.size :] = np.linalg.inv(root @ root.T)
    theta = np.append(peak.theta, solver.mean()[1][-solver.fixed :] / unit)
    return replace(peak, theta=theta, covariance=covariance)
