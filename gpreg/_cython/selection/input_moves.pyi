from typing import Any

from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._cython.selection.inclusion import InclusionField
from gpreg._types import Floats, Integers

class InputMoves(Update):
    def __init__(
        self,
        target: Target,
        adapting: bool,
        field: InclusionField,
        slab_prior: ParameterMap,
        spread: float,
        slots: slice,
        pool_prior: ParameterMap,
        pool_slot: int,
        spreads: Floats,
        scales: Any,
        pace: Any,
        boosts: Floats,
        rivals: Floats,
        handings: float,
        neighbours: Integers,
        likeness: Floats,
        order: Integers,
        coordinate: float,
        pool_coordinate: float,
        inputs: Integers,
        logs: Floats,
        tuning: Any,
    ) -> None: ...
