"""The root finder behind every quantile: many increasing functions, solved side by side."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats, Integers

MOST_STEPS = 200


def invert_cdf(
    cdf: Callable[[Floats, Integers], Floats],
    level: float,
    start: Floats,
    sd: Floats,
    tolerance: float,
    discrete: bool = False,
) -> Floats:
    """For each row, the least x with cdf(x, rows) ≥ level. `sd` is a rough guess at its spread.

    Secants work on the scale of a normal score, where a distribution function is nearly straight,
    and `tolerance` is on that scale. Where a secant would stray, steps double until they bracket
    the root, and then halve the bracket.
    """
    x, rows = start.astype(float), np.flatnonzero(np.isfinite(start))
    low, high = np.full(x.size, -np.inf), np.full(x.size, np.inf)
    last_x, last_excess = np.full((2, x.size), np.nan)
    for count in range(MOST_STEPS):
        if not rows.size:
            break
        at = x[rows]
        excess = ndtri(np.clip(cdf(at, rows), 1e-15, 1 - 1e-15)) - ndtri(level)
        below = low[rows] = np.where(excess < 0, at, low[rows])
        above = high[rows] = np.where(excess < 0, high[rows], at)
        if count:
            move = at - last_x[rows]
            with np.errstate(divide="ignore", invalid="ignore"):
                secant = at - excess * move / (excess - last_excess[rows])
            safe = (secant >= below) & (secant <= above) & (abs(secant - at) <= abs(move))
            cautious = np.where(np.isinf(above - below), at + 2 * move, (below + above) / 2)
            new = np.where(safe, secant, cautious)
        else:
            new = at - excess * sd[rows]
        last_x[rows], last_excess[rows] = at, excess
        if discrete:
            new = np.clip(np.round(new), below + 1, above - 1)
        resolution = np.maximum(1e-12 * abs(at), 1 if discrete else 1e-12 * sd[rows])
        going = (above - below > resolution) & (discrete | (abs(excess) > tolerance))
        rows = rows[going]
        x[rows] = new[going]
    return np.where(np.isfinite(start), high, np.nan) if discrete else x
