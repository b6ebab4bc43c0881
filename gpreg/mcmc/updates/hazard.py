"""The update of a baseline hazard's curves, whose length-scales and sds are in θ."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpreg._cython.hazards.moves import HazardMoves
from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats, Integers
from gpreg.marginal.hazard import MOST_IMITATIONS, HazardMarginal, Imitations
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.surrogate import Surrogate, curves_given_eta
from gpreg.mcmc.updates.base import ChainModel, Records, UpdateSpec
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

FIRST_STEP = 1.8  # in posterior sds


@dataclass(frozen=True, eq=False)
class HazardUpdate(UpdateSpec):
    slots: Integers  # of the levels
    scales: (
        Integers  # (curves, 2): the coordinates of each length-scale and sd, or −1 if it is held
    )
    roots: Floats  # (curves, 2, 2), of their covariance at the best mode
    mode: Floats | None = None  # of θ
    imitations: Imitations | None = None  # there

    name = "hazard"

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        if not problem.latent_slots.size:
            return None
        coordinates = np.full(len(problem.parameters), -1)
        coordinates[problem.space.free] = np.arange(problem.space.free.size)
        scales = coordinates[problem.kinds == "follow_up"].reshape(-1, 2)
        return cls(problem.latent_slots, scales, np.zeros((len(scales), 2, 2)))

    def at_modes(self, modes: Proposal) -> Self:
        roots = np.zeros_like(self.roots)
        for own, root in zip(self.scales, roots, strict=True):
            free = own >= 0
            root[np.ix_(free, free)] = np.linalg.cholesky(modes.scales[0][np.ix_(*[own[free]] * 2)])
        return replace(self, roots=roots, mode=modes.centres[0])

    @property
    def coordinates(self) -> Integers:
        return self.scales[self.scales >= 0]

    def holding_theta(self) -> Self:
        return replace(self, scales=np.full_like(self.scales, -1))

    def under(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> Self:
        if self.imitations or self.mode is None:
            return self
        marginal = HazardMarginal(problem, plan, integrate=True)
        if marginal(self.mode) == -np.inf:
            return self
        return replace(self, imitations=marginal.curves.imitations(marginal.solver))

    def prepare(self, chain: ChainModel, state: Any) -> tuple[ChainModel, Any]:
        parameters = list(chain.problem.space.parameters)
        if state is None:
            levels = np.array([parameters[slot].start for slot in self.slots])
            state = levels, np.full(len(self.scales) + MOST_IMITATIONS, FIRST_STEP), levels
        for slot, level in zip(self.slots, state[0].tolist(), strict=True):
            parameters[slot] = replace(parameters[slot], fixed=level)
        problem = replace(chain.problem, space=ParameterSpace(parameters))
        return chain._replace(problem=problem), state

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> HazardMoves:
        given = curves_given_eta(chain.problem)
        assert isinstance(target, LatentTarget)
        parts = self.scales, self.roots, self.imitations, state[1], state[2]
        return HazardMoves(target, adapting, given, *parts)

    def report(self, records: Records, values: Floats) -> Floats:
        values[:, self.slots] = np.concatenate([each["levels"] for each in records])
        return values
