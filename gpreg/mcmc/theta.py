"""How θ moves, and how warm-up tunes that.

One proposal for all of θ fails beyond about ten dimensions. But with every curve integrated out,
one term's parameters depend little on another's. So θ is split into blocks, each with a proposal
of its own, and a move proposes for as many blocks at once as will often be accepted.
"""

from __future__ import annotations

from collections.abc import Iterable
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
from gpreg.mcmc.target import TargetSpec
from gpreg.mcmc.warping import Warping

FEW = 4  # coordinates, which one proposal serves as well as several
WANTED_ACCEPTANCE = 0.33
FIRST_BLOCKS, FEWEST_BLOCKS = 2, 1.5  # in a move: until there are draws to go by, and at least
FITTED_DRAWS = 800  # to which dependent draws are thinned, before a proposal is fitted
FAR = 2.0  # in the log of a length-scale, the spread of the proposals that seek other modes
CHEAP_SLICE_SHARE = 0.08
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
    cheap: ThetaUpdate | None = None  # of further blocks, which move after these

    def __call__(self, target: Target) -> ThetaMoves:
        proposals = [each.compile() for each in self.proposals]
        emulators = [each.compile() for each in self.emulations]
        screens = emulators if emulators else [None] * len(proposals)
        blocks = map(Block, self.blocks, proposals, screens, self.chances)
        cheap = self.cheap(target) if self.cheap else None
        return ThetaMoves(target, blocks, self.slice_share, self.scaling, self.moves, cheap)

    def at_pace(self, moves: float, slice_share: float, cheap_each: float) -> ThetaUpdate:
        """With so many moves in a sweep, and so many of any cheap blocks for each of those."""
        cheap = self.cheap and replace(self.cheap, moves=moves * cheap_each)
        return replace(self, moves=moves, slice_share=slice_share, cheap=cheap)

    def emulated(self, moves: Floats) -> ThetaUpdate:
        """With emulators, if these moves give good ones. More blocks can then move at once."""
        if not (found := emulate(moves, self.blocks, self.proposals)):
            return self
        count = max(_variance(WANTED_ACCEPTANCE) / found.variance, FEWEST_BLOCKS)
        return replace(self, emulations=found.each, chances=_adding_to(count, self.chances))

    def refreshed(self, acceptance: float) -> float:
        """The share of the blocks that a move will change, after a warm-up with this acceptance."""
        accepted = max(acceptance, WANTED_ACCEPTANCE)
        return 1.0 if self.is_joint else accepted * float(self.chances.mean())

    @property
    def is_joint(self) -> bool:
        return len(self.blocks) == 1


@dataclass(frozen=True)
class Tuner:
    modes: Proposal
    terms: tuple[Integers, ...]  # the smallest blocks
    break_point: Breakpoint | None
    far: Floats | None  # the variances of a search for other modes, if proposals will be screened
    cheap: Integers  # the coordinates that cost little to move by themselves

    @classmethod
    def of(cls, spec: TargetSpec, modes: Proposal, break_point: Breakpoint | None) -> Tuner:
        """A block for each process, and one for all that belongs to none."""
        problem, moving = spec.problem, spec.theta_coordinates
        cheap = spec.cheap_moves.coordinates if spec.cheap_moves else np.zeros(0, np.intp)
        free, owners, costly = problem.space.free, np.full(moving.size, -1), ~np.isin(moving, cheap)
        for k, process in enumerate(problem.processes):
            owners[np.isin(free[moving], [*process.layout.slots])] = k
        if costly.sum() <= FEW or np.unique(owners[costly & (owners >= 0)]).size < 2:
            owners[costly] = -1
        terms = tuple(moving[owners == k] for k in set(owners)) or (moving,)
        far = np.where(problem.kinds[free] == "lengthscale", FAR**2, 0)
        screened = spec.has_fixed_density and len(terms) > 1
        return cls(modes, terms, break_point, far if screened else None, cheap)

    @property
    def dimension(self) -> int:
        """Of the coordinates that are not cheap."""
        return sum(each.size for each in self.terms) - self.cheap.size

    def first(self, scaling: Floats | None) -> ThetaUpdate:
        blocks, cheap = self._blocks(self.modes.scales[0], MODES_WORTH)
        chances = np.full(len(blocks), min(FIRST_BLOCKS / len(blocks), 1.0))
        follower = _one_by_one(cheap, map(self.modes.marginal, cheap))
        proposals = tuple(map(self.modes.marginal, blocks))
        return ThetaUpdate(blocks, proposals, chances, scaling, cheap=follower)

    def _blocks(self, covariance: Floats, effective: float) -> list[tuple[Integers, ...]]:
        """The costly ones and the cheap ones."""
        kinds: list[tuple[Integers, ...]] = [(), ()]
        for block in _merged(self.terms, covariance, effective):
            kinds[bool(block.size and np.isin(block, self.cheap).all())] += (block,)
        return kinds

    def refitted(self, update: ThetaUpdate, thetas: Floats, acceptance: float) -> ThetaUpdate:
        """To draws (chains, length, coordinates) that it made, with this share accepted."""
        draws = np.concatenate(thetas)
        rates = _efficiencies(thetas)
        covariance = np.atleast_2d(np.cov(draws.T)) + 1e-3 * self.modes.scales[0]
        blocks, cheap = self._blocks(covariance, len(draws) * _typical(rates))

        def proposal(own: Integers, seeks_modes: bool) -> Proposal:
            fitted = self._proposal(own, draws, len(draws) * _typical(rates[own]))
            return fitted.widened(self.far[own]) if seeks_modes and self.far is not None else fitted

        proposals = tuple(proposal(own, len(blocks) > 1 or not cheap) for own in blocks)
        follower = _one_by_one(cheap, (proposal(own, True) for own in cheap))
        chances = np.ones(rates.size)
        for own, chance in zip(update.blocks, update.chances, strict=True):
            chances[own] = chance
        # Those that mix worst move most often, and all as often as the acceptance allows.
        chances = np.array([(chances[own] / rates[own] ** 0.6).max() for own in blocks])
        room = _variance(WANTED_ACCEPTANCE) / _variance(np.clip(acceptance, 0.01, 0.99))
        count = max(update.chances.sum() * np.clip(room, 0.5, 2), FEWEST_BLOCKS)
        chances = _adding_to(count, chances)
        return ThetaUpdate(blocks, proposals, chances, update.scaling, cheap=follower)

    def _proposal(self, block: Integers, draws: Floats, effective: float) -> Proposal:
        step = max(int(len(draws) / max(2 * effective, FITTED_DRAWS)), 1)
        own, point = np.ascontiguousarray(draws[::step, block]), self.break_point
        if point and point.coordinate in block:
            point = replace(point, coordinate=int(np.searchsorted(block, point.coordinate)))
        else:
            point = None
        warping = Warping.fitted(own, effective, point)
        return self.modes.marginal(block).refitted(own, effective, warping)


def _one_by_one(blocks: tuple[Integers, ...], proposals: Iterable[Proposal]) -> ThetaUpdate | None:
    if not blocks:
        return None
    chances = np.full(len(blocks), 0.5 / len(blocks))  # a move takes at least one
    return ThetaUpdate(blocks, tuple(proposals), chances, slice_share=CHEAP_SLICE_SHARE)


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
