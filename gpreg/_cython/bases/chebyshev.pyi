from collections.abc import Sequence

from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats

def nodes_needed(spread: float, error: float) -> int: ...

class Chebyshev(Expansion):
    def __init__(
        self,
        kernels: Sequence[Kernel],
        lower: Floats,
        upper: Floats,
        sizes: Sequence[int],
        tolerance: float,
        reach: float | None,
    ) -> None: ...
