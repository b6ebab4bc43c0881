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
from gpreg.mcmc.emulation import Emulation
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.warping import Warping
from gpreg.problem.problem import Problem

FEW = 4  # coordinates, which one proposal serves as well as several
WANTED_ACCEPTANCE = 0.33
FIRST_BLOCKS, FEWEST_BLOCKS = 2, 1.5  # in a move: until there are draws to go by, and at least
FITTED_DRAWS = 800  # to which dependent draws are thinned, before a proposal is fitted
MODES_WORTH = 30  # draws, for judging correlations by the curvature at the mode


@dataclass(frozen=True)
class ThetaUpdate:
    """The update of θ, as plain data."""

    blocks: tuple[Integers, ...]  # the coordinates of each
    proposals: tuple[Proposal, ...]
    chances: Floats  # that a move includes each block
    scaling: Floats | None = None
    emulation: Emulation | None = None  # of a single block
    slice_share: float = 0.25
    moves: float = 1  # in a sweep

    def __call__(self, target: Target) -> ThetaMoves:
        emulator = self.emulation.compile() if self.emulation else None
        parts = zip(self.blocks, self.proposals, self.chances, strict=True)
        blocks = [Block(own, proposal.compile(), chance) for own, proposal, chance in parts]
        return ThetaMoves(target, blocks, emulator, self.slice_share, self.scaling, self.moves)

    @property
    def is_joint(self) -> bool:
        return len(self.blocks) == 1


@dataclass(frozen=True)
class Tuner:
    modes: Proposal
    terms: tuple[Integers, ...]  # the smallest blocks
    break_point: Breakpoint | None

    @classmethod
    def of(
        cls, problem: Problem, modes: Proposal, break_point: Breakpoint | None, moving: Integers
    ) -> Tuner:
        """For these coordinates: a block for each process, and one for all that belongs to none."""
        free = problem.space.free
        owners = np.full(moving.size, -1)
        for k, process in enumerate(problem.processes):
            owners[np.isin(free[moving], [*process.layout.slots])] = k
        if moving.size <= FEW or np.unique(owners[owners >= 0]).size < 2:
            return cls(modes, (moving,), break_point)
        return cls(modes, tuple(moving[owners == k] for k in set(owners)), break_point)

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
        # Each block adds to the variance v of the log ratio, and the acceptance is 2Φ(−√v/2).
        room = np.square(ndtri(WANTED_ACCEPTANCE / 2) / ndtri(np.clip(acceptance, 0.01, 0.99) / 2))
        count = max(update.chances.sum() * np.clip(room, 0.5, 2), FEWEST_BLOCKS)
        chances = np.minimum(chances * count / chances.sum(), 1)
        return replace(
            update, blocks=blocks, proposals=tuple(proposals), chances=chances, emulation=None
        )

    def _proposal(self, block: Integers, draws: Floats, effective: float) -> Proposal:
        step = max(int(len(draws) / max(2 * effective, FITTED_DRAWS)), 1)
        own, point = np.ascontiguousarray(draws[::step, block]), self.break_point
        if point and point.coordinate in block:
            point = replace(point, coordinate=int(np.searchsorted(block, point.coordinate)))
        else:
            point = None
        warping = Warping.fitted(own, effective, point)
        return self.modes.marginal(block).refitted(own, effective, warping)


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
