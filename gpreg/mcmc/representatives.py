"""Choose a few draws that stand for many."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats, Integers

MOST_CROSSED = 12  # coordinates, for their products in pairs to be matched too
OFFERS, PASSES = 16, 3


def representatives(draws: Floats, count: int) -> Integers:
    """One row from each of `count` runs, exchanged until their mean and covariance match all the
    rows'. Over those, a smooth function averages much as it does over all.
    """
    z = (draws - draws.mean(axis=0)) / np.maximum(draws.std(axis=0), 1e-300)
    d = z.shape[1]
    i, j = np.triu_indices(d) if d <= MOST_CROSSED else np.diag_indices(d)
    features = np.hstack([z, z[:, i] * z[:, j] / 2])
    features -= features.mean(axis=0)
    offered = (np.arange(count * OFFERS) * len(z) // (count * OFFERS)).reshape(count, OFFERS)
    chosen = offered[:, 0].copy()
    total = features[chosen].sum(axis=0)
    for k in np.tile(np.arange(count), PASSES):
        totals = total - features[chosen[k]] + features[offered[k]]
        best = np.einsum("ij,ij->i", totals, totals).argmin()
        chosen[k], total = offered[k, best], totals[best]
    return chosen
