from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.likelihoods.links import Link
from gpreg._types import Floats, Integers

class Binomial(Likelihood):
    def __init__(
        self, link: Link, successes: Floats, failures: Floats, constants: Floats | None = None
    ) -> None: ...

class Ordinal(Likelihood):
    def __init__(self, link: Link, codes: Integers, weights: Floats, levels: int) -> None: ...

class LogitBinomial(Binomial): ...
class LogitOrdinal(Ordinal): ...
