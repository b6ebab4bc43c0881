"""Random effects that no solver holds, because an update of their own draws them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpreg._cython.bases.tabulated import Tabulated
from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats, Integers
from gpreg.solvers.bases.base import DrawnBasis
from gpreg.solvers.bases.table import Table
from gpreg.solvers.process import Process


@dataclass(frozen=True, eq=False)
class Crossed(DrawnBasis, Table):
    kind = "crossed"

    @classmethod
    def describe(cls, bases: Sequence[Self]) -> str:
        return f"crossed effects ({sum(each.copies for each in bases):,} levels)"

    @classmethod
    def of(cls, process: Process) -> Self:
        return cls(process, np.eye(process.layout.dimension), int(process.x[:, -1].max()) + 1)

    @staticmethod
    def can_hold(process: Process) -> bool:
        return process.layout.effects is not None and not process.moving.any()

    @classmethod
    def restore(cls, record: dict[str, Any], process: Process) -> Self | None:
        return cls.of(process) if cls.can_hold(process) else None

    def compile(self, tolerance: float) -> Tabulated:
        """Only for extrapolating to new levels, which need no more than one level's columns."""
        return Tabulated(self.process.layout.plain.compile(), self.points, 1)

    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        return np.zeros((len(x), len(self.points)))

    @cached_property
    def level(self) -> Integers:
        """Of each row, as C ints."""
        return self.process.x[:, -1].astype(np.intc)

    @cached_property
    def inputs(self) -> Floats:
        """The z that each row's effects multiply."""
        return np.ascontiguousarray(self.process.x[:, :-1])

    def times(self, coefficients: Floats) -> Floats:
        effects = coefficients.reshape(self.copies, -1)
        return np.einsum("ij,ij->i", self.inputs, effects[self.level])

    def sums(self, weights: Floats, columns: Floats) -> Floats:
        """Σ w z x' over each level's rows: (levels, effects, columns)."""
        out = np.empty((self.copies, len(self.points), columns.shape[1]))
        for a, z in enumerate(self.inputs.T * weights):
            for k, x in enumerate(columns.T):
                out[:, a, k] = np.bincount(self.level, z * x, self.copies)
        return out

    def moments(
        self, values: Floats, precisions: Floats, response: Floats
    ) -> tuple[Floats, Floats]:
        prior = self.process.layout.plain.compile().matrix(values, self.points)
        covariances = (
            np.linalg.inv(self.points + prior @ self.sums(precisions, self.inputs)) @ prior
        )
        mean = self.times(covariances @ self.sums(precisions, response[:, None]))
        return mean, np.einsum("ia,iab,ib->i", self.inputs, covariances[self.level], self.inputs)
