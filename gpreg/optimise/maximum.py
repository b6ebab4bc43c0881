"""Find the posterior mode, or the maximum of the likelihood or the restricted likelihood."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg.errors import DataError
from gpreg.marginal.ascent import Peak
from gpreg.marginal.criterion import HEADROOM, Criterion, holds_fixed_effects
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.modes import Modes, find_modes, voiced
from gpreg.marginal.objective import Climbable, LogPosterior
from gpreg.marginal.one_sided import across, ascend_side
from gpreg.marginal.starts import COSTLY, MANY_ROWS, first_demand
from gpreg.optimise.plug_in import posterior_at
from gpreg.posterior.nugget import with_hidden_noise
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.problem.separation import refuse_separation
from gpreg.solvers.plan import Plan

BASIS_TOLERANCE, COARSE_TOLERANCE = 1e-7, 5e-2  # the second for large and costly models
EVALUATIONS = 60  # of a search, counting a gradient as two


def refuse_saturation(problem: Problem, method: str) -> None:
    rows, columns = problem.columns.shape
    if columns > rows or (columns == rows and problem.family.gaussian):
        raise DataError(
            f"The linear terms have {columns:,} columns for {rows:,} rows, so they fit any "
            f"response exactly and method={method!r} has no maximum. Select among them with "
            "spike_slab(), or with gp(..., penalty='lasso')."
        )


def optimise(problem: Problem, method: str) -> Posterior:
    """The search starts from the posterior's modes, where the prior has kept it off plateaus."""
    problem = problem.for_optimiser(method)
    if method != "map":
        refuse_saturation(problem, method)
        refuse_separation(problem)
    planner = problem.planner(BASIS_TOLERANCE, EVALUATIONS)
    bases = replace(planner.plan(first_demand(problem)), structure=None)
    if bases.operations() * planner.evaluations > COSTLY * EVALUATIONS:
        coarse = COARSE_TOLERANCE if len(problem.rows) > MANY_ROWS else COARSE_TOLERANCE**3
        planner = problem.planner(coarse, EVALUATIONS)
    flat = np.zeros_like(planner.fixed_prior)

    def for_method(plan: Plan) -> Plan:
        # Unless it can be counted as noise, a nugget grows into an effect of each site as sd → ∞.
        as_noise = problem.family.gaussian and plan.site_count == len(problem.rows)
        prior = plan.fixed_prior if method == "map" else flat
        return replace(plan, fixed_prior=prior, nugget=plan.nugget * as_noise)

    def in_theta_alone(plan: Plan) -> Climbable:
        if not holds_fixed_effects(problem, method):
            return Criterion(problem, for_method(plan), method)
        marginal = marginal_for(problem, for_method(plan), integrate=False)
        return LogPosterior(marginal, prior=method == "map", jacobian=False)

    search = find_modes(problem, planner, HEADROOM, in_theta_alone)
    if search.screened and isinstance(search.objective, Criterion):
        posterior = posterior_at(problem, search.objective, method, search.peaks[0])
        return replace(posterior, remarks=voiced(search.doubts))
    plan = for_method(search.plan)
    criterion = Criterion(problem, plan, method)
    peaks = [_with_gamma(search, peak) if criterion.held else peak for peak in search.peaks]
    kink = criterion.marginal.kink
    if kink and len({kink.side(each.theta) for each in peaks}) == 1:
        peaks.append(replace(peaks[0], theta=across(kink, peaks[0].theta)))
    tolerance = 2e-3 if plan.operations() > COSTLY else 1e-6 if problem.processes else 1e-12
    tolerance = max(tolerance, plan.tolerance) if plan.bases else tolerance
    while True:
        peak = max(
            (
                ascend_side(criterion, kink, each.theta, each.covariance, tolerance)
                for each in peaks
            ),
            key=lambda each: each.value,
        )
        criterion(peak.theta)
        if not (larger := criterion.enlarged(planner)):
            break
        criterion, peaks = larger, [peak]
    criterion, peak = nugget_as_noise(problem, criterion, method, peak)
    return replace(posterior_at(problem, criterion, method, peak), remarks=voiced(search.doubts))


def nugget_as_noise(
    problem: Problem, criterion: Criterion, method: str, peak: Peak
) -> tuple[Criterion, Peak]:
    """The criterion must have been evaluated last at the peak, and so is the one returned."""
    (values,) = with_hidden_noise(problem, criterion.plan, criterion.marginal.values[None])
    if np.array_equal(values, criterion.marginal.values):
        return criterion, peak
    exact = Criterion(problem, replace(criterion.plan, nugget=0.0), method)
    theta = problem.space.theta(values)
    return exact, replace(peak, theta=theta, value=exact(theta))


def _with_gamma(search: Modes, peak: Peak) -> Peak:
    """Append the fixed effects' joint mode, and their covariance there."""
    solver = search.objective.marginal.solver
    if not solver.fixed:
        return peak
    search.objective(peak.theta)
    unit = search.objective.marginal.problem.family.unit
    root = unit * solver.root[-solver.fixed :, -solver.fixed :]
    covariance = np.zeros((peak.theta.size + solver.fixed,) * 2)
    covariance[: peak.theta.size, : peak.theta.size] = peak.covariance
    covariance[peak.theta.size :, peak.theta.size :] = np.linalg.inv(root @ root.T)
    theta = np.append(peak.theta, solver.mean()[1][-solver.fixed :] / unit)
    return replace(peak, theta=theta, covariance=covariance)
