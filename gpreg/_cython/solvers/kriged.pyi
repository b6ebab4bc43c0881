from collections.abc import Callable, Sequence
from typing import Any

from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats

ROUNDING_STEPS: tuple[float, float]

class Kriged(Covariance):
    nodes: Any
    def __init__(
        self,
        kernel: Kernel,
        count: int,
        nugget: float,
        slots: Sequence[int],
        sd_slot: int,
        ratios: Floats,
        choose: Callable[[tuple[float, ...], float, bytes], Any],
    ) -> None: ...
    def merge(self, merged: Floats) -> None: ...
    def whitened_rows(self, matrix: Floats) -> Floats: ...
    def solved_at_nodes(self, matrix: Floats) -> Floats: ...
    def inverse(self) -> Floats: ...
    def noise_share(self) -> float: ...
    def gradient(self, values: Floats, left: Floats, right: Floats) -> Floats: ...
