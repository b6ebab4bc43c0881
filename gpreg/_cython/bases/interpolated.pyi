from collections.abc import Sequence

from gpreg._cython.bases.tabulated import Tabulated
from gpreg._cython.kernels.kernel import Kernel
from gpreg._types import Floats

MANY_FUNCTIONS: float

class Interpolated(Tabulated):
    def __init__(
        self,
        kernel: Kernel,
        nodes: Floats,
        transform: Floats,
        slots: Sequence[int],
        reference: Floats,
        sd_slot: int,
        rungs: Floats,
        errors: Floats,
        tolerance: float,
        reach: float,
    ) -> None: ...
    def size_for(self, values: Floats, precision: float) -> int: ...
    def missed(self, values: Floats, size: int) -> tuple[float, float]: ...
