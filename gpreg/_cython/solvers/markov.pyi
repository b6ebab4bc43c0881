from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats

class Markov(Covariance):
    def __init__(
        self, order: int, gaps: Floats, sd_slot: int, lengthscale_slot: int, nugget: float
    ) -> None: ...
