"""Quantiles of a new response that is not Gaussian, by inverting its distribution function."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats, Integers
from gpreg.design.arrays import Response
from gpreg.families import Family
from gpreg.results.predictions import mixture as mix

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Mixture

POINTS = 250  # of the posterior; the response's own noise smooths them
RANKED_POINTS = 1000
TOLERANCE = 1e-3  # on the scale of a normal score


def response_interval(
    family: Family, rows: Response, mixture: Mixture, alpha: float, wide: bool
) -> Floats:
    """Equal-tailed limits (2, n). `rows` holds any trials, and typical values to start from.

    A `wide` mixture may be far wider than the noise, so its own tails must be kept: it is thinned
    by rank, and not by position.
    """
    if wide:
        eta, values = mix.equal_points(mixture, mix.POINTS)
        kept = mix.evenly(len(eta), RANKED_POINTS)
        eta, values = np.sort(eta, axis=0)[kept], values[kept]
    else:
        eta, values = mix.equal_points(mix.thin(mixture, POINTS), POINTS)
    return np.stack([_quantile(family, rows, eta, values, p) for p in (alpha / 2, 1 - alpha / 2)])


def _quantile(family: Family, rows: Response, eta: Floats, values: Floats, level: float) -> Floats:
    """The least y with P(Y ≤ y) ≥ level.

    Steps double until they bracket it, and then secants close in on the scale of a normal score,
    where the distribution function is nearly straight. A positive response is sought in logs.
    """
    start, most = rows.values, np.full(eta.shape[1], np.inf) if rows.trials is None else rows.trials
    logged = rows.link == "log" and not family.discrete

    def excess(at: Floats, active: Integers) -> Floats:
        y = np.exp(at) if logged else np.clip(at, 0, most[active]) if family.discrete else at
        through = family.cdf(replace(rows.take(active), values=y), eta[:, active], values)[1]
        share = np.where(family.discrete & (at < 0), 0, through.mean(axis=0))
        return ndtri(np.clip(share, 1e-15, 1 - 1e-15)) - ndtri(level)

    if family.discrete:
        x, step = np.floor(start), np.floor(2 * np.sqrt(start)) + 1
    else:
        x = np.log(start) if logged else start.copy()
        step = np.full(x.size, 1.0 if logged else family.amplitude)
    low, high, below, above = np.full((4, x.size), np.nan)
    active = np.flatnonzero(np.isfinite(x))
    for _ in range(200):
        if not active.size:
            break
        found = excess(x[active], active)
        under, over = active[found < 0], active[found >= 0]
        low[under], below[under] = x[under], found[found < 0]
        high[over], above[over] = x[over], found[found >= 0]
        if family.discrete:
            active = active[~(high - low <= np.maximum(1, 1e-12 * high))[active]]
        else:
            active = active[np.abs(found) > TOLERANCE]
        inside = low + np.clip(below / (below - above), 0.05, 0.95) * (high - low)
        if family.discrete:
            inside = np.clip(np.round(inside), low + 1, high - 1)
        outside = np.where(np.isnan(low), high - step, low + step)
        x[active] = np.where(np.isnan(inside), outside, inside)[active]
        step *= 2
    return high if family.discrete else np.exp(x) if logged else x
