from gpreg._cython.math.program import Program
from gpreg._types import Floats, Integers

class Offset:
    def __init__(
        self,
        known: Floats,
        columns: Floats,
        slots: Integers,
        nonlinear: Program | None = None,
        nonlinear_slot: int = 0,
        completed: Floats | None = None,
    ) -> None: ...
    def __call__(self, values: Floats) -> Floats: ...
