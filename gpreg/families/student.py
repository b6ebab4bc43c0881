"""Heavy-tailed noise: y = η + σt, where t has ν degrees of freedom."""

from __future__ import annotations

import numpy as np

from gpreg._cython.likelihoods import numeric
from gpreg._cython.likelihoods.categorical import Likelihood
from gpreg._cython.likelihoods.shaped_links import StudentT
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.families.base import Family, contiguous, degrees_of_freedom, noise_scale
from gpreg.priors import Parameter

QUARTILE = 0.6745  # of the standard normal
MOST_INFLATION = 10.0  # of the priors' scale by outliers


class Student(Family):
    log_concave = False

    def __init__(self, response: Response) -> None:
        y, weights = response.values, response.weights
        self.level = _median(y, weights)
        distances = np.abs(y - self.level)
        apart = distances > 0
        spread = _median(distances[apart], weights[apart]) / QUARTILE if apart.any() else 1.0
        overall = float(np.sqrt(np.average(distances**2, weights=weights))) or spread
        self.amplitude = min(overall, MOST_INFLATION * spread)
        self.unit = 4 * self.amplitude  # wide, as a Gaussian response's flat priors are
        self._noise = min(spread, overall)

    def parameters(self, intercept: bool) -> list[Parameter]:
        return [noise_scale(self._noise, self.amplitude), degrees_of_freedom("nu")]

    def compile(self, response: Response) -> Likelihood:
        y, weights = contiguous(response.values), contiguous(response.weights)
        return numeric.Student(y, weights)

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        """The first step is then least squares, without the gross outliers."""
        near = np.abs(response.values - offset) < MOST_INFLATION * self.amplitude
        return np.where(near, response.values, offset)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        """The centre, which for ν ≤ 1 is only a median."""
        return eta

    def variance(self, eta: Floats, values: Floats) -> Floats:
        sigma, nu = values[:, :1], values[:, 1:]
        with np.errstate(divide="ignore"):
            return sigma**2 * nu / np.maximum(nu - 2, 0) + 0 * eta

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        errors = (response.values - eta) / values[:, :1]
        below = StudentT().cdf(contiguous(values[:, 1]), contiguous(errors))
        return below, below

    def sample(
        self,
        eta: Floats,
        values: Floats,
        weights: Floats,
        rng: np.random.Generator,
        trials: Floats | None = None,
    ) -> Floats:
        return eta + values[:, :1] * rng.standard_t(values[:, 1:], eta.shape)


def _median(x: Floats, weights: Floats) -> float:
    return float(np.quantile(x, 0.5, weights=weights, method="inverted_cdf"))
