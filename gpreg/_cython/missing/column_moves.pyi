from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._cython.missing.covariates import Covariates
from gpreg._types import Floats, Integers

class Entries:
    def __init__(self, places: Integers, units: Integers, slopes: Floats) -> None: ...

class ColumnMoves(Update):
    def __init__(
        self,
        target: Target,
        adapting: bool,
        covariates: Covariates,
        basis: Floats,
        in_basis: Entries,
        in_offset: Entries,
        shares: tuple[float, float],
        state: tuple[Floats, Floats, float, float],
    ) -> None: ...
