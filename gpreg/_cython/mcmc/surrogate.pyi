from gpreg._types import Floats

class SurrogateData:
    count: int
    def __init__(self, slots: Floats, logged: Floats, table: Floats, slopes: Floats) -> None: ...
