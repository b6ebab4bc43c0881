"""Harrell's concordance: how often the row with the event had the higher risk.

Each event is paired with every row that was then at risk and had no event at that time. Pairs that
tie in risk count a half. They are counted in n log² n, and never listed.
"""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.families import Response


def concordances(response: Response, risks: Floats) -> Floats:
    """A value for each row, whose weighted mean is the concordance, or NaN if there is no pair.

    Each is the concordance plus the row's influence on it, so they also give its standard error.
    """
    weights, events = response.weights, response.extras["event"]
    entries = np.nan_to_num(response.extras["entry"], nan=-1)
    ranks = np.unique(risks, return_inverse=True)[1]
    # At one time, events come before anyone leaves or enters.
    order = 2 * np.unique([response.values, entries], return_inverse=True)[1].reshape(2, -1)
    exits, entries = order[0] + (events == 0), np.minimum(order[1] + 1, order[0] + (events == 0))
    ends, twice, signs = (
        np.append(exits, entries),
        np.tile(ranks, 2),
        np.repeat([1, -1], ranks.size),
    )
    as_event = events * _later(ends, twice, signs * np.tile(weights, 2), exits, ranks)
    as_survivor = _later(-exits, ranks.max() - ranks, events * weights, -ends, ranks.max() - twice)
    agreeing, pairs = as_event + (signs * as_survivor).reshape(2, 2, -1).sum(axis=1)
    if not (total := weights @ pairs) > 1e-9 * weights.min() ** 2:
        return np.full(risks.size, np.nan)
    share = weights @ agreeing / total
    return np.asarray(share + 2 * weights.sum() * (agreeing - share * pairs) / total)


def _later(
    times: Integers, ranks: Integers, weights: Floats, at: Integers, below: Integers
) -> Floats:
    """For each time `at`: the weight of the later points whose rank is `below`, and of them all."""
    asking = np.repeat([False, True], [times.size, at.size])
    order = np.lexsort((~asking, -np.append(times, at)))
    ranks, weights = np.append(ranks, below)[order], np.append(weights, np.zeros(at.size))[order]

    def so_far(groups: Integers, counted: Floats) -> Floats:
        by_group, out = np.argsort(groups, kind="stable"), np.empty(groups.size)
        sums, groups = np.append(0, counted[by_group].cumsum()), groups[by_group]
        out[by_group] = sums[:-1] - sums[np.searchsorted(groups, groups)]
        return out

    lower = so_far(ranks, weights) / 2
    for bit in range(int(ranks.max()).bit_length()):  # the highest at which two ranks differ
        high = ranks >> bit & 1
        lower += high * so_far(ranks >> bit + 1, weights * (1 - high))
    out = np.empty((2, order.size))
    out[:, order] = lower, weights.cumsum()
    return out[:, times.size :]
