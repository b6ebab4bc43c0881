"""Start and compile the moves among the sets of a GP's inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpreg._cython.mcmc.target import Target
from gpreg._cython.selection.input_moves import InputMoves
from gpreg._types import Floats, Integers
from gpreg.mcmc.updates.base import ChainModel, UpdateSpec
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.terms.spike_slab.field import Geometry, directions
from gpreg.terms.spike_slab.inputs import SLAB_SPREAD, SelectedGP

LEADERS = 6  # inputs, which are offered half of the places
# Offers of each place in a sweep: so many times the prior odds against an input, up to a limit.
HANDINGS, MOST_HANDINGS = 0.05, 12
FIRST_SIZE = 60  # of the set from which a chain starts
NEIGHBOURS = 8  # of an input, to which it may hand its relevance
MOST_PAIRED = 1000  # inputs that have neighbours; near copies have much the same rank


class InputUpdate(UpdateSpec):
    name, dimension = "inputs", 7
    needs_wide_surrogate = takes_stacked_eta = True

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        terms = (term for term in problem.eta.terms if isinstance(term, SelectedGP))
        return next((cls(problem, term) for term in terms), None)

    def __init__(self, problem: Problem, term: SelectedGP) -> None:
        self.term, self.conjugate, count = term, problem.family.conjugate, len(term.units)
        process = next(each for each in problem.processes if each.term == term.label)
        self.neighbours, self.likeness = _neighbours(process.x, term.ranked[:MOST_PAIRED], count)
        # Half of the births are spread evenly. Another's place goes mostly to the first few dozen.
        ranks = np.argsort(term.ranked)
        self.boosts = (1 + count * _normalised(1 / (1 + ranks))) / 2
        self.rivals = _normalised(1 / np.square(LEADERS + ranks))
        self.handings = min(HANDINGS * count / term.parameters[0].start, MOST_HANDINGS)
        free = problem.space.free
        self.sds = np.flatnonzero(np.isin(free, np.r_[term.slots]) & (problem.kinds[free] == "sd"))
        self.noise = np.flatnonzero(problem.kinds[free] == "sigma")

    @property
    def coordinates(self) -> Integers:
        """A Gaussian response fixes these so closely, given the set, that θ's proposals would
        mostly miss. A latent response needs θ's move that scales all of η."""
        return np.append(self.sds, self.noise) if self.conjugate else self.sds[:0]

    def operations(self) -> float:
        """Its evaluations of the likelihood are counted with θ's."""
        return len(self.term.units) * (12_000 if self.term.factors else 500)

    def prepare(self, chain: ChainModel, state: Any) -> tuple[ChainModel, Any]:
        """The list is among the fixed values of the map from θ, so each chain has its own map."""
        space = ParameterSpace(chain.problem.space.parameters)
        return chain._replace(problem=replace(chain.problem, space=space)), state

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> InputMoves:
        term, slab = self.term, ParameterSpace([self.term.parameters[1]])
        *own, field = state or (*self._first_set(slab, chain.rng), None, None)
        # In one order, every chain would keep the last of several rivals, and R-hat would not tell.
        order = chain.rng.permutation(len(term.units))
        return InputMoves(
            target, adapting, term.compile_field(field, chain.rng), slab.compile(), SLAB_SPREAD,
            term.list_slots, term.spreads, self.sds, self.noise, self.boosts, self.rivals,
            self.handings, self.neighbours, self.likeness, order, *own,
        )  # fmt: skip

    def _first_set(
        self, slab: ParameterSpace, rng: np.random.Generator
    ) -> tuple[float, Integers, Floats]:
        """The slab's coordinate, some inputs, and their log length-scales.

        The set is large, since inputs that act only together, as the difference of two near copies
        does, are far easier to keep than to find. Each chain thins it out in its own way.
        """
        count, median = self.boosts.size, slab.parameters[0].start
        size = min(count, max(FIRST_SIZE, int(self.term.parameters[0].start)))
        inputs = rng.choice(count, size, replace=False, p=_normalised(self.boosts))
        return slab.start.sum(), inputs, np.full(size, np.log(median))


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum()


def _neighbours(x: Floats, paired: Integers, count: int) -> tuple[Integers, Floats]:
    """For each input, the few that are most like it, and their squared correlations with it."""
    width = min(NEIGHBOURS, paired.size - 1)
    neighbours, likeness = np.zeros((count, NEIGHBOURS), np.intc), np.zeros((count, NEIGHBOURS))
    every = np.arange(paired.size + 1)
    squares = Geometry(directions(x[:, paired], every), True).squares(every[:-1], every[:-1])
    np.fill_diagonal(squares, np.inf)
    nearest = np.argsort(squares, axis=1)[:, :width]
    neighbours[paired, :width] = paired[nearest]
    likeness[paired, :width] = 1 - np.take_along_axis(squares, nearest, axis=1) / 2
    return neighbours, likeness
