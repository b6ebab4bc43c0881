from gpreg._cython.crossed.levels import Levels
from gpreg._cython.mcmc.target import Target
from gpreg._types import Floats, Integers

class Shift: ...

class ColumnShift(Shift):
    def __init__(
        self,
        target: Target,
        levels: Levels,
        place: Integers,
        loadings: Floats,
        products: Floats,
        leftover: Floats | None,
        leftover_gram: Floats,
    ) -> None: ...

class NestedShift(Shift):
    def __init__(
        self, levels: Levels, outer: Levels, parents: Integers, column: int, outer_column: int
    ) -> None: ...

class ThetaShift(Shift):
    def __init__(
        self,
        target: Target,
        levels: Levels,
        coordinate: int,
        unit: float,
        loadings: Floats,
        lift: float,
    ) -> None: ...
