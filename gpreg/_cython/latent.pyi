from typing import Any

from gpreg._cython.likelihoods import Likelihood
from gpreg._cython.target import Shift, Target
from gpreg._types import Floats

class LatentTarget(Target):
    step_size: float
    white_noise: Floats
    averages: Floats
    def __init__(
        self,
        likelihood: Likelihood,
        offset: Floats,
        surrogate: Floats,
        following: Shift,
        *arguments: Any,
    ) -> None: ...
