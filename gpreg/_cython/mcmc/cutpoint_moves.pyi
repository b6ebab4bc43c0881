from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats, Integers

class CutpointMoves(Update):
    def __init__(
        self,
        target: LatentTarget,
        adapting: bool,
        first: int,
        slots: Integers,
        root: Floats,
        state: float | None,
    ) -> None: ...
