"""Processes that are expanded in fixed columns of Φ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import factorial, pi, prod

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from gpreg._cython.solvers.chebyshev import Chebyshev, nodes_needed
from gpreg._cython.solvers.expansion import Expansion
from gpreg._cython.solvers.tabulated import Tabulated
from gpreg._types import Floats, Integers, Mask, Matrix
from gpreg.solvers.process import Process, distinct_rows

MOST_INPUTS = 3
MOST_POINTS = 1500  # in a table
MARGIN = 0.01  # of the range on each side, so that most new rows fall inside


@dataclass(frozen=True, eq=False)
class Basis(ABC):
    """At the points that it contains, the process is its columns times their coefficients."""

    process: Process

    @property
    @abstractmethod
    def capacity(self) -> int: ...

    @property
    def expected_columns(self) -> float:
        """In use, at the parameters that it was sized for."""
        return self.capacity

    @abstractmethod
    def operations(self, share: float) -> float:
        """To find its L, when this share of it is in use."""

    @abstractmethod
    def compile(self, tolerance: float) -> Expansion: ...

    @abstractmethod
    def contains(self, x: Floats) -> Mask: ...

    @abstractmethod
    def write_columns(self, x: Floats, out: Floats) -> None:
        """Zero at the points that it does not contain."""

    @property
    def row_entries(self) -> int:
        """How many of its columns are not zero in any one row."""
        return self.capacity

    def sparse_columns(self, x: Floats) -> Matrix:
        from scipy.sparse import csr_array

        return csr_array(self.columns(x))

    def columns(self, x: Floats) -> Floats:
        out = np.empty((len(x), self.capacity), order="F")
        self.write_columns(x, out)
        return out

    @abstractmethod
    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        """cov(f(x), u) at points that it does not contain, after `expansion.prepare`."""

    def extrapolate(
        self, tolerance: float, values: Floats, precisions: Floats, coefficients: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and variance at such points given each draw: (draws, points) each."""
        expansion, kernel = self.compile(tolerance), self.process.layout.compile()
        mean, variance = np.empty((2, len(values), len(x)))
        for k, own in enumerate(values):
            used = expansion.prepare(own, precisions[k])
            explained = self.white_covariance(expansion, own, x)
            mean[k] = explained @ expansion.whiten(coefficients[k, used][None])[0]
            variance[k] = kernel.variance(own, x) - np.square(explained).sum(axis=1)
        return mean, np.maximum(variance, 0)


