"""Continuous proportions, whose mean is μ = 1/(1 + exp(−η))."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, digamma, expit, logit

from gpreg._cython.likelihoods import dispersed, numeric
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.families.base import Response
from gpreg.families.dispersed import Dispersed
from gpreg.families.measurements import noise_knee
from gpreg.families.shared import with_first_predictor
from gpreg.priors import Distribution, Parameter

LEAST, MOST = np.finfo(float).tiny, np.nextafter(1.0, 0.0)  # the floats inside (0, 1)


class Beta(Dispersed):
    """y ~ Beta(μφ, (1 − μ)φ) for a precision φ (Ferrari and Cribari-Neto 2004)."""

    name, links, parameter_names = "beta", ("logit",), ("precision",)
    restricted = True
    log_concave = False
    _likelihood, _dispersed_likelihood, _is_precision = numeric.Beta, dispersed.Beta, True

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
                "the last digit. For true zeros, add zeros='hurdle'."
            )
        return response

    def __init__(self, response: Response, offset: Floats) -> None:
        super().__init__(response, offset)
        y, weights = response.values, response.weights
        mean = np.average(y, weights=weights)
        self.level = float(logit(mean))
        # var y = μ(1 − μ)/(1 + φ), so this is about the φ of a model with no terms.
        spread = np.average((y - mean) ** 2, weights=weights)
        self._precision = float(mean * (1 - mean) / max(spread, LEAST))

    def _log_least_spread(self, response: Response) -> float:
        return 2 * (noise_knee(response.values, np.ones(1), 0.5) - float(np.log(0.5)))

    def _constants(self) -> list[Parameter]:
        # Centred on an sd of 0.15 about a mean of ½, with heavy tails on both sides
        prior = Distribution("fisk", (1.0,), scale=10.0)
        return [Parameter("precision", "family", "", 2 * self._precision, prior, lower=0.0)]

    def remark(self, response: Response) -> str:
        return "variance = mean * (1 - mean) / (1 + precision)"

    def compile(self, response: Response) -> Likelihood:
        return super().compile(replace(response, values=np.maximum(response.values, LEAST)))

    def _start(self, y: Floats, offset: Floats) -> Floats:
        return _likeliest(y, self._precision)

    def likeliest(self, response: Response, eta: Floats, values: Floats) -> Floats:
        return with_first_predictor(eta, _likeliest(response.values, self._split(eta, values)[1]))

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        return expit(eta)

    def eta_at(self, mean: Floats) -> Floats:
        return logit(np.clip(mean, LEAST, MOST))

    def variance(self, eta: Floats, values: Floats) -> Floats:
        eta, precision = self._split(eta, values)
        return expit(eta) * expit(-eta) / (1 + precision)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        below = betainc(*_shapes(*self._split(eta, values)), response.values)
        return below, below

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        a, b = _shapes(*self._split(eta, values))
        draws = rng.beta(np.nan_to_num(a, nan=1), np.nan_to_num(b, nan=1))
        return np.where(np.isnan(a), np.nan, draws.clip(LEAST, MOST))  # they can round to an end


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
