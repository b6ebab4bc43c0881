"""Coefficients that a term's own update drew, which are reported after the parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpreg._types import Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_CELLS = 2_000_000


class Listing(NamedTuple):
    """The few of them that a summary or an export shows."""

    heading: str
    columns: Integers
    shares: dict[str, Floats]  # any further statistics of each, which lie between 0 and 1


@dataclass(frozen=True, eq=False)
class DrawnCoefficients(ABC):
    """They are many, and held sparsely."""

    chains: int
    slopes: csr_array  # (draws of all chains, columns), in the data's units

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @property
    @abstractmethod
    def watched(self) -> Integers:
        """The columns whose convergence is checked."""

    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def overview(self) -> dict[str, str]:
        """Labelled lines for the top of a summary."""

    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What `Term.restore` needs besides the slopes."""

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

    def covariance(self, others: Floats) -> Floats:
        """Of these draws of other parameters, followed by its own."""
        slopes, mean = self.slopes, self.mean
        others, p = others - others.mean(axis=0), others.shape[1]
        out = np.zeros((p + mean.size, p + mean.size))
        out[:p, :p], out[p:, :p] = others.T @ others, slopes.T @ others
        out[:p, p:] = out[p:, :p].T
        products = (slopes.T @ slopes).tocoo()
        out[p + products.row, p + products.col] = products.data
        for row, own in zip(out[p:, p:], len(others) * mean, strict=True):
            row -= own * mean
        out /= max(len(others) - 1, 1)
        return out
