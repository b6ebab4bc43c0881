import numpy as np

from gpreg._cython.likelihoods.likelihood import Likelihood

class Augmentation:
    def __init__(
        self,
        likelihood: Likelihood,
        codes: np.ndarray,
        frequencies: np.ndarray,
        levels: int,
        logit: bool,
        ordinal: bool,
    ) -> None: ...
