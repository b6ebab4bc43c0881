"""Response families: how a row's response depends on its linear predictor."""

from collections.abc import Callable

import numpy as np

from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.families.base import Family
from gpreg.families.binomial import Binomial
from gpreg.families.categorical import Binary, Ordinal
from gpreg.families.gaussian import Gaussian
from gpreg.families.log_linear import Gamma, NegativeBinomial, Poisson
from gpreg.families.student import Student

__all__ = ["Family", "family_for"]

_FAMILIES: dict[str, Callable[[Response], Family]] = {
    "gaussian": Gaussian,
    "student": Student,
    "binary": Binary,
    "binomial": Binomial,
    "ordinal": Ordinal,
}
_LOG_LINEAR: dict[str, Callable[[Response, Floats], Family]] = {
    "poisson": Poisson,
    "negbin": NegativeBinomial,
    "gamma": Gamma,
}


def family_for(response: Response, offset: Floats | None = None) -> Family:
    """The family of a response, with default priors scaled to its values."""
    if response.family in _LOG_LINEAR:
        offset = np.zeros(response.values.size) if offset is None else offset
        return _LOG_LINEAR[response.family](response, offset)
    return _FAMILIES[response.family](response)
