from typing import Any

from gpreg._cython.following import Following
from gpreg._cython.likelihoods import Likelihood
from gpreg._cython.target import Target
from gpreg._types import Floats

class LatentTarget(Target):
    step_size: float
    white_noise: Floats
    def __init__(
        self,
        likelihood: Likelihood,
        following: Following,
        *arguments: Any,
    ) -> None: ...
