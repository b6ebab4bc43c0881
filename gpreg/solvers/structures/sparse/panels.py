"""An exact factor of the reduced system, which is dense or else block tridiagonal."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsymm, dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotri

from gpreg._cython.crossed.products import subtract_gram, times_panels
from gpreg._types import Floats, Integers, Matrix
from gpreg.solvers.structures.sparse.reduced import Reduced

NARROWEST = 96  # columns of a panel, below which calling BLAS costs more than it does
CALLS = 3e6  # operations that take as long as the calls for one panel
CELLS = 4_000_000  # of the inverse's whole columns, held at once


class Panels:
    """Each holds a block of the diagonal and the block below it, column by column."""

    def __init__(self, edges: list[int]) -> None:
        self.edges, self.widths = edges, np.diff(edges)
        self.below = np.append(self.widths[1:], 0)
        heights, firsts = self.widths + self.below, np.array(edges[:-1])
        self.offsets = np.append(0, np.cumsum(heights * self.widths))
        panel = np.repeat(np.arange(firsts.size), self.widths)
        within = np.arange(panel.size) - firsts[panel]
        self.bases = (self.offsets[panel] + within * heights[panel] - firsts[panel]).astype(np.intp)
        self.ends = (firsts + heights)[panel].astype(np.intp)

    @classmethod
    def covering(cls, reach: Integers) -> Panels:
        """The cheapest for a matrix whose columns end where `reach` says."""
        edges = [0, min(NARROWEST, reach.size)]
        while (end := edges[-1]) < reach.size:
            edges.append(min(max(int(reach[end - 1]), end + NARROWEST), reach.size))
        return min(cls([0, reach.size]), cls(edges), key=lambda each: each.operations)

    @property
    def operations(self) -> float:
        """For the factor. The inverse within the panels takes twice as many."""
        width, below = self.widths.astype(float), self.below
        return float(np.sum(width**3 / 3 + width * below * (width + below) + CALLS))

    def blocks(self, numbers: Floats) -> Iterator[tuple[Floats, Floats]]:
        for width, part in zip(self.widths, np.split(numbers, self.offsets[1:-1]), strict=True):
            panel = part.reshape(width, -1).T
            yield panel[:width], panel[width:]


class Factored(Reduced):
    def __init__(self, panels: Panels, links: Matrix, couplings: Matrix) -> None:
        self.panels, numbers, pairs = panels, np.zeros(panels.offsets[-1]), couplings.tocoo()
        numbers[panels.bases + np.arange(panels.bases.size)] = 1
        lower = pairs.row > pairs.col
        numbers[panels.bases[pairs.col[lower]] + pairs.row[lower]] = pairs.data[lower]
        subtract_gram(links, panels.bases, numbers)
        self.factor: list[tuple[Floats, Floats]] = []
        for own, below in panels.blocks(numbers):
            if self.factor:
                own = dsyrk(-1, self.factor[-1][1], 1, own, lower=1)
            root, failed = dpotrf(own, lower=1, clean=0, overwrite_a=1)
            if failed:
                self.log_determinant = np.nan
                return
            below = dtrsm(1, root, below, side=1, lower=1, trans_a=1) if below.size else below
            self.factor.append((root, below))
        self.log_determinant = 2 * sum(np.log(root.diagonal()).sum() for root, _ in self.factor)

    def solve(self, vectors: Floats) -> Floats:
        parts = [*np.split(vectors, self.panels.edges[1:-1]), vectors[:0]]
        for k, (root, below) in enumerate(self.factor):
            parts[k] = dtrsm(1, root, parts[k], lower=1)
            parts[k + 1] = parts[k + 1] - below @ parts[k]
        for k, (root, below) in reversed(list(enumerate(self.factor))):
            parts[k] = dtrsm(1, root, parts[k] - below.T @ parts[k + 1], lower=1, trans_a=1)
        return np.concatenate(parts)

    @cached_property
    def _inverse(self) -> Floats:
        """Within the panels, by Takahashi's recursion. With a panel's [L; B] and G = B L⁻¹, the
        part below it is −Σ₂ G for the next block Σ₂, and its own is (L L')⁻¹ + G' Σ₂ G."""
        numbers, later = np.empty(self.panels.offsets[-1]), np.zeros((0, 0))
        pairs = zip(self.factor, self.panels.blocks(numbers), strict=True)
        for (root, below), (own, beside) in reversed(list(pairs)):
            own[:] = dpotri(root, lower=1)[0]
            if below.size:
                slopes = dtrsm(1, root, below, side=1, lower=1)
                beside[:] = dsymm(-1, later, slopes, lower=1)
                own -= slopes.T @ beside
            later = own
        return numbers

    def times_inverse(self, matrix: Matrix, rows: Integers, places: Integers) -> Floats:
        """New rows can pair levels that are far apart, and those need whole columns of it."""
        out = times_panels(matrix, self.panels.bases, self.panels.ends, self._inverse, rows, places)
        far = np.flatnonzero(np.isnan(out))
        columns, which = np.unique(places[far], return_inverse=True)
        step = CELLS // max(matrix.shape) + 1
        for start in range(0, columns.size, step):
            units = np.equal.outer(np.arange(matrix.shape[1]), columns[start : start + step])
            own = (which >= start) & (which < start + step)
            out[far[own]] = (matrix @ self.solve(1.0 * units))[rows[far[own]], which[own] - start]
        return out
