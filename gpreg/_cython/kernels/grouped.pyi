from gpreg._cython.kernels.kernel import Kernel
from gpreg._types import Floats

class Masked(Kernel):
    def __init__(self, inner: Kernel, by: bool, grouped: bool) -> None: ...

class Effects(Kernel):
    def __init__(self, first: int, inputs: int) -> None: ...

class Lookup(Kernel):
    def __init__(self, known: Floats, slot: int, inputs: int) -> None: ...

class Integrated(Kernel):
    def __init__(self, inner: Kernel, grid: Floats | None, outer: Kernel | None = None) -> None: ...
