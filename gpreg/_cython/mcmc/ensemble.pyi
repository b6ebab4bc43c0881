from typing import Any

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.noise_moves import NoiseMoves

class EnsembleTarget(LatentTarget):
    def __init__(self, repeated: Likelihood, *arguments: Any) -> None: ...

class EnsembleMoves(NoiseMoves): ...
