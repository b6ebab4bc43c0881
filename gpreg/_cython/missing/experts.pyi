from collections.abc import Sequence
from typing import Any

from gpreg._cython.missing.covariates import Column, Link
from gpreg._cython.missing.regressions import Multinomial, Regression
from gpreg._types import Floats

class Experts(Regression):
    def __init__(
        self,
        mixture: Any,
        gate: Multinomial | None,
        design: Floats,
        spreads: Floats,
        target: Floats,
        weights: Floats,
        cells: Floats,
        width: int,
    ) -> None: ...

class MixtureColumn(Column):
    def __init__(
        self,
        model: Any,
        own: Experts,
        links: Sequence[Link],
        limits: Floats,
        z_limits: Floats,
        support: Any,
    ) -> None: ...
