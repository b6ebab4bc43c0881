"""Compile a chain's target from plain data, in any thread or process."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from gpreg._cython.mcmc.ensemble import EnsembleTarget
from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.mcmc.state import Shift
from gpreg._cython.mcmc.target import GaussianTarget, Target
from gpreg._cython.missing.covariates import Covariates
from gpreg._cython.missing.imputer import Imputer
from gpreg._cython.solvers.dense import Dense
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.mcmc.imputing import compile_imputer
from gpreg.mcmc.selecting import Selecting
from gpreg.mcmc.surrogate import Surrogate
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

FEWEST_CANDIDATES, MOST_CANDIDATES = 16, 32
CANDIDATE_CELLS = 4_000_000  # rows × candidates
SMALL_BLOCK = 64  # sites; a fresh candidate for many more is rarely any good


class TargetSpec:
    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        surrogate: Surrogate,
        selecting: Selecting | None = None,
        candidates: int = 1,
    ) -> None:
        """Each block of a latent chain holds so many `candidates`: one, or an even number."""
        self.problem, self.plan, self.surrogate = problem, plan, surrogate
        self.selecting, self.candidates = selecting, min(candidates, self._most_candidates())
        self.centred = surrogate.response - problem.offset
        self.summary = self.merged = None
        if problem.summarises(plan):
            self.summary = plan.stream(surrogate.weights, problem.centred)  # once for all chains
        elif not problem.covariates:
            self.summary = plan.summarise(surrogate.weights, self.centred)
        if problem.unchanging and self.summary and plan.bases and plan.structure:
            last = plan.fixed.shape[1] + 1
            self.merged = plan.structure.merge(self.summary[0], surrogate.weights, last)

    def _most_candidates(self) -> int:
        starts = self.plan.structure.block_starts if self.plan.structure else None
        if self.problem.family.gaussian or starts is None or starts.size <= 2:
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
        if self.merged:
            cast(Dense, solver.sites).merge(*self.merged)
        return solver

    def compile(
        self, covariates: Covariates | None, selection: Any = None
    ) -> tuple[Target, Imputer | None]:
        """A chain that imputes has its own copy of the rows, at its covariates' values."""
        problem, plan, surrogate = self.problem, self.plan, self.surrogate
        if problem.summarises(plan):
            solvers = [self.solver() for _ in range(2)]
            none = np.zeros((0, 0), order="F")
            offset = Offset(np.zeros(0), Shift(none, np.zeros(0, int), np.zeros(0)), None, 0, none)
            parts = problem.space.compile(), problem.joint_prior(), offset, np.zeros(0), None
            target = GaussianTarget(self.centred.size, solvers, *parts, problem.family_slots.start)
            return target, None
        if covariates:
            problem = problem.completed(covariates.values)
            plan = problem.adopt(plan)
        solvers = [self.solver(plan) for _ in range(2)]
        imputer = compile_imputer(problem, plan, covariates, solvers) if covariates else None
        offset = problem.compile_offset(covariates.values if covariates else None)
        selector = self.selecting.compile(offset, selection) if self.selecting else None
        shared = (
            solvers,
            problem.space.compile(),
            problem.joint_prior(),
            offset,
            surrogate.response,
            imputer,
            problem.family_slots.start,
            selector,
        )
        if problem.family.gaussian:
            return GaussianTarget(self.centred.size, *shared), imputer
        latent = problem.family.compile(problem.response), surrogate.compile_following(), *shared
        if self.candidates == 1:
            return LatentTarget(*latent), imputer
        repeated = problem.response.take(np.arange(self.centred.size).repeat(self.candidates))
        return EnsembleTarget(problem.family.compile(repeated), *latent), imputer
