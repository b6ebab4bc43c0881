"""A plan says how each term is represented. It is plain data, from which solvers are compiled."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from gpreg._cython.dense import Dense
from gpreg._cython.observations import Observations
from gpreg._cython.sites import Sites
from gpreg._cython.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.solvers.basis import Basis
from gpreg.solvers.process import Process, distinct_rows


@dataclass(frozen=True, eq=False)
class Plan:
    """η = Φa + f[site]: Φ holds the bases and then the fixed effects, and f the dense terms."""

    bases: tuple[Basis, ...]
    dense: tuple[Process, ...]
    fixed: Floats  # (n, p)
    fixed_prior: Floats  # (p + 1, p + 1); the log prior is −½ [a, −1]' fixed_prior [a, −1]
    tolerance: float  # for the bases' errors, relative to the posterior variance
    nugget: float = 1e-11  # keeps the dense terms' K positive definite in double precision

    @cached_property
    def spans(self) -> list[slice]:
        """Each basis's columns of Φ."""
        ends = [0, *accumulate(basis.capacity for basis in self.bases)]
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def basis_columns(self) -> int:
        return sum(basis.capacity for basis in self.bases)

    @cached_property
    def matrix(self) -> Floats:
        """Φ, column-major."""
        out = np.empty((len(self.fixed), self.basis_columns + self.fixed.shape[1]), order="F")
        for basis, span in zip(self.bases, self.spans, strict=True):
            basis.columns(basis.process.x, out[:, span])
        out[:, self.basis_columns :] = self.fixed
        return out

    @cached_property
    def moving(self) -> Integers:
        """The rows whose dense inputs are imputed. They have the last sites, one each."""
        return np.flatnonzero(np.any([process.moving for process in self.dense], axis=0))

    @cached_property
    def _sites(self) -> tuple[Integers, Integers]:
        if not self.dense:
            return np.zeros(0, np.intc), np.zeros(0, np.intp)
        still = np.delete(np.arange(len(self.fixed)), self.moving)
        site = np.empty(len(self.fixed), np.intc)
        site[still], first = distinct_rows(*(process.x[still] for process in self.dense))
        site[self.moving] = first.size + np.arange(self.moving.size)
        return site, np.append(still[first], self.moving)

    @property
    def site(self) -> Integers:
        """Of each row."""
        return self._sites[0]

    @property
    def site_count(self) -> int:
        return self._sites[1].size

    @cached_property
    def site_matrix(self) -> Floats:
        """The dense terms' inputs at the sites, side by side and column-major."""
        parts = [process.x[self._sites[1]] for process in self.dense]
        return np.asfortranarray(np.hstack([np.zeros((self.site_count, 0)), *parts]))

    @property
    def site_inputs(self) -> list[Floats]:
        """Each dense term's part of `site_matrix`, as a view."""
        ends = [0, *accumulate(process.x.shape[1] for process in self.dense)]
        return [self.site_matrix[:, start:end] for start, end in pairwise(ends)]

    def compile_sites(self) -> Dense:
        kernels = [process.layout.compile() for process in self.dense]
        return Dense(kernels, self.site_matrix, self.nugget)

    def compile_rows(self) -> Observations:
        return Observations(self.matrix, self.site, self.site_count)

    def compile(self) -> Solver:
        expansions = [basis.compile(self.tolerance) for basis in self.bases]
        sites = self.compile_sites() if self.dense else Sites()
        return Solver(self.compile_rows(), expansions, sites, self.fixed_prior)

    def summarise(self, weights: Floats, response: Floats) -> tuple[Floats, Floats]:
        """One pass over the rows, after which solvers for these observations need no other."""
        rows = self.compile_rows()
        rows.observe(weights, response)
        return rows.summary()

    def on(self, processes: Sequence[Process], fixed: Floats, fixed_prior: Floats) -> Plan:
        """The same representation of the same terms, at other rows."""
        new = {process.label: process for process in processes}
        return replace(
            self,
            bases=tuple(replace(basis, process=new[basis.process.label]) for basis in self.bases),
            dense=tuple(new[process.label] for process in self.dense),
            fixed=fixed,
            fixed_prior=fixed_prior,
        )

    def with_own_sites(self) -> Plan:
        """A copy whose `site_matrix` may be written to."""
        sites, other = self.site_matrix, copy(self)
        vars(other)["site_matrix"] = sites.copy(order="F")
        return other

    def without_fixed_effects(self) -> Plan:
        return replace(self, fixed=self.fixed[:, :0], fixed_prior=np.zeros((1, 1)))

    def __str__(self) -> str:
        parts = []
        if self.bases:
            parts.append(f"basis (up to {self.basis_columns:,} polynomials)")
        if self.dense:
            parts.append(f"dense ({self.site_count:,} distinct inputs)")
        return " + ".join(parts) or "linear"
