from gpreg._cython.likelihoods.dispersed import Dispersed
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.likelihoods.numeric import Numeric
from gpreg._types import Floats

class WithZeros(Likelihood):
    def __init__(
        self,
        y: Floats,
        weights: Floats,
        base: Likelihood,
        at_zero: Likelihood | None,
        inflated: bool,
        modelled: bool,
    ) -> None: ...

class Tweedie(Numeric): ...
class DispersedTweedie(Dispersed): ...
