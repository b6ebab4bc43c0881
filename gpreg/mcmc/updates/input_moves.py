"""Start and compile the moves among the sets of a GP's inputs."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from gpreg._cython.mcmc.target import Target
from gpreg._cython.selection.input_moves import InputMoves
from gpreg._types import Floats, Integers
from gpreg.mcmc.updates.base import ChainModel, Records, UpdateSpec
from gpreg.mcmc.updates.set_mixture import SetMixture, Sets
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
FIRST_SD_POWER = 1.5  # of the length-scales, as which the sd grows, until there are draws to go by
# Leaps in a sweep. There are fewer where they seldom land, or where enough would land anyway.
MOST_LEAPS, GOOD_LEAP_RATE, WANTED_LANDINGS = 16, 0.04, 2
FIRST_LEAP_RATE = 0.02  # until some have been tried
RAREST_LOCAL = 0.3  # the chance that a sweep has the local moves too, however well leaps do


class Scales(NamedTuple):
    """The coordinates of θ that the update moves with the set."""

    sds: Integers  # the term's
    stepped: Integers  # those, its kernel's shapes, and σ unless that is `noise`
    every: Integers  # those and σ
    direction: Floats | None  # in which the response's covariance is only multiplied
    noise: int  # σ's, if there is such a direction, and otherwise −1

    @classmethod
    def of(cls, problem: Problem, term: SelectedGP) -> Self:
        """A Gaussian response fixes them so closely, given the set, that θ's proposals would
        mostly miss. A latent response needs θ's move that scales all of η, so it has none."""
        free = problem.space.free
        if not problem.family.conjugate:
            return cls(free[:0], free[:0], free[:0], None, -1)
        kinds = np.where(np.isin(free, np.r_[term.slots]), problem.kinds[free], "")
        sds = np.flatnonzero(kinds == "sd")
        own = np.append(sds, np.flatnonzero(kinds == "shape"))
        every = np.append(own, np.flatnonzero(problem.kinds[free] == "sigma"))
        if (direction := _scaling(problem)) is None:
            return cls(sds, every, every, None, -1)
        return cls(sds, own, every, direction, int(every[-1]))

    def at(self, thetas: Floats) -> Floats:
        """Those that are `stepped`, in each draw. With `noise`, the sds are against σ."""
        out = thetas[:, self.stepped]
        if self.noise >= 0:
            out[:, : self.sds.size] -= thetas[:, [self.noise]]
        return out


class Pace(NamedTuple):
    """What the draws of all the chains say of how to move."""

    following: Floats  # a row for each scale, and one for log ℓ: the slopes of them all on it
    mixture: SetMixture | None = None
    leaps: int = 0  # to draws from the mixture, in a sweep
    local_chance: float = 1
    level_slope: float = 0  # of the level's coordinate, on the square root of the set's size


