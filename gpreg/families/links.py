"""The links of binary, binomial and ordinal responses, with the priors on their shapes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import log
from statistics import NormalDist

from gpreg._cython.likelihoods.categorical import Binomial, LogitBinomial, LogitOrdinal, Ordinal
from gpreg._cython.likelihoods.links import Link, Logit, Probit
from gpreg._cython.likelihoods.shaped_links import (
    ExtremeValue,
    Gumbel,
    Mirrored,
    StudentT,
    SymmetricPower,
)
from gpreg.families.shared import degrees_of_freedom
from gpreg.priors import Distribution, Parameter


@dataclass(frozen=True)
class LinkSpec:
    compiled: Callable[[], Link]
    distribution: Distribution  # F, or one with tails as heavy: the cutpoints' prior
    quantile: Callable[[float], float]  # about F⁻¹ at the shape's start
    shape: tuple[Parameter, ...] = ()
    log_concave: bool = True
    binomial: type[Binomial] = Binomial
    ordinal: type[Ordinal] = Ordinal


def _logit(p: float) -> float:
    return log(p / (1 - p))


def _gumbel(p: float) -> float:
    return -log(-log(p))


_probit = NormalDist().inv_cdf
_LOGISTIC, _NORMAL, _HEAVY = Distribution("logistic"), Distribution("norm"), Distribution("t", (3,))
# r and 1/r are mirror images, so the prior is symmetric in log r.
_R = Parameter(
    "link.r", "family", "", 1.0, Distribution("lognorm", (1.0,)), lower=0.0, break_point=1.0
)
_XI = Parameter(
    "link.xi", "family", "", 0.0, Distribution("beta", (4, 4), -1.0, 2.0), lower=-1.0, upper=1.0
)

LINKS = {
    "logit": LinkSpec(Logit, _LOGISTIC, _logit, binomial=LogitBinomial, ordinal=LogitOrdinal),
    "probit": LinkSpec(Probit, _NORMAL, _probit),
    "cloglog": LinkSpec(Gumbel, _LOGISTIC, _gumbel),
    "t": LinkSpec(StudentT, _HEAVY, _probit, (degrees_of_freedom("link.df"),), log_concave=False),
    "splogit": LinkSpec(lambda: SymmetricPower(Logit()), _LOGISTIC, _logit, (_R,)),
    "spprobit": LinkSpec(lambda: SymmetricPower(Probit()), _NORMAL, _probit, (_R,)),
    "gev": LinkSpec(ExtremeValue, _HEAVY, _gumbel, (_XI,), log_concave=False),
}
# As in R, where glm and polr give the name to mirror images.
ORDINAL_LINKS = LINKS | {
    "cloglog": LinkSpec(lambda: Mirrored(Gumbel()), _LOGISTIC, lambda p: -_gumbel(1 - p))
}
