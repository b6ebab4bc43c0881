from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats

class Tabulated(Expansion):
    def __init__(self, kernel: Kernel, points: Floats, copies: int) -> None: ...
