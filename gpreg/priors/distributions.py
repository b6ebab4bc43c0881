"""Prior distributions, in the conventions of scipy.stats but without the cost of importing it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpreg._cython.priors import densities
from gpreg._types import Floats
from gpreg.errors import FormulaError


class _Standard(NamedTuple):
    """A distribution at loc = 0 and scale = 1."""

    label: str
    shapes: tuple[str, ...] = ()
    support: tuple[float, float] | None = (0.0, inf)  # None when the shapes are its ends


_LINE = (-inf, inf)
_STANDARD = {
    "norm": _Standard("normal", (), _LINE),
    "t": _Standard("t", ("df",), _LINE),
    "cauchy": _Standard("Cauchy", (), _LINE),
    "laplace": _Standard("Laplace", (), _LINE),
    "logistic": _Standard("logistic", (), _LINE),
    "uniform": _Standard("uniform", (), (0.0, 1.0)),
    "halfnorm": _Standard("half-normal"),
    "halfcauchy": _Standard("half-Cauchy"),
    "halft": _Standard("half-t", ("df",)),
    "expon": _Standard("exponential"),
    "gamma": _Standard("gamma", ("a",)),
    "invgamma": _Standard("inverse-gamma", ("a",)),
    "lognorm": _Standard("log-normal", ("s",)),
    "fisk": _Standard("log-logistic", ("c",)),
    "burr": _Standard("Burr", ("c", "d")),
    "loguniform": _Standard("log-uniform", ("a", "b"), None),
    "beta": _Standard("beta", ("a", "b"), (0.0, 1.0)),
    "truncnorm": _Standard("truncated-normal", ("a", "b"), None),
    "weibull_min": _Standard("Weibull", ("c",)),
    "invweibull": _Standard("Fréchet", ("c",)),
    "chi2": _Standard("chi-squared", ("df",)),
}


@dataclass(frozen=True)
class Distribution:
    """The distribution of loc + scale·z, where z follows `scipy.stats.<name>(*shapes)`.

    "halft" is the absolute value of a t, which SciPy lacks.
    """

    name: str
    shapes: tuple[float, ...] = ()
    loc: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        standard = _standard(self.name)
        valid = (
            len(self.shapes) == len(standard.shapes)
            and (self.name == "truncnorm" or all(0 < shape < inf for shape in self.shapes))
            and (standard.support is not None or self.shapes[0] < self.shapes[1])
            and isfinite(self.loc)
            and 0 < self.scale < inf
        )
        if not valid:
            raise FormulaError(
                f"{self.name} is not a distribution with shapes {self.shapes}, loc={self.loc} and "
                f"scale={self.scale}. See its page in scipy.stats for the valid ranges."
            )

    @classmethod
    def from_scipy(cls, frozen: Any) -> Distribution:
        """Convert a frozen distribution such as `scipy.stats.gamma(2, scale=3)`."""
        name = getattr(getattr(frozen, "dist", None), "name", None)
        if name is None:
            raise FormulaError(
                "A prior is a frozen scipy.stats distribution, such as scipy.stats.norm(0, 1), or "
                f"a number, but this is a {type(frozen).__name__}. {_compiled()}"
            )
        name = "loguniform" if name == "reciprocal" else name
        keywords = (*_standard(name).shapes, "loc", "scale")
        positional = dict(zip(keywords, frozen.args, strict=False))
        given = {"loc": 0, "scale": 1, **positional, **frozen.kwds}
        if any(np.ndim(value) for value in given.values()):
            raise FormulaError(
                f"The arguments of a {name} prior must be single numbers. To give elements "
                "different priors, name each element or pass a list of distributions."
            )
        *shapes, loc, scale = (float(given[keyword]) for keyword in keywords)
        return cls(name, tuple(shapes), loc, scale)

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = _STANDARD[self.name].support or self.shapes
        return self.loc + self.scale * lower, self.loc + self.scale * upper

    def logpdf(self, x: ArrayLike) -> Floats:
        points = np.asarray(x, dtype=float)
        return densities.logpdf(self, points.ravel()).reshape(points.shape)[()]

    def cdf(self, x: ArrayLike) -> Floats:
        z = (np.clip(np.asarray(x, dtype=float), *self.support) - self.loc) / self.scale
        with np.errstate(divide="ignore", over="ignore"):
            return np.clip(_cdf_and_quantile(self.name, *self.shapes)[0](z), 0, 1)

    def ppf(self, q: ArrayLike) -> Floats:
        q = np.asarray(q, dtype=float)
        with np.errstate(divide="ignore", over="ignore"):
            x = self.loc + self.scale * _cdf_and_quantile(self.name, *self.shapes)[1](q)
        return np.select([q == 0, q == 1], self.support, x)[()]

    def __str__(self) -> str:
        if self.name == "uniform":
            arguments = [_short(end) for end in self.support]
        elif self.name in ("norm", "cauchy", "laplace", "logistic"):
            arguments = [_short(self.loc), _short(self.scale)]
        else:
            arguments = [_short(shape) for shape in self.shapes]
            if self.loc != 0:
                arguments.append(f"loc={_short(self.loc)}")
            if self.scale != 1 or not self.shapes:
                arguments.append(f"scale={_short(self.scale)}")
        return f"{_STANDARD[self.name].label}({', '.join(arguments)})"


def _short(number: float) -> str:
    return f"{number:.0f}" if 100 <= abs(number) < 1e6 else f"{number:.3g}"


def _compiled() -> str:
    return f"The compiled distributions are {', '.join(sorted(_STANDARD.keys() - {'halft'}))}."


def _standard(name: str) -> _Standard:
    if name not in _STANDARD:
        raise FormulaError(f"{name} cannot be used as a prior. {_compiled()}")
    return _STANDARD[name]


def _cdf_and_quantile(name: str, a: float = 1.0, b: float = 1.0) -> tuple[Callable, Callable]:
    """F(z) and its inverse, for shapes a and b. Cauchy is t(1), and expon is gamma(1)."""
    from scipy import special as sp

    if name.startswith("half"):
        cdf, quantile = _cdf_and_quantile(name.removeprefix("half"), a)
        return lambda z: 1 - 2 * cdf(-z), lambda q: -quantile((1 - q) / 2)
    match name:
        case "norm":
            return sp.ndtr, sp.ndtri
        case "t" | "cauchy":
            return lambda z: sp.stdtr(a, z), lambda q: sp.stdtrit(a, q)
        case "logistic":
            return sp.expit, sp.logit
        case "gamma" | "expon":
            return lambda z: sp.gammainc(a, z), lambda q: sp.gammaincinv(a, q)
        case "invgamma":
            return lambda z: sp.gammaincc(a, 1 / z), lambda q: 1 / sp.gammainccinv(a, q)
        case "invweibull":
            return lambda z: np.exp(-(z**-a)), lambda q: (-np.log(q)) ** (-1 / a)
        case "lognorm":
            return lambda z: sp.ndtr(np.log(z) / a), lambda q: np.exp(a * sp.ndtri(q))
        case "fisk" | "burr":
            return (
                lambda z: sp.expit(a * np.log(z)) ** b,
                lambda q: np.exp(sp.logit(q ** (1 / b)) / a),
            )
    # The rest are never defaults, so whoever asks for one has imported scipy.stats already.
    from scipy import stats

    frozen = getattr(stats, name)(*(a, b)[: len(_STANDARD[name].shapes)])
    return frozen.cdf, frozen.ppf
