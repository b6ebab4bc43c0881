from gpreg._cython.mcmc.emulator import Emulator
from gpreg._cython.mcmc.t_mixture import TMixture
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats

class ThetaMoves(Update):
    def __init__(
        self,
        target: Target,
        proposal: TMixture,
        emulator: Emulator | None,
        slice_share: float,
        scaling: Floats | None,
        repeats: int,
    ) -> None: ...

class ThetaPath(Update):
    def __init__(self, target: Target, path: Floats) -> None: ...
