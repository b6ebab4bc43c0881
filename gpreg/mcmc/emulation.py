"""Fit a polynomial to the log densities that warm-up has already paid for."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from itertools import combinations_with_replacement

import numpy as np

from gpreg._cython.mcmc.emulator import Emulator
from gpreg._types import Floats, Integers
from gpreg.mcmc.proposal import Proposal
from gpreg.mcmc.warping import Warping

POINTS_PER_TERM = 5
MOST_TERMS = 250


@dataclass(frozen=True)
class Emulation:
    centre: Floats
    scale: Floats
    monomials: Integers
    coefficients: Floats
    pivot: int
    knot: float

    def compile(self) -> Emulator:
        return Emulator(*astuple(self))


def emulate(thetas: Floats, densities: Floats, proposal: Proposal) -> Emulation | None:
    """None unless, left out of its fit, a point's density is imitated better than by the
    proposal."""
    d = thetas.shape[1]
    near = densities > np.max(densities, initial=-np.inf) - 6 - d
    thetas, densities = np.ascontiguousarray(thetas[near]), densities[near]
    count = min(len(thetas) // POINTS_PER_TERM, MOST_TERMS)
    if not d or count < (d + 1) * (d + 2) // 2:
        return None
    # Low degrees first and, within one, the terms in fewest parameters.
    monomials = np.array(
        sorted(
            combinations_with_replacement(range(d + 1), 4),
            key=lambda term: np.count_nonzero(term) + len(set(term) - {0}) * 0.6,
        )[:count],
        np.intc,
    )
    ratios = densities - proposal.compile().memberships(thetas)[0]
    typical = np.median(ratios)
    roots = np.exp(np.clip(ratios - typical, -3, 0) / 2)  # points that are rarely kept count less
    warping = proposal.warping or Warping.none(d)
    thetas, log_volumes = warping.compile().straightened(thetas)
    pivot, knot = warping.pivot, 0.0
    if warping.knots.size:
        knot = warping.knots[0]
        hinged = [(0, 0, j, d + 1) for j in range(d + 1)] + [
            (0, pivot + 1, j, d + 1) for j in range(1, d + 1)
        ]
        monomials = np.vstack(
            [monomials[: max(count - len(hinged), (d + 1) * (d + 2) // 2)], hinged]
        ).astype(np.intc)
    centre, scale = thetas.mean(axis=0), thetas.std(axis=0)
    z = np.column_stack(
        [
            np.ones(len(thetas)),
            (thetas - centre) / scale,
            np.abs(thetas[:, pivot] - knot) / scale[pivot],
        ]
    )
    left, singular, right = np.linalg.svd(z[:, monomials].prod(axis=2) * roots[:, None], False)
    kept = singular > 1e-6 * singular[0]
    left, singular, right = left[:, kept], singular[kept], right[kept]
    target = (densities - log_volumes - typical) * roots
    projection = left.T @ target
    errors = (target - left @ projection) / (1 - np.square(left).sum(axis=1))
    if not np.abs(errors).mean() < 0.7 * np.abs((ratios - typical) * roots).mean():
        return None
    return Emulation(centre, scale, monomials, right.T @ (projection / singular), pivot, knot)
