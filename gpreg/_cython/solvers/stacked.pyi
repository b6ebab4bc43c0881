from gpreg._cython.solvers.observations import Observations
from gpreg._types import Floats, Integers

def positive_definite(weights: Floats, least: Floats) -> Floats: ...
def multiplied(weights: Floats, x: Floats) -> Floats: ...
def solved(weights: Floats, x: Floats) -> Floats: ...

class StackedObservations(Observations):
    def __init__(
        self,
        basis: Floats,
        site: Integers,
        sites: int,
        owners: Integers,
        count: int,
        site_owner: int,
    ) -> None: ...
