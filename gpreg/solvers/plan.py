"""A plan says how each term is represented. It is plain data, from which solvers are compiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from gpreg._cython.observations import Observations
from gpreg._cython.sites import Sites
from gpreg._cython.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.solvers.basis import Basis
from gpreg.solvers.process import Process
from gpreg.solvers.structure import Structure


@dataclass(frozen=True, eq=False)
class Plan:
    """η = Φa + f[site]: Φ holds the bases and then the fixed effects, and f the structure."""

    bases: tuple[Basis, ...]
    structure: Structure | None
    fixed: Floats  # (n, p)
    fixed_prior: Floats  # (p + 1, p + 1); the log prior is −½ [a, −1]' fixed_prior [a, −1]
    tolerance: float  # for the bases' errors, relative to the posterior variance
    nugget: float = 1e-11  # keeps the structure's K positive definite in double precision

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

    @cached_property
    def matrix(self) -> Floats:
        """Φ, column-major."""
        out = np.empty((len(self.fixed), self.width), order="F")
        for basis, span in zip(self.bases, self.spans, strict=True):
            basis.write_columns(basis.process.x, out[:, span])
        out[:, self.basis_columns :] = self.fixed
        return out

    @property
    def site(self) -> Integers:
        """Of each row."""
        return self.structure.site if self.structure else np.zeros(0, np.intc)

    @property
    def site_count(self) -> int:
        return self.structure.count if self.structure else 0

    def compile_rows(self) -> Observations:
        return Observations(self.matrix, self.site, self.site_count)

    def compile(self) -> Solver:
        expansions = [basis.compile(self.tolerance) for basis in self.bases]
        sites = self.structure.compile(self.nugget) if self.structure else Sites()
        return Solver(self.compile_rows(), expansions, sites, self.fixed_prior)

    def summarise(self, weights: Floats, response: Floats) -> tuple[Floats, Floats]:
        """One pass over the rows, after which solvers for these observations need no other."""
        rows = self.compile_rows()
        rows.observe(weights, response)
        return rows.summary()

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
