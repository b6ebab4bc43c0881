from typing import Any

from gpreg._cython.mcmc.target import Target

class RegressionTarget(Target):
    def __init__(self, regression: Any, *arguments: Any) -> None: ...
