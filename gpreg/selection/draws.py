"""The models that the chains visited. Most coefficients are zero, so they are held sparsely."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.selection.prior import MOST_ACTIVE, SpikeSlab

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WATCHED = 5  # coefficients whose convergence is checked
OFTEN = 0.1  # of the draws
BLOCK_CELLS = 2_000_000


class Visited(NamedTuple):
    """What one chain's `Selector` recorded."""

    inclusion: Floats
    heads: Floats  # for each draw: its number of columns, then the term's parameters
    entries: Floats  # pairs of a column and its standardised coefficient, draw after draw


@dataclass(frozen=True, eq=False)
class Averaged:
    prior: SpikeSlab
    chains: int
    inclusion: Floats  # of each unit
    slopes: csr_array  # (draws of all chains, columns), in the data's units

    @classmethod
    def of(cls, prior: SpikeSlab, chains: Sequence[Visited]) -> Averaged:
        from scipy.sparse import csr_array

        columns, values = np.concatenate([chain.entries for chain in chains]).T
        sizes = np.concatenate([[0], *(chain.heads[:, 0] for chain in chains)]).astype(np.intp)
        columns = columns.astype(np.intp)
        slopes = csr_array(
            (values / prior.scales[columns], columns, sizes.cumsum()),
            shape=(sizes.size - 1, prior.scales.size),
        )
        return cls(prior, len(chains), np.mean([c.inclusion for c in chains], axis=0), slopes)

    @property
    def names(self) -> list[str]:
        return self.prior.candidates.names

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.slopes.mean(axis=0))

    @cached_property
    def sd(self) -> Floats:
        return self._by_column(lambda draws: draws.std(axis=1, ddof=min(1, draws.shape[1] - 1)))

    def interval(self, alpha: float) -> Floats:
        return self._by_column(lambda draws: np.quantile(draws, [alpha / 2, 1 - alpha / 2], 1).T)

    def _by_column(self, statistic: Callable[[Floats], Floats]) -> Floats:
        rows, step = self.slopes.T.tocsr(), max(1, BLOCK_CELLS // self.slopes.shape[0])
        blocks = (rows[first : first + step].toarray() for first in range(0, rows.shape[0], step))
        return np.concatenate([statistic(block) for block in blocks])

    def draws(self, columns: Integers) -> Floats:
        """(chain, draw, column)"""
        shape = self.chains, self.slopes.shape[0] // self.chains, len(columns)
        return np.asarray(self.slopes[:, columns].toarray().reshape(shape))

    @cached_property
    def watched(self) -> Integers:
        """The columns with the largest standardised effects, among those often included."""
        visits = np.bincount(self.slopes.indices, minlength=self.mean.size)
        moved = np.flatnonzero((visits > OFTEN * self.slopes.shape[0]) & (self.mean != 0))
        return moved[np.argsort(-np.abs(self.mean[moved]) * self.prior.scales[moved])[:WATCHED]]

    def notes(self) -> list[str]:
        if np.diff(self.slopes.indptr).max() < MOST_ACTIVE:
            return []
        return [f"{self.prior.label} reached its limit of {MOST_ACTIVE:,} columns in one model."]
