"""How θ moves, and how warm-up tunes that.

One proposal for all of θ fails beyond about ten dimensions. But with every curve integrated out,
one term's parameters depend little on another's. So θ is split into blocks, each with a proposal
of its own, and a move proposes for as many blocks at once as will often be accepted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.theta_moves import Block, ThetaMoves
from gpreg._types import Floats, Integers
from gpreg.marginal.one_sided import Breakpoint
from gpreg.mcmc.emulation import Emulation, emulate
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.warping import Warping
from gpreg.problem.problem import Problem

FEW = 4  # coordinates, which one proposal serves as well as several
WANTED_ACCEPTANCE = 0.33
FIRST_BLOCKS, FEWEST_BLOCKS = 2, 1.5  # in a move: until there are draws to go by, and at least
FITTED_DRAWS = 800  # to which dependent draws are thinned, before a proposal is fitted
FAR = 2.0  # in the log of a length-scale, the spread of the proposals that seek other modes
MODES_WORTH = 30  # draws, for judging correlations by the curvature at the mode


@dataclass(frozen=True)
class ThetaUpdate:
    """The update of θ, as plain data."""

    blocks: tuple[Integers, ...]  # the coordinates of each
    proposals: tuple[Proposal, ...]
    chances: Floats  # that a move includes each block
    scaling: Floats | None = None
    emulations: tuple[Emulation, ...] = ()  # of each block, or of none
    slice_share: float = 0.25
    moves: float = 1  # in a sweep

    def __call__(self, target: Target) -> ThetaMoves:
        proposals = [each.compile() for each in self.proposals]
        emulators = [each.compile() for each in self.emulations]
        screens = emulators if emulators else [None] * len(proposals)
        blocks = map(Block, self.blocks, proposals, screens, self.chances)
        return ThetaMoves(target, blocks, self.slice_share, self.scaling, self.moves)

    def emulated(self, moves: Floats) -> ThetaUpdate:
        """With emulators, if these moves give good ones. More blocks can then move at once."""
        if not (found := emulate(moves, self.blocks, self.proposals)):
            return self
        count = max(_variance(WANTED_ACCEPTANCE) / found.variance, FEWEST_BLOCKS)
        return replace(self, emulations=found.each, chances=_adding_to(count, self.chances))

    @property
    def is_joint(self) -> bool:
        return len(self.blocks) == 1


@dataclass(frozen=True)
class Tuner:
    modes: Proposal
    terms: tuple[Integers, ...]  # the smallest blocks
    break_point: Breakpoint | None
    far: Floats | None  # the variances of a search for other modes, if proposals will be screened

    @classmethod
    def of(
        cls,
        problem: Problem,
        modes: Proposal,
        break_point: Breakpoint | None,
        moving: Integers,
        screened: bool,
    ) -> Tuner:
        """For these coordinates: a block for each process, and one for all that belongs to none.

        Proposals can be `screened` if θ's density is the same in every sweep.
        """
        free = problem.space.free
        owners = np.full(moving.size, -1)
        for k, process in enumerate(problem.processes):
            owners[np.isin(free[moving], [*process.layout.slots])] = k
        if moving.size <= FEW or np.unique(owners[owners >= 0]).size < 2:
            owners[:] = 0
        terms = tuple(moving[owners == k] for k in set(owners)) or (moving,)
        far = np.where(problem.kinds[free] == "lengthscale", FAR**2, 0)
        return cls(modes, terms, break_point, far if screened and len(terms) > 1 else None)

    @property
    def dimension(self) -> int:
        return sum(each.size for each in self.terms)

    def first(self, scaling: Floats | None) -> ThetaUpdate:
        blocks = _merged(self.terms, self.modes.scales[0], MODES_WORTH)
        chances = np.full(len(blocks), min(FIRST_BLOCKS / len(blocks), 1.0))
        return ThetaUpdate(blocks, tuple(map(self.modes.marginal, blocks)), chances, scaling)

    def refitted(self, update: ThetaUpdate, thetas: Floats, acceptance: float) -> ThetaUpdate:
        """To draws (chains, length, coordinates) that it made, with this share accepted."""
        draws = np.concatenate(thetas)
        rates = _efficiencies(thetas)
        covariance = np.atleast_2d(np.cov(draws.T)) + 1e-3 * self.modes.scales[0]
        blocks = _merged(self.terms, covariance, len(draws) * _typical(rates))
        proposals = [
            self._proposal(own, draws, len(draws) * _typical(rates[own])) for own in blocks
        ]
        chances = np.empty(rates.size)
        for own, chance in zip(update.blocks, update.chances, strict=True):
            chances[own] = chance
        # Those that mix worst move most often, and all as often as the acceptance allows.
        chances = np.array([(chances[own] / rates[own] ** 0.6).max() for own in blocks])
        room = _variance(WANTED_ACCEPTANCE) / _variance(np.clip(acceptance, 0.01, 0.99))
        count = max(update.chances.sum() * np.clip(room, 0.5, 2), FEWEST_BLOCKS)
        chances = _adding_to(count, chances)
        return replace(
            update, blocks=blocks, proposals=tuple(proposals), chances=chances, emulations=()
        )

    def _proposal(self, block: Integers, draws: Floats, effective: float) -> Proposal:
        step = max(int(len(draws) / max(2 * effective, FITTED_DRAWS)), 1)
        own, point = np.ascontiguousarray(draws[::step, block]), self.break_point
        if point and point.coordinate in block:
            point = replace(point, coordinate=int(np.searchsorted(block, point.coordinate)))
        else:
            point = None
        warping = Warping.fitted(own, effective, point)
        fitted = self.modes.marginal(block).refitted(own, effective, warping)
        return fitted if self.far is None else fitted.widened(self.far[block])


def _variance(acceptance: float) -> float:
    """Of the log ratio, to which each block adds. The acceptance is 2Φ(−√variance/2)."""
    return float(np.square(2 * ndtri(acceptance / 2)))


def _adding_to(count: float, weights: Floats) -> Floats:
    """Chances in proportion to the weights, except that none is over 1."""
    ranked = -np.sort(-weights)
    factors = (count - np.arange(ranked.size)) / np.cumsum(ranked[::-1])[::-1]
    return np.minimum(weights * factors.max(), 1)


def _efficiencies(thetas: Floats) -> Floats:
    """Each coordinate's effective size per draw, were it a first-order autoregression."""
    jumps = np.square(np.diff(thetas, axis=1)).mean(axis=(0, 1))
    correlations = np.clip(1 - jumps / (2 * thetas.var(axis=(0, 1)) + 1e-300), 0, 0.99)
    return (1 - correlations) / (1 + correlations)


def _typical(rates: Floats) -> float:
    """The efficiency at their mean autocorrelation."""
    correlation = np.mean((1 - rates) / (1 + rates))
    return float((1 - correlation) / (1 + correlation))


def _merged(
    terms: tuple[Integers, ...], covariance: Floats, effective: float
) -> tuple[Integers, ...]:
    """Join blocks while their mutual information is worth the draws that it takes to learn."""

    def entropy(block: Integers) -> float:
        return float(np.linalg.slogdet(covariance[np.ix_(block, block)])[1]) / 2

    def gain(pair: tuple[int, int]) -> float:
        first, second = blocks[pair[0]], blocks[pair[1]]
        shared = entropy(first) + entropy(second) - entropy(np.append(first, second))
        return shared - first.size * second.size * (0.02 + 2.5 / effective)

    blocks = list(terms)
    while len(blocks) > 1 and gain(pair := max(combinations(range(len(blocks)), 2), key=gain)) > 0:
        blocks[pair[0]] = np.union1d(blocks[pair[0]], blocks.pop(pair[1]))
    return tuple(blocks)
