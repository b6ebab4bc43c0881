from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.expansion import Expansion
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats

TYPICAL_SIZE: float

class Spline(Expansion):
    constrained: int
    def __init__(
        self,
        kernel: Kernel,
        sd_slot: int,
        sites: Floats,
        breaks: Floats,
        pieces: Floats,
        constrained: int,
        by: bool,
    ) -> None: ...
    def draw(self, values: Floats, white: Floats) -> Floats: ...

class PinnedSolver(Solver):
    def pin(self, coefficients: Floats) -> None: ...
