from gpreg._cython.classes.allocation import Allocation
from gpreg._cython.mcmc.target import Target
from gpreg._cython.mcmc.update import Update
from gpreg._types import Floats, Integers

class ClassMoves(Update):
    def __init__(self, target: Target, allocation: Allocation, columns: Floats) -> None: ...

class JumpingClassMoves(ClassMoves):
    def __init__(
        self,
        target: Target,
        allocation: Allocation,
        columns: Floats,
        partitions: Integers,
        thetas: Floats,
        shares: Floats,
    ) -> None: ...

class LatentClassMoves(ClassMoves): ...
