"""Means, quantiles and expectations of the Gaussian mixture that is each row's posterior.

Nothing here is random, and no row's result depends on the rows beside it. With K linear
predictors, a mixture's means are (S, n, K) and its variances (S, n, K, K).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from math import prod
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from gpreg._types import Floats, Integers
from gpreg.posterior.components import GOLDEN
from gpreg.posterior.posterior import Mixture
from gpreg.results.predictions.roots import invert_cdf

# Of the linear predictor (S, n) and the family's parameters (S, k); gives (S, n) or (S, n, J).
Function: TypeAlias = Callable[[Floats, Floats], Floats]

STATISTICS = ["mean", "se", "lower", "upper"]  # of a band
POINTS = 2000  # equally likely points that stand in for a mixture of fewer components
JOINT_NODES = 500  # equally likely ones, for an expectation over one Gaussian of several dimensions
BLOCK = 100_000  # points evaluated at once, so that temporaries stay in the processor's cache
NODES = np.linspace(-8.0, 8.0, 97)  # the trapezoid rule, which copes with a link that is a step
NODE_WEIGHTS = np.exp(-0.5 * NODES**2) / np.exp(-0.5 * NODES**2).sum()


def evenly(count: int, most: int) -> Integers:
    """At most `most` evenly spaced positions among `count`."""
    size = min(count, most)
    return (2 * np.arange(size) + 1) * count // (2 * size)


def take(
    mixture: Mixture, components: Integers | slice = slice(None), rows: slice = slice(None)
) -> Mixture:
    return replace(
        mixture,
        mean=mixture.mean[components, rows],
        variance=None if mixture.variance is None else mixture.variance[components, rows],
        values=mixture.values[components],
    )


def thin(mixture: Mixture, most: int) -> Mixture:
    return take(mixture, evenly(len(mixture.mean), most))


def blocks(
    mixture: Mixture, points: int = POINTS, fewest: int = 1
) -> Iterator[tuple[slice, Mixture]]:
    """The mixture, a few rows at a time."""
    components, count, *width = mixture.mean.shape
    step = max(BLOCK // (max(components, points) * prod(width)), fewest)
    for start in range(0, count, step):
        rows = slice(start, min(start + step, count))
        yield rows, take(mixture, rows=rows)


@cache
def _scores(components: int, each: int) -> Floats:
    """Stratified normal scores (each, S): every component gets one from each of `each` strata."""
    # Golden-ratio ranks spread the places within a stratum evenly along a chain.
    places = np.argsort(np.argsort(np.arange(components) * GOLDEN % 1))
    return ndtri((np.arange(each)[:, None] + (places + 0.5) / components) / each)


@cache
def _joint_scores(components: int, each: int, width: int) -> Floats:
    """The same as (each, S, K). The further dimensions are stratified along irrational steps."""
    count = each * components
    roots = [k for k in range(2, 4 * width) if all(k % j**2 for j in range(2, k))][: width - 1]
    ranks = np.argsort(np.argsort(np.sqrt(roots)[:, None] * np.arange(count) % 1))
    scores = np.vstack([_scores(components, each).ravel(), ndtri((ranks + 0.5) / count)])
    if count > 10 * width:  # enough to be given exactly the right covariance
        scores = np.linalg.solve(np.linalg.cholesky(scores @ scores.T / count), scores)
    return scores.T.reshape(each, components, width)


def _roots(variance: Floats) -> Floats:
    """Cholesky's factors (K, K, S, n), of matrices that may be singular."""
    root = np.moveaxis(variance, (2, 3), (0, 1)).copy()
    for k in range(len(root)):
        root[:k, k] = 0
        root[k:, k] -= (root[k:, :k] * root[k, :k]).sum(axis=1)
        root[k:, k] /= np.sqrt(
            np.where(root[k, k] > 1e-12 * variance[..., k, k], root[k, k], np.inf)
        )
    return root


def _spread(mixture: Mixture, scores: Floats) -> tuple[Floats, Floats]:
    """The linear predictor at each score of each component, and the family's values to match."""
    if mixture.variance is None:
        eta = np.concatenate([mixture.mean] * len(scores)) if len(scores) > 1 else mixture.mean
    elif mixture.mean.ndim == 3:
        root, parts = _roots(mixture.variance), np.moveaxis(scores, 2, 0)[..., None]
        own = [sum(row[j] * parts[j] for j in range(k + 1)) for k, row in enumerate(root)]
        eta = np.array(own) + np.moveaxis(mixture.mean, 2, 0)[:, None]
        eta = np.moveaxis(eta.reshape(len(root), -1, eta.shape[3]), 0, 2)
    else:
        eta = mixture.mean + scores[:, :, None] * np.sqrt(mixture.variance)
        eta = eta.reshape(scores.size, -1)
    return eta, np.tile(mixture.values, (len(scores), 1))


