from typing import Any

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
