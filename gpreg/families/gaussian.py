"""A Gaussian response: y ~ N(η, σ²/weight)."""

from __future__ import annotations

import numpy as np

from gpreg._cython.likelihoods.links import Probit
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.families.base import Family, noise_scale
from gpreg.priors import Parameter


class Gaussian(Family):
    gaussian = True

    def __init__(self, response: Response) -> None:
        y, weights = response.values, response.weights
        self.level = float(np.average(y, weights=weights))
        variance = np.average((y - self.level) ** 2, weights=weights) * y.size / max(y.size - 1, 1)
        self.amplitude = float(np.sqrt(variance))
        # σ is the noise of a row of weight 1, so it grows with the unit of the weights.
        self._noise = self.amplitude * float(np.sqrt(weights.mean()))

    def parameters(self, intercept: bool) -> list[Parameter]:
        return [noise_scale(self._noise, self._noise)]

    def log_density(self, response: Response, eta: Floats, values: Floats) -> Floats:
        out = _standardised(response, eta, values)
        out *= out
        out *= -0.5
        out += 0.5 * np.log(response.weights / (2 * np.pi))
        out -= np.log(values)
        return out

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return eta

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return values**2 + 0 * eta

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        below = Probit().cdf(np.zeros(len(eta)), _standardised(response, eta, values))
        return below, below

    def sample(
        self,
        eta: Floats,
        values: Floats,
        weights: Floats,
        rng: np.random.Generator,
        trials: Floats | None = None,
    ) -> Floats:
        out = rng.standard_normal(eta.shape)
        out *= values
        out /= np.sqrt(weights)
        out += eta
        return out


def _standardised(response: Response, eta: Floats, sigma: Floats) -> Floats:
    z = np.subtract(response.values, eta, order="C", dtype=float)
    z *= np.sqrt(response.weights)
    z /= sigma
    return z
