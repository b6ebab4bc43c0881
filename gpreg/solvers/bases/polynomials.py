"""Chebyshev polynomials, for a smooth process on a few inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import factorial, pi, prod
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from gpreg._cython.bases.chebyshev import Chebyshev, nodes_needed
from gpreg._types import Floats, Mask
from gpreg.solvers.bases.base import Candidate
from gpreg.solvers.bases.curve import CurveBasis
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process

MOST_INPUTS = 3
MARGIN = 0.01  # of the range on each side, so that most new rows fall inside
CHUNK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Polynomials(CurveBasis):
    """Over the box that holds the inputs."""

    kind = "chebyshev"
    lower: Floats
    upper: Floats
    sizes: tuple[int, ...] = ()  # the most polynomials that each input can use

    @classmethod
    def covering(cls, process: Process) -> Polynomials | None:
        layout, d = process.layout, process.layout.dimension
        suits = layout.smooth if d == 1 else layout.separable and d <= MOST_INPUTS
        if layout.grouped or not layout.reads_rows or not suits:
            return None
        lower, upper = process.extent[:, :d]
        margin = MARGIN * (upper - lower)
        return cls(process, cls.reach_of(process), lower - margin, upper + margin)

    def candidate(
        self, demand: Demand, tolerance: float, outgrown: Polynomials | None
    ) -> Candidate:
        roomy = self._roomy(demand, tolerance)
        if outgrown:
            grown = (size + max(2, size // 8) for size in outgrown.sizes)
            roomy = replace(roomy, sizes=tuple(map(max, roomy.sizes, grown)))
        return Candidate(roomy, self.typical_columns(demand, tolerance))

    def typical_columns(self, demand: Demand, tolerance: float) -> float:
        return self._sized_for(
            demand.values, demand.error(self.process, tolerance)
        ).expected_columns

    def resolves(self, demand: Demand, tolerance: float) -> bool:
        return not np.greater(self._roomy(demand, tolerance).sizes, self.sizes).any()

    def _roomy(self, demand: Demand, tolerance: float) -> Polynomials:
        extremes = demand.values if demand.extremes is None else demand.extremes
        return self._sized_for(extremes, demand.error(self.process, tolerance), demand.headroom)

    def record(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "lower": self.lower, "upper": self.upper, "reach": self.reach}

    @classmethod
    def restore(cls, record: dict[str, Any], process: Process) -> Polynomials | None:
        lower, upper = (np.asarray(record[end], float) for end in ("lower", "upper"))
        basis = cls(process, record["reach"], lower, upper, tuple(record["sizes"]))
        suits = (
            cls.covering(process)
            and len(lower) == len(upper) == len(basis.sizes) == process.layout.dimension
            and (lower < upper).all()
            and basis.contains(process.x[~process.moving]).all()
        )
        return basis if suits else None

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

    def _sized_for(self, values: Floats, error: float, headroom: float = 1) -> Polynomials:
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

    def beyond(self, x: Floats, tolerance: float, values: Floats, precisions: Floats) -> Floats:
        return np.where(self.contains(x), 0.0, 1.0)

    def write_columns(self, x: Floats, out: Floats) -> None:
        self.compile(1.0).write_columns(np.asfortranarray(x), out)

    @property
    def _is_plain_surface(self) -> bool:
        return len(self.sizes) == 2 and self.process.layout.is_plain

    def _by_input(self, factor: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """A few rows at a time: each of two inputs' polynomials, up to `factor` times its size."""
        for start in range(0, len(self.process.x), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            unit = (2 * self.process.x[rows] - self.lower - self.upper) / (self.upper - self.lower)
            first, second = (chebvander(unit[:, q], factor * self.sizes[q] - 1) for q in (0, 1))
            yield rows, first, second

    def times(self, coefficients: Floats) -> Floats | None:
        """One input at a time."""
        if not self._is_plain_surface:
            return None
        square = coefficients.reshape(self.sizes[::-1])
        parts = [np.einsum("ij,ij->i", b @ square, a) for _, a, b in self._by_input(1)]
        return np.concatenate(parts)

    def gram(self, weights: Floats, others: Floats) -> tuple[Floats, Floats] | None:
        """TᵢTⱼ = (Tᵢ₊ⱼ + T|ᵢ₋ⱼ|)/2, so they follow from moments, at a cost linear in the size."""
        if not self._is_plain_surface or others.shape[1] >= min(self.sizes):
            return None
        m, n = self.sizes
        moments, cross = np.zeros((2 * n, 2 * m)), np.zeros((others.shape[1], n, m))
        for rows, first, second in self._by_input(2):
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
