"""Pareto-smoothed importance sampling (Vehtari et al. 2024), for many rows at once."""

from __future__ import annotations

import numpy as np
from scipy.special import exprel, softmax

from gpreg._types import Floats
from gpreg.posterior.held_out import log_mean_exp

FEWEST_SMOOTHED = 25  # draws, for the tail to hold the five that a Pareto fit needs
PRIOR_DRAWS = 10  # the weight with which k is shrunk towards ½
BLOCK = 32  # rows whose grids fit in the cache together


def leave_out(densities: Floats) -> tuple[Floats, Floats]:
    """Each row's leave-one-out log density and Pareto's k, from log densities (draws, rows).

    The estimate is Σ wp / Σ w for weights w = 1/p, the largest of which are replaced by quantiles
    of a generalised Pareto. Where none is, k is NaN, or ∞ if one draw has most of the weight.
    """
    held_out, k = np.empty((2, densities.shape[1]))
    for start in range(0, k.size, BLOCK):
        block = slice(start, start + BLOCK)
        held_out[block], k[block] = _leave_out(np.array(densities[:, block].T, order="C"))
    return held_out, k


def _leave_out(densities: Floats) -> tuple[Floats, Floats]:
    """It reorders the densities, which are (rows, draws)."""
    size = densities.shape[1]
    tail = min(size // 5, int(3 * size**0.5))
    densities.partition(tail)
    densities[:, :tail].sort()
    least = np.maximum(densities[:, :1], np.finfo(float).min)
    logs = np.minimum(least - densities, 0)  # of the weights, the largest being first and 1
    weights = np.exp(logs)
    k = np.full(len(weights), np.nan)
    gain = np.zeros(k.size)  # in log Σ wp, over its unsmoothed value
    if size >= FEWEST_SMOOTHED:
        k[weights.sum(axis=1) < 2] = np.inf
        # A tail that is flat, or mostly ties, has no shape to fit, and needs no smoothing.
        quartile = logs[:, tail - int(tail / 4 + 0.5)]
        rows = np.flatnonzero(
            (quartile > logs[:, tail] + 1e-12) & (logs[:, tail - 1] < -1e-12) & (quartile > -500)
        )
        cutoff = weights[rows, tail, None]
        k[rows], scale = _fit_pareto(weights[rows, :tail][:, ::-1] - cutoff)
        depth = -np.log((np.arange(tail) + 0.5) / tail)
        smooth = np.minimum(cutoff + scale[:, None] * depth * exprel(k[rows, None] * depth), 1)
        ratios = log_mean_exp((np.log(smooth) - logs[rows, :tail]).T)
        gain[rows] = np.logaddexp(np.log1p(-tail / size), np.log(tail / size) + ratios)
        weights[rows, :tail] = smooth
    return densities[:, 0] + gain - np.log(weights.mean(axis=1)), k


def _fit_pareto(x: Floats) -> tuple[Floats, Floats]:
    """The shape k and scale σ of each ascending row, after Zhang and Stephens (2009).

    Given b = −k/σ the likeliest k is the mean of log(1 − bx). A grid of b is averaged under that
    profile likelihood.
    """
    n = x.shape[1]
    points = 30 + int(n**0.5)
    grid = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    b = 1 / x[:, -1:] + grid / (3 * x[:, int(n / 4 + 0.5) - 1, None])
    terms = -b[:, :, None] * x[:, None]
    shapes = np.log1p(terms, out=terms).mean(axis=2)
    best = (softmax(n * (np.log(-b / shapes) - shapes), axis=1) * b).sum(axis=1)
    k = np.log1p(-best[:, None] * x).mean(axis=1)
    return (n * k + PRIOR_DRAWS / 2) / (n + PRIOR_DRAWS), -k / best
