import numpy as np

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._types import Floats, Integers

class WorkingData:
    def __init__(
        self, weights: Floats, likelihood: Likelihood | None = None, predictor: int = 0
    ) -> None: ...

class Levels:
    def __init__(
        self,
        level: Integers,
        inputs: Floats | None,
        grams: Floats,
        prior: ParameterMap,
        state: tuple[Floats, Floats, Floats],
        predictor: int,
    ) -> None: ...
    def state(self) -> tuple[Floats, Floats, Floats]: ...
    def draw(
        self, weights: Floats, response: Floats, eta: Floats, generator: np.random.BitGenerator
    ) -> None: ...
