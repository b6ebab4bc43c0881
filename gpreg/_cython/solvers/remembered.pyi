from collections.abc import Sequence

from gpreg._cython.solvers.covariance import Covariance
from gpreg._types import Floats

class Remembered(Covariance):
    @staticmethod
    def pair(
        first: Covariance, second: Covariance, means: Floats, slots: Sequence[int]
    ) -> list[Remembered]: ...