class InputUpdate(UpdateSpec):
    name, dimension = "inputs", 7
    needs_wide_surrogate = takes_stacked_eta = True

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        terms = (term for term in problem.eta.terms if isinstance(term, SelectedGP))
        return next((cls(problem, term) for term in terms), None)

    def __init__(self, problem: Problem, term: SelectedGP) -> None:
        self.term, count = term, len(term.units)
        process = next(each for each in problem.processes if each.term == term.label)
        self.neighbours, self.likeness = _neighbours(process.x, term.ranked[:MOST_PAIRED], count)
        # Half of the births are spread evenly. Another's place goes mostly to the first few dozen.
        ranks = np.argsort(term.ranked)
        self.boosts = (1 + count * _normalised(1 / (1 + ranks))) / 2
        self.rivals = _normalised(1 / np.square(LEADERS + ranks))
        self.handings = min(HANDINGS * count / term.parameters[0].start, MOST_HANDINGS)
        self.scales = Scales.of(problem, term)
        following = np.eye(self.scales.stepped.size + 1)
        following[-1, : self.scales.sds.size] = FIRST_SD_POWER
        self.pace = Pace(following)

    @property
    def coordinates(self) -> Integers:
        return self.scales.every

    def refitted(self, records: Records) -> Self:
        lists = np.concatenate([record["inputs"] for record in records])
        columns, rates = np.split(lists[:, -2 * self.term.capacity :], 2, axis=1)
        if not rates.any():
            return self
        scales = self.scales.at(np.concatenate([record["thetas"] for record in records]))
        inputs, spreads = columns.astype(np.intp), self.term.spreads
        sets = Sets.of(inputs, rates * spreads[inputs], scales, spreads.size)
        levels = ParameterSpace([self.term.parameters[2]]).theta(lists[:, [2]]).sum(axis=1)
        roots = np.sqrt(lists[:, 0]) - np.sqrt(lists[:, 0]).mean()
        landings, leaps = (sum(each[name] for each in records) for name in ("landings", "leaps"))
        rate = (landings + 1) / (leaps + 1 / FIRST_LEAP_RATE)
        count = ceil(min(MOST_LEAPS * min(rate / GOOD_LEAP_RATE, 1), WANTED_LANDINGS / rate))
        new = copy(self)
        new.pace = Pace(
            following=sets.covariance / sets.covariance.diagonal()[:, None],
            mixture=SetMixture.fitted(sets),
            leaps=count,
            local_chance=max(1 - count * rate, RAREST_LOCAL),
            level_slope=roots @ levels / (roots @ roots + 1),
        )
        return new

    def operations(self) -> float:
        """Its evaluations of the likelihood are counted with θ's."""
        return len(self.term.units) * (12_000 if self.term.factors else 500)

    def prepare(self, chain: ChainModel, state: Any) -> tuple[ChainModel, Any]:
        """The list is among the fixed values of the map from θ, so each chain has its own map."""
        space = ParameterSpace(chain.problem.space.parameters)
        return chain._replace(problem=replace(chain.problem, space=space)), state

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> InputMoves:
        term, slab = self.term, ParameterSpace([self.term.parameters[1]])
        slot = term.pools.slot if term.pools else 0
        pool = ParameterSpace([chain.problem.parameters[slot]] if term.pools else [])
        start = slab.start.sum(), pool.start.sum()
        *own, field = state or (*start, *self._first_set(chain.rng), None, None)
        # In one order, every chain would keep the last of several rivals, and R-hat would not tell.
        order = chain.rng.permutation(len(term.units))
        return InputMoves(
            target, adapting, term.compile_field(field, chain.rng), slab.compile(), SLAB_SPREAD,
            term.list_slots, pool.compile(), slot, term.spreads, self.scales, self.pace,
            self.boosts, self.rivals, self.handings, self.neighbours, self.likeness, order, *own,
        )  # fmt: skip

    def _first_set(self, rng: np.random.Generator) -> tuple[Integers, Floats]:
        """Some inputs, and their log length-scales.

        The set is large, since inputs that act only together, as the difference of two near copies
        does, are far easier to keep than to find. Each chain thins it out in its own way.
        """
        count, median = self.boosts.size, self.term.parameters[1].start
        size = min(count, max(FIRST_SIZE, int(self.term.parameters[0].start)))
        inputs = rng.choice(count, size, replace=False, p=_normalised(self.boosts))
        return inputs, np.full(size, np.log(median))


def _scaling(problem: Problem) -> Floats | None:
    """The direction of θ that multiplies σ and every sd, if no other scale is in the model."""
    layouts = [each.layout for each in problem.processes]
    if problem.fixed_prior.any() or problem.drawn or any(each.constrained for each in layouts):
        return None
    powers, floors = np.zeros((2, len(problem.parameters)))
    noise = problem.family_slot("sigma")
    powers[noise], floors[noise] = 1, problem.parameters[noise].lower
    for slot, power in (pair for each in layouts for pair in each.amplitudes):
        powers[slot] = 2 / power
    space = problem.space
    direction = powers[space.free]
    # There is none if one of them is fixed, or has a bounded prior.
    start, scaled = space.values([space.start, space.start + direction]) - floors
    return direction if np.allclose(scaled, start * np.exp(powers), 1e-9, 0, True) else None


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
