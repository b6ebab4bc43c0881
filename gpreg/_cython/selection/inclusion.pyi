from typing import Any

from gpreg._cython.likelihoods.links import Link
from gpreg._cython.priors.parameter_map import ParameterMap

class InclusionField:
    def __init__(
        self, probit: Link, level_prior: ParameterMap, units: int, factors: Any, state: Any
    ) -> None: ...
    def state(self) -> Any: ...
