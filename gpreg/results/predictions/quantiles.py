"""Quantiles of a new response that is not Gaussian, by inverting its distribution function."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.families import Family, Response, first_predictor
from gpreg.posterior.posterior import Mixture
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.roots import invert_cdf

POINTS = 250  # of the posterior; the response's own noise smooths them
RANKED_POINTS = 1000
TOLERANCE = 1e-3  # on the scale of a normal score


def response_quantiles(
    family: Family, rows: Response, mixture: Mixture, levels: Iterable[float], wide: bool
) -> Floats:
    """As (levels, n). `rows` holds any extras, and typical values to start from.

    A `wide` mixture may be far wider than the noise, so its own tails must be kept: it is thinned
    by rank, and not by position.
    """
    if wide:
        eta, values = mix.equal_points(mixture, mix.POINTS)
        kept = mix.evenly(len(eta), RANKED_POINTS)
        ranked = np.argsort(first_predictor(eta), axis=0)[kept]
        eta, values = eta[ranked, np.arange(eta.shape[1])], values[kept]
    else:
        eta, values = mix.equal_points(mix.thin(mixture, POINTS), POINTS)
    return np.stack([_quantile(family, rows, eta, values, p) for p in levels])


def _quantile(family: Family, rows: Response, eta: Floats, values: Floats, level: float) -> Floats:
    """The least y with P(Y ≤ y) ≥ level. A continuous response is sought on its link's scale."""
    start, most = rows.values, family.largest(rows)

    def unlinked(at: Floats) -> Floats:
        return family.mean_at(at[None], values[:1])[0]

    def cdf(at: Floats, active: Integers) -> Floats:
        y = np.clip(at, 0, most[active]) if family.discrete else unlinked(at)
        through = family.up_to(replace(rows.take(active), values=y), eta[:, active], values)
        return np.where(family.discrete & (at < 0), 0, through.mean(axis=0))

    if family.discrete:
        return invert_cdf(cdf, level, np.floor(start), np.sqrt(start) + 0.5, 0, discrete=True)
    sd = np.full(start.size, min(family.amplitude, family.unit) / 2)
    at_zero = np.zeros(start.size, bool)
    if family.mass_at_zero:
        at_zero = family.up_to(replace(rows, values=0 * start), eta, values).mean(axis=0) >= level
    found = invert_cdf(cdf, level, np.where(at_zero, np.nan, family.eta_at(start)), sd, TOLERANCE)
    return np.where(at_zero, 0, unlinked(found))
