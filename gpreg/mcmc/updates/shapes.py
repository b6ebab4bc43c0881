"""Draw the curves that have a known shape, and their kernels' parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpreg._cython.mcmc.target import Target
from gpreg._cython.shapes.moves import Curves, ShapeMoves
from gpreg._types import Floats
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.updates.base import ChainModel, Records, UpdateSpec
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import Process

FEWEST_ROUNDS, MOST_ROUNDS = 2, 8  # in a sweep; more where they cost little beside the solver
CENTRED_MOVES = 2  # in a round; under a smooth kernel a curve all but fixes its length-scale
ALIKE = 0.95  # the correlation of two curves above which they must move together
SCATTER = 0.3  # of the chains' first parameters, on the log scale


class _Set(NamedTuple):
    """Curves that move together, and a space in which only their parameters are free."""

    labels: tuple[str, ...]
    size: int  # of their constrained coefficients
    space: ParameterSpace
    centred_moves: int

    @classmethod
    def of(cls, problem: Problem, processes: list[Process]) -> _Set:
        slots = {slot for process in processes for slot in process.layout.slots}
        parameters = [
            each if slot in slots else replace(each, fixed=each.start)
            for slot, each in enumerate(problem.parameters[: max(slots) + 1])
        ]
        size = sum(process.layout.constrained for process in processes)
        moves = 0 if all(process.layout.smooth for process in processes) else CENTRED_MOVES
        return cls(tuple(each.label for each in processes), size, ParameterSpace(parameters), moves)


@dataclass(frozen=True)
class ShapeUpdate(UpdateSpec):
    name, takes_stacked_eta = "shapes", True
    sets: tuple[_Set, ...]
    rounds: int = FEWEST_ROUNDS

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        shaped = [each for each in problem.processes if each.layout.constrained]
        return cls(tuple(_Set.of(problem, each) for each in _alike(shaped))) if shaped else None

    def under(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> Self:
        if not problem.family.conjugate:  # then each move takes a pass over the rows
            return self
        rounds = plan.operations() * self.rounds // self.operations()
        return replace(self, rounds=int(np.clip(rounds, FEWEST_ROUNDS, MOST_ROUNDS)))

    def operations(self) -> float:
        return self.rounds * sum(3 * each.size**3 + 300 * each.size**2 for each in self.sets)

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> ShapeMoves:
        bases = {each.process.label: each for each in chain.plan.bases}
        counts = [each.process.layout.constrained for each in bases.values()]
        owners, sets = np.repeat(list(bases), counts), []
        pinned = np.zeros(owners.size)
        for k, (labels, _, space, moves) in enumerate(self.sets):
            splines = [bases[label].compile(chain.plan.tolerance) for label in labels]
            places = np.concatenate([np.flatnonzero(owners == label) for label in labels])
            own = state[k] if state else [chain.rng.normal(space.start, SCATTER)]
            parts = space.compile(), splines, places, pinned, moves, own
            sets.append(Curves(target, adapting, *parts))
        return ShapeMoves(target, adapting, sets, pinned, self.rounds)

    def report(self, records: Records, values: Floats) -> Floats:
        drawn = np.concatenate([record["shapes"] for record in records])
        ends = np.cumsum([each.space.free.size for each in self.sets])
        for each, own in zip(self.sets, np.split(drawn, ends[:-1], axis=1), strict=True):
            values[:, each.space.free] = each.space.values(own)[:, each.space.free]
        return values


def _alike(processes: list[Process]) -> list[list[Process]]:
    """In sets of those whose inputs, times any multiplier, nearly rise and fall together."""
    ranks = [np.sort(each.x[:, 0]).searchsorted(each.x[:, 0]) for each in processes]
    trends = [
        (own - own.mean()) * (each.x[:, 1] if each.layout.by else 1)
        for own, each in zip(ranks, processes, strict=True)
    ]
    products, sets = np.inner(trends, trends), np.arange(len(processes))
    for j, k in np.argwhere(products**2 > ALIKE**2 * np.outer(*2 * [products.diagonal()])):
        sets[sets == sets[j]] = sets[k]
    return [[processes[j] for j in np.flatnonzero(sets == k)] for k in np.unique(sets)]
