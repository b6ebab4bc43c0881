from collections.abc import Sequence

from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.expansion import Expansion
from gpreg._cython.solvers.observations import Observations
from gpreg._types import Floats, Integers

class Solver:
    rows: Observations
    sites: Covariance
    expansions: tuple[Expansion, ...]
    fixed: int
    count: int
    noise_size: int
    too_small: bool
    scale: float
    quadratic: float
    log_determinant: float
    fixed_log_determinant: float
    active: Integers
    root: Floats
    site_means: Floats
    site_values: Floats
    site_precisions: Floats
    def __init__(
        self,
        rows: Observations,
        expansions: Sequence[Expansion],
        sites: Covariance,
        fixed_prior: Floats,
    ) -> None: ...
    def condition(self, values: Floats, scale: float = 1) -> bool: ...
    def mean(self) -> tuple[Floats, Floats]: ...
    def coefficient_draws(self, noise: Floats) -> Floats: ...
    def covariance_times(self, vector: Floats) -> tuple[Floats, Floats]: ...
    def coloured(self, white: Floats) -> Floats: ...
