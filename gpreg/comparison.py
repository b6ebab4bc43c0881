"""Rank fits of one response by how well they would predict new rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Integers
from gpreg.errors import DataError
from gpreg.results import Results
from gpreg.results.arguments import check_choice
from gpreg.results.comparing.elpd import standard_error, warn_if_unreliable


def compare(fits: Mapping[Any, Results], criterion: str = "loo") -> pd.DataFrame:
    """A row for each fit, the best first, by ``"loo"`` or ``"waic"``.

    `elpd` is the expected log predictive density, with its standard error `se` and the effective
    number of parameters `p`. `elpd_diff` is its difference from the best, whose standard error
    `diff_se` pairs the rows: a difference within about two of those is not clear. For ``"loo"``,
    `high_k` counts the rows with a Pareto k above its limit.
    """
    check_choice("criterion", criterion, ("loo", "waic"))
    if not (isinstance(fits, Mapping) and all(isinstance(fit, Results) for fit in fits.values())):
        raise TypeError("compare() takes a dict of fits by name, as in {'line': a, 'curve': b}.")
    if not fits:
        raise ValueError("compare() needs at least one fit.")
    first = next(iter(fits))
    orders = [_matching_rows(first, fits[first], name, fit) for name, fit in fits.items()]
    estimates = [
        fit.leave_one_out if criterion == "loo" else fit.widely_applicable for fit in fits.values()
    ]
    pointwise = [e.pointwise.to_numpy()[rows] for e, rows in zip(estimates, orders, strict=True)]
    best = int(np.argmax([each.elpd for each in estimates]))
    records = []
    for name, estimate, values in zip(fits, estimates, pointwise, strict=True):
        warn_if_unreliable(estimate, f" of {name!r}")
        records.append(
            {
                "elpd": estimate.elpd,
                "se": estimate.se,
                "p": estimate.p,
                "elpd_diff": estimate.elpd - estimates[best].elpd,
                "diff_se": standard_error(values - pointwise[best], estimates[0].frequencies),
            }
            | ({"high_k": estimate.high_k} if criterion == "loo" else {})
        )
    table = pd.DataFrame(records, pd.Index(list(fits), tupleize_cols=False))
    return table.sort_values("elpd", ascending=False, kind="stable")


def _matching_rows(first: Hashable, a: Results, name: Hashable, b: Results) -> Integers:
    """Where each of a's rows stands among b's, if the two predict the same observations."""
    ours, theirs = a.posterior.design, b.posterior.design

    def refusal(reason: str) -> DataError:
        return DataError(f"Cannot compare {first!r} with {name!r}: {reason}")

    sizes = len(ours.index), len(theirs.index)
    rows = np.arange(sizes[1])
    if not ours.index.equals(theirs.index):
        unique = ours.index.is_unique and theirs.index.is_unique
        if sizes[0] != sizes[1] or not unique or not ours.index.isin(theirs.index).all():
            raise refusal(
                f"they were fitted to different rows ({sizes[0]:,} and {sizes[1]:,} of them). Use "
                "the same data, and see in the summaries whether either dropped rows."
            )
        rows = theirs.index.get_indexer(ours.index)
    one, other = ours.response, theirs.response.take(rows)
    if one.family.discrete != other.family.discrete:
        raise refusal(
            f"their responses are {one.family.name} and {other.family.name}, and a density is "
            "not on the scale of a probability."
        )
    if one.levels != other.levels:
        raise refusal(
            f"their responses have different events or levels, {list(one.levels)} and "
            f"{list(other.levels)}."
        )
    if not np.allclose([one.values, one.sizes], [other.values, other.sizes], rtol=1e-12, atol=0):
        raise refusal(
            f"their responses differ ({one.name} and {other.name}), in their values or in the "
            "rows that hold them."
        )
    if not np.array_equal(one.frequencies, other.frequencies):
        raise refusal("their rows have different frequency weights.")
    return rows
