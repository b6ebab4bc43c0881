from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats

class NoiseMoves(Update):
    def __init__(
        self, target: LatentTarget, adapting: bool, state: tuple[Floats, float] | None
    ) -> None: ...
