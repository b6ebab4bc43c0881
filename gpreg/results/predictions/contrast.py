"""The difference between two predictions, whose errors are seldom independent."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Mask
from gpreg.design import Rows
from gpreg.errors import DataError
from gpreg.posterior.integration import Integrator
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_alpha, check_choice
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction

DRAWS = 4000  # from an optimum
PAIRS = 128  # drawn jointly, at a cost that can be cubic in their number
EXACT_PAIRS = 20  # each takes a query of its own


def contrast(
    posterior: Posterior, new_a: Any, new_b: Any, which: str, alpha: float, rng: np.random.Generator
) -> pd.DataFrame:
    check_alpha(alpha)
    check_choice("which", which, ("mean", "linear", "cumulative"))
    design = posterior.design
    if new_a is None or new_b is None:
        a, b = (design.rows if new is None else design.encode(new) for new in (new_a, new_b))
    else:  # so that two unseen subjects get different codes
        a, b = design.encode_together(new_a, new_b)
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise DataError(
            f"contrast() pairs rows by position, but got {len(a):,} and {len(b):,}. "
            "Give as many of each, or a single row on one side."
        )
    longer = new_b if len(a) == 1 and len(b) != 1 else new_a
    index = design.index if longer is None else design.index_of(longer)
    first, second = (_prediction(posterior, rows).predicted(which) for rows in (a, b))
    mean = first.to_numpy() - second.to_numpy()

    linear = which == "linear" or design.response.link == "identity"
    cheap = min(len(a), len(b)) == 1 or len(a) <= EXACT_PAIRS
    table = np.full((len(index), 4, *mean.shape[1:]), np.nan)
    known = np.flatnonzero(np.isfinite(mean).all(axis=tuple(range(1, mean.ndim))))
    lacking = (_has_gaps(posterior, a) | _has_gaps(posterior, b))[known]
    closed, gappy = known[~lacking], known[lacking]
    first_side, second_side = (x if len(x) == 1 else x.take(closed) for x in (a, b))
    if closed.size and posterior.draws is None and linear and cheap:
        table[closed] = _exact(posterior, first_side, second_side, alpha)
    elif closed.size:
        table[closed] = _from_draws(posterior, first_side, second_side, which, alpha, rng)
    if gappy.size:
        a, b = (rows.take(gappy % len(rows)) for rows in (a, b))
        table[gappy] = _over_gaps(posterior, a, b, which, alpha, rng)
        # Each side's own prediction gives a shared gap a distribution of its own.
        shared = gappy[(np.isnan(a.gaps) & np.isnan(b.gaps)).any(axis=1)]
        mean[shared] = table[shared, 0]
    table[:, 0] = mean
    columns = pd.Index(mix.STATISTICS)
    if isinstance(first, pd.DataFrame):
        columns = pd.MultiIndex.from_product([range(4), range(mean.shape[1])])
        columns = columns.set_levels([mix.STATISTICS, first.columns])  # in order, not alphabetical
    return pd.DataFrame(table.reshape(len(index), len(columns)), index, columns)


def _prediction(posterior: Posterior, rows: Rows, baseline: Rows | None = None) -> Prediction:
    index, linear = pd.RangeIndex(len(rows)), baseline is not None
    return Prediction(posterior, rows, index, baseline=baseline, linear_scale=linear)


def _exact(posterior: Posterior, a: Rows, b: Rows, alpha: float) -> Floats:
    """At an optimum, a difference of linear predictors is Gaussian."""
    if len(b) == 1:
        return _prediction(posterior, a, b).map(lambda part, _: mix.linear_band(part, alpha).T, 4)
    if len(a) == 1:
        return _exact(posterior, b, a, alpha)[:, [0, 1, 3, 2]] * [-1, 1, -1, -1]
    pairs = (slice(i, i + 1) for i in range(len(a)))
    return np.vstack([_exact(posterior, a.take(pair), b.take(pair), alpha) for pair in pairs])


def _from_draws(
    posterior: Posterior, a: Rows, b: Rows, which: str, alpha: float, rng: np.random.Generator
) -> Floats:
    size = DRAWS if posterior.draws is None else posterior.components
    parts, source = [], posterior if which == "linear" else posterior.for_responses
    for start in range(0, max(len(a), len(b)), PAIRS):
        sides = [x if len(x) == 1 else x.take(slice(start, start + PAIRS)) for x in (a, b)]
        joint = source.predictor_draws(Rows.stack(sides), rng, size)
        parts.append(_band(posterior, joint, len(sides[0]), which, alpha))
    return np.concatenate(parts)


def _has_gaps(posterior: Posterior, rows: Rows) -> Mask:
    if isinstance(posterior.model, Integrator):
        return posterior.model.open_rows(rows, None)
    return np.zeros(len(rows), bool)


def _over_gaps(
    posterior: Posterior, a: Rows, b: Rows, which: str, alpha: float, rng: np.random.Generator
) -> Floats:
    """For as many rows on each side."""
    assert isinstance(posterior.model, Integrator)
    parts = []
    for start in range(0, len(a), PAIRS):
        first, second = (rows.take(slice(start, start + PAIRS)) for rows in (a, b))
        joint = posterior.model.paired_draws(first, second, rng)
        parts.append(_band(posterior, joint, len(first), which, alpha))
    return np.concatenate(parts)


def _band(
    posterior: Posterior, joint: tuple[Floats, Floats], split: int, which: str, alpha: float
) -> Floats:
    """Of the rows before `split` less those after, from draws of η and the family's parameters."""
    draws = joint[0]
    if which == "mean":
        draws = posterior.family.expected(*joint)
    elif which == "cumulative":
        draws = posterior.family.probabilities(*joint).cumsum(axis=2)
    change = draws[:, :split] - draws[:, split:]
    return np.stack([change.mean(axis=0), change.std(axis=0), *mix.interval(change, alpha)], axis=1)