@dataclass(frozen=True, eq=False)
class Polynomials(Basis):
    """Chebyshev polynomials over the box that holds a smooth process's inputs."""

    lower: Floats
    upper: Floats
    reach: float  # the largest square of the multiplier
    sizes: tuple[int, ...] = ()  # the most polynomials that each input can use

    @classmethod
    def covering(cls, process: Process) -> Polynomials | None:
        layout, d = process.layout, process.layout.dimension
        suits = layout.smooth if d == 1 else layout.separable and d <= MOST_INPUTS
        if layout.grouped or layout.grid is not None or not suits:
            return None
        lower, upper = process.extent[:, :d]
        margin = MARGIN * (upper - lower)
        reach = np.square(process.extent[:, d]).max() if layout.by else 1.0
        return cls(process, lower - margin, upper + margin, reach)

    @property
    def capacity(self) -> int:
        return prod(self.sizes)

    @property
    def expected_columns(self) -> float:
        """The degrees kept fill part of an orthant of a ball, not the whole box."""
        d = len(self.sizes)
        return self.capacity * (1 if d == 1 else 0.3 * pi / factorial(d))

    def operations(self, share: float) -> float:
        return sum(3 * size**3 for size in self.sizes) * share ** (3 / len(self.sizes))

    def sized_for(self, values: Floats, error: float, headroom: float = 1) -> Polynomials:
        """With room for these parameters, even if their length-scales shrink by `headroom`."""
        scales = self.process.layout.plain.compile().scales(values)
        spreads = headroom * (self.upper - self.lower) / (2 * scales)
        return replace(self, sizes=tuple(nodes_needed(spread, error) for spread in spreads))

    def compile(self, tolerance: float) -> Chebyshev:
        layout = self.process.layout
        kernels = [layout.plain.on_input(q).compile() for q in range(len(self.sizes))]
        reach = self.reach if layout.by else None
        return Chebyshev(kernels, self.lower, self.upper, self.sizes, tolerance, reach)

    def contains(self, x: Floats) -> Mask:
        x = x[:, : self.lower.size]
        return np.asarray(((x >= self.lower) & (x <= self.upper)).all(axis=1))

    def write_columns(self, x: Floats, out: Floats) -> None:
        self.compile(1.0).write_columns(np.asfortranarray(x), out)

    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        assert isinstance(expansion, Chebyshev)
        return (
            expansion.white_covariance(values, np.asfortranarray(x)) * self._multiplier(x)[:, None]
        )

    def extrapolate(
        self, tolerance: float, values: Floats, precisions: Floats, coefficients: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        expansion, multiplier = self.compile(tolerance), self._multiplier(x)
        mean, variance = expansion.extrapolate(
            values, precisions, coefficients, np.asfortranarray(x)
        )
        return mean * multiplier, variance * multiplier**2

    def _tables(self, x: Floats, factor: int) -> list[Floats]:
        """Each input's own polynomials at x, up to `factor` times its size."""
        return [
            chebvander(unit, factor * size - 1)
            for unit, size in zip(
                ((2 * x - self.lower - self.upper) / (self.upper - self.lower)).T,
                self.sizes,
                strict=True,
            )
        ]

    def times(self, x: Floats, coefficients: Floats) -> Floats:
        """For two inputs: its columns times their coefficients, one input at a time."""
        first, second = self._tables(x, 1)
        return np.einsum("ij,ij->i", second @ coefficients.reshape(self.sizes[::-1]), first)

    def gram(self, weights: Floats, others: Floats) -> tuple[Floats, Floats]:
        """For two inputs: its columns' weighted cross-products, and those with other columns.

        TᵢTⱼ = (Tᵢ₊ⱼ + T|ᵢ₋ⱼ|)/2, so they follow from moments whose cost is linear in the columns.
        """
        (m, n), x = self.sizes, self.process.x
        moments, cross = np.zeros((2 * n, 2 * m)), np.zeros((others.shape[1], n, m))
        for start in range(0, len(x), 2048):
            rows = slice(start, start + 2048)
            first, second = self._tables(x[rows], 2)
            second *= weights[rows, None]
            moments += second.T @ first
            for own, other in zip(cross, others[rows].T, strict=True):
                own += (second[:, :n] * other[:, None]).T @ first[:, :m]
        i, j = np.arange(m)[:, None], np.arange(m)
        inner = (moments[:, i + j] + moments[:, abs(i - j)]) / 4
        out = np.empty((n, m, n, m))
        for k in range(n):
            out[k] = (inner[k : k + n] + inner[abs(k - np.arange(n))]).transpose(1, 0, 2)
        return out.reshape(m * n, m * n).T, cross.reshape(len(cross), -1)

    def _multiplier(self, x: Floats) -> Floats:
        return x[:, -1] if self.process.layout.by else np.ones(len(x))


@dataclass(frozen=True, eq=False)
class Table(Basis):
    """A process's exact values at a few points, for each of its groups.

    The points are its distinct inputs. For random effects and for `flinear` they are the
    coefficients, which a row's inputs multiply.
    """

    points: Floats
    copies: int

    @classmethod
    def covering(cls, process: Process) -> Table | None:
        layout, x = process.layout, process.x[:, : process.layout.dimension]
        copies = int(process.x[:, -1].max()) + 1 if layout.grouped else 1
        if process.moving.any():
            return None
        if layout.linear_points is not None:
            return cls(process, layout.linear_points, copies)
        if distinct_rows(x[: 2 * MOST_POINTS])[1].size > MOST_POINTS:
            return None
        points = x[distinct_rows(x)[1]]
        return cls(process, points, copies) if len(points) <= MOST_POINTS else None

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

    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        layout, size = self.process.layout, len(self.points)
        out, copy = np.zeros((len(x), self.copies, size)), self._places(x)[1]
        if (rows := np.flatnonzero(copy < self.copies)).size:
            cross = layout.plain.compile().matrix(values, x[rows, : layout.dimension], self.points)
            out[rows, copy[rows]] = cross * (x[rows, layout.dimension, None] if layout.by else 1)
            return expansion.whiten(out.reshape(len(x), -1))
        return out.reshape(len(x), -1)
