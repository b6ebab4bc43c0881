from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._cython.selection.active import ActiveSet
from gpreg._cython.selection.augmentation import Augmentation
from gpreg._cython.selection.inclusion import InclusionField
from gpreg._types import Floats

class Selector(Update):
    def __init__(
        self,
        target: Target,
        active: ActiveSet,
        field: InclusionField,
        augmentation: Augmentation | None,
        slab_prior: ParameterMap,
        observed: Floats,
        steady: bool,
        columns_change: bool,
        theta: float,
        coefficients: Floats,
    ) -> None: ...
