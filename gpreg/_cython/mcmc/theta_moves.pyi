from collections.abc import Iterable

from gpreg._cython.mcmc.emulator import Emulator
from gpreg._cython.mcmc.t_mixture import TMixture
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats, Integers

class Block:
    def __init__(
        self, coordinates: Integers, proposal: TMixture, emulator: Emulator | None, chance: float
    ) -> None: ...

class ThetaMoves(Update):
    def __init__(
        self,
        target: Target,
        blocks: Iterable[Block],
        slice_share: float,
        scaling: Floats | None,
        moves: float,
        follower: ThetaMoves | None,
    ) -> None: ...

class ThetaPath(Update):
    def __init__(self, target: Target, path: Floats) -> None: ...
