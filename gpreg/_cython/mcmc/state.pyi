from gpreg._types import Floats, Integers

class Shift:
    def __init__(self, columns: Floats, slots: Integers, centre: Floats) -> None: ...
