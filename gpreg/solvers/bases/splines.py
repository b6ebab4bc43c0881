"""The columns of a curve with a known shape, which are part of its prior and so never change."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._cython.shapes.splines import Spline
from gpreg._types import Floats
from gpreg.kernels.shaped import ShapedLayout
from gpreg.solvers.bases.base import Basis, Candidate
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process


@dataclass(frozen=True, eq=False)
class Splines(Basis):
    kind, exact = "splines", True
    layout: ShapedLayout

    @classmethod
    def covering(cls, process: Process) -> Splines | None:
        return cls(process, process.layout) if isinstance(process.layout, ShapedLayout) else None

    def candidate(self, demand: Demand, tolerance: float, outgrown: Splines | None) -> Candidate:
        return Candidate(self, self.capacity)

    @property
    def capacity(self) -> int:
        return int(self.layout.pieces.shape[2])

    def operations(self, share: float) -> float:
        return self.capacity**2

    def compile(self, tolerance: float) -> Spline:
        return self.layout.spline()

    def beyond(self, x: Floats, tolerance: float, values: Floats, precisions: Floats) -> Floats:
        return np.zeros(len(x))

    def write_columns(self, x: Floats, out: Floats) -> None:
        self.layout.spline().write_columns(np.asfortranarray(x), out)

    def prior_draw(self, tolerance: float, values: Floats, rng: np.random.Generator) -> Floats:
        return self.layout.spline().draw(values, rng.standard_normal(self.capacity))
