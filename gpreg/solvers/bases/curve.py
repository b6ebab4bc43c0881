"""What the bases of a smooth curve or surface share: its multiplier, and its values beyond them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats
from gpreg.solvers.bases.base import Basis
from gpreg.solvers.process import Process


@dataclass(frozen=True, eq=False)
class CurveBasis(Basis):
    exact = False
    reach: float  # the largest square of the multiplier

    @staticmethod
    def reach_of(process: Process) -> float:
        layout = process.layout
        return float(np.square(process.extent[:, layout.dimension]).max()) if layout.by else 1.0

    def multiplier(self, x: Floats) -> Floats:
        return x[:, -1] if self.process.layout.by else np.ones(len(x))

    def white_covariance(self, expansion: Expansion, values: Floats, x: Floats) -> Floats:
        plain = expansion.white_covariance(values, np.asfortranarray(x))
        return plain * self.multiplier(x)[:, None]

    def extrapolate(
        self, tolerance: float, values: Floats, precisions: Floats, coefficients: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        kernel, multiplier = self.process.layout.plain.compile(), self.multiplier(x)
        own = np.column_stack([values[:, sorted(self.process.layout.slots)], precisions])
        starts = np.r_[0, 1 + np.flatnonzero(np.diff(own, axis=0).any(axis=1)), len(own)]
        mean, variance = self.compile(tolerance).extrapolate(
            kernel, values, precisions, coefficients, np.asfortranarray(x), starts
        )
        return mean * multiplier, variance * multiplier**2
