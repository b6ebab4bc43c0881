"""How well a model fits: residuals, scores and information criteria."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.families import Family, Response
from gpreg.posterior.held_out import log_mean_exp
from gpreg.posterior.posterior import Mixture, Posterior
from gpreg.results.comparing.concordance import concordances
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction, observation_variance

NARROW = 100  # a likelihood's precision over that of η's posterior, from which it needs more care
STEP = 1e-5  # of a finite difference, as a share of the way


class Deviance(NamedTuple):
    """The posterior mean of the deviance, and that less pD: the deviance at a central estimate."""

    mean: float
    plug_in: float

    @property
    def effective_parameters(self) -> float:
        return self.mean - self.plug_in

    @property
    def dic(self) -> float:
        return 2 * self.mean - self.plug_in


def level_limits(probabilities: Floats, codes: Floats) -> tuple[Floats, Floats]:
    """P(Y < y) and P(Y ≤ y) for each row's observed level."""
    observed = np.arange(codes.size), codes.astype(int)
    upper = probabilities.cumsum(axis=1)[observed]
    return upper - probabilities[observed], upper


def residuals(posterior: Posterior, fitted: Prediction) -> Floats:
    """y minus its mean; for categories P(Y < y) − P(Y > y), which is y − p for two of them."""
    response = posterior.design.response
    if posterior.family.categorical:
        below, through = level_limits(fitted.probabilities, response.values)
        return below + through - 1
    if (family := posterior.family).censored:

        def of_rows(mixture: Mixture, rows: Integers) -> Floats:
            return mix.expectation(mixture, partial(family.residuals, response.take(rows)))

        return fitted.map(of_rows)[:, 0]
    return response.observed - fitted.predicted().to_numpy()


def plug_in_deviance(posterior: Posterior, fitted: Prediction, estimates: Floats) -> float:
    """The deviance at the mean linear predictor and the estimates of the family's parameters."""
    values = estimates[None, posterior.family_slots]
    density = posterior.family.log_density(posterior.design.response, fitted.eta[None], values)
    return float(-2 * density.sum())


def conditional_deviance(posterior: Posterior, fitted: Prediction, estimates: Floats) -> Deviance:
    family, own = posterior.family, posterior.parameters[posterior.family_slots]
    dispersions = (
        0 if family.thresholded or family.timed else sum(each.fixed is None for each in own)
    )
    by_freedom = bool(dispersions and posterior.design.gps)
    if family.conjugate:
        mean, freedom = _gaussian_sums(posterior, fitted).tolist()
    else:
        mean, freedom = _sums(posterior, fitted, by_freedom).tolist()
    if by_freedom:
        return Deviance(mean, mean - dispersions - freedom)
    return Deviance(mean, plug_in_deviance(posterior, fitted, estimates))


def _sums(posterior: Posterior, fitted: Prediction, freedom: bool) -> Floats:
    """The mean deviance and, if wanted, −Σ cov(η, ∂ log p/∂η).

    That is η's part of pD, to second order. But it takes each η with its own draw of the
    dispersion. Where a process can stand in for the noise, the mean of the one does not go with the
    median of the other, and plugging in the two makes pD negative.
    """
    family = posterior.family

    def of_rows(mixture: Mixture, rows: Integers) -> Floats:
        response = posterior.design.response.take(rows)

        def terms(eta: Floats, values: Floats) -> Floats:
            density = moved = family.log_density(response, eta, values)
            if freedom:
                moved = family.log_density(response, eta + STEP * (fitted.eta[rows] - eta), values)
            return np.stack([-2 * density, (moved - density) / STEP], axis=-1)

        return mix.expectation(mixture, terms)

    return fitted.map(of_rows, 2).sum(axis=0)


def _gaussian_sums(posterior: Posterior, fitted: Prediction) -> Floats:
    """The same two, of which the second is the mean of the hat matrix's trace.

    They need only η's mean and variance when the components are weighted by 1/σ².
    """
    design, centre = posterior.design, fitted.eta
    response, precisions = (
        design.response,
        posterior.fit.values[:, posterior.family_slots.start] ** -2,
    )
    shares = precisions / precisions.sum()
    if condensed := posterior.condensed(shares):
        fitted = Prediction(condensed, design.rows, design.index, response)

    def moments(mixture: Mixture, rows: Integers) -> Floats:
        own = np.ones(1) if condensed else shares
        mean = own @ mixture.mean
        squares = np.square(mixture.mean - mean)
        squares += 0 if mixture.variance is None else mixture.variance
        return np.column_stack([mean, own @ squares])

    mean, variance = fitted.map(moments, 2).T
    weights, errors = precisions.mean() * response.weights, mean - response.values
    logs = np.log(2 * np.pi / response.weights) - np.log(precisions).mean()
    deviance = logs.sum() + weights @ (errors**2 + variance)
    return np.array([deviance, weights @ ((mean - centre) * errors + variance)])


