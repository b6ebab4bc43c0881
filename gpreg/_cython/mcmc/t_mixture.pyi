from gpreg._cython.mcmc.warp import Warp
from gpreg._types import Floats

class TMixture:
    def __init__(
        self, weights: Floats, centres: Floats, roots: Floats, degrees: Floats, warp: Warp
    ) -> None: ...
    def memberships(self, thetas: Floats) -> tuple[Floats, Floats, Floats]: ...
