from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpreg._cython.missing.regressions import Regression
from gpreg._types import Floats

class Link:
    def __init__(
        self, child: Regression, column: int, raw: bool, starts: Any, units: Any, shares: Floats
    ) -> None: ...

class Column:
    def __init__(
        self, model: Any, own: Regression, links: Sequence[Link], limits: Floats, z_limits: Floats
    ) -> None: ...

class Covariates:
    parameter_count: int
    def __init__(
        self, completed: Floats, columns: Sequence[Column], regressions: Sequence[Regression]
    ) -> None: ...
    @property
    def values(self) -> Floats: ...
    def state(self) -> Any: ...
    def resume(self, state: Any) -> None: ...
    def warm_up(self, rng: np.random.Generator, updates: int) -> None: ...
    def sweep(
        self,
        rng: np.random.Generator,
        adapting: bool = False,
        log_likelihood: Callable[[int, Floats], Floats] | None = None,
    ) -> Floats: ...
