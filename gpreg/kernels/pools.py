"""Pools of correlated inputs, which enter a kernel together.

Among more inputs than rows, some fit far better than their near copies by chance, and a model of
those few predicts poorly. So a listed input can stand for itself and the m − 1 that are most
correlated with it. If R holds their correlations, and Δ their standardised differences, they add

    (m + λ)/m² × Δ' R (R + λI)⁻¹ Δ / ℓ²

to the squared distance, where λ = m / min(m, n) is the mean of the eigenvalues that n rows give R.
So what the members share counts in full, and what is each one's own is discounted. A pool of one
input, or of exact copies, adds the usual Δ²/ℓ².
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpreg._types import Floats, Integers

BLOCK_CELLS = 2_000_000
STEPS = 2**30  # to which correlations are rounded, so that any machine breaks their ties alike


@dataclass(frozen=True, eq=False)
class Pools:
    slot: int  # of m
    members: np.ndarray  # for each input: itself, and then the others from the most correlated
    reference: Floats  # the training inputs, centred and of unit length, in Fortran order
    spreads: Floats  # each input's sd

    @classmethod
    def of(cls, slot: int, x: Floats, spreads: Floats, largest: int) -> Self:
        """For centred inputs, and pools of up to this size."""
        x, count = np.asfortranarray(x / np.linalg.norm(x, axis=0)), x.shape[1]
        members, step = np.empty((count, largest), np.intc), max(1, BLOCK_CELLS // count)
        for first in range(0, count, step):
            keys = np.abs(STEPS * x[:, first : first + step].T @ x).round()
            np.fill_diagonal(keys[:, first:], 2 * STEPS)
            keys *= -count
            keys += np.arange(count)
            keys.partition(largest - 1, axis=1)
            members[first : first + step] = np.sort(keys[:, :largest], axis=1) % count
        return cls(slot, members, x, spreads)

    def joined(self, inputs: Integers, sizes: Integers) -> Integers:
        """The members of these inputs' pools of these sizes, end to end."""
        ranks = np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
        return np.asarray(self.members[inputs.repeat(sizes), ranks])
