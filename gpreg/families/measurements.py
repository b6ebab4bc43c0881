"""Measurements on the whole line: η plus Gaussian or heavy-tailed noise."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from gpreg._cython.likelihoods import dispersed, location_scale, numeric
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.likelihoods.links import Probit
from gpreg._cython.likelihoods.shaped_links import StudentT
from gpreg._types import Floats
from gpreg.errors import warn
from gpreg.families.base import Family, Response, Scale
from gpreg.families.dispersed import Dispersed, log_spread_scale
from gpreg.families.shared import contiguous, degrees_of_freedom
from gpreg.priors import Distribution, Parameter

QUARTILE = 0.6745  # of the standard normal
MOST_INFLATION = 10.0  # of the priors' scale by outliers
FAINTEST = 1e-6  # σ, as a share of the response's sd


class Gaussian(Family):
    """y ~ N(η, σ²/weight), where log σ may be a second linear predictor."""

    name, links = "gaussian", ("identity",)
    parameter_names: tuple[str, ...] = ("sigma",)
    wrapped = False
    conjugate = precision_weights = vague_priors = restricted = True
    explained_format = "R-squared {:.3f}"

    @classmethod
    def formula_parameters(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return ("sigma",)

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        if np.all((response.values == 0) | (response.values == 1)):
            warn(
                f"The response {response.name!r} holds only 0 and 1, but is modelled as Gaussian. "
                f"For probabilities, write binary({text}).",
            )

    def __init__(self, response: Response, offset: Floats) -> None:
        y, weights = response.values, response.weights
        self.level = float(np.average(y, weights=weights))
        variance = np.average((y - self.level) ** 2, weights=weights) * y.size / max(y.size - 1, 1)
        self.amplitude = float(np.sqrt(variance))
        # σ is the noise of a row of weight 1, so it grows with the unit of the weights.
        self._noise = self.amplitude * float(np.sqrt(weights.mean()))
        if response.modelled:
            self.conjugate = self.log_concave = False
            self.parameter_names, self.unit = (), self.amplitude
            self._knee = noise_knee(y, weights, self._noise)

    def parameters(self, intercept: bool) -> list[Parameter]:
        return [_noise_scale(self._noise, self._noise)] if self.conjugate else []

    def scale_of(self, predictor: str) -> Scale:
        return log_spread_scale(self._noise / 2) if predictor else super().scale_of(predictor)

    def compile(self, response: Response) -> Likelihood:
        if self.conjugate:
            return super().compile(response)
        y, weights = contiguous(response.values), contiguous(response.weights)
        return location_scale.Normal(y, weights, self._knee)

    def _moments(self, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        """The mean (S, n), and σ, which is (S, 1) unless it has a formula."""
        if self.conjugate:
            return eta, values
        return eta[..., 0], self.parameter_at("sigma", eta[..., 1])

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        remedy = super().remedies(response, text)["spread"]
        return {"spread": remedy + self._relative_noise(response, text)}

    def simpler_remedies(self, response: Response, text: str) -> dict[str, str]:
        remedy = "Give the noisier rows smaller weights=."
        return {"spread": remedy + self._relative_noise(response, text)}

    def _relative_noise(self, response: Response, text: str) -> str:
        hint = f" If the spread grows with the mean, write gamma({text}) or log({text})."
        return hint if response.values.min() > 0 and not response.modelled else ""

    def log_density(self, response: Response, eta: Floats, values: Floats) -> Floats:
        mean, sigma = self._moments(eta, values)
        out = _standardised(response, mean, sigma)
        out *= out
        out *= -0.5
        out += 0.5 * np.log(response.weights / (2 * np.pi))
        out -= np.log(sigma)
        return out

    def explained(self, response: Response, offset: Floats, eta: Floats, values: Floats) -> float:
        y, weights = response.values, response.weights
        total = weights @ (y - np.average(y, weights=weights)) ** 2
        return float(1 - weights @ (y - self.mean(eta, values)) ** 2 / total)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return eta if self.conjugate else eta[..., 0]

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        return eta

    def parameter_at(self, name: str, eta: Floats) -> Floats:
        return location_scale.noise(eta, self._knee)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        mean, sigma = self._moments(eta, values)
        return sigma**2 + 0 * mean

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        errors = _standardised(response, *self._moments(eta, values))
        below = Probit().cdf(np.zeros(len(eta)), errors)
        return below, below

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        mean, sigma = self._moments(eta, values)
        out = rng.standard_normal(mean.shape)
        out *= sigma
        out /= np.sqrt(rows.weights)
        out += mean
        return out


class Student(Dispersed):
    """y = η + σt, where t has ν degrees of freedom. For ν ≤ 1 the "mean" is only a median."""

    name, links, parameter_names = "student", ("identity",), ("sigma", "nu")
    restricted = True
    log_concave = False
    _likelihood, _dispersed_likelihood = numeric.Student, dispersed.Student

    def __init__(self, response: Response, offset: Floats) -> None:
        y, weights = response.values, response.weights
        self.level = _median(y, weights)
        distances = np.abs(y - self.level)
        apart = distances > 0
        spread = _median(distances[apart], weights[apart]) / QUARTILE if apart.any() else 1.0
        overall = float(np.sqrt(np.average(distances**2, weights=weights))) or spread
        self.amplitude = min(overall, MOST_INFLATION * spread)
        self.unit = 4 * self.amplitude  # wide, as a Gaussian response's flat priors are
        self._noise = min(spread, overall)
        super().__init__(response, offset)

    def _log_least_spread(self, response: Response) -> float:
        return noise_knee(response.values, np.ones(1), self._noise)

    def _constants(self) -> list[Parameter]:
        return [_noise_scale(self._noise, self.amplitude), degrees_of_freedom("nu")]

    def _start(self, y: Floats, offset: Floats) -> Floats:
        """The first step is then least squares, without the gross outliers."""
        near = np.abs(y - offset) < MOST_INFLATION * self.amplitude
        return np.where(near, y, offset)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        (eta, sigma), nu = self._split(eta, values), values[:, -1:]
        with np.errstate(divide="ignore"):  # it is infinite for ν ≤ 2
            return sigma**2 * nu / np.maximum(nu - 2, 0) + 0 * eta

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        eta, sigma = self._split(eta, values)
        errors = (response.values - eta) / sigma
        below = StudentT().cdf(contiguous(values[:, -1]), contiguous(errors))
        return below, below

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        eta, sigma = self._split(eta, values)
        return eta + sigma * rng.standard_t(values[:, -1:], eta.shape)


def _noise_scale(typical: float, prior_scale: float) -> Parameter:
    """σ, for noise of at most about the `typical` size."""
    prior = Distribution("halft", (3.0,), scale=prior_scale)
    return Parameter("sigma", "sigma", "", typical / 2, prior, lower=FAINTEST * typical)


def noise_knee(y: Floats, weights: Floats, typical: float) -> float:
    """The log σ below which it no longer follows its predictor, but levels off.

    Values that tie have been rounded, to a step of at most the least gap between the others. No
    density can then exceed 1/step, which a noise curve would otherwise do without limit at a tie.
    """
    distinct = np.unique(y)
    step = np.diff(distinct).min() if 1 < distinct.size < y.size else 0.0
    return float(np.log(max(step * np.sqrt(weights.min() / (2 * np.pi)), FAINTEST * typical)))


def _standardised(response: Response, eta: Floats, sigma: Floats) -> Floats:
    z = np.subtract(response.values, eta, order="C", dtype=float)
    z *= np.sqrt(response.weights)
    z /= sigma
    return z


def _median(x: Floats, weights: Floats) -> float:
    return float(np.quantile(x, 0.5, weights=weights, method="inverted_cdf"))
