"""Where the chains start: the posterior's modes, with a plan and a surrogate that suit them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpreg.kernels.parameters import SHORT_TAIL
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.modes import find_modes
from gpreg.marginal.objective import covariance_at
from gpreg.marginal.one_sided import Breakpoint
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.surrogate import Surrogate
from gpreg.missing.incomplete import towards_response
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner

# The first plan serves length-scales so many sds shorter than a mode's, or at most so many times.
REACH, HEADROOM = 4.0, 2.5
SPARE_SHARE = 0.05  # of the work of a run, which a basis may take to spare it a second
# In θ, for the first surrogate. A mode at a kink can seem far wider than its prior, and the η of
# that mode suits none of the shapes out there.
WIDEST_SD = 1.0


@dataclass(frozen=True)
class Start:
    modes: Proposal
    plan: Plan
    surrogate: Surrogate
    signal_to_noise: float
    columns_used: int  # of the bases, at the best mode
    break_point: Breakpoint | None
    doubts: tuple[str, ...]


def find_start(problem: Problem, cases: Problem, planner: Planner) -> Start:
    """The modes are sought on `cases`: the problem, less what only a chain can handle."""
    own_planner = planner
    if cases is not problem:
        own_planner = cases.planner(planner.tolerance, planner.evaluations)
    search = find_modes(cases, own_planner, HEADROOM)
    marginal, best = search.objective.marginal, search.peaks[0].theta
    signal_to_noise = marginal.signal_to_noise()
    columns_used = marginal.solver.count - marginal.solver.fixed
    if cases is not problem and search.verified:
        planner.settle(search.verified)
    modes = Proposal.at_modes(
        np.array([peak.theta for peak in search.peaks]),
        np.array([covariance_at(search.objective, peak) for peak in search.peaks]),
        np.array([peak.value for peak in search.peaks]),
    )
    plan, demand = search.plan, _demand_around(problem, modes, signal_to_noise)
    spare = SPARE_SHARE * planner.evaluations * (plan.operations(columns_used) + 2e6)
    demand = replace(demand, evaluations=planner.evaluations, spare=spare)
    if cases is not problem:
        plan = planner.plan(demand)
    elif problem.processes and plan.has_exact_structure:  # which may be wasteful at the modes
        plan = planner.exact_plan(demand) or plan
    if plan is not search.plan:
        columns_used = round(plan.typical_columns(demand))
    surrogate = Surrogate.exact(problem)
    if not problem.family.conjugate:
        incomplete = np.asarray(problem.missing.any(axis=1) & (cases is not problem))
        if cases is not problem:
            marginal = marginal_for(problem.discounting(incomplete), plan, integrate=True)
        marginal(best)
        # Until there are draws: η at its mode, and the family's parameters near theirs.
        eta = marginal.offset + marginal.solver.mean()[0]
        if incomplete.any():
            own_values = problem.space.values(best)[problem.family_slots]
            response = problem.response.take(incomplete)
            entries = np.tile(incomplete, problem.predictors)
            eta[entries] = towards_response(problem.family, response, own_values, eta[entries])
        own = problem.space.free >= problem.family_slots.start
        noise = np.random.default_rng(0).standard_normal((3 * own.sum() + 1, own.size))
        thetas = best + own * noise * np.sqrt(modes.scales[0].diagonal()).clip(0, WIDEST_SD) / 2
        etas = np.tile(eta, (len(thetas), 1))
        surrogate = Surrogate.fitted(problem, problem.space.values(thetas), etas)
    return Start(
        modes, plan, surrogate, signal_to_noise, columns_used, marginal.break_point, search.doubts
    )


def room_for_several(problem: Problem) -> float:
    """With more processes, each needs more headroom for as few draws to outgrow any of them."""
    return max(len(problem.processes), 1) ** (1 / SHORT_TAIL)


def _demand_around(problem: Problem, modes: Proposal, signal_to_noise: float) -> Demand:
    most = HEADROOM * room_for_several(problem)
    reach = np.minimum(REACH * np.sqrt(modes.scales.diagonal(0, 1, 2)), np.log(most))
    ends = problem.space.values(np.vstack([modes.centres - reach, modes.centres + reach]))
    demand = Demand(problem.space.values(modes.centres[0]), signal_to_noise)
    return demand.over(ends, problem.kinds).among(problem.processes)
