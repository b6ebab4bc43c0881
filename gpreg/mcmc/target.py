"""Compile a chain's target and updates from plain data, in any thread or process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpreg._cython.mcmc.ensemble import EnsembleMoves, EnsembleTarget
from gpreg._cython.mcmc.latent import LatentTarget, RefinedTarget
from gpreg._cython.mcmc.noise_moves import NoiseMoves
from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.remembered import Remembered
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.mcmc.cheap_moves import CheapMoves
from gpreg.mcmc.surrogate import Surrogate, grows
from gpreg.mcmc.updates.base import ChainModel, UpdateSpec
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.solvers.regression import Regression
from gpreg.solvers.statistics import CompleteRows

FEWEST_CANDIDATES, MOST_CANDIDATES = 16, 32
CANDIDATE_CELLS = 4_000_000  # rows × candidates
MANY_TRIALS = 30  # in an average row
SMALL_BLOCK = 64  # sites; a fresh candidate for many more is rarely any good


class TargetSpec:
    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        surrogate: Surrogate,
        updates: Sequence[UpdateSpec],
        candidates: int = 1,
        cheap_moves: CheapMoves | None = None,
    ) -> None:
        """Each block of a latent chain holds so many `candidates`: one, or an even number."""
        self.problem, self.plan, self.surrogate = problem, plan, surrogate
        self.updates = [each.under(problem, plan, surrogate) for each in updates]
        self.candidates = min(candidates, self._most_candidates())
        self.cheap_moves = cheap_moves
        self.centred = surrogate.response - problem.offset
        self.summary = self.merged = self.complete = None
        if problem.summarises(plan):
            self.summary = plan.stream(surrogate.weights, problem.centred)  # once for all chains
        elif not problem.columns_move:
            self.summary = plan.summarise(surrogate.weights, self.centred)
        elif not problem.eta.moving_processes and problem.predictors == 1:
            self.complete = self._complete_rows()
        if problem.unchanging and self.summary and plan.structure:
            last = plan.fixed.shape[1] + 1
            self.merged = plan.structure.merge(self.summary[0], surrogate.weights, last)
        self.regression = self._regression() if problem.unchanging and plan.absorbs else None

    def under(
        self, plan: Plan, surrogate: Surrogate, candidates: int, columns: float
    ) -> TargetSpec:
        """With the same updates. The plan's bases typically use so many `columns`."""
        cheap_moves = CheapMoves.of(self.problem, plan, columns)
        return TargetSpec(self.problem, plan, surrogate, self.updates, candidates, cheap_moves)

    @property
    def has_fixed_density(self) -> bool:
        """Whether θ's density is the same in every sweep, since no other update changes it."""
        return not self.updates

    @property
    def theta_coordinates(self) -> Integers:
        """Those that are left for θ's own update to move."""
        apart = [j for each in self.updates for j in each.coordinates]
        return np.delete(np.arange(self.problem.space.free.size), apart)

    @property
    def theta_moves(self) -> int:
        return max((each.theta_moves(self.plan) for each in self.updates), default=1)

    def operations(self, columns: float) -> float:
        """Roughly the solver's work for one θ, with so many basis columns in use."""
        return (self.plan.absorbed_operations if self.regression else self.plan.operations)(columns)

    def other_operations(self) -> float:
        """Roughly the work of one sweep in the model's own updates."""
        return sum(each.operations() for each in self.updates)

    @property
    def is_refined(self) -> bool:
        """Whether the surrogate is refined at every θ: for large counts under a link's free shape.

        Other updates rely on its precisions' being the same whatever they change.
        """
        problem = self.problem
        shaped = grows(problem) and problem.family_slots.start in problem.space.free
        if not shaped or problem.family.categorical or self.updates:
            return False
        return self.candidates == 1 and problem.response.sizes.mean() >= MANY_TRIALS

    def _complete_rows(self) -> CompleteRows | None:
        complete, plan = ~self.problem.missing.any(axis=1), self.plan
        if complete.all() or not complete.any():
            return None
        columns = plan.columns(slice(None))
        return CompleteRows.of(complete, columns, plan.site, self.surrogate.weights, self.centred)

    def _regression(self) -> Regression | None:
        problem, start = self.problem, self.problem.space.values(self.problem.space.start)
        scale = start[problem.family_slot("sigma")] ** -2
        return self.summary and Regression.of(self.summary, self.plan.fixed_prior, scale)

    def _most_candidates(self) -> int:
        starts = self.plan.structure.block_starts if self.plan.structure else None
        if self.problem.family.conjugate or starts is None or starts.size <= 2:
            return 1
        if self.problem.predictors > 1:
            return 1
        pairs = min(MOST_CANDIDATES, CANDIDATE_CELLS // len(self.plan.fixed)) // 2
        return 2 * pairs if pairs > 1 and np.diff(starts).max() <= SMALL_BLOCK else 1

    def more_candidates(self) -> int:
        return min(max(FEWEST_CANDIDATES, 2 * self.candidates), self._most_candidates())

    def scaling(self) -> Floats | None:
        """The direction of θ that multiplies a latent η: the logs of sds and of cutpoints' gaps."""
        free = [self.problem.parameters[slot] for slot in self.problem.space.free]
        direction = np.array([each.kind == "sd" or each.ordered for each in free], float)
        return direction if grows(self.problem) else None

    def solver(self, plan: Plan | None = None, sites: Covariance | None = None) -> Solver:
        plan, weights, sites = plan or self.plan, self.surrogate.weights, sites or self._sites(plan)
        if self.problem.summarises(plan):
            return plan.compile_summarised(weights, self.problem.centred, sites)
        solver = plan.compile(plan.compile_rows(self.complete), sites)
        solver.rows.observe(weights, self.centred, self.summary)
        return solver

    def _sites(self, plan: Plan | None) -> Covariance:
        plan = plan or self.plan
        sites = plan.compile_sites()
        if self.merged and plan.structure:
            plan.structure.use_merged(sites, *self.merged)
        return sites

    def _solvers(self, plan: Plan) -> list[Solver]:
        """For a chain's present θ and for the one that it tries."""
        if self.regression:
            return [self.regression.solver(plan, self.surrogate.weights.sum()) for _ in range(2)]
        if not (self.cheap_moves and self.summary and plan.structure):
            return [self.solver(plan) for _ in range(2)]
        alike = self._sites(plan), self._sites(plan)
        pair = Remembered.pair(*alike, self.summary.means, plan.structure.kernel_slots)
        return [self.solver(plan, sites) for sites in pair]

    def compile(
        self, rng: np.random.Generator, states: Mapping[str, Any], adapting: bool, number: int = 0
    ) -> tuple[Target, dict[str, Update]]:
        """The target, and all the updates but θ's, in order. Each goes on from its own state."""
        chain, prepared = ChainModel(self.problem, self.plan, rng, number), {}
        for each in self.updates:
            chain, prepared[each.name] = each.prepare(chain, states.get(each.name))
        problem, plan = chain.problem, chain.plan
        if problem.summarises(plan):
            offset = Offset(np.zeros(0), np.zeros((0, 0)), np.zeros(0, int))
        else:
            offset = problem.compile_offset(chain.covariates.values if chain.covariates else None)
        parts = (
            self._solvers(plan),
            problem.space.compile(),
            problem.joint_prior(),
            offset,
            self.surrogate.response,
            problem.family_slots.start,
            rng.bit_generator,
        )
        updates: dict[str, Update] = {}
        if problem.family.conjugate:
            target = Target(*parts)
        else:
            target, updates["noise"] = self._latent(parts, adapting, states.get("noise"))
        for each in self.updates:
            updates[each.name] = each.compile(chain, target, adapting, prepared[each.name])
        return target, updates

    def _latent(
        self, parts: tuple[Any, ...], adapting: bool, state: Any
    ) -> tuple[LatentTarget, Update]:
        family, response = self.problem.family, self.problem.response
        parts = family.compile(response), self.surrogate.compile(), *parts
        if self.is_refined:
            pinned = (response.values > 0) & (response.values < response.sizes)
            refined = RefinedTarget(np.flatnonzero(pinned), self.problem.least_curvature, *parts)
            return refined, NoiseMoves(refined, adapting, state)
        if self.candidates == 1:
            target = LatentTarget(*parts)
            return target, NoiseMoves(target, adapting, state)
        repeated = response.take(np.arange(self.centred.size).repeat(self.candidates))
        target = EnsembleTarget(family.compile(repeated), *parts)
        return target, EnsembleMoves(target, adapting, state)
