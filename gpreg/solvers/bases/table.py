"""Exact values at a few points: for tied inputs, random effects and linear kernels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._cython.bases.tabulated import Tabulated
from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats, Integers, Mask, Matrix
from gpreg.solvers.bases.base import Basis, Candidate
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process, distinct_rows

MOST_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Table(Basis):
    """A process's exact values at a few points, for each of its groups.

    The points are its distinct inputs. For random effects and for `flinear` they are the
    coefficients, which a row's inputs multiply.
    """

    kind, exact = "table", True
    points: Floats  # not saved but found again, as they must equal the inputs to the last bit
    copies: int

    @classmethod
    def covering(cls, process: Process) -> Table | None:
        layout, x = process.layout, process.x[:, : process.layout.dimension]
        copies = int(process.x[:, -1].max()) + 1 if layout.grouped else 1
        if process.moving.any() or layout.constrained:
            return None
        if layout.linear_points is not None:
            return cls(process, layout.linear_points, copies)
        if distinct_rows(x[: 2 * MOST_POINTS])[1].size > MOST_POINTS:
            return None
        points = x[distinct_rows(x)[1]]
        return cls(process, points, copies) if len(points) <= MOST_POINTS else None

    def candidate(self, demand: Demand, tolerance: float, outgrown: Table | None) -> Candidate:
        return Candidate(self, self.capacity)

    @property
    def capacity(self) -> int:
        return len(self.points) * self.copies

    def operations(self, share: float) -> float:
        size = len(self.points)
        return size**3 / 3 + 100 * size**2 + 2 * size * self.capacity**2

    def compile(self, tolerance: float) -> Tabulated:
        return Tabulated(self.process.layout.plain.compile(), self.points, self.copies)

    def _places(self, x: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Each row's point and copy; past the end for one that is new."""
        layout = self.process.layout
        copy = x[:, -1].astype(np.intp) if layout.grouped else np.zeros(len(x), np.intp)
        if layout.linear_points is not None:
            return np.zeros_like(copy), copy
        numbers = distinct_rows(np.vstack([self.points, x[:, : layout.dimension]]))[0]
        return numbers[len(self.points) :], copy

    def contains(self, x: Floats) -> Mask:
        point, copy = self._places(x)
        return (point < len(self.points)) & (copy < self.copies)

    def beyond(self, x: Floats, tolerance: float, values: Floats, precisions: Floats) -> Floats:
        return np.where(self.contains(x), 0.0, 1.0)

    @property
    def row_entries(self) -> int:
        return 1 if self.process.layout.linear_points is None else len(self.points)

    def _entries(self, x: Floats) -> tuple[Floats, tuple[Integers, Integers]]:
        """Those that are not zero, with their rows and columns."""
        layout, rows = self.process.layout, np.flatnonzero(self.contains(x))
        point, copy = self._places(x[rows])
        columns = (len(self.points) * copy + point)[:, None] + np.arange(self.row_entries)
        if layout.linear_points is not None:
            entries = x[rows, : self.row_entries].ravel()
        else:
            entries = x[rows, layout.dimension] if layout.by else np.ones(rows.size)
        return entries, (rows.repeat(self.row_entries), columns.ravel())

    def write_columns(self, x: Floats, out: Floats) -> None:
        entries, places = self._entries(x)
        out[:] = 0
        out[places] = entries

    def sparse_columns(self, x: Floats) -> Matrix:
        from scipy.sparse import csr_array

        return csr_array(self._entries(x), shape=(len(x), self.capacity))

    def group_columns(self, rows: Integers) -> Integers | None:
        if not self.process.layout.grouped:
            return None
        size = len(self.points)
        return size * self.process.x[rows, -1:].astype(int) + np.arange(size)

    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        if self._is_one_curve:
            return super().white_covariance(expansion, values, x)
        layout, size = self.process.layout, len(self.points)
        out, copy = np.zeros((len(x), self.copies, size)), self._places(x)[1]
        if (rows := np.flatnonzero(copy < self.copies)).size:
            cross = layout.plain.compile().matrix(values, x[rows, : layout.dimension], self.points)
            out[rows, copy[rows]] = cross * (x[rows, layout.dimension, None] if layout.by else 1)
            return expansion.whiten(out.reshape(len(x), -1))
        return out.reshape(len(x), -1)

    def extrapolate(
        self, tolerance: float, values: Floats, precisions: Floats, coefficients: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        if self._is_one_curve:
            return super().extrapolate(tolerance, values, precisions, coefficients, x)
        expansion, kernel = self.compile(tolerance), self.process.layout.compile()
        mean, variance = np.empty((2, len(values), len(x)))
        for k, own in enumerate(values):
            used = expansion.prepare(own, precisions[k])
            explained = self.white_covariance(expansion, own, x)
            mean[k] = explained @ expansion.whiten(coefficients[k, used][None])[0]
            variance[k] = kernel.variance(own, x) - np.square(explained).sum(axis=1)
        return mean, np.maximum(variance, 0)

    @property
    def _is_one_curve(self) -> bool:
        return not self.process.layout.grouped and self.process.layout.linear_points is None
