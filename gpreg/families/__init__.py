"""Response families: how a row's response depends on its linear predictor.

This is the one list of them. Other code learns of a family only through `Family`.
"""

from gpreg.families.base import Family, Response, Scale
from gpreg.families.baselines import Curves
from gpreg.families.categorical import Binary, Binomial, Ordinal
from gpreg.families.intervals import Interval
from gpreg.families.log_linear import Gamma, NegativeBinomial, Poisson
from gpreg.families.measurements import Gaussian, Student
from gpreg.families.nominal import Nominal
from gpreg.families.proportions import Beta
from gpreg.families.shared import first_predictor, unstacked, with_first_predictor
from gpreg.families.survival import Survival
from gpreg.families.tweedie import Tweedie
from gpreg.families.zeros import WITH_ZEROS, with_zeros

__all__ = [
    "DEFAULT_FAMILY",
    "FAMILIES",
    "WRAPPERS",
    "Curves",
    "Family",
    "Response",
    "Scale",
    "first_predictor",
    "unstacked",
    "with_first_predictor",
    "with_zeros",
]

DEFAULT_FAMILY: type[Family] = Gaussian  # of a left side with no wrapper
WRAPPERS: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Binary,
        Binomial,
        Ordinal,
        Nominal,
        Poisson,
        NegativeBinomial,
        Gamma,
        Beta,
        Tweedie,
        Student,
        Interval,
        Survival,
    )
}
FAMILIES = {each.name: each for each in (DEFAULT_FAMILY, *WRAPPERS.values(), *WITH_ZEROS)}