def explained(posterior: Posterior, fitted: Prediction, estimates: Floats) -> float:
    """The share of a constant model's deviance that the fit removes: R² for a Gaussian response."""
    design, values = posterior.design, estimates[posterior.family_slots]
    if posterior.family.timed:
        own = concordances(design.response, fitted.linear)
        return float(np.average(own, weights=design.response.weights))
    return posterior.family.explained(design.response, design.rows.offset, fitted.eta, values)


def score(posterior: Posterior, prediction: Prediction, response: Response) -> pd.Series:
    """Averages over the rows that have a response, a prediction and a positive weight."""
    table = row_scores(posterior, prediction, response)
    usable = table.notna().all(axis=1).to_numpy()
    if not usable.any():
        raise DataError(
            f"No row has both {response.name!r} and every covariate, so none is scored."
        )
    weights = response.frequencies[usable]
    return pd.Series(np.average(table[usable], axis=0, weights=weights), table.columns)


def row_scores(posterior: Posterior, prediction: Prediction, response: Response) -> pd.DataFrame:
    """Of one case of each row; NaN where there is nothing to score."""
    known = np.isfinite(response.values) & (response.weights > 0)
    counts = response.frequencies
    response = replace(response, weights=np.where(known, response.single_cases().weights, 1.0))
    if posterior.family.categorical:
        scores = _level_scores(prediction, response)
    elif posterior.family.censored:
        scores = {"log_score": log_predictive(posterior, prediction, response)}
    else:
        scores = {
            "mse": (response.observed - prediction.predicted().to_numpy()) ** 2,
            "log_score": log_predictive(posterior, prediction, response),
        }
    table = pd.DataFrame(scores, prediction.index)
    known &= table.notna().all(axis=1).to_numpy()
    table.loc[~known] = np.nan
    if posterior.family.timed and known.any():
        own = concordances(replace(response, weights=counts).take(known), prediction.linear[known])
        if not np.isnan(own).any():
            table.loc[known, "concordance"] = own
    return table


def log_predictive(posterior: Posterior, prediction: Prediction, response: Response) -> Floats:
    """The log of each row's density, averaged over the posterior."""

    def gaussian(mixture: Mixture, rows: Integers) -> Floats:
        variance = observation_variance(mixture, response.weights[rows])
        error = response.values[rows] - mixture.mean
        return log_mean_exp(-0.5 * (error**2 / variance + np.log(2 * np.pi * variance)))

    def other(mixture: Mixture, rows: Integers) -> Floats:
        family, own = posterior.family, response.take(rows)
        densities = log_mean_exp(mix.at_points(mixture, partial(family.log_density, own)))
        if mixture.variance is not None and mixture.mean.ndim == 2:
            peaks, precisions = _likelihood_peaks(family, own, mixture)
            for i in np.flatnonzero((precisions * mixture.variance).min(axis=0) > NARROW):
                row = slice(i, i + 1)
                parts = mix.take(mixture, rows=row), peaks[:, row], precisions[:, row]
                densities[row] = _narrow_density(partial(family.log_density, own.take(row)), *parts)
        return densities

    return prediction.map(gaussian if posterior.family.conjugate else other)[:, 0]


def _likelihood_peaks(family: Family, rows: Response, mixture: Mixture) -> tuple[Floats, Floats]:
    """The η at which each row's density is highest in each component, and the curvature there."""
    assert mixture.variance is not None
    with np.errstate(all="ignore"):
        peaks = family.likeliest(rows, mixture.mean, mixture.values)
        step = np.sqrt(mixture.variance) / NARROW
        down, top, up = (
            family.log_density(rows, peaks + k * step, mixture.values) for k in (-1, 0, 1)
        )
        return peaks, np.nan_to_num((2 * top - down - up) / step**2, posinf=0)


def _narrow_density(
    log_density: mix.Function, mixture: Mixture, peaks: Floats, precisions: Floats
) -> Floats:
    """Points spread over η's posterior would step over a likelihood this narrow. So as many are
    put around its peak, and all are weighted by the posterior over the two sets' mean density."""
    around = replace(mixture, mean=peaks, variance=4 / precisions)

    def log_normal(eta: Floats, own: Mixture) -> Floats:
        assert own.variance is not None
        errors = eta.reshape(-1, *own.mean.shape) - own.mean
        return -0.5 * (errors**2 / own.variance + np.log(own.variance)).reshape(eta.shape)

    def weighted(eta: Floats, values: Floats) -> Floats:
        share = -np.logaddexp(0, log_normal(eta, around) - log_normal(eta, mixture))
        return log_density(eta, values) + share

    wide, near = (log_mean_exp(mix.at_points(each, weighted)) for each in (mixture, around))
    return np.logaddexp(wide, near)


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
