"""Correct each block's proposal by a polynomial, fitted to the densities that chains have paid for.

A proposal that is fitted to draws knows only where the chains have been. Every move, accepted or
not, also gives the exact ratio of the posterior at two points. The log of the posterior over the
proposals is nearly a sum over the blocks, so one regression on those ratios corrects them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from gpreg._cython.mcmc.emulator import Emulator
from gpreg._types import Floats, Integers
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.warping import Warping

MOVES_PER_TERM, MOST_MOVES_PER_TERM = 5, 12
MOST_TERMS = 250  # for one block
RIDGE = 1.0  # the prior precision of a coefficient, in units of the squared error
HOPELESS = -6  # a log ratio, below which a move need only be known to be poor


@dataclass(frozen=True)
class Emulation:
    """The arguments of an `Emulator`."""

    centre: Floats
    scale: Floats
    monomials: Integers
    coefficients: Floats
    pivot: int
    knot: float

    def compile(self) -> Emulator:
        return Emulator(*vars(self).values())


class Emulations(NamedTuple):
    each: tuple[Emulation, ...]  # for the blocks
    variance: float  # that moving one block adds to the log of the acceptance ratio


def emulate(
    moves: Floats, blocks: Sequence[Integers], proposals: Sequence[Proposal]
) -> Emulations | None:
    """Each move is θ, the θ proposed from it, and the change in the log density.

    None unless, left out of the fit, a move is judged better than by the proposals alone.
    """
    hinged = [_warping(each).knots.size > 0 for each in proposals]
    wanted = [_monomials(own.size, hinge) for own, hinge in zip(blocks, hinged, strict=True)]
    total = sum(map(len, wanted))
    moves = moves[np.isfinite(moves[:, -1])][-MOST_MOVES_PER_TERM * max(total, 50) :]
    share = min(len(moves) / MOVES_PER_TERM / total, 1)
    kept = [own[: int(share * len(own))] for own in wanted]
    if any(len(own) <= 2 * block.size for own, block in zip(kept, blocks, strict=True)):
        return None
    ends = np.stack(np.hsplit(moves[:, :-1], 2))
    parts = [
        _terms(ends[..., own], proposal, monomials)
        for own, proposal, monomials in zip(blocks, proposals, kept, strict=True)
    ]
    drafts, terms, densities = zip(*parts, strict=True)
    ratios = moves[:, -1] - sum(after - before for before, after in densities)
    coefficients, errors, weights = _regress(np.hstack([b - a for a, b in terms]), ratios)
    if not weights @ np.abs(errors) < weights @ np.abs(ratios):
        return None
    each = []
    sizes = np.cumsum([own.shape[2] for own in terms])
    for draft, (at_draws, _), own in zip(
        drafts, terms, np.split(coefficients, sizes), strict=False
    ):
        own[1] -= np.median(at_draws @ own)  # the constant
        each.append(replace(draft, coefficients=own))
    moved = sum((ends[0, :, own[0]] != ends[1, :, own[0]]).mean() for own in blocks)
    return Emulations(tuple(each), np.average(errors**2, weights=weights) / moved)


def _warping(proposal: Proposal) -> Warping:
    return proposal.warping or Warping.none(proposal.centres.shape[1])


@cache
def _monomials(d: int, hinged: bool) -> Integers:
    """Low degrees first and, within one, the terms in fewest parameters."""
    terms = list(combinations_with_replacement(range(d + 1), 4))
    if hinged:  # the last position is the distance from a breakpoint
        terms += [(0, *pair, d + 1) for pair in combinations_with_replacement(range(d + 1), 2)]
    terms.sort(key=lambda term: np.count_nonzero(term) + len(set(term) - {0}) * 0.6)
    return np.array(terms[:MOST_TERMS], np.intc)


def _terms(
    ends: Floats, proposal: Proposal, monomials: Integers
) -> tuple[Emulation, Floats, Floats]:
    """A block's emulation without coefficients. At both ends of each move, its terms and the
    proposal's log density."""
    points, warping = np.ascontiguousarray(np.concatenate(ends)), _warping(proposal)
    densities = proposal.compile().memberships(points)[0]
    straight, log_volumes = warping.compile().straightened(points)
    draws, knot = straight[: ends.shape[1]], warping.knots[:1].sum()
    draft = Emulation(
        draws.mean(axis=0), draws.std(axis=0) + 1e-9, monomials, np.zeros(0), warping.pivot, knot
    )
    terms = draft.compile().terms(straight, densities - log_volumes)
    return draft, terms.reshape(*ends.shape[:2], -1), densities.reshape(2, -1)


def _regress(terms: Floats, ratios: Floats) -> tuple[Floats, Floats, Floats]:
    """Ridge regression, in which outliers and moves that are rightly rejected count for little.

    Returns the coefficients, each move's error when it is left out, and its weight.
    """
    fitted, trust = ratios, np.ones(ratios.size)
    for _ in range(3):
        chances = np.exp(np.clip(np.maximum(ratios, fitted), HOPELESS, 0) / 2)
        targets = np.maximum(ratios, np.minimum(fitted, HOPELESS).clip(2 * HOPELESS))
        roots = np.sqrt(chances * trust)
        weighted = terms * roots[:, None]
        factor = cho_factor(weighted.T @ weighted + RIDGE * np.eye(terms.shape[1]), lower=True)
        coefficients = cho_solve(factor, (roots * targets) @ weighted)
        fitted = terms @ coefficients
        trust = 1 / (1 + np.square(targets - fitted) / 2)
    leverages = np.square(solve_triangular(factor[0], weighted.T, lower=True)).sum(axis=0)
    errors = np.clip((targets - fitted) / (1 - leverages), HOPELESS, -HOPELESS)
    return coefficients, errors, chances**2
