from gpreg._cython.kernels.kernel import Kernel

class Masked(Kernel):
    def __init__(self, inner: Kernel, by: bool, grouped: bool) -> None: ...

class Effects(Kernel):
    def __init__(self, first: int, inputs: int) -> None: ...
