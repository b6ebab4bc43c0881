"""A proposal for a whole set of a GP's inputs at once, fitted to the draws of all the chains.

Real data often have several modes, each of which explains a few awkward rows by other inputs at
other length-scales. No move of one input passes between them, but a draw from a mixture can.

In each of its components the inputs are in or out independently. The logs of their length-scales
are independent normals, which are then shifted alike to have a given total relevance. That total,
as the log of an *overall* length-scale, is jointly normal with θ's scales.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import logit, softmax

from gpreg._types import Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_COMPONENTS, DRAWS_EACH = 16, 50
MOST_DRAWS = 2000
ROUNDS = 12
BORROWED = 3  # draws' worth of each component's moments, which come from all the draws
WIDENING = 1.15  # of the variances, since a chain sticks where the proposal is too thin


class Sets(NamedTuple):
    """Draws of sets that are not empty."""

    included: csr_array  # (draws, inputs), of ones
    logs: csr_array  # of the length-scales, less the overall one
    points: Floats  # θ's scales, and then the overall length-scale

    @classmethod
    def of(cls, columns: Integers, rates: Floats, scales: Floats, count: int) -> Self:
        """From lists of so many inputs and their 1/ℓ, which are padded with zeros."""
        from scipy.sparse import csr_array

        kept = np.flatnonzero(rates.any(axis=1))
        kept = kept[:: kept.size // MOST_DRAWS + 1]
        draws, places = np.nonzero(rates := rates[kept])
        overall, cells = (
            -np.log(np.linalg.norm(rates, axis=1)),
            (draws, columns[kept[draws], places]),
        )
        logs = -np.log(rates[draws, places]) - overall[draws]
        included, logs = (
            csr_array((each, cells), (kept.size, count)) for each in (np.ones(logs.size), logs)
        )
        return cls(included, logs, np.column_stack([scales[kept], overall]))

    @property
    def covariance(self) -> Floats:
        """Of the points. It is never singular."""
        gaps = self.points - self.points.mean(axis=0)
        return np.asarray((gaps.T @ gaps + 0.1 * np.eye(gaps.shape[1])) / len(gaps))


@dataclass(frozen=True, eq=False)
class SetMixture:
    """Each array has a row for each component."""

    weights: Floats
    inclusion: Floats  # of each input
    means: Floats  # of each input's log length-scale, less the overall one
    precisions: Floats
    centres: Floats  # of the points
    roots: Floats  # Cholesky factors of their covariances

    @classmethod
    def fitted(cls, sets: Sets) -> Self:
        """By EM. It starts from stretches of consecutive draws, which are mostly in one mode."""
        draws = len(sets.points)
        count = min(draws // DRAWS_EACH + 1, MOST_COMPONENTS)
        mixture = cls._given(sets, np.eye(count)[:, np.arange(draws) * count // draws])
        for _ in range(ROUNDS if count > 1 else 0):
            mixture = cls._given(sets, softmax(mixture.log_terms(sets), axis=0))
        return mixture

    @classmethod
    def _given(cls, sets: Sets, shares: Floats) -> Self:
        """The share of each draw in each component."""
        tables = sets.included, sets.logs, sets.logs.power(2)
        # For each input, the sums of 1, log ℓ and its square. Each gains one broad, typical draw.
        sums = np.array([shares @ each for each in tables])
        typical = sums.sum(axis=(1, 2)) / sums[0].sum() + [0, 0, 1]
        whole = sums.sum(axis=1, keepdims=True) + typical[:, None, None]
        _, means, squares = (own := sums + BORROWED * whole / whole[0]) / own[0]
        sizes = shares.sum(axis=1)[:, None] + BORROWED
        # As if one more draw had an input that could be any, and one more had none.
        often = (sums[0].sum(axis=0) + 1 / means.shape[1]) / (shares.shape[1] + 2)
        centres = (shares @ sets.points + BORROWED * sets.points.mean(axis=0)) / sizes
        gaps = sets.points - centres[:, None]
        scatters = gaps.mT * shares[:, None] @ gaps + BORROWED * sets.covariance
        arrays = (
            sizes[:, 0] / sizes.sum(),
            (sums[0] + BORROWED * often) / sizes,
            means,
            1 / (WIDENING * (squares - np.square(means))),
            centres,
            np.linalg.cholesky(WIDENING * scatters / sizes[..., None]),
        )
        return cls(*map(np.ascontiguousarray, arrays))

    @cached_property
    def constants(self) -> Floats:
        """The part of each component's log density that is the same for all sets."""
        volumes = np.log(self.roots.diagonal(0, 1, 2)).sum(axis=1)
        return np.asarray(np.log(self.weights) + np.log1p(-self.inclusion).sum(axis=1) - volumes)

    @cached_property
    def gains(self) -> Floats:
        """What each included input adds to that, at its mean."""
        return np.asarray(logit(self.inclusion) + np.log(self.precisions / (2 * np.pi)) / 2)

    def log_terms(self, sets: Sets) -> Floats:
        """Each component's weighted density at each draw, with the shift integrated out."""
        included, logs, pulls = sets.included.T, sets.logs.T, self.precisions * self.means
        total = (self.gains - pulls * self.means / 2) @ included + pulls @ logs
        total -= self.precisions @ logs.power(2) / 2
        precision, pull = self.precisions @ included, self.precisions @ logs - pulls @ included
        total += (np.square(pull) / precision - np.log(precision)) / 2
        gaps = np.linalg.inv(self.roots) @ (sets.points - self.centres[:, None]).mT
        return np.asarray(self.constants[:, None] + total - np.square(gaps).sum(axis=1) / 2)
