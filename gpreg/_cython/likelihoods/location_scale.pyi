from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats

def noise(eta: Floats, knee: float) -> Floats: ...

class Normal(Likelihood):
    def __init__(self, y: Floats, weights: Floats, knee: float) -> None: ...
