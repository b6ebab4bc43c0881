from typing import Any

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.mcmc.surrogate import SurrogateData
from gpreg._cython.mcmc.target import Target
from gpreg._types import Integers

class LatentTarget(Target):
    def __init__(
        self, likelihood: Likelihood, surrogate: SurrogateData, *arguments: Any
    ) -> None: ...

class RefinedTarget(LatentTarget):
    def __init__(self, pinned: Integers, least_curvature: float, *arguments: Any) -> None: ...
