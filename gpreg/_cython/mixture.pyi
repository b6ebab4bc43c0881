from gpreg._cython.warp import Warp
from gpreg._types import Floats

class Mixture:
    def __init__(
        self, weights: Floats, centres: Floats, roots: Floats, degrees: Floats, warp: Warp
    ) -> None: ...
    def memberships(self, thetas: Floats) -> tuple[Floats, Floats, Floats]: ...
