from gpreg._cython.math.program import Program
from gpreg._cython.mcmc.state import Shift
from gpreg._types import Floats

class Offset:
    def __init__(
        self,
        known: Floats,
        linear: Shift,
        nonlinear: Program | None,
        nonlinear_slot: int,
        completed: Floats,
    ) -> None: ...
    def __call__(self, values: Floats) -> Floats: ...
