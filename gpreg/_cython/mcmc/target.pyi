from typing import Any

from gpreg._cython.selection.selector import Selector

class Target:
    evaluations: int
    failures: int
    selector: Selector | None

class GaussianTarget(Target):
    def __init__(self, count: float, *arguments: Any) -> None: ...