def equal_points(mixture: Mixture, points: int) -> tuple[Floats, Floats]:
    """About so many equally likely linear predictors, and the family's values to match."""
    components, _, *width = mixture.mean.shape
    shape = components, max(points // components, 1)
    return _spread(mixture, _joint_scores(*shape, *width) if width else _scores(*shape))


def at_points(mixture: Mixture, function: Function, points: int = POINTS) -> Floats:
    """The function at about `points` equally likely points of the mixture, along the first axis."""
    return function(*equal_points(mixture, points))


def expectation(mixture: Mixture, function: Function) -> Floats:
    if len(mixture.mean) > 1 or mixture.mean.ndim == 3:
        return at_points(mixture, function, points_in_expectation(mixture)).mean(axis=0)
    return np.tensordot(NODE_WEIGHTS, function(*_spread(mixture, NODES[:, None])), 1)


def points_in_expectation(mixture: Mixture) -> int:
    nodes = JOINT_NODES if mixture.mean.ndim == 3 else NODES.size
    return POINTS if len(mixture.mean) > 1 else nodes


def interval(points: Floats, alpha: float) -> Floats:
    """Equal-tailed limits (2, ...) of equally likely points, from one sort along the first axis."""
    ordered = np.moveaxis(points, 0, -1).copy()
    ordered.sort()
    last = len(points) - 1
    places = np.clip(np.array([alpha / 2, 1 - alpha / 2]) * len(points) - 0.5, 0, last)
    below = places.astype(int)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, last)]
    return np.moveaxis(low + (places - below) * (high - low), -1, 0)


def gaussian_quantiles(mean: Floats, variance: Floats, levels: Iterable[float]) -> Floats:
    """Of a mixture of Gaussians, as (levels, n). Each is sought in the tail that is nearer."""
    sd = np.sqrt(np.maximum(variance, 1e-24 * variance.max(axis=0)))
    tails = ((1, p) if p <= 0.5 else (-1, 1 - p) for p in levels)
    return np.stack([sign * _lower_quantile(sign * mean, sd, p) for sign, p in tails])


def _lower_quantile(mean: Floats, sd: Floats, level: float) -> Floats:
    """From that of the Gaussian with the same moments."""

    def cdf(at: Floats, rows: Integers) -> Floats:
        return ndtr((at - mean[:, rows]) / sd[:, rows]).mean(axis=0)

    scale = np.sqrt(mean.var(axis=0) + (sd**2).mean(axis=0))
    return invert_cdf(cdf, level, mean.mean(axis=0) + ndtri(level) * scale, scale, 1e-5)


def simultaneous_limits(band: Floats, errors: Floats, alpha: float) -> Floats:
    """mean ± c·se, where c is the 1 − alpha quantile of a draw's largest standardised error.

    `band` is (n, 4, ...) and `errors` are (draws, n, ...). A point that is known up to rounding,
    such as a curve's reference, does not count.
    """
    mean, se, lower, upper = np.moveaxis(band, 1, 0)
    scale = np.where(se > 1e-5 * se.max(axis=0, initial=0), se, np.inf)
    reach = np.quantile(np.abs(errors / scale).max(axis=1, initial=0), 1 - alpha, axis=0) * se
    return np.stack([np.minimum(lower, mean - reach), np.maximum(upper, mean + reach)], axis=1)


def linear_moments(mixture: Mixture) -> Floats:
    """The linear predictor's mean and standard deviation, as (2, n)."""
    within = 0 if mixture.variance is None else mixture.variance.mean(axis=0)
    return np.stack([mixture.mean.mean(axis=0), np.sqrt(mixture.mean.var(axis=0) + within)])


def linear_band(mixture: Mixture, alpha: float) -> Floats:
    """The linear predictor's mean, standard deviation, lower and upper limit, as (4, n)."""
    mean, variance = mixture.mean, mixture.variance
    limits = interval(mean, alpha)
    if variance is not None:
        smooth = variance.max(axis=0) > 0
        ends = alpha / 2, 1 - alpha / 2
        limits[:, smooth] = gaussian_quantiles(mean[:, smooth], variance[:, smooth], ends)
    return np.vstack([linear_moments(mixture), limits])


def function_band(
    mixture: Mixture, function: Function, alpha: float, points: int = POINTS
) -> Floats:
    """The function's mean, standard deviation, lower and upper limit, as (4, n, ...)."""
    values = at_points(mixture, function, points)
    mean = values.mean(axis=0) if len(mixture.mean) > 1 else expectation(mixture, function)
    return np.stack([mean, values.std(axis=0), *interval(values, alpha)])
