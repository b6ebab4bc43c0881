"""A smooth process expanded in Chebyshev polynomials over the box that holds its inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from gpreg._cython.chebyshev import Chebyshev, nodes_needed
from gpreg._types import Floats, Mask
from gpreg.solvers.process import Process

MOST_INPUTS = 3
MARGIN = 0.01  # of the range on each side, so that most new rows fall inside


def expandable(process: Process) -> bool:
    inputs = process.x.shape[1]
    layout = process.layout
    return layout.smooth if inputs == 1 else layout.separable and inputs <= MOST_INPUTS


@dataclass(frozen=True, eq=False)
class Basis:
    process: Process
    lower: Floats
    upper: Floats
    sizes: tuple[int, ...] = ()  # the most polynomials that each input can use

    @classmethod
    def covering(cls, process: Process) -> Basis:
        lower, upper = process.extent
        margin = MARGIN * (upper - lower)
        return cls(process, lower - margin, upper + margin)

    @property
    def capacity(self) -> int:
        return prod(self.sizes)

    def sized_for(self, values: Floats, error: float, headroom: float = 1) -> Basis:
        """With room for these parameters, even if their length-scales shrink by `headroom`."""
        scales = self.process.layout.compile().scales(values)
        spreads = headroom * (self.upper - self.lower) / (2 * scales)
        return replace(self, sizes=tuple(nodes_needed(spread, error) for spread in spreads))

    def contains(self, x: Floats) -> Mask:
        return np.asarray(((x >= self.lower) & (x <= self.upper)).all(axis=1))

    def columns(self, x: Floats, out: Floats | None = None) -> Floats:
        """(n, capacity) and column-major. Zero outside the box."""
        out = np.empty((len(x), self.capacity), order="F") if out is None else out
        self.compile(1.0).write_columns(np.asfortranarray(x), out)
        return out

    def compile(self, tolerance: float) -> Chebyshev:
        layout, inputs = self.process.layout, len(self.sizes)
        layouts = [layout.on_input(q) for q in range(inputs)] if inputs > 1 else [layout]
        kernels = [each.compile() for each in layouts]
        return Chebyshev(kernels, self.lower, self.upper, self.sizes, tolerance)
