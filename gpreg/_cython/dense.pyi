from collections.abc import Sequence

from gpreg._cython.kernels import Kernel
from gpreg._cython.sites import Sites
from gpreg._types import Floats

class Dense(Sites):
    def __init__(self, kernels: Sequence[Kernel], x: Floats, nugget: float) -> None: ...
    def invert(self) -> Floats: ...
    def add_gradient(
        self, values: Floats, left: Floats, right: Floats, gradient: Floats
    ) -> None: ...
