from collections.abc import Callable, Sequence
from typing import Any

from gpreg._cython.kernels.kernel import Kernel
from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats

class Lattice:
    def __init__(
        self,
        scale_slots: Sequence[int],
        shape_slots: Sequence[int],
        sd_slot: int,
        ratios: Floats,
        scale_step: float,
        ratio_step: float,
        power: float,
    ) -> None: ...

class Kriged(Covariance):
    nodes: Any
    def __init__(
        self,
        kernel: Kernel,
        count: int,
        nugget: float,
        lattice: Lattice,
        choose: Callable[..., Any],
    ) -> None: ...
    def merge(self, choose: Callable[..., Any]) -> None: ...
    def whitened_rows(self, matrix: Floats) -> Floats: ...
    def solved_at_nodes(self, matrix: Floats) -> Floats: ...
    def inverse(self) -> Floats: ...
    def noise_share(self) -> float: ...
    def gradient(self, values: Floats, left: Floats, right: Floats) -> Floats: ...
