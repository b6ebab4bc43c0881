from collections.abc import Sequence

from gpreg._cython.crossed.levels import Levels
from gpreg._cython.crossed.shifts import Shift
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats

class CrossedMoves(Update):
    def __init__(
        self,
        target: Target,
        adapting: bool,
        weights: Floats,
        terms: Sequence[Levels],
        shifts: Sequence[Shift],
    ) -> None: ...
