from gpreg._cython.likelihoods.censored import Piecewise
from gpreg._cython.mcmc.latent import LatentTarget
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats, Integers

class GivenEta:
    def __init__(self, rows: Piecewise, nodes: Floats, shares: Floats) -> None: ...
    def mode(self, values: Floats, eta: Floats) -> Floats: ...

class HazardMoves(Update):
    def __init__(
        self,
        target: LatentTarget,
        adapting: bool,
        given: GivenEta,
        coordinates: Integers,
        roots: Floats,
        imitations: tuple[Floats, Floats, Floats, Floats] | None,
        step_sizes: Floats,
        reference: Floats,
    ) -> None: ...
