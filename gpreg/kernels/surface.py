"""The kernel of `flinear(..., over=t)`: ∫ β(s, t) x(s) ds, where β's is a product over s and t."""

from __future__ import annotations

from dataclasses import dataclass

from gpreg._cython.kernels.grouped import Integrated
from gpreg._cython.kernels.kernel import Kernel
from gpreg._types import Floats
from gpreg.kernels.layout import KernelLayout


@dataclass(frozen=True, eq=False)
class SurfaceLayout(KernelLayout):
    """Its summands are on (s, t). A row's inputs are its curve × ds, and then its t."""

    reads_rows, linear_points = True, None
    is_plain = smooth = separable = False

    def compile(self) -> Kernel:
        return Integrated(self.on_inputs([0]).compile(), self.grid, self.on_inputs([1]).compile())

    def covariance(self, values: Floats, a: Floats, b: Floats) -> Floats:
        return self.compile().matrix(values, a, b)

    @property
    def axes(self) -> list[int]:
        return [self.dimension - 1]

    def sides(self, axis: int) -> tuple[Kernel, Kernel]:
        return Integrated(self.on_inputs([0]).compile(), self.grid), self.on_inputs([1]).compile()
