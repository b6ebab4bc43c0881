"""Response families: how a row's response depends on its linear predictor."""

from collections.abc import Callable

from gpreg.design.arrays import Response
from gpreg.families.base import Family
from gpreg.families.categorical import Binary, Ordinal
from gpreg.families.gaussian import Gaussian

__all__ = ["Family", "family_for"]

_FAMILIES: dict[str, Callable[[Response], Family]] = {
    "gaussian": Gaussian,
    "binary": Binary,
    "ordinal": Ordinal,
}


def family_for(response: Response) -> Family:
    """The family of a response, with default priors scaled to its values."""
    return _FAMILIES[response.family](response)
