from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.likelihoods.links import Link
from gpreg._types import Floats, Integers

class Interval(Likelihood):
    def __init__(
        self,
        noise: Link,
        lower: Floats,
        upper: Floats,
        constants: Floats,
        weights: Floats,
        sign: int,
        knee: float | None = None,
    ) -> None: ...

class StudentInterval(Interval): ...
class ExtremeInterval(Interval): ...

class Hazard(Likelihood):
    def __init__(self, events: Floats, weights: Floats, exposure: Floats) -> None: ...

class Weibull(Hazard):
    def __init__(
        self, events: Floats, weights: Floats, log_exit: Floats, log_entry: Floats, unit: float
    ) -> None: ...

class Piecewise(Hazard):
    multipliers: Floats
    def __init__(
        self,
        events: Floats,
        weights: Floats,
        multipliers: Floats,
        widths: Floats,
        exits: tuple[Integers, Floats],
        entries: tuple[Integers, Floats],
    ) -> None: ...
    def integrals(self, table: Floats) -> Floats: ...
    def exposures(self, x: Floats) -> Floats: ...
    def deaths(self) -> Floats: ...

def root_of_curve(nodes: Floats, shares: Floats, lengthscale: float, sd: float) -> Floats: ...
