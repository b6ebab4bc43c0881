from numpy.random import BitGenerator

from gpreg._cython.mixture import Mixture
from gpreg._cython.target import Target
from gpreg._types import Floats

class Chain:
    proposed: int
    accepted: int
    too_small: int
    def __init__(
        self,
        target: Target,
        guide: Mixture,
        generator: BitGenerator,
        slice_share: float,
        adapting: bool,
        scaling: Floats | None,
    ) -> None: ...
    def start(self, theta: Floats) -> bool: ...
    def seed_gaps(self) -> None: ...
    def run(
        self,
        thin: int,
        start: int,
        end: int,
        thetas: Floats,
        coefficients: Floats | None,
        fields: Floats | None,
        field_stride: int,
        imputations: Floats | None,
    ) -> None: ...
