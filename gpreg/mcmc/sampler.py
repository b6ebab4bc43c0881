"""Warm the chains up together, draw, and keep going until the draws can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil

import numpy as np

from gpreg._types import Floats, Seed
from gpreg.errors import DataError
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.modes import find_modes, warn_of
from gpreg.marginal.objective import covariance_at
from gpreg.mcmc.chains import Phase, Position, Trace, joined, pooled, strided
from gpreg.mcmc.draws import PooledDraws, component_count
from gpreg.mcmc.emulation import Emulation, emulate
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.selecting import Selecting
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.target import TargetSpec
from gpreg.mcmc.warping import Warping
from gpreg.missing.incomplete import towards_response
from gpreg.parallel import Monitor, run_all, streams
from gpreg.posterior.convergence import LEAST_ESS, MOST_RHAT, Convergence, diagnose, worst_rhat
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan

# The bases' error, as a share of the smallest posterior variance that the data allow.
GAUSSIAN_TOLERANCE, LATENT_TOLERANCE = 2e-3, 2e-2
HEADROOM = 2.5
# The share of draws whose length-scale a basis may fail to resolve: a fifth of an interval's tail.
MOST_UNRESOLVED = 0.005
SURROGATE_CELLS = 2e6  # draws × rows of η from which to fit a surrogate
EMULATED_FROM = 3e5  # operations for one θ, above which an emulator repays its own cost
# Above so many operations, θ moves just enough for this effective size per draw, going by a trial.
SPARING_FROM, SPARING_ESS, SPARING_TRIAL = 1e7, 0.33, 60
EXTRA_LEGS, WELL_GUIDED = 2, 0.5  # more warm-up while fewer proposals than this are accepted
# Small blocks get more candidates below this acceptance, or if the draws need so much thinning.
POORLY_GUIDED, MUCH_THINNING = 0.3, 4
NEARLY = 0.085  # the effective size per draw above which a run is extended, and not repeated
MOST_THINNING = 40
MOST_OPERATIONS = 1e13  # a few minutes' work: no run is repeated if it would take more


@dataclass(frozen=True)
class Settings:
    draws: int
    warmup: int | None
    chains: int
    seed: Seed
    n_jobs: int | None
    progress: bool | None


def sample(problem: Problem, settings: Settings) -> Posterior:
    with Monitor(settings.progress) as monitor:
        return Sampler(problem, settings, monitor).run()


def demand_of_draws(problem: Problem, values: Floats, signal_to_noise: float) -> Demand:
    """To resolve the length-scales of nearly all of these draws."""
    typical, shortest = np.quantile(values, [0.5, MOST_UNRESOLVED / 3], axis=0)
    extremes = np.where(problem.kinds == "lengthscale", shortest, typical)
    return Demand(typical, signal_to_noise, 1.1, extremes)


class Sampler:
    def __init__(self, problem: Problem, settings: Settings, monitor: Monitor) -> None:
        self.problem, self.settings, self.monitor = problem, settings, monitor
        gaussian = problem.family.gaussian
        self.planner = problem.planner(
            GAUSSIAN_TOLERANCE if gaussian else LATENT_TOLERANCE, settings.draws * settings.chains
        )
        self.selecting = selecting = Selecting(problem) if problem.spike_slab else None
        self.candidates = 1
        self.proposals: list[Floats] = []  # with their densities under the present recipe
        self._start_from_modes()
        generators = streams(settings.seed, settings.chains)
        # The chains take the modes in turn, so that R-hat shows if they cannot pass between them.
        self.positions = [
            Position(rng, self.modes.near(k, rng), selection=selecting and selecting.start(rng))
            for k, rng in enumerate(generators)
        ]
        self.acceptance, self.sweeps, self.failures = 0.3, 0, 0
        self.emulation: Emulation | None = None

    def _start_from_modes(self) -> None:
        problem, cases = self.problem, self.problem.complete_cases()
        if self.selecting:
            cases = self.selecting.piloted()
        planner = (
            self.planner
            if cases is problem
            else cases.planner(self.planner.tolerance, self.planner.evaluations)
        )
        search = find_modes(cases, planner, HEADROOM)
        plan, marginal, best = search.plan, search.objective.marginal, search.peaks[0].theta
        self.kink, self.doubts = marginal.kink, search.doubts
        self.signal_to_noise = marginal.signal_to_noise()
        self.columns_used = marginal.solver.count - marginal.solver.fixed
        if cases is not problem:
            if search.verified:
                self.planner.settle(search.verified)
            plan = self.planner.plan(Demand(marginal.values, self.signal_to_noise, HEADROOM))
        self.modes = self.guide = Proposal.at_modes(
            np.array([peak.theta for peak in search.peaks]),
            np.array([covariance_at(search.objective, peak) for peak in search.peaks]),
            np.array([peak.value for peak in search.peaks]),
        )
        surrogate = Surrogate.exact(problem)
        if not problem.family.gaussian:
            incomplete = problem.missing.any(axis=1) & (cases is not problem)
            if cases is not problem:
                marginal = marginal_for(problem.discounting(incomplete), plan, integrate=True)
            marginal(best)
            # Until there are draws: η at its mode, and the family's parameters near theirs.
            eta = marginal.offset + marginal.solver.mean()[0]
            if incomplete.any():
                own_values = problem.space.values(best)[problem.family_slots]
                response = problem.response.take(incomplete)
                eta[incomplete] = towards_response(
                    problem.family, response, own_values, eta[incomplete]
                )
            own = problem.space.free >= problem.family_slots.start
            noise = np.random.default_rng(0).standard_normal((3 * own.sum() + 1, own.size))
            thetas = best + own * noise * np.sqrt(self.modes.scales[0].diagonal()) / 2
            etas = np.tile(eta, (len(thetas), 1))
            surrogate = Surrogate.fitted(problem, problem.space.values(thetas), etas)
        self._use(plan, surrogate)

    def run(self) -> Posterior:
        warmup, dimension = self.settings.warmup, self.problem.space.free.size
        if warmup is None:
            total = max(400, 90 * dimension) if self._sparing else max(600, 150 * dimension)
            warmup = max(100, ceil(total / self.settings.chains))
        settling = warmup // 12
        self._learn(warmup, settling)
        gathered, convergence = self._draw(warmup, settling)
        notes = gathered.averaged.notes() if gathered.averaged else ()
        return Posterior(
            self.problem,
            "mcmc",
            gathered.predictor(),
            draws=gathered.draws,
            imputed=gathered.imputed,
            convergence=convergence,
            remarks=(*notes, *warn_of(self._doubts())),
            averaged=gathered.averaged,
        )

    def _learn(self, warmup: int, settling: int) -> None:
        """All of warm-up but the last `settling` sweeps, which are under the final transition."""
        settings, dimension, first = self.settings, self.problem.space.free.size, warmup // 4
        self.monitor.expect(settings.chains * (warmup + settings.draws))
        self._warm_up(first, final=False)
        # The modes' guide can be well off centre, so this leg's acceptance is judged more gently.
        self._warm_up(warmup - first - settling, final=True, least=POORLY_GUIDED / 2)
        # A guide fitted to a poorly guided leg is rough too, so another leg pays for itself.
        for _ in range(EXTRA_LEGS if settings.warmup is None else 0):
            if self.acceptance < WELL_GUIDED and dimension:
                self.monitor.expect(settings.chains * warmup)
                self._warm_up(warmup, final=True, least=POORLY_GUIDED)

    def _draw(self, warmup: int, settling: int) -> tuple[PooledDraws, Convergence]:
        """Extend or repeat the run until its draws pass the checks, or more work would not help."""
        settings = self.settings
        thin = 1.0
        if self._sparing and warmup >= 5:
            self._advance(max(settling, SPARING_TRIAL // settings.chains), 0, adapting=True)
            efficiency = (self.acceptance + 1e-9) / (2 - self.acceptance)
            thin, settling = min(SPARING_ESS / efficiency, 1), 0
        earlier: list[Trace] = []
        before = 0
        while True:
            before = before if earlier else self.sweeps + settling
            traces = self._advance(settings.draws, 0 if earlier else settling, False, thin)
            if earlier:
                traces, thin = list(map(joined, earlier, traces)), 2 * thin
            gathered, earlier = PooledDraws(self.recipe, traces), []
            rhat, ess = diagnose(*gathered.judged())
            imputed_rhat = worst_rhat(gathered.imputed)
            if not self._refine_plan(traces):
                wanted = self._thinning(thin, np.append(rhat, imputed_rhat), ess, traces)
                if wanted == thin:
                    break
                nearly = np.nanmin(ess, initial=np.inf) > NEARLY * settings.draws * settings.chains
                if nearly and 2 * thin <= MOST_THINNING and traces[0].can_be_joined:
                    earlier = traces  # go on for as long again, and keep every other draw
                    self.monitor.expect(settings.chains * ceil(thin) * settings.draws)
                    continue
                if wanted >= MUCH_THINNING * thin and self.candidates == 1:
                    self.candidates = self.recipe.more_candidates()
                    wanted = thin if self.candidates > 1 else wanted
                thin = wanted
            # Those draws become more warm-up.
            self._adapt(traces, final=True)
            self.monitor.expect(settings.chains * (warmup + settling + ceil(thin) * settings.draws))
            if not self.problem.family.gaussian and warmup >= 5:
                self._adapt_surrogate(self._advance(warmup, 0, adapting=True))
        return gathered, Convergence(rhat, ess, before, ceil(thin), self.failures, imputed_rhat)

    @property
    def _sparing(self) -> bool:
        """Whether θ costs so much that it should move less than once a draw."""
        return self.problem.unchanging and self._operations() > SPARING_FROM

    def _warm_up(self, length: int, final: bool, least: float = 0) -> None:
        """Below the `least` acceptance, small blocks get more candidates."""
        if length >= 5:
            traces = self._advance(length - length // 8, length // 8, adapting=True)
            if self.acceptance < least:
                self.candidates = self.recipe.more_candidates()
            self._adapt(traces, final)
            self._refine_plan(traces)

    def _operations(self) -> float:
        """Roughly the work for one θ."""
        total = self.recipe.plan.operations(self.columns_used)
        if self.problem.covariates or not self.problem.family.gaussian:  # passes over the rows
            total += 20 * self.problem.offset.size * (self.columns_used + 20)
        return total

    def _advance(self, length: int, settling: int, adapting: bool, thin: float = 1) -> list[Trace]:
        # Slice steps cost more evaluations, but move when independence proposals do not.
        slice_share = float(np.clip(1.0 - 2.5 * self.acceptance, 0.04, 0.7))
        wanted = component_count(self.recipe.plan)
        if adapting:
            wanted = int(np.clip(SURROGATE_CELLS / len(self.problem.rows), 40, 500))
        stride = ceil(length * self.settings.chains / wanted)
        leg = Phase(
            self.recipe, self.guide, self.emulation, slice_share, self.monitor, adapting, settling,
            length, thin, stride,
        )  # fmt: skip
        traces = run_all(leg, self.positions, self.settings.n_jobs)
        self.positions = [trace.end for trace in traces]
        self.acceptance = float(np.mean([trace.acceptance for trace in traces]))
        self.sweeps += settling + int(length * thin)
        self.failures += sum(trace.failures for trace in traces)
        return traces

    def _adapt(self, traces: list[Trace], final: bool) -> None:
        thetas = np.stack([trace.draws.thetas for trace in traces])
        draws = np.concatenate(thetas)
        if draws.size and thetas.shape[1] > 1:
            jumps = np.square(np.diff(thetas, axis=1)).mean(axis=(0, 1))
            correlation = np.clip(1 - jumps / (2 * draws.var(axis=0) + 1e-300), 0, 0.99).mean()
            effective = len(draws) * (1 - correlation) / (1 + correlation)
            warping = Warping.fitted(draws, effective, self.kink)
            self.guide = self.modes.refitted(draws, effective, warping)
        # With gaps or a selection, densities at different sweeps are of different data.
        costly = self._operations() > EMULATED_FROM
        if costly and not (self.problem.covariates or self.selecting):
            self.proposals = [*self.proposals, pooled(traces, "proposals")]
            if final:
                proposals = np.concatenate(self.proposals)
                self.emulation = emulate(proposals[:, :-1], proposals[:, -1], self.guide)
        self._adapt_surrogate(traces)

    def _adapt_surrogate(self, traces: list[Trace]) -> None:
        if traces[0].draws.etas is not None:
            values = self._values(traces)[strided(traces)]
            etas, wide = pooled(traces, "etas"), self.candidates > 1
            self._use(self.recipe.plan, Surrogate.fitted(self.problem, values, etas, wide))

    def _use(self, plan: Plan, surrogate: Surrogate) -> None:
        self.recipe = TargetSpec(self.problem, plan, surrogate, self.selecting, self.candidates)
        self.proposals = []

    def _values(self, traces: list[Trace]) -> Floats:
        return self.problem.space.values(pooled(traces, "thetas"))

    def _refine_plan(self, traces: list[Trace]) -> bool:
        """Change to a larger plan if too many draws outgrew this one.

        A basis treats a length-scale that it cannot resolve as its shortest. That changes the
        posterior by less than the share of such draws, which are mostly from the prior's tail.
        """
        values = self._values(traces)
        self.unresolved = sum(trace.too_small for trace in traces) / len(values)
        if self.unresolved <= MOST_UNRESOLVED:
            return False
        demand = demand_of_draws(self.problem, values, self.signal_to_noise)
        try:
            plan = self.planner.plan(demand, outgrown=self.recipe.plan)
        except DataError:
            return False
        self._use(plan, self.recipe.surrogate)
        return True

    def _doubts(self) -> tuple[str, ...]:
        if self.unresolved <= MOST_UNRESOLVED:
            return self.doubts
        return (
            *self.doubts,
            f"{self.unresolved:.1%} of the draws have a length-scale too short for any solver that "
            "fits in memory, and were given the shortest that it resolves.",
        )

    def _thinning(self, thin: float, rhat: Floats, ess: Floats, traces: list[Trace]) -> float:
        """The sweeps to make for each draw: the same if these draws will do, or nothing helps."""
        total = self.settings.draws * self.settings.chains
        worst = np.nanmin(ess, initial=total)
        short = worst < min(LEAST_ESS, total / 10)
        # With few draws R-hat exceeds its limit by chance, however independent they are.
        unmixed = np.any(rhat > MOST_RHAT) and total >= 2000 and self.settings.draws >= 400
        if not (short or unmixed):
            return thin
        wanted = thin * np.clip(total / (4 * worst), 1.5, 5)
        work = self._operations() * sum(trace.evaluations for trace in traces)
        work += thin * total * self.selecting.operations() if self.selecting else 0
        affordable = thin * MOST_OPERATIONS / (work + 1)
        return max(thin, min(ceil(wanted), affordable, MOST_THINNING) // 1)
