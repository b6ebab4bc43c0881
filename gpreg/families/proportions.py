"""Continuous proportions, whose mean is μ = 1/(1 + exp(−η))."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, digamma, expit, logit

from gpreg._cython.likelihoods import numeric
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.families.base import Family, Response, contiguous
from gpreg.priors import Distribution, Parameter

LEAST, MOST = np.finfo(float).tiny, np.nextafter(1.0, 0.0)  # the floats inside (0, 1)


class Beta(Family):
    """y ~ Beta(μφ, (1 − μ)φ) for a precision φ (Ferrari and Cribari-Neto 2004)."""

    name, links, parameter_names = "beta", ("logit",), ("precision",)
    log_concave = False

    @classmethod
    def checked(cls, response: Response) -> Response:
        y, name = response.values, response.name
        needs = f"beta() needs values strictly between 0 and 1, but {name!r}"
        if (bad := y[(y < 0) | (y > 1)]).size:
            raise DataError(
                f"{needs} holds {bad[0]:.15g}. Divide a percentage by 100, or correct the "
                f"{bad.size} such row(s)."
            )
        if (bad := y[(y == 0) | (y == 1)]).size:
            raise DataError(
                f"{needs} is exactly 0 or 1 in {bad.size} row(s). For k successes in n trials, "
                "write binomial(k, n). If the values were rounded, move them inside by half of "
                "the last digit."
            )
        return response

    def __init__(self, response: Response, offset: Floats) -> None:
        y, weights = response.values, response.weights
        mean = np.average(y, weights=weights)
        self.level = float(logit(mean))
        # var y = μ(1 − μ)/(1 + φ), so this is about the φ of a model with no terms.
        spread = np.average((y - mean) ** 2, weights=weights)
        self._precision = float(mean * (1 - mean) / max(spread, LEAST))

    def parameters(self, intercept: bool) -> list[Parameter]:
        # Centred on an sd of 0.15 about a mean of ½, with heavy tails on both sides
        prior = Distribution("fisk", (1.0,), scale=10.0)
        return [Parameter("precision", "family", "", 2 * self._precision, prior, lower=0.0)]

    def remark(self, response: Response) -> str:
        return "variance = mean * (1 - mean) / (1 + precision)"

    def compile(self, response: Response) -> Likelihood:
        return numeric.Beta(np.maximum(response.values, LEAST), contiguous(response.weights))

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        return _likeliest(response.values, self._precision)

    def saturated(self, response: Response, values: Floats) -> Floats:
        return self.log_density(response, _likeliest(response.values, values), values)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return expit(eta)

    def eta_at(self, mean: Floats) -> Floats:
        return logit(np.clip(mean, LEAST, MOST))

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return expit(eta) * expit(-eta) / (1 + values)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        below = betainc(*_shapes(eta, values), response.values)
        return below, below

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        draws = rng.beta(*_shapes(np.nan_to_num(eta), values))
        return np.where(np.isnan(eta), np.nan, draws.clip(LEAST, MOST))  # they can round to an end


def _shapes(eta: Floats, precision: Floats | float) -> tuple[Floats, Floats]:
    return np.maximum(precision * expit(eta), LEAST), np.maximum(precision * expit(-eta), LEAST)


def _likeliest(y: Floats, precision: Floats | float) -> Floats:
    """The η at which ψ(μφ) − ψ((1 − μ)φ) = logit y, by bisection between 0 and logit y."""
    target = logit(y)
    eta, step = target / 2, np.abs(target) / 2
    for _ in range(30):
        a, b = _shapes(eta, precision)
        step /= 2
        eta = eta + step * np.sign(target - digamma(a) + digamma(b))
    return eta
