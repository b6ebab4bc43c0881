"""What the bases of a smooth curve or surface share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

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
