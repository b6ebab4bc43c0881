"""A plan says how each term is represented. It is plain data, from which solvers are compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.observations import Observations
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers, Matrix
from gpreg.solvers.basis import Basis, Polynomials
from gpreg.solvers.process import Process
from gpreg.solvers.statistics import Statistics, sparse_hstack, summarise
from gpreg.solvers.structures.base import Structure

CHUNK_CELLS = 500_000
SPARSE_FROM = 100  # columns


@dataclass(frozen=True, eq=False)
class Plan:
    """η = Φa + f[site]: Φ holds the bases and then the fixed effects, and f the structure."""

    bases: tuple[Basis, ...]
    structure: Structure | None
    fixed: Floats  # (n, p)
    fixed_prior: Floats  # (p + 1, p + 1); the log prior is −½ [a, −1]' fixed_prior [a, −1]
    tolerance: float  # for the bases' errors, relative to the posterior variance
    nugget: float = 1e-11  # keeps the structure's K positive definite in double precision
    memo: list[Any] = field(default_factory=list, repr=False)  # shared with copies

    @cached_property
    def spans(self) -> list[slice]:
        """Each basis's columns of Φ."""
        ends = [0, *accumulate(basis.capacity for basis in self.bases)]
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def basis_columns(self) -> int:
        return sum(basis.capacity for basis in self.bases)

    @property
    def width(self) -> int:
        return self.basis_columns + self.fixed.shape[1]

    def columns(self, rows: slice) -> Floats:
        """Some rows of Φ, column-major."""
        fixed = self.fixed[rows]
        out = np.empty((len(fixed), self.width), order="F")
        for basis, span in zip(self.bases, self.spans, strict=True):
            basis.write_columns(basis.process.x[rows], out[:, span])
        out[:, self.basis_columns :] = fixed
        return out

    @cached_property
    def matrix(self) -> Floats:
        return self.columns(slice(None))

    @property
    def row_entries(self) -> int:
        return sum(basis.row_entries for basis in self.bases) + self.fixed.shape[1]

    @property
    def is_sparse(self) -> bool:
        """Whether wide tables leave so many zeros in Φ that sparse products are the quicker."""
        return self.width > max(SPARSE_FROM, 8 * self.row_entries)

    def chunks(self) -> Iterator[tuple[slice, Matrix]]:
        """Φ, a few rows at a time."""
        if not self.is_sparse:
            return ((rows, self.columns(rows)) for rows in self._row_chunks(self.width))
        return ((rows, self._sparse_columns(rows)) for rows in self._row_chunks(self.row_entries))

    def _sparse_columns(self, rows: slice) -> Matrix:
        parts = [basis.sparse_columns(basis.process.x[rows]) for basis in self.bases]
        return sparse_hstack([*parts, self.fixed[rows]])

    def _row_chunks(self, width: int) -> list[slice]:
        size = max(CHUNK_CELLS // (width + 1), 512)
        return [slice(start, start + size) for start in range(0, len(self.fixed), size)]

    def times(self, coefficients: Floats) -> Floats:
        """Φ times a vector, without holding Φ."""
        if tensor := self._tensor:
            own, fixed = np.split(coefficients, [tensor.capacity])
            parts = (
                tensor.times(tensor.process.x[rows], own)
                for rows in self._row_chunks(sum(tensor.sizes))
            )
            return np.concatenate(list(parts)) + self.fixed @ fixed
        return np.concatenate([part @ coefficients for _, part in self.chunks()])

    @property
    def _tensor(self) -> Polynomials | None:
        """The only basis, if it is a plain product over two inputs: those have short cuts."""
        basis = self.bases[0] if len(self.bases) == 1 else None
        suits = (
            isinstance(basis, Polynomials)
            and len(basis.sizes) == 2
            and basis.process.layout.is_plain
        )
        return cast(Polynomials, basis) if suits else None

    @property
    def condenses(self) -> bool:
        """Whether a summary of the rows is much smaller than they are."""
        return 4 * self.site_count <= len(self.fixed)

    def stream(self, weights: Floats, response: Floats) -> Statistics:
        """The summary of these observations, without holding Φ. The last is kept."""
        key = self.bases, self.structure, self.fixed, weights, response
        if self.memo and all(a is b for a, b in zip(self.memo[0], key, strict=True)):
            return self.memo[1]
        shape, tensor = (self.site_count, self.width + 1), self._tensor
        if tensor and not self.structure and self.fixed.shape[1] + 1 < min(tensor.sizes):
            others, split = np.column_stack([self.fixed, response]), self.basis_columns
            gram = np.zeros((shape[1], shape[1]), order="F")
            gram[split:, split:] = others.T @ (weights[:, None] * others)
            gram[:split, :split], gram[split:, :split] = tensor.gram(weights, others)
            summary = Statistics(np.zeros(shape, order="F"), gram)
        else:
            summary = summarise(self.chunks(), self.site, shape, weights, response)
        self.memo[:] = key, summary
        return summary

    def compile_summarised(self, weights: Floats, response: Floats) -> Solver:
        """A solver without rows, whose cost is free of their number."""
        rows = Observations(np.zeros((0, self.width), order="F"), self.site[:0], self.site_count)
        totals = np.asarray(np.bincount(self.site, weights[: self.site.size]), float)
        rows.observe_summary(self.stream(weights, response), totals, weights.sum())
        return self.compile(rows)

    @property
    def site(self) -> Integers:
        """Of each row."""
        return self.structure.site if self.structure else np.zeros(0, np.intc)

    @property
    def site_count(self) -> int:
        return self.structure.count if self.structure else 0

    def compile_rows(self) -> Observations:
        return Observations(self.matrix, self.site, self.site_count)

    def compile(self, rows: Observations | None = None) -> Solver:
        expansions = [basis.compile(self.tolerance) for basis in self.bases]
        sites = self.structure.compile(self.nugget) if self.structure else Covariance()
        return Solver(rows or self.compile_rows(), expansions, sites, self.fixed_prior)

    def summarise(self, weights: Floats, response: Floats) -> Statistics:
        """One pass over the rows, after which solvers for these observations need no other."""
        rows = self.compile_rows()
        rows.observe(weights, response)
        return Statistics(*rows.summary())

    def operations(self, columns: float | None = None) -> float:
        """Roughly the floating-point work for one θ, with so many basis columns in use."""
        most = sum(basis.expected_columns for basis in self.bases)
        columns = most if columns is None else columns
        m = columns + self.fixed.shape[1]
        total = m**3 / 2 + 200 * m**2
        total += sum(basis.operations(min(columns / most, 1)) for basis in self.bases)
        return total + (self.structure.operations(m) if self.structure else 0)

    def on(self, processes: Sequence[Process], fixed: Floats, fixed_prior: Floats) -> Plan:
        """The same representation of the same terms, at other rows."""
        new = {process.label: process for process in processes}
        return replace(
            self,
            bases=tuple(replace(basis, process=new[basis.process.label]) for basis in self.bases),
            structure=self.structure.on(processes) if self.structure else None,
            fixed=fixed,
            fixed_prior=fixed_prior,
        )

    def without_fixed_effects(self) -> Plan:
        return replace(self, fixed=self.fixed[:, :0], fixed_prior=np.zeros((1, 1)))

    def __str__(self) -> str:
        parts = [f"basis (up to {self.basis_columns:,} functions)"] if self.bases else []
        return " + ".join([*parts, *([str(self.structure)] if self.structure else [])]) or "linear"
