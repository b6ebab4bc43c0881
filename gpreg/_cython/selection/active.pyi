import numpy as np

from gpreg._types import Floats, Integers

class ActiveSet:
    def __init__(
        self,
        x: Floats,
        gram: Floats | None,
        starts: np.ndarray,
        fixed_prior: Floats,
        weights: Floats,
        reweighted: bool,
        most: int,
        active: Integers,
    ) -> None: ...
