from numpy.random import BitGenerator

from gpreg._cython.mcmc.emulator import Emulator
from gpreg._cython.mcmc.t_mixture import TMixture
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats

class Record:
    def __init__(self, stride: int, *arrays: Floats | None) -> None: ...

class Chain:
    proposed: int
    accepted: int
    too_small: int
    def __init__(
        self,
        target: Target,
        guide: TMixture,
        emulator: Emulator | None,
        generator: BitGenerator,
        slice_share: float,
        adapting: bool,
        scaling: Floats | None,
    ) -> None: ...
    def start(self, theta: Floats) -> bool: ...
    def seed_gaps(self) -> None: ...
    def run(
        self, record: Record, thin: float, start: int, end: int, path: Floats | None = None
    ) -> None: ...
