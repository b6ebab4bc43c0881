from collections.abc import Sequence
from typing import Any

from gpreg._cython.missing.covariates import Column, Link
from gpreg._cython.missing.experts import Experts
from gpreg._types import Floats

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
