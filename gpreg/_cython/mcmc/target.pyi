from collections.abc import Sequence

from numpy.random import BitGenerator

from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.priors.joint_prior import JointPrior
from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats

class Target:
    evaluations: int
    failures: int
    def __init__(
        self,
        solvers: Sequence[Solver],
        parameters: ParameterMap,
        joint_prior: JointPrior,
        offset: Offset,
        observed: Floats,
        family_slot: int,
        generator: BitGenerator,
    ) -> None: ...
    def start(self, theta: Floats) -> bool: ...
