from gpreg._types import Floats

class JointPrior:
    def __call__(self, values: Floats) -> float: ...
