from typing import Any

class Target:
    evaluations: int
    failures: int

class GaussianTarget(Target):
    def __init__(self, count: float, *arguments: Any) -> None: ...
