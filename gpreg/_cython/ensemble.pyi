from typing import Any

from gpreg._cython.latent import LatentTarget
from gpreg._cython.likelihoods import Likelihood

class EnsembleTarget(LatentTarget):
    def __init__(self, repeated: Likelihood, *arguments: Any) -> None: ...
