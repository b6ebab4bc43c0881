"""Find the posterior's modes in θ, and a plan that is accurate around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpreg._types import Floats
from gpreg.errors import ConvergenceWarning, DataError, FormulaError, warn
from gpreg.marginal.approximation_check import verified
from gpreg.marginal.ascent import Peak, ascend
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.objective import (
    WORTH_KEEPING,
    LogPosterior,
    MarginalObjective,
    climbed,
    covariance_at,
    highest,
    new_peak,
    rough_covariance,
)
from gpreg.marginal.other_scales import Suggestion, suggestions
from gpreg.marginal.starts import COSTLY, first_demand, screened_starts, typical_starts
from gpreg.parallel import on_trial
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner
from gpreg.solvers.refine import refine
from gpreg.solvers.structures.base import Structure

# A mode whose log share of the posterior is below minus this has about as little as a plan may
# leave unresolved.
WORTH_A_PLAN = 5.0
WORRYING = 0.3  # posterior sds of error in an approximation
TRIFLING, BEYOND_MEMORY = 3e5, 1e15  # operations for one θ
TRIAL_STEPS = 20  # over which the cost of building a trial's bases is spread
CAUTIOUS_STEP = 0.5  # in θ, from a suggested scale: a longer one can leap a narrow mode
ObjectiveFor = Callable[[Plan], MarginalObjective]


@dataclass(frozen=True)
class Modes:
    peaks: list[Peak]  # best first
    plan: Plan
    objective: MarginalObjective  # under that plan
    screened: bool = False  # whether the starts came from a sample of the rows
    verified: Structure | None = None  # in place of an unchecked approximation
    doubts: tuple[str, ...] = ()  # reasons to distrust them, as sentences

    def starts(self) -> list[tuple[Floats, Floats]]:
        return [(peak.theta, peak.covariance) for peak in self.peaks]


def find_modes(
    problem: Problem, planner: Planner, headroom: float, criterion: ObjectiveFor | None = None
) -> Modes:
    """With the objective left at the best. The plan serves length-scales `headroom` times shorter.

    Climbs from typical values are on the posterior, whose prior keeps them off plateaus. Climbs
    from better starts are on the `criterion`, if there is one.
    """

    def posterior(plan: Plan) -> MarginalObjective:
        return LogPosterior(marginal_for(problem, plan, integrate=True))

    informed = _Search(problem, planner, headroom, criterion or posterior)
    plan = planner.plan(first_demand(problem))
    if screened := screened_starts(problem, plan):
        search, starts = informed, screened.starts
        if plan.bases or not plan.has_exact_structure:
            values = problem.space.values(starts[0][0])
            plan = planner.plan(Demand(values, screened.signal_to_noise, headroom))
    else:
        search, starts = replace(informed, objective_for=posterior), typical_starts(problem)
    modes = search.climb(plan, starts)
    if not modes.peaks:
        raise DataError(
            "The posterior is not finite at any starting point. Check that fixed values and "
            "priors are on the data's scale."
        )
    if break_point := modes.objective.marginal.break_point:
        best = modes.peaks[0]
        other = new_peak(
            modes.objective, break_point.across(best.theta), best.covariance, modes.peaks
        )
        modes = replace(modes, peaks=highest([*modes.peaks, other]))
    modes = search.settle(modes)
    if found := _suggestions(modes):
        if search is not informed and criterion:
            search, modes = informed, informed.climb_again(modes, modes.plan)
        modes = search.explore(modes, found)
    if planner.solver == "auto" or not modes.plan.has_exact_structure:
        modes = search.verify(modes)
    modes.objective(modes.peaks[0].theta)
    return replace(modes, screened=bool(screened))


def warn_of(doubts: tuple[str, ...]) -> tuple[str, ...]:
    """Each is also returned, for the summary's notes."""
    for doubt in doubts:
        warn(doubt, ConvergenceWarning)
    return doubts


def _log_mass(objective: MarginalObjective, peak: Peak) -> float:
    """By Laplace's method, up to a constant."""
    return peak.value + float(np.linalg.slogdet(covariance_at(objective, peak))[1]) / 2


def _suggestions(modes: Modes) -> list[Suggestion]:
    finite = np.isfinite(modes.objective(modes.peaks[0].theta))
    return suggestions(modes.objective.marginal) if finite else []


