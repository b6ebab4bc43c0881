from gpreg._cython.solvers.observations import Observations
from gpreg._types import Floats, Integers
from gpreg.solvers.statistics import CompleteRows

class IncompleteObservations(Observations):
    def __init__(self, basis: Floats, site: Integers, sites: int, known: CompleteRows) -> None: ...
