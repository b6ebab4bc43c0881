from typing import Any

from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._cython.selection.active import ActiveSet
from gpreg._cython.selection.augmentation import Augmentation
from gpreg._cython.selection.inclusion import InclusionField
from gpreg._types import Floats

class Selector:
    def __init__(
        self,
        active: ActiveSet,
        field: InclusionField,
        augmentation: Augmentation | None,
        slab_prior: ParameterMap,
        offset: Offset,
        observed: Floats,
        family_slot: int,
        steady: bool,
        theta: float,
        coefficients: Floats,
    ) -> None: ...
    def state(self) -> Any: ...
    def forget(self) -> None: ...
    def draws(self) -> tuple[Floats, Floats, Floats]: ...
