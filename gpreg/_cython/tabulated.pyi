from gpreg._cython.expansion import Expansion
from gpreg._cython.kernels import Kernel
from gpreg._types import Floats

class Tabulated(Expansion):
    def __init__(self, kernel: Kernel, points: Floats, copies: int) -> None: ...
