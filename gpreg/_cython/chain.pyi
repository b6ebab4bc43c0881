from numpy.random import BitGenerator

from gpreg._cython.emulator import Emulator
from gpreg._cython.mixture import Mixture
from gpreg._cython.target import Target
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
        guide: Mixture,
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
