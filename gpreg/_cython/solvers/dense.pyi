from collections.abc import Sequence

from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats, Integers

class Dense(Covariance):
    def __init__(
        self, kernels: Sequence[Kernel], x: Floats, starts: Integers, twins: Integers, nugget: float
    ) -> None: ...
    def add_gradient(
        self, values: Floats, left: Floats, right: Floats, gradient: Floats
    ) -> None: ...
    def merge(self, merged: Floats, widths: Integers) -> None: ...
    def explain(
        self,
        values: Floats,
        noise: Floats,
        observed: Floats,
        x: Floats,
        pieces: Integers,
        wanted: Sequence[bool],
        variance: bool,
        kept: Floats | None = None,
    ) -> tuple[Floats, Floats]: ...
