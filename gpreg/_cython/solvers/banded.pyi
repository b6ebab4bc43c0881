from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats

PANEL_COLUMNS: int

class Reach:
    def __init__(self, kernel: Kernel, axis: int, span: float) -> None: ...
    def __call__(self, values: Floats) -> float: ...

class Band(Covariance):
    def __init__(
        self,
        kernel: Kernel,
        x: Floats,
        keys: Floats,
        reach: Reach,
        nugget: float,
        most_reach: float,
    ) -> None: ...
    def whitened(self, cross: Floats, first: int, faded: float) -> Floats: ...
