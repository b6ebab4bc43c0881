"""The mean and sd of the mean response under a log link, which is exp(η) or a multiple of it."""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr, ndtr

from gpreg._types import Floats
from gpreg.families import first_predictor, with_first_predictor
from gpreg.posterior.posterior import Mixture, Posterior
from gpreg.results.predictions import mixture as mix

HEADROOM = np.log(10)  # above the highest rate in the data


def highest_rate(posterior: Posterior) -> float:
    """The log of the largest response for each unit of exp(offset)."""
    design = posterior.design
    with np.errstate(divide="ignore"):
        return float(np.max(np.log(design.response.values) - design.rows.offset))


def rate_moments(posterior: Posterior, mixture: Mixture, highest: Floats, count: int) -> Floats:
    """The mean, and then the sd if `count` is 2. `highest` is `highest_rate` plus the offsets.

    Far from the data η can have an sd of 10, and the moments of exp(η) would then come from rates
    of 1e30 that nobody expects. So a rate counts as at most ten times the larger of the data's
    highest and the row's own exp(E η).
    """
    m, v, family = mixture.mean, mixture.variance, posterior.family
    top = HEADROOM + np.maximum(highest, first_predictor(m).mean(axis=0))
    plug_in = posterior.is_glm

    def capped(eta: Floats, values: Floats) -> Floats:
        return family.mean(with_first_predictor(eta, np.minimum(first_predictor(eta), top)), values)

    with np.errstate(over="ignore", invalid="ignore"):
        if m.ndim == 3 or not family.mean_follows_link:
            mean = (
                family.mean(m, mixture.values)[0] if plug_in else mix.expectation(mixture, capped)
            )
            sd = [mix.at_points(mixture, capped).std(axis=0)] if count > 1 else []
            return np.array([mean, *sd])
        if plug_in:
            se = np.zeros_like(m) if v is None else np.sqrt(v)
            return np.vstack([np.exp(m), np.exp(m) * se])[:count]
        moments = np.array([_capped(k, m, v, top).mean(axis=0) for k in range(1, count + 1)])
        moments[1:] = np.sqrt(np.maximum(moments[1:] - moments[0] ** 2, 0))
    return moments


def _capped(k: int, mean: Floats, variance: Floats | None, top: Floats) -> Floats:
    """E exp(k min(η, top)) for a Gaussian η: the parts below the top and above it."""
    if variance is None:
        return np.exp(k * np.minimum(mean, top))
    sd = np.sqrt(np.maximum(variance, 1e-200))
    z = (top - mean) / sd
    below = np.exp(k * mean + k * k * variance / 2 + log_ndtr(z - k * sd))
    return np.asarray(below + np.exp(k * top) * ndtr(-z))
