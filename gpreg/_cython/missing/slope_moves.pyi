from gpreg._cython.missing.covariates import Covariates

class SlopeMoves:
    def __init__(self, covariates: Covariates, gap: int) -> None: ...
