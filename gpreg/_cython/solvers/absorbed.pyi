from gpreg._cython.solvers.covariance import Covariance
from gpreg.solvers.regression import Regression

class Absorbed(Covariance):
    def __init__(self, regression: Regression) -> None: ...
