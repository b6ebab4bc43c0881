from gpreg._cython.sites import Sites
from gpreg._types import Floats

class Markov(Sites):
    def __init__(
        self, order: int, gaps: Floats, sd_slot: int, lengthscale_slot: int, nugget: float
    ) -> None: ...
