from gpreg._types import Floats, Integers

def feature(
    x: float, logged: bool, lower: float, upper: float, vertex: float, floor: float
) -> float: ...

class SurrogateData:
    def __init__(
        self,
        slots: Floats,
        logged: Floats,
        table: Floats,
        slopes: Floats,
        beside: Integers,
        shares: Floats,
    ) -> None: ...
