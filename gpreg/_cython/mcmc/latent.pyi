from typing import Any

from gpreg._cython.likelihoods.categorical import Likelihood
from gpreg._cython.mcmc.surrogate import SurrogateData
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats

class LatentTarget(Target):
    step_size: float
    white_noise: Floats
    def __init__(
        self,
        likelihood: Likelihood,
        following: SurrogateData,
        *arguments: Any,
    ) -> None: ...
