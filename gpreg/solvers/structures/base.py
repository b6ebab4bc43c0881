"""The interface of the terms that are not expanded, but held at their distinct inputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.process import Process

STEP = 1e-5  # relative, of a difference in a parameter


class SolvedColumns(NamedTuple):
    """Columns over the sites, as they are and multiplied by P = (K + D⁻¹)⁻¹."""

    plain: Floats
    solved: Floats


class Query(ABC):
    """Some of a structure's terms at new rows, given noisy observations of their sum at the sites.

    `noise` holds the observations' variances, and may be zero.
    """

    @abstractmethod
    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        """The mean (c, rows) for each of c sets of observations (c, sites), and the variance."""

    @abstractmethod
    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Joint draws (count, rows) about that mean."""

    def move_sites(self, inputs: Floats) -> None:
        """Give the sites of the structure's moving rows these inputs."""
        raise TypeError("These sites cannot move.")


@dataclass(frozen=True, eq=False)
class Structure(ABC):
    """The sum of some processes, as one Gaussian vector with an entry for each site."""

    processes: tuple[Process, ...]

    @property
    @abstractmethod
    def numbering(self) -> tuple[Integers, Integers]:
        """Each row's site (as C ints), and a row of each site."""

    @abstractmethod
    def compile(self, nugget: float) -> Covariance:
        """It reads `inputs`, and sees later changes to them."""

    @abstractmethod
    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query: ...

    @abstractmethod
    def operations(self, columns: float) -> float:
        """Roughly the floating-point work for one θ, beside so many columns of Φ."""

    @abstractmethod
    def numbers(self) -> float:
        """Roughly the doubles that one solver holds."""

    def slopes(
        self,
        solver: Solver,
        nugget: float,
        diagonal: Floats,
        values: Floats,
        left: SolvedColumns,
        right: SolvedColumns,
    ) -> Floats:
        """Σ (P − left right') ⊙ ∂K over the solved factors, by slot as in Kernel.gradient.

        That is the derivative of log det (K + D⁻¹) + Σ left' P right over the plain ones. Scaling
        K has a closed form, and any other direction takes a second factorisation.
        """
        (process,), precisions = self.processes, solver.site_precisions
        out, slots = np.zeros(values.size), set(process.layout.slots)
        if len(process.layout.amplitudes) == 1:
            ((slot, power),) = process.layout.amplitudes
            fitted = left.plain - left.solved / precisions[:, None]
            scaling = (
                diagonal.size
                - (diagonal / precisions).sum()
                - np.einsum("ij,ij", fitted, right.solved)
            )
            out[slot] = power * scaling / values[slot]
            slots.remove(slot)
        spare = solver.sites.spare = solver.sites.spare or self.compile(nugget)
        here = solver.sites.log_determinant + np.einsum("ij,ij", left.plain, right.solved)
        lengthscales = {
            slot for f in process.layout.factors if f.name != "linear" for slot in f.slots
        }
        for slot in slots:
            moved = values.copy()
            moved[slot] *= 1 - STEP
            there = spare.condition(moved, precisions)
            there += np.einsum("ij,ij", left.plain, spare.solved(right.plain))
            power = -2 if slot in lengthscales else 1
            out[slot] = (there - here) / (moved[slot] ** power - values[slot] ** power)
        return out

    def screening_rows(self, count: int) -> Integers:
        """About so many rows, whose posterior is a good place to start from."""
        n = self.site.size
        return np.random.default_rng(0).choice(n, min(count, n), replace=False)

    @property
    def learning_rate(self) -> float:
        """The information on its parameters grows as this power of the number of rows."""
        return 0.5

    @property
    def site(self) -> Integers:
        return self.numbering[0]

    @property
    def count(self) -> int:
        return self.numbering[1].size

    @cached_property
    def moving(self) -> Integers:
        """The rows whose inputs are imputed. Each has a site to itself."""
        return np.flatnonzero(np.any([process.moving for process in self.processes], axis=0))

    @cached_property
    def inputs(self) -> Floats:
        """The processes' inputs at the sites, side by side and column-major."""
        return np.asfortranarray(np.hstack([each.x[self.numbering[1]] for each in self.processes]))

    @cached_property
    def spans(self) -> list[slice]:
        """Each process's columns of `inputs`."""
        ends = [0, *accumulate(process.x.shape[1] for process in self.processes)]
        return [slice(start, end) for start, end in pairwise(ends)]

    def on(self, processes: Sequence[Process]) -> Self:
        """The same structure for its processes at other rows."""
        new = {process.label: process for process in processes}
        return replace(self, processes=tuple(new[process.label] for process in self.processes))
