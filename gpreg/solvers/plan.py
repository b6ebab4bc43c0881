"""A plan says how each term is represented. It is plain data, from which solvers are compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np

from gpreg._cython.shapes.splines import PinnedSolver
from gpreg._cython.solvers.covariance import Covariance, NoSites
from gpreg._cython.solvers.incomplete import IncompleteObservations
from gpreg._cython.solvers.observations import Observations
from gpreg._cython.solvers.solver import Solver
from gpreg._cython.solvers.stacked import StackedObservations
from gpreg._types import Floats, Integers, Matrix
from gpreg.solvers.bases.base import Basis, DrawnBasis
from gpreg.solvers.demand import LEAST_HEADROOM, Demand
from gpreg.solvers.process import Process
from gpreg.solvers.stacking import part, stacked_columns
from gpreg.solvers.statistics import CompleteRows, Statistics, sparse_hstack, summarise
from gpreg.solvers.structures.base import Structure

CHUNK_CELLS = 500_000
SPARSE_FROM = 100  # columns
ABSORBED_FROM = 40  # fixed columns, beside bases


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
    # How many of the fixed columns each linear predictor has, if there may be more than one.
    fixed_counts: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def predictors(self) -> int:
        return len(self.fixed_counts) or 1

    @cached_property
    def owners(self) -> Integers:
        """The linear predictor of each column of Φ."""
        sizes = [basis.capacity for basis in self.bases], self.fixed_counts or [self.fixed.shape[1]]
        owners = [basis.process.predictor for basis in self.bases], range(self.predictors)
        return np.repeat([*owners[0], *owners[1]], [*sizes[0], *sizes[1]])

    @property
    def site_owner(self) -> int:
        """The linear predictor of all the structure's processes."""
        return self.structure.processes[0].predictor if self.structure else 0

    def site_sums(self, vector: Floats) -> Floats:
        """Of a vector over η, or of the diagonal of its precisions."""
        return np.asarray(np.bincount(self.site, part(vector, self.site_owner, len(self.fixed))))

    @cached_property
    def stacked_fixed(self) -> Floats:
        """What each fixed effect adds to η."""
        return stacked_columns(self.fixed, self.owners[self.basis_columns :], self.predictors)

    @cached_property
    def spans(self) -> list[slice]:
        """Each basis's columns of Φ."""
        ends = [0, *accumulate(basis.capacity for basis in self.bases)]
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def constrained(self) -> Integers:
        """The columns of Φ whose coefficients are not Gaussian."""
        pairs = zip(self.bases, self.spans, strict=True)
        own = (span.start + np.arange(basis.process.layout.constrained) for basis, span in pairs)
        return np.concatenate([np.zeros(0, np.intp), *own])

    @property
    def processes(self) -> list[Process]:
        """Those of the bases, and then the structure's."""
        held = self.structure.processes if self.structure else ()
        return [*(basis.process for basis in self.bases), *held]

    @property
    def basis_columns(self) -> int:
        return sum(basis.capacity for basis in self.bases)

    @property
    def drawn(self) -> tuple[DrawnBasis, ...]:
        """Only the plan of a finished fit has any."""
        return tuple(basis for basis in self.bases if isinstance(basis, DrawnBasis))

    @cached_property
    def solved(self) -> Plan:
        """The part that a solver can hold."""
        return replace(self, bases=tuple(own for own in self.bases if own not in self.drawn))

    def beside(self, drawn: Sequence[DrawnBasis]) -> Plan:
        return replace(self, bases=(*self.bases, *drawn))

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
        own, fixed = np.split(coefficients, [self.basis_columns])
        if len(self.bases) == 1 and (curve := self.bases[0].times(own)) is not None:
            return curve + self.fixed @ fixed
        return np.concatenate([chunk @ coefficients for _, chunk in self.chunks()])

    @property
    def has_exact_structure(self) -> bool:
        """Or none. A basis keeps its own error below the tolerance, but a structure is checked."""
        return not self.structure or self.structure.exact

    def resolves(self, demand: Demand) -> bool:
        structure = self.structure
        return not self.short_of(demand) and (not structure or structure.resolves(demand))

    def is_outgrown(self, demand: Demand) -> bool:
        """Whether its structure, though exact where it holds, was made for other values."""
        structure = self.structure
        return structure is not None and structure.exact and not structure.resolves(demand)

    def typical_columns(self, demand: Demand) -> float:
        """Of the bases, in use at the demand's values."""
        return sum(basis.typical_columns(demand, self.tolerance) for basis in self.bases)

    def typical_operations(self, demand: Demand) -> float:
        used = replace(self, structure=self.structure and self.structure.as_used(demand))
        return used.operations(self.typical_columns(demand))

    def short_of(self, demand: Demand) -> list[str]:
        """The processes whose bases do not resolve the demand's values with a little room."""
        room = replace(demand, headroom=min(demand.headroom, LEAST_HEADROOM), extremes=None)
        return [own.process.label for own in self.bases if not own.resolves(room, self.tolerance)]

    @property
    def condenses(self) -> bool:
        """Whether a summary of the rows is much smaller than they are."""
        return 4 * self.site_count <= len(self.fixed)

    def stream(self, weights: Floats, response: Floats) -> Statistics:
        """The summary of these observations, without holding Φ. The last is kept."""
        key = self.bases, self.structure, self.fixed, weights, response
        if self.memo and all(a is b for a, b in zip(self.memo[0], key, strict=True)):
            return self.memo[1]
        shape = self.site_count, self.width + 1
        summary = self._summary_of_one_basis(weights, response) or summarise(
            self.chunks(), self.site, shape, weights, response
        )
        self.memo[:] = key, summary
        return summary

    def _summary_of_one_basis(self, weights: Floats, response: Floats) -> Statistics | None:
        """If it is alone, and has a short cut."""
        if self.structure or len(self.bases) != 1:
            return None
        others, split = np.column_stack([self.fixed, response]), self.basis_columns
        if not (products := self.bases[0].gram(weights, others)):
            return None
        gram = np.zeros((self.width + 1,) * 2, order="F")
        gram[split:, split:] = others.T @ (weights[:, None] * others)
        gram[:split, :split], gram[split:, :split] = products
        return Statistics(np.zeros((0, len(gram)), order="F"), gram)

    def compile_summarised(
        self, weights: Floats, response: Floats, sites: Covariance | None = None
    ) -> Solver:
        """A solver without rows, whose cost is free of their number."""
        rows = Observations(np.zeros((0, self.width), order="F"), self.site[:0], self.site_count)
        totals = np.asarray(np.bincount(self.site, weights[: self.site.size]), float)
        rows.observe_summary(self.stream(weights, response), totals, weights.sum())
        return self.compile(rows, sites)

    @property
    def site(self) -> Integers:
        """Of each row."""
        return self.structure.site if self.structure else np.zeros(0, np.intc)

    @property
    def site_count(self) -> int:
        return self.structure.count if self.structure else 0

    def compile_rows(self, complete: CompleteRows | None = None) -> Observations:
        rows = self.matrix, self.site, self.site_count
        if complete:
            return IncompleteObservations(*rows, complete)
        if self.predictors > 1:
            return StackedObservations(*rows, self.owners, self.predictors, self.site_owner)
        return Observations(*rows)

    def compile_sites(self) -> Covariance:
        return self.structure.compile(self.nugget) if self.structure else NoSites()

    def compile(self, rows: Observations | None = None, sites: Covariance | None = None) -> Solver:
        expansions = [basis.compile(self.tolerance) for basis in self.bases]
        kind = PinnedSolver if self.constrained.size else Solver
        rows, sites = rows or self.compile_rows(), sites or self.compile_sites()
        return kind(rows, expansions, sites, self.fixed_prior)

    def pin(self, solver: Solver, coefficients: Floats) -> None:
        """Have one of its solvers take the `constrained` among these coefficients as known."""
        if isinstance(solver, PinnedSolver):
            solver.pin(coefficients[self.constrained])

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

    @property
    def absorbs(self) -> bool:
        """Whether a sampler of unchanging rows should leave the fixed effects to a `Regression`."""
        return not self.structure and self.fixed.shape[1] >= (ABSORBED_FROM if self.bases else 1)

    def absorbed_operations(self, columns: float) -> float:
        """Its `operations` in that case."""
        absorbing = self.fixed.shape[1] * (columns + 10) ** 2
        return self.without_fixed_effects().operations(columns) + absorbing

    def report_operations(self, columns: float | None = None) -> float:
        """The same with η's variance at the rows, which reports of a fit need."""
        further = self.structure.variance_operations() if self.structure else 0
        return self.operations(columns) + further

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

    def in_place_of(self, old: Plan) -> Plan:
        """With the prior and nugget that a method of fitting gave the old one."""
        return replace(self, fixed_prior=old.fixed_prior, nugget=old.nugget)

    def without_fixed_effects(self) -> Plan:
        none = (0,) * self.predictors
        return replace(
            self, fixed=self.fixed[:, :0], fixed_prior=np.zeros((1, 1)), fixed_counts=none
        )

    def __str__(self) -> str:
        columns = self.solved.basis_columns
        parts = [f"basis (up to {columns:,} functions)"] if columns else []
        parts += [str(self.structure)] if self.structure else []
        for _, (first, *others) in groupby(self.drawn, type):
            parts.append(first.describe([first, *others]))
        return " + ".join(parts) or "linear"