@dataclass(frozen=True)
class _Search:
    problem: Problem
    planner: Planner
    headroom: float
    objective_for: ObjectiveFor

    def climb(self, plan: Plan, starts: Sequence[tuple[Floats, Floats]]) -> Modes:
        objective = self.objective_for(plan)
        return Modes(climbed(objective, starts), plan, objective)

    def climb_again(self, modes: Modes, plan: Plan) -> Modes:
        new = self.climb(plan, modes.starts())
        return replace(modes, peaks=new.peaks or modes.peaks, plan=plan, objective=new.objective)

    def settle(self, modes: Modes) -> Modes:
        """Modes found at the edge of what a plan resolves are climbed again under a larger one."""
        return refine(self.planner, modes, self._unmet, self.climb_again)

    def _unmet(self, modes: Modes, thetas: Sequence[Floats] = ()) -> Demand | None:
        """The demand of the first of these θ, or else of the modes, that the plan lacks."""
        marginal = modes.objective.marginal
        thetas = thetas or [peak.theta for peak in modes.peaks]
        for theta in thetas:
            finite = np.isfinite(marginal(theta))
            demand = marginal.demand(self.headroom)
            short = finite and (marginal.solver.too_small or not modes.plan.resolves(demand))
            if short or modes.plan.is_outgrown(demand):
                return self._over(demand, thetas)
        return None

    def _over(self, demand: Demand, thetas: Sequence[Floats]) -> Demand:
        values = self.problem.space.values(np.array(thetas))
        return demand.over(values, self.problem.kinds)

    @on_trial()
    def explore(self, modes: Modes, found: list[Suggestion]) -> Modes:
        """Climb from each suggestion, and look at the residuals again whenever that pays."""
        tried = set()
        while suggestion := next((each for each in found if each.key not in tried), None):
            tried.add(suggestion.key)
            # Planning for a trial takes time too, and its plan is seldom much the cheaper.
            if not self._is_worth(
                np.clip(modes.plan.operations() / 10, TRIFLING, COSTLY), modes, suggestion
            ):
                continue
            height = modes.peaks[0].value
            try:
                modes = self._with_trial(modes, suggestion)
            except (DataError, FormulaError):  # no plan of the solver's can resolve that scale
                if self._is_worth(BEYOND_MEMORY, modes, suggestion):
                    modes = replace(modes, doubts=(*modes.doubts, self._doubt(suggestion)))
            if modes.peaks[0].value > height + 1:
                found = _suggestions(modes)
        return modes

    def _with_trial(self, modes: Modes, suggestion: Suggestion) -> Modes:
        """The trial has a plan of its own, which is kept only if it finds a mode worth keeping."""
        demand = self._unmet(modes, suggestion.starts[:1])
        larger = self.planner.draft(demand, outgrown=modes.plan) if demand else None
        there = demand or modes.objective.marginal.demand()
        plan = larger or modes.plan
        building = sum(each.building for each in plan.bases) / TRIAL_STEPS
        if not self._is_worth(plan.typical_operations(there) + building, modes, suggestion):
            return modes
        larger = larger and self.planner.build(larger)
        trial = Modes([], larger, self.objective_for(larger)) if larger else modes
        start = max(suggestion.starts, key=trial.objective)
        peak = new_peak(trial.objective, start, suggestion.covariance, modes.peaks, CAUTIOUS_STEP)
        if peak is None:
            return modes
        trial = self.settle(replace(trial, peaks=[peak]))
        peaks = highest([*modes.peaks, trial.peaks[0]])
        if not any(each is trial.peaks[0] for each in peaks):
            return modes
        if trial.plan is modes.plan:
            return replace(modes, peaks=peaks)
        if not self.planner.draws:  # an optimiser wants only the highest
            peaks = peaks[:1]
        masses = [
            _log_mass((trial if each is trial.peaks[0] else modes).objective, each)
            for each in (peaks if len(peaks) > 1 else ())
        ]
        least = np.logaddexp.reduce(masses) - WORTH_A_PLAN
        peaks[1:] = [each for each, mass in zip(peaks[1:], masses[1:], strict=True) if mass > least]
        if len(peaks) == 1 and peaks[0] is trial.peaks[0]:
            return replace(modes, peaks=peaks, plan=trial.plan, objective=trial.objective)
        if not any(each is trial.peaks[0] for each in peaks):
            return modes
        marginal = (trial if peaks[0] is trial.peaks[0] else modes).objective.marginal
        marginal(peaks[0].theta)
        demand = self._over(marginal.demand(self.headroom), [each.theta for each in peaks])
        plan = self.planner.plan(demand)
        return self.settle(self.climb_again(replace(modes, peaks=peaks), plan))

    def _is_worth(self, operations: float, modes: Modes, suggestion: Suggestion) -> bool:
        """The costlier each step of a climb, the stronger the sign that it asks for.

        A costly one must overcome the prior of its scale, even where the criterion has no prior.
        """
        if suggestion.evidence < np.log(operations / TRIFLING) / 2:
            return False
        best, space = modes.peaks[0].theta, self.problem.space
        there = np.where(np.isin(space.free, suggestion.slots), suggestion.starts[0], best)
        if operations < 5 * COSTLY:
            cost = modes.objective.log_prior(best) - modes.objective.log_prior(there)
            shown = 2 * (suggestion.evidence + suggestion.noise)
            return suggestion.hidden or shown > cost - WORTH_KEEPING / 2
        cost = space.log_prior(best, True)[0] - space.log_prior(there, True)[0]
        return suggestion.evidence > cost and not self._loses_on_patches(best, suggestion)

    def _loses_on_patches(self, best: Floats, suggestion: Suggestion) -> bool:
        """Whether a few neighbourhoods already show that the suggested scale is the worse.

        That is common: real detail seldom repays a length-scale that must carry the whole curve.
        """
        if not suggestion.patches:
            return False
        sample = self.problem.sample_of(suggestion.patches())
        plan = replace(sample.planner(0.0), solver="dense").plan(first_demand(sample))
        likelihood = LogPosterior(marginal_for(sample, plan, integrate=True), prior=False)
        moved = np.isin(sample.space.free, suggestion.slots)
        start = max(suggestion.starts, key=likelihood)
        halfway = (start + best)[moved].mean() / 2
        height = likelihood(best) - WORTH_KEEPING / 2
        # The climb is in the scale and the size of this one process, and in the noise.
        free = (start != best) / (10 + 100 * (sample.kinds[sample.space.free] == "sigma"))

        def is_decided(theta: Floats, value: float) -> bool:
            return bool(value > height or theta[moved].mean() > halfway)

        end = ascend(likelihood, start, np.diag(free), 0.3, is_decided, CAUTIOUS_STEP)
        return end.value < height

    def _doubt(self, suggestion: Suggestion) -> str:
        slot = suggestion.slots[0]
        name = self.problem.parameters[slot].name
        value = self.problem.space.values(suggestion.starts[0])[slot]
        return (
            f"A higher mode may have been missed: the residuals suggest that {name} is near "
            f"{value:.3g}, which solver={self.planner.solver!r} cannot resolve on these rows."
        )

    @on_trial()
    def verify(self, modes: Modes) -> Modes:
        """Check the approximation in use, or one that might spare a sampler a dense matrix."""
        structure, marginal, best = modes.plan.structure, modes.objective.marginal, modes.peaks[0]
        if structure and structure.invites_approximation:
            modes.objective(best.theta)
            structure = self.planner.approximation_for(modes.plan, marginal.demand())
        if not structure or structure.exact:
            return modes
        spread = partial(covariance_at, modes.objective, best)
        may_be_exact = self.planner.solver == "auto"
        thetas = [each.theta for each in modes.peaks]
        plan, error = verified(self.problem, modes.plan, structure, thetas, spread, may_be_exact)
        assert plan.structure
        self.planner.settle(plan.structure)
        modes = replace(modes, verified=plan.structure)
        if plan.structure.exact and self.planner.solver == "auto":  # another may be cheaper still
            modes.objective(best.theta)
            demand = replace(marginal.demand(self.headroom), evaluations=self.planner.evaluations)
            if other := self.planner.cheaper(plan, demand):
                return self.settle(self.climb_again(modes, other))
        if error > WORRYING:
            doubt = (
                f"The approximation, {plan.structure}, differs from a better one by "
                f"{error:.2g} posterior sds, and no closer one is affordable."
            )
            modes = replace(modes, doubts=(*modes.doubts, doubt))
        same = str(plan) == str(modes.plan) and plan.operations() == modes.plan.operations()
        if same:
            return modes
        # The curvature that was learned under a poor approximation can stop a climb short.
        fresh = rough_covariance(self.problem)
        peaks = [replace(each, covariance=fresh) for each in modes.peaks]
        return self.climb_again(replace(modes, peaks=peaks), plan)
