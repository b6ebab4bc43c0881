from gpreg._cython.priors.joint_prior import JointPrior
from gpreg.kernels.reference import Reference

class ReferencePrior(JointPrior):
    def __init__(self, reference: Reference) -> None: ...
