"""Compile a chain's target and updates from plain data, in any thread or process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpreg._cython.mcmc.ensemble import EnsembleMoves, EnsembleTarget
from gpreg._cython.mcmc.latent import LatentTarget, RefinedTarget
from gpreg._cython.mcmc.noise_moves import NoiseMoves
from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.mcmc.regression import RegressionTarget
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.mcmc.crossed.choice import sweep_operations
from gpreg.mcmc.crossed.pilot import Pilot
from gpreg.mcmc.crossed.update import CrossedUpdate
from gpreg.mcmc.imputing import compile_imputer
from gpreg.mcmc.selecting import Selecting
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.theta import CutpointUpdate
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.solvers.regression import Regression

FEWEST_CANDIDATES, MOST_CANDIDATES = 16, 32
CANDIDATE_CELLS = 4_000_000  # rows × candidates
MANY_TRIALS = 30  # in an average row
SMALL_BLOCK = 64  # sites; a fresh candidate for many more is rarely any good
# θ makes so many moves in a sweep if, with a selection, it is cheap: a solver of few columns.
CHEAP_MOVES, FEW_COLUMNS = 3, 30


class TargetSpec:
    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        surrogate: Surrogate,
        selecting: Selecting | None = None,
        cutpoints: CutpointUpdate | None = None,
        candidates: int = 1,
        pilot: Pilot | None = None,
    ) -> None:
        """Each block of a latent chain holds so many `candidates`: one, or an even number."""
        self.problem, self.plan, self.surrogate = problem, plan, surrogate
        self.selecting, self.candidates = selecting, min(candidates, self._most_candidates())
        self.cutpoints = cutpoints
        self.centred = surrogate.response - problem.offset
        self.pilot = pilot  # of the problem's crossed effects, if it has any
        self.crossed = CrossedUpdate(problem, plan, surrogate.weights) if pilot else None
        self.summary = self.merged = None
        if problem.summarises(plan):
            self.summary = plan.stream(surrogate.weights, problem.centred)  # once for all chains
        elif not problem.covariates:
            self.summary = plan.summarise(surrogate.weights, self.centred)
        if problem.unchanging and self.summary and plan.bases and plan.structure:
            last = plan.fixed.shape[1] + 1
            self.merged = plan.structure.merge(self.summary[0], surrogate.weights, last)
        linear = problem.unchanging and not problem.processes
        self.regression = self._regression() if linear else None

    def under(self, plan: Plan, surrogate: Surrogate, candidates: int) -> TargetSpec:
        """With the same updates."""
        updates = self.selecting, self.cutpoints
        return TargetSpec(self.problem, plan, surrogate, *updates, candidates, self.pilot)

    @property
    def has_fixed_density(self) -> bool:
        """Whether θ's density is the same in every sweep, since no other update changes it."""
        return not (self.problem.covariates or self.selecting or self.cutpoints or self.crossed)

    @property
    def theta_moves(self) -> int:
        cheap = not self.plan.structure and self.plan.width <= FEW_COLUMNS
        return CHEAP_MOVES if self.selecting and cheap else 1

    def other_operations(self) -> float:
        """Roughly the work of one sweep in the terms' own updates."""
        crossed = sweep_operations(self.problem, len(self.problem.crossed))
        return crossed + (self.selecting.operations() if self.selecting else 0)

    @property
    def is_refined(self) -> bool:
        """Whether the surrogate is refined at every θ: for large counts under a link's free shape.

        Other updates rely on its precisions' being the same whatever they change.
        """
        problem = self.problem
        shaped = problem.family.thresholded and problem.family_slots.start in problem.space.free
        others = problem.covariates or self.selecting or self.crossed
        if not shaped or problem.family.categorical or others:
            return False
        return self.candidates == 1 and problem.response.sizes.mean() >= MANY_TRIALS

    def _regression(self) -> Regression | None:
        """With no θ but σ, the chains need no coefficients, which can all be drawn afterwards."""
        problem, solver = self.problem, self.solver()
        values = problem.space.values(problem.space.start)
        scale = values[problem.family_slot("sigma")] ** -2
        if not (self.summary and self.plan.width and solver.condition(values, scale)):
            return None
        return Regression.of(self.summary, self.plan.fixed_prior, solver.root, scale)

    def _most_candidates(self) -> int:
        starts = self.plan.structure.block_starts if self.plan.structure else None
        if self.problem.family.conjugate or starts is None or starts.size <= 2:
            return 1
        pairs = min(MOST_CANDIDATES, CANDIDATE_CELLS // len(self.plan.fixed)) // 2
        return 2 * pairs if pairs > 1 and np.diff(starts).max() <= SMALL_BLOCK else 1

    def more_candidates(self) -> int:
        return min(max(FEWEST_CANDIDATES, 2 * self.candidates), self._most_candidates())

    def scaling(self) -> Floats | None:
        """The direction of θ that multiplies a latent η: the logs of sds and of cutpoints' gaps."""
        free = [self.problem.parameters[slot] for slot in self.problem.space.free]
        direction = np.array([each.kind == "sd" or each.ordered for each in free], float)
        return direction if self.problem.family.thresholded else None

    def solver(self, plan: Plan | None = None) -> Solver:
        plan, weights = plan or self.plan, self.surrogate.weights
        if self.problem.summarises(plan):
            solver = plan.compile_summarised(weights, self.problem.centred)
        else:
            solver = plan.compile()
            solver.rows.observe(weights, self.centred, self.summary)
        if self.merged and plan.structure:
            plan.structure.use_merged(solver, *self.merged)
        return solver

    def compile(
        self, rng: np.random.Generator, states: Mapping[str, Any], adapting: bool
    ) -> tuple[Target, dict[str, Update]]:
        """The target, and all the updates but θ's, in order. Each goes on from its own state."""
        problem, plan, covariates = self.problem, self.plan, None
        if problem.covariates:  # a chain that imputes has its own copy of the rows
            covariates = problem.covariates.compile(states.get("imputation"), rng)
            problem = problem.completed(covariates.values)
            plan = problem.adopt(plan)
        selection = self.selecting and (states.get("selection") or self.selecting.start(rng))
        if problem.summarises(plan):
            offset = Offset(np.zeros(0), np.zeros((0, 0)), np.zeros(0, int))
        else:
            offset = problem.compile_offset(covariates.values if covariates else None)
        if self.regression:
            plan = replace(plan.without_fixed_effects(), memo=[])
        parts = (
            [self.solver(plan) for _ in range(2)],
            problem.space.compile(),
            problem.joint_prior(),
            offset,
            self.surrogate.response,
            problem.family_slots.start,
            rng.bit_generator,
        )
        updates: dict[str, Update] = {}
        if self.regression:
            target: Target = RegressionTarget(self.regression, *parts)
        elif problem.family.conjugate:
            target = Target(*parts)
        else:
            target, updates["noise"] = self._latent(parts, adapting, states.get("noise"))
            if self.cutpoints:
                updates["cutpoints"] = self.cutpoints(target, adapting, states.get("cutpoints"))
        if covariates:
            updates["imputation"] = compile_imputer(target, adapting, problem, plan, covariates)
        if self.selecting:
            updates["selection"] = self.selecting.compile(target, selection)
        if self.crossed and self.pilot:
            own = states.get("crossed", self.pilot.states)
            updates["crossed"] = self.crossed.compile(target, adapting, own)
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
