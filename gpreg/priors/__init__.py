"""Parameters, their priors, and the unconstrained space in which they are fitted."""

from gpreg.priors.distributions import Distribution
from gpreg.priors.overrides import apply_priors
from gpreg.priors.parameter import Parameter
from gpreg.priors.space import ParameterSpace

__all__ = ["Distribution", "Parameter", "ParameterSpace", "apply_priors"]
