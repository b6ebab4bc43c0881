import numpy as np

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers

class Shares:
    coefficients: Floats
    def __init__(self, covariates: Floats, coefficients: Floats, slope_sd: float) -> None: ...

class Allocation:
    classes: Integers
    shares: Shares
    probabilities: Floats
    densities: Floats
    def __init__(
        self,
        classes: Integers,
        shares: Shares,
        basis: Floats,
        first: int,
        subject: Integers,
        site: Integers | None,
        generator: np.random.BitGenerator,
    ) -> None: ...
    def observe(self, solver: Solver) -> None: ...
    def likelihood(self) -> float: ...
    def wander(self, classes: Integers, steps: int) -> float: ...
