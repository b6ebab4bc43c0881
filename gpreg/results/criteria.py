"""How well a model fits: residuals, scores and information criteria."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design.arrays import Response
from gpreg.errors import DataError
from gpreg.results import mixture as mix
from gpreg.results.prediction import Prediction, noise_variance, observation_variance

if TYPE_CHECKING:
    from gpreg.inference.posterior import Mixture, Posterior


class Deviance(NamedTuple):
    """The posterior mean of the deviance, and the deviance at a central estimate."""

    mean: float
    plug_in: float

    @property
    def effective_parameters(self) -> float:
        return self.mean - self.plug_in

    @property
    def dic(self) -> float:
        return 2 * self.mean - self.plug_in


def frequencies(posterior: Posterior, response: Response) -> Floats:
    """How many observations each row stands for. A Gaussian row's weight is a precision."""
    return np.ones_like(response.weights) if posterior.family.gaussian else response.weights


def level_limits(probabilities: Floats, codes: Floats) -> tuple[Floats, Floats]:
    """P(Y < y) and P(Y ≤ y) for each row's observed level."""
    observed = np.arange(codes.size), codes.astype(int)
    upper = probabilities.cumsum(axis=1)[observed]
    return upper - probabilities[observed], upper


def residuals(posterior: Posterior, fitted: Prediction) -> Floats:
    """y minus its mean; for categories P(Y < y) − P(Y > y), which is y − p for two of them."""
    y = posterior.design.response.values
    if posterior.family.categorical:
        below, through = level_limits(fitted.probabilities, y)
        return below + through - 1
    return y - fitted.predicted().to_numpy()


def plug_in_deviance(posterior: Posterior, fitted: Prediction, estimates: Floats) -> float:
    """The deviance at the mean linear predictor and the estimates of the family's parameters."""
    values = estimates[None, posterior.family_slots]
    density = posterior.family.log_density(posterior.design.response, fitted.linear[None], values)
    return float(-2 * density.sum())


def conditional_deviance(posterior: Posterior, fitted: Prediction, estimates: Floats) -> Deviance:
    family = posterior.family

    def mean_log_density(mixture: Mixture, rows: Integers) -> Floats:
        response = posterior.design.response.take(rows)
        if not family.gaussian:
            return mix.expectation(mixture, lambda *at: family.log_density(response, *at))
        # E log N(y; η, s²) = log N(y; E η, s²) − var η / 2s²
        density = family.log_density(response, mixture.mean, mixture.values)
        if mixture.variance is not None:
            density = density - 0.5 * mixture.variance / noise_variance(mixture, response.weights)
        return density.mean(axis=0)

    mean = float(-2 * fitted.map(mean_log_density).sum())
    return Deviance(mean, plug_in_deviance(posterior, fitted, estimates))


def explained(posterior: Posterior, fitted: Prediction, estimates: Floats) -> float:
    """The share of a constant model's deviance that the fit removes: R² for a Gaussian response."""
    response = posterior.design.response
    y, weights = response.values, response.weights
    if posterior.family.categorical:
        counts = np.bincount(y.astype(int), weights)
        counts = counts[counts > 0]
        null = -2 * counts @ np.log(counts / counts.sum())
        return float(1 - plug_in_deviance(posterior, fitted, estimates) / null)
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    return float(1 - weights @ residuals(posterior, fitted) ** 2 / total)


def score(posterior: Posterior, prediction: Prediction, response: Response) -> pd.Series:
    """Averages over the rows that have a response, a prediction and a positive weight."""
    response = replace(response, weights=np.where(response.weights > 0, response.weights, np.nan))
    scores = _level_scores if posterior.family.categorical else _gaussian_scores
    table = pd.DataFrame(scores(prediction, response))
    usable = (
        table.notna().all(axis=1) & np.isfinite(response.values + response.weights)
    ).to_numpy()
    if not usable.any():
        raise DataError(
            f"No row has both {response.name!r} and every covariate, so none is scored."
        )
    weights = frequencies(posterior, response)[usable]
    return pd.Series(np.average(table[usable], axis=0, weights=weights), table.columns)


def _gaussian_scores(prediction: Prediction, response: Response) -> dict[str, Floats]:
    def log_predictive(mixture: Mixture, rows: Integers) -> Floats:
        variance = observation_variance(mixture, response.weights[rows])
        error = response.values[rows] - mixture.mean
        density = -0.5 * (error**2 / variance + np.log(2 * np.pi * variance))
        top = density.max(axis=0)
        return top + np.log(np.exp(density - top).mean(axis=0))

    log_score = prediction.map(log_predictive)[:, 0]
    return {"mse": (response.values - prediction.linear) ** 2, "log_score": log_score}


def _level_scores(prediction: Prediction, response: Response) -> dict[str, Floats]:
    probabilities = prediction.probabilities
    observed = response.values[:, None] == np.arange(probabilities.shape[1])
    with np.errstate(divide="ignore"):
        log_score = np.log((probabilities * observed).sum(axis=1))
    return {
        "pe": ((observed - probabilities) ** 2).mean(axis=1),
        "error_rate": (probabilities.argmax(axis=1) != response.values).astype(float),
        "log_score": log_score,
    }
