from gpreg._types import Floats

def feature(
    x: float, logged: bool, lower: float, upper: float, vertex: float, floor: float
) -> float: ...

class SurrogateData:
    count: int
    def __init__(self, slots: Floats, logged: Floats, table: Floats, slopes: Floats) -> None: ...
