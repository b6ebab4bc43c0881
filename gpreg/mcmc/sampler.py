"""Warm the chains up together, draw, and keep going until the draws can be trusted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, sqrt
from os import cpu_count
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats, Seed
from gpreg.marginal.modes import warn_of
from gpreg.mcmc import schedule
from gpreg.mcmc.chains import Phase, Position, Trace, joined, pooled, strided, thinned
from gpreg.mcmc.cheap_moves import CheapMoves
from gpreg.mcmc.draws import PooledDraws, component_count
from gpreg.mcmc.start import Start, find_start, room_for_several
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.target import TargetSpec
from gpreg.mcmc.theta import Tuner
from gpreg.mcmc.updates.registry import sampled_form, updates_for
from gpreg.parallel import Monitor, cores_allowed, run_all, streams
from gpreg.posterior.convergence import Convergence, diagnose, worst_rhat
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner
from gpreg.solvers.refine import refine

# The bases' error, as a share of the smallest posterior variance that the data allow.
GAUSSIAN_TOLERANCE, LATENT_TOLERANCE = 5e-3, 2e-2
# The share of draws whose length-scale a basis may fail to resolve: a fifth of an interval's tail.
MOST_UNRESOLVED = 0.005
COSTLY_QUANTILE = 0.25  # of the length-scales, at which a plan's mean cost is judged
SURROGATE_CELLS = 8e5  # draws × rows of η from which to fit a surrogate
EMULATED_FROM = 3e5  # operations for one θ, above which a lone block's emulator repays its cost


@dataclass(frozen=True)
class Settings:
    draws: int
    warmup: int | None
    chains: int
    seed: Seed
    n_jobs: int | None
    progress: bool | None


def sample(whole: Problem, settings: Settings) -> Posterior:
    cores = min(cores_allowed(settings.n_jobs) or cpu_count() or 1, settings.chains)
    costly = schedule.SPARING_EFFORT * settings.draws * settings.chains / cores
    with Monitor(settings.progress, costly) as monitor:
        tolerance = GAUSSIAN_TOLERANCE if whole.family.conjugate else LATENT_TOLERANCE
        sampled = sampled_form(whole, tolerance)
        updates, piloted = updates_for(sampled, tolerance)
        # Where the choice of plan matters, θ is costly and moves at about every other draw.
        planner = piloted.planner(tolerance, settings.draws * settings.chains // 2)
        start = find_start(piloted, piloted.complete_cases(), planner)
        updates = [each.at_modes(start.modes) for each in updates]
        cheap_moves = CheapMoves.of(sampled, start.plan, start.columns_used)
        spec = TargetSpec(sampled, start.plan, start.surrogate, updates, cheap_moves=cheap_moves)
        return Sampler(spec, start, planner, settings, monitor).run(whole)


def demand_of_draws(problem: Problem, values: Floats, signal_to_noise: float) -> Demand:
    """To resolve the length-scales of nearly all of these draws."""
    ends = np.quantile(values, [MOST_UNRESOLVED / 3, 1 - MOST_UNRESOLVED / 3], axis=0)
    demand = Demand(np.median(values, axis=0), signal_to_noise, 1.1 * room_for_several(problem))
    return demand.over(ends, problem.kinds).among(problem.processes)


class _Drawn(NamedTuple):
    plan: Plan
    traces: list[Trace]


class Sampler:
    """It carries out what `schedule` decides, and refits the transition to each window's draws."""

    def __init__(
        self, spec: TargetSpec, start: Start, planner: Planner, settings: Settings, monitor: Monitor
    ) -> None:
        self.problem, self.spec, self.start, self.planner = spec.problem, spec, start, planner
        self.settings, self.monitor = settings, monitor
        self.tuner = Tuner.of(spec, start.modes, start.break_point)
        self.update, self.candidates = self.tuner.first(spec.scaling()), 1
        # Whether the surrogate is wide, which poor mixing can also call for.
        self.wide = any(each.needs_wide_surrogate for each in spec.updates)
        self.moves: list[Floats] = []  # that have been proposed for θ, to fit emulators to
        # The chains take the modes in turn, so that R-hat shows if they cannot pass between them.
        generators = streams(settings.seed, settings.chains)
        self.positions = [
            Position(rng, start.modes.near(k, rng), number=k) for k, rng in enumerate(generators)
        ]
        self.acceptance, self.sweeps, self.failures = 0.3, 0, 0

    def run(self, whole: Problem) -> Posterior:
        """`whole` is the problem with any drawn bases still among its processes."""
        settings = self.settings
        dimension = self.tuner.dimension + sum(each.dimension for each in self.spec.updates)
        warmup = schedule.warmup(settings.warmup, dimension, settings.chains, self._sparing)
        self.monitor.expect(settings.chains * (warmup.length + settings.draws))
        for window in warmup.windows:
            poor = self.tuner.dimension and self.acceptance < schedule.GOOD_ACCEPTANCE
            if not window.extra or (poor and self.update.is_joint):
                self._warm_up(window)
        pool, convergence = self._draw(warmup)
        notes = pool.drawn.notes() if pool.drawn else ()
        return Posterior(
            whole,
            "mcmc",
            pool.predictor(whole),
            draws=pool.draws,
            imputed=pool.imputed,
            convergence=convergence,
            remarks=(*notes, *warn_of(self._doubts())),
            drawn=pool.drawn,
            unknowns=pool.unknowns,
        )

    def _draw(self, warmup: schedule.Warmup) -> tuple[PooledDraws, Convergence]:
        """Extend or repeat the run until its draws pass the checks, or more work would not help."""
        draws, chains, settling = self.settings.draws, self.settings.chains, warmup.settling
        effort = schedule.first_effort(self.update.refreshed(self.acceptance), self._sparing)
        before, traces = self.sweeps + settling, self._advance(draws, settling, False, effort)

        def repeat(traces: list[Trace]) -> list[Trace]:
            nonlocal before
            self._adapt(traces, emulates=True)  # those draws become more warm-up
            self.monitor.expect(chains * (settling + draws))
            if not self.problem.family.conjugate and warmup.windows:
                self.monitor.expect(chains * warmup.length)
                self._adapt_surrogate(self._advance(warmup.length, 0, True, max(effort, 1)))
            before = self.sweeps + settling
            return self._advance(draws, settling, False, effort)

        while True:
            traces = self._refine_plan(traces, repeat)
            pool = PooledDraws(self.spec, traces)
            rhat, ess = diagnose(*pool.judged())
            imputed_rhat = worst_rhat(pool.imputed)
            others = [imputed_rhat, *(each.rhat for each in pool.unknowns)]
            run = self._describe(traces, effort, np.append(rhat, others), ess)
            action, effort = schedule.decide(run)
            if action == "stop":
                figures = before, ceil(effort), self.failures, imputed_rhat
                return pool, Convergence(rhat, ess, *figures)
            if action == "extend" and not self._economise(traces):
                self._adapt_moves(traces, emulates=True)
                traces = [thinned(each, effort / run.effort) for each in traces]
                length = draws - len(traces[0].draws["thetas"])
                self.monitor.expect(chains * length)
                more = self._advance(length, 0, False, effort, traces[0].stride)
                traces = list(map(joined, traces, more))
                continue
            if action == "repeat with candidates":
                self.candidates = self.spec.more_candidates()
            if action != "extend":
                self.wide = True
                self._economise(traces)
            traces = repeat(traces)

    def _describe(
        self, traces: list[Trace], effort: float, rhat: Floats, ess: Floats
    ) -> schedule.Run:
        draws, chains = self.settings.draws, self.settings.chains
        work = self._operations() * sum(trace.evaluations for trace in traces)
        work += effort * draws * chains * self.spec.other_operations()
        worst = np.nanmax(rhat, initial=0), np.nanmin(ess, initial=np.inf)
        options = traces[0].can_be_joined, self.candidates == 1 < self.spec.more_candidates()
        return schedule.Run(draws, chains, len(self.update.blocks), effort, *worst, work, *options)

    @property
    def _sparing(self) -> bool:
        """Whether θ costs so much that it should move less than once a draw.

        That saves nothing where other updates judge their moves as θ's are judged.
        """
        alone = not any(each.dimension for each in self.spec.updates)
        return alone and self.spec.operations(self.start.columns_used) > schedule.SPARING_FROM

    def _warm_up(self, window: schedule.Window) -> None:
        if window.extra:
            self.monitor.expect(self.settings.chains * window.length)
        settling = window.length // 8
        traces = self._advance(window.length - settling, settling, adapting=True)
        if self.acceptance < window.least_acceptance:
            self.candidates, self.wide = self.spec.more_candidates(), True
        self._adapt(traces, window.emulates)
        self._refine_plan(traces, lambda traces: [])  # the next window tries the new plan
        if self.unresolved <= MOST_UNRESOLVED:
            self._economise(traces)

    def _operations(self) -> float:
        """Roughly the work for one θ."""
        total = self.spec.operations(self.start.columns_used)
        if self.problem.covariates or not self.problem.family.conjugate:  # passes over the rows
            total += 20 * self.problem.offset.size * (self.start.columns_used + 20)
        return total

    def _advance(
        self, length: int, settling: int, adapting: bool, effort: float = 1, stride: int = 0
    ) -> list[Trace]:
        """With `effort` moves of θ for each draw. The rest of the state is refreshed once for each
        round of the blocks, and at least once for each draw."""
        plan, thin = self.spec.plan, max(effort / len(self.update.blocks), 1)
        moves = effort / thin * self.spec.theta_moves
        cheap_each = self.spec.cheap_moves.each if self.spec.cheap_moves else 1
        update = self.update.at_pace(moves, self._slice_share(effort), cheap_each)
        wanted = component_count(plan.beside(self.problem.drawn))
        if adapting:
            wanted = int(np.clip(SURROGATE_CELLS / len(self.problem.rows), 40, 500))
        stride = stride or ceil(length * self.settings.chains / wanted)
        phase = Phase(
            self.spec, update, self.start.modes, self.monitor, adapting, settling, length, thin,
            stride,
        )  # fmt: skip
        traces = run_all(phase, self.positions, self.settings.n_jobs)
        self.positions = [trace.end for trace in traces]
        self.acceptance = float(np.mean([trace.draws["acceptance"] for trace in traces]))
        self.sweeps += settling + int(length * thin)
        self.failures += sum(trace.failures for trace in traces)
        return traces

    def _slice_share(self, effort: float) -> float:
        """Several blocks at once are accepted less often than one, without being stuck."""
        each = self.acceptance ** (1 / sqrt(self.update.chances.sum()))
        return schedule.slice_share(each, effort)

    def _adapt(self, traces: list[Trace], emulates: bool) -> None:
        self._adapt_moves(traces, emulates)
        self._adapt_surrogate(traces)

    def _economise(self, traces: list[Trace]) -> bool:
        """Whether it changed the plan, as the draws may lie far from the modes that chose it.

        The cost of a basis is mostly that of its shorter length-scales.
        """
        values = self._values(traces)
        demand = demand_of_draws(self.problem, values, self.start.signal_to_noise)
        shorter = np.quantile(values, COSTLY_QUANTILE, axis=0)
        typical = np.where(self.problem.kinds == "lengthscale", shorter, demand.values)
        demand = replace(demand, values=typical, evaluations=self.planner.evaluations)
        if plan := self.planner.cheaper(self.spec.plan, demand):
            self._use(plan, self.spec.surrogate)
        return plan is not None

    def _adapt_moves(self, traces: list[Trace], emulates: bool) -> None:
        records = [trace.draws for trace in traces]
        self.spec.updates = [each.refitted(records) for each in self.spec.updates]
        thetas = np.stack([trace.draws["thetas"] for trace in traces])
        if self.tuner.dimension and thetas.shape[1] > 1:
            self.update = self.tuner.refitted(self.update, thetas, self.acceptance)
        pays = self._operations() > EMULATED_FROM and self.spec.has_fixed_density
        if self.tuner.dimension and (pays or self.tuner.far is not None):
            self.moves.append(pooled(traces, "proposals"))
            if emulates:
                self.update = self.update.emulated(np.concatenate(self.moves))

    def _adapt_surrogate(self, traces: list[Trace]) -> None:
        if "etas" in traces[0].draws:
            values = self._values(traces)[strided(traces)]
            etas, wide = pooled(traces, "etas"), self.wide or self.candidates > 1
            self._use(self.spec.plan, Surrogate.fitted(self.problem, values, etas, wide))

    def _use(self, plan: Plan, surrogate: Surrogate) -> None:
        self.spec = self.spec.under(plan, surrogate, self.candidates, self.start.columns_used)
        self.tuner = Tuner.of(self.spec, self.start.modes, self.start.break_point)

    def _values(self, traces: list[Trace]) -> Floats:
        return self.problem.space.values(pooled(traces, "thetas"))

    def _refine_plan(
        self, traces: list[Trace], draw_again: Callable[[list[Trace]], list[Trace]]
    ) -> list[Trace]:
        def again(drawn: _Drawn, plan: Plan) -> _Drawn:
            self._use(plan, self.spec.surrogate)
            return _Drawn(plan, draw_again(drawn.traces))

        drawn = _Drawn(self.spec.plan, traces)
        return refine(self.planner, drawn, self._unmet, again, insist=False).traces

    def _unmet(self, drawn: _Drawn) -> Demand | None:
        """What the draws need, if too many of them outgrew their plan.

        A basis treats a length-scale that it cannot resolve as its shortest. That changes the
        posterior by less than the share of such draws, which are mostly from the prior's tail.
        """
        if not drawn.traces:
            return None
        values = self._values(drawn.traces)
        too_small = pooled(drawn.traces, "too_small")
        self.unresolved, shares = too_small.any(axis=1).mean(), too_small.mean(axis=0)
        demand = demand_of_draws(self.problem, values, self.start.signal_to_noise)
        self.outgrown = drawn.plan.is_outgrown(demand)
        if self.unresolved <= MOST_UNRESOLVED and not self.outgrown:
            return None
        least = min(shares.max(initial=0), MOST_UNRESOLVED) / 3
        pairs = zip(drawn.plan.bases, shares > least, strict=True)
        labels = [basis.process.label for basis, short in pairs if short]
        uses = self.planner.evaluations
        return replace(demand, too_small=labels, tail=self.unresolved, evaluations=uses)

    def _doubts(self) -> tuple[str, ...]:
        doubts = self.start.doubts
        if self.unresolved > MOST_UNRESOLVED:
            doubts += (
                f"{self.unresolved:.1%} of the draws have a length-scale too short for any solver "
                "that fits in memory, and were given the shortest that it resolves.",
            )
        if self.outgrown:
            doubts += (
                "Some draws have nearly the longest length-scale that a solver can hold in memory, "
                "so the posterior may have been cut off there.",
            )
        return doubts
