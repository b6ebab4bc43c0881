"""The update of many cutpoints, which no block of θ could propose together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpreg._cython.mcmc.cutpoint_moves import CutpointMoves
from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats, Integers
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.updates.base import ChainModel, UpdateSpec
from gpreg.problem.problem import Problem

FEW_CUTPOINTS = 5  # free ones, which a block can hold


@dataclass(frozen=True, eq=False)
class CutpointUpdate(UpdateSpec):
    free: Integers  # their coordinates in θ
    root: Floats | None = None  # of their covariance at the best mode, given the rest of θ

    name, takes_stacked_eta = "cutpoints", True

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        free = np.flatnonzero(problem.kinds[problem.space.free] == "cutpoint")
        return cls(free) if free.size > FEW_CUTPOINTS else None

    def at_modes(self, modes: Proposal) -> Self:
        precision = np.linalg.inv(modes.scales[0])[np.ix_(self.free, self.free)]
        return replace(self, root=np.linalg.inv(np.linalg.cholesky(precision)).T)

    @property
    def coordinates(self) -> Integers:
        return self.free

    def compile(
        self, chain: ChainModel, target: Target, adapting: bool, state: Any
    ) -> CutpointMoves:
        assert isinstance(target, LatentTarget) and self.root is not None
        slots = np.flatnonzero(chain.problem.kinds == "cutpoint")
        return CutpointMoves(target, adapting, self.free[0], slots, self.root, state)
