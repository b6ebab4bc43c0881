from collections.abc import Sequence
from typing import Any

from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._cython.solvers.expansion import Expansion
from gpreg._types import Floats, Integers

class Curves(Update):
    def __init__(
        self,
        target: Target,
        adapting: bool,
        parameters: ParameterMap,
        splines: Sequence[Expansion],
        places: Integers,
        pinned: Floats,
        centred_moves: int,
        state: Any,
    ) -> None: ...

class ShapeMoves(Update):
    def __init__(
        self, target: Target, adapting: bool, sets: Sequence[Curves], pinned: Floats, rounds: int
    ) -> None: ...
