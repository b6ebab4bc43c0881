from typing import Any

from gpreg._types import Floats, Integers

class Shift:
    def __init__(self, columns: Floats, slots: Integers, centre: Floats) -> None: ...

class Target:
    evaluations: int
    failures: int

class GaussianTarget(Target):
    def __init__(self, response: Floats, observed: float, *arguments: Any) -> None: ...
