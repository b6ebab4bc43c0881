"""A value that is known only to lie between two bounds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from gpreg._cython.likelihoods import censored
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.likelihoods.links import Link, Probit
from gpreg._cython.likelihoods.shaped_links import Gumbel, Mirrored, StudentT
from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.families.base import Extra, Response
from gpreg.families.dispersed import Dispersed
from gpreg.families.measurements import MOST_INFLATION, QUARTILE, noise_knee
from gpreg.families.shared import (
    contiguous,
    degrees_of_freedom,
    one_of,
    weibull_shape,
    with_first_predictor,
)
from gpreg.priors import Distribution, Parameter

ROUNDING = 1e-9  # bounds closer than this share of their size are one value


class _Noise(NamedTuple):
    """The distribution of e, where the value or its log is η + σe."""

    link: str
    names: tuple[str, ...]
    cdf: Callable[[], Link]
    likelihood: type[censored.Interval]
    draw: Callable[[Generator, Floats, tuple[int, ...]], Floats]  # given the family's values
    log_moment: Callable[[Floats], Floats] = np.zeros_like  # log E exp(te), under a log link


def _normal(rng: Generator, values: Floats, shape: tuple[int, ...]) -> Floats:
    return rng.standard_normal(shape)


NOISES = {
    "normal": _Noise("identity", ("sigma",), Probit, censored.Interval, _normal),
    "student": _Noise(
        "identity",
        ("sigma", "nu"),
        StudentT,
        censored.StudentInterval,
        lambda rng, values, shape: rng.standard_t(values[:, 1:], shape),
    ),
    "lognormal": _Noise("log", ("sigma",), Probit, censored.Interval, _normal, lambda t: t**2 / 2),
    "weibull": _Noise(
        "log",
        ("shape",),
        lambda: Mirrored(Gumbel()),
        censored.ExtremeInterval,
        lambda rng, values, shape: -rng.gumbel(size=shape),
        lambda t: gammaln(1 + t),
    ),
}


class Interval(Dispersed):
    """A response's `values` stand for its rows: the middle of the bounds, or the only one."""

    name, links = "interval", ("identity", "log")
    parameter_names: tuple[str, ...] = ("sigma", "nu", "shape")
    extras, options = (
        {"upper": Extra(np.nan, lambda x, _: x, outcome=True)},
        {"dist": one_of("interval", "dist", NOISES)},
    )
    usage = 'takes two bounds, as in interval(lower, upper, dist="normal"), unlike {}.'
    censored = open_ends = restricted = True

    @classmethod
    def formula_parameters(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        """None for a t, whose rows have no curvature that is sure to be concave."""
        names = _noise(options).names
        return () if "nu" in names else names

    @classmethod
    def links_for(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return (_noise(options).link,)

    @classmethod
    def checked(cls, response: Response) -> Response:
        lower, upper = response.values, response.extras["upper"]
        lower = np.where(np.isnan(lower), -np.inf, lower)
        upper = np.where(np.isnan(upper), np.inf, upper)
        finite = np.isfinite(lower) & np.isfinite(upper)
        same = finite & np.isclose(lower, upper, rtol=ROUNDING, atol=0)
        upper = np.where(same, lower, upper)
        if (bad := np.flatnonzero((lower > upper) | np.isposinf(lower) | np.isneginf(upper))).size:
            raise DataError(
                f"interval() takes the lower bound first, but {response.name!r} is above the upper "
                f"bound in {bad.size} row(s), first with {lower[bad[0]]:.15g} and "
                f"{upper[bad[0]]:.15g}. Leave an open end missing, or make it -inf or inf."
            )
        if response.link == "log":
            if (bad := np.flatnonzero((upper <= 0) | ((lower < 0) & np.isfinite(lower)))).size:
                raise DataError(
                    f"interval(dist={response.options['dist']!r}) is for positive values, but "
                    f"{bad.size} row(s) are not, the first being from {lower[bad[0]]:.15g} to "
                    f"{upper[bad[0]]:.15g}. Correct them, or use dist='normal'."
                )
            lower = np.where(lower > 0, lower, -np.inf)
        ends = np.where(np.isfinite([lower, upper]), [lower, upper], np.nan)
        middle = np.fmin(*ends) / 2 + np.fmax(*ends) / 2
        return replace(response, values=middle, extras={"lower": lower, "upper": upper})

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        lower, upper = cls.bounds(response)
        if lower.max() <= upper.min():
            raise DataError(
                f"One value of {response.name!r} lies within every row's bounds, so the data "
                "cannot tell its level from its spread. Some row must lie wholly above another."
            )

    @classmethod
    def bounds(cls, response: Response) -> tuple[Floats, Floats]:
        return response.extras.get("lower", response.values), response.extras["upper"]

    def __init__(self, response: Response, offset: Floats) -> None:
        self._noise = noise = _noise(response.options)
        self.parameter_names, self.log_concave = noise.names, "nu" not in noise.names
        self._logged, self._is_precision = noise.link == "log", "shape" in noise.names
        self.mean_follows_link = not self._logged
        y, weights = self.eta_at(response.values), response.weights
        self.level = float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))
        distances = np.abs(y - self.level)
        self.amplitude = float(np.sqrt(np.average(distances**2, weights=weights))) or 1.0
        if not self.log_concave and distances.any():
            robust = float(np.median(distances[distances > 0])) / QUARTILE
            self.amplitude = min(self.amplitude, MOST_INFLATION * robust)
        # Bounds at one end are less spread out than the values beyond them.
        closed = np.isfinite(self.bounds(response)).all(axis=0) | np.isnan(response.extras["upper"])
        self.amplitude /= max(float(np.average(closed, weights=weights)), 0.25)
        self.unit = 4 * self.amplitude  # wide, as a Gaussian response's flat priors are
        super().__init__(response, offset)

    def _log_least_spread(self, response: Response) -> float:
        observed = response.values[np.equal(*self.bounds(response))]
        return noise_knee(self.eta_at(observed), np.ones(1), self.amplitude)

    def _constants(self) -> list[Parameter]:
        size = self.amplitude
        prior = Distribution("halft", (3.0,), scale=size)
        every = {
            "sigma": Parameter("sigma", "sigma", "", size / 2, prior, lower=1e-6 * size),
            "nu": degrees_of_freedom("nu"),
            "shape": weibull_shape(1 / size),
        }
        return [every[name] for name in self._noise.names]

    def remark(self, response: Response) -> str:
        lower, upper = self.bounds(response)
        kinds = {
            "observed": lower == upper,
            "left-censored": np.isinf(lower),
            "right-censored": np.isinf(upper),
            "within bounds": (lower < upper) & np.isfinite(lower) & np.isfinite(upper),
        }
        counts = (
            f"{response.weights @ rows:,.10g} {kind}" for kind, rows in kinds.items() if rows.any()
        )
        return f"{response.options.get('dist', 'normal')}, with {', '.join(counts)}"

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        return {}

    def compile(self, response: Response) -> Likelihood:
        known = ~np.isnan(response.values)
        lower, upper = (np.where(known, self.eta_at(each), 0) for each in self.bounds(response))
        jacobian = np.where(self._logged & (lower == upper), -lower, 0)
        parts = self._noise.cdf(), lower, upper, jacobian, contiguous(response.weights)
        sign, knee = -1 if self._is_precision else 1, self._knee if self._modelled else None
        return self._noise.likelihood(*parts, sign, knee)

    def _start(self, y: Floats, offset: Floats) -> Floats:
        """The first step is then close to least squares, without the gross outliers."""
        y = self.eta_at(y)
        return np.where(np.abs(y - offset) < MOST_INFLATION * self.amplitude, y, offset)

    def saturated(self, response: Response, eta: Floats, values: Floats) -> Floats:
        lower, upper = map(self.eta_at, self.bounds(response))
        best = self.log_density(response, with_first_predictor(eta, _middle(lower, upper)), values)
        return np.where(np.isinf(lower) | np.isinf(upper), 0, best)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        eta, sigma = self._location_scale(eta, values)
        return self.mean_at(eta + self._noise.log_moment(sigma), values)

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta) if self._logged else eta

    def eta_at(self, mean: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(mean, 0)) if self._logged else mean

    def variance(self, eta: Floats, values: Floats) -> Floats:
        (own, sigma), moment = self._location_scale(eta, values), self._noise.log_moment
        if self._logged:
            return self.mean(eta, values) ** 2 * np.expm1(moment(2 * sigma) - 2 * moment(sigma))
        with np.errstate(divide="ignore"):  # a t's is infinite for ν ≤ 2
            return sigma**2 / np.maximum(1 - 2 / values[:, 1:], 0).prod(1, keepdims=True) + 0 * own

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        lower, upper = self.bounds(response)
        return self._below(lower, eta, values), self._below(upper, eta, values)

    def up_to(self, response: Response, eta: Floats, values: Floats) -> Floats:
        return self._below(response.values, eta, values)

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        eta, sigma = self._location_scale(eta, values)
        return self.mean_at(eta + sigma * self._noise.draw(rng, values, eta.shape), values)

    def _location_scale(self, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        eta, own = self._split(eta, values)
        return eta, 1 / own if self._is_precision else own

    def _below(self, y: Floats, eta: Floats, values: Floats) -> Floats:
        eta, sigma = self._location_scale(eta, values)
        errors = (self.eta_at(y) - eta) / sigma
        shapes = values[:, 1] if values.shape[1] > 1 else np.zeros(len(values))
        return self._noise.cdf().cdf(contiguous(shapes), contiguous(errors))


def _noise(options: Mapping[str, Any]) -> _Noise:
    return NOISES[options.get("dist", "normal")]


def _middle(lower: Floats, upper: Floats) -> Floats:
    return np.where(np.isfinite(lower), lower, 0) / 2 + np.where(np.isfinite(upper), upper, 0) / 2
