"""Rank fits of one response by how well they would predict new rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.design.data.columns import to_numbers
from gpreg.errors import DataError
from gpreg.results import Results
from gpreg.results.arguments import check_choice
from gpreg.results.comparing.elpd import Elpd, standard_error, warn_if_unreliable
from gpreg.results.terms.classes import loo_subjects

STEP = 1e-6  # of a central difference, as a share of the value


def compare(fits: Mapping[Any, Results], criterion: str = "loo") -> pd.DataFrame:
    """A row for each fit, the best first, by ``"loo"``, ``"waic"`` or ``"loo_subjects"``.

    `elpd` is the expected log predictive density, with its standard error `se` and the effective
    number of parameters `p`. `elpd_diff` is its difference from the best, whose standard error
    `diff_se` pairs the rows: a difference within about two of those is not clear. For ``"loo"``,
    `high_k` counts the rows with a Pareto k above its limit.

    Fits to different transforms of one column, such as `y` and `log(y)`, are all scored on the
    column's own scale: each row's log density gains the log of the transform's derivative.

    ``"loo_subjects"`` leaves out whole subjects, in fits with `latent()` classes, and has no `p`.
    """
    check_choice("criterion", criterion, ("loo", "waic", "loo_subjects"))
    if not (isinstance(fits, Mapping) and all(isinstance(fit, Results) for fit in fits.values())):
        raise TypeError("compare() takes a dict of fits by name, as in {'line': a, 'curve': b}.")
    if not fits:
        raise ValueError("compare() needs at least one fit.")
    first = next(iter(fits))
    orders = [_matching_rows(first, fits[first], name, fit) for name, fit in fits.items()]
    estimates = [_estimate(fit, criterion) for fit in fits.values()]
    if not all(
        _same_response(fits[first], *each) for each in zip(fits.values(), orders, strict=True)
    ):
        estimates = [
            replace(estimate, pointwise=estimate.pointwise + _summed(fit, estimate, jacobian))
            for fit, estimate, jacobian in zip(
                fits.values(), estimates, _log_jacobians(fits, orders), strict=True
            )
        ]
    if criterion == "loo_subjects":
        orders = [_matching_subjects(estimates[0], each) for each in estimates]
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
            | ({"high_k": estimate.high_k} if criterion != "waic" else {})
        )
    table = pd.DataFrame(records, pd.Index(list(fits), tupleize_cols=False))
    table = table.drop(columns="p") if criterion == "loo_subjects" else table
    return table.sort_values("elpd", ascending=False, kind="stable")


def _estimate(fit: Results, criterion: str) -> Elpd:
    if criterion == "loo_subjects":
        return loo_subjects(fit.posterior)
    return fit.leave_one_out if criterion == "loo" else fit.widely_applicable


def _summed(fit: Results, estimate: Elpd, by_row: Floats) -> Floats:
    """Over each of the units that the estimate leaves out."""
    if estimate.parts is None:
        return by_row
    frequencies = fit.posterior.design.response.frequencies
    return np.asarray(np.bincount(estimate.parts, by_row * frequencies), float)


def _matching_subjects(first: Elpd, other: Elpd) -> Integers:
    ours, theirs = first.pointwise.index, other.pointwise.index
    if ours.name != theirs.name or set(ours) != set(theirs):
        raise DataError(
            f"Cannot compare fits whose subjects differ, as {ours.name} and {theirs.name} do."
        )
    return theirs.get_indexer(ours)


def _matching_rows(first: Hashable, a: Results, name: Hashable, b: Results) -> Integers:
    """Where each of a's rows stands among b's, if their responses are of one kind."""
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
    atoms = one.family.mass_at_zero != other.family.mass_at_zero and not one.family.discrete
    if one.family.discrete != other.family.discrete or (atoms and not one.values.all()):
        raise refusal(
            f"their responses are {one.family.name} and {other.family.name}, and a density is "
            "not on the scale of a probability."
        )
    if one.levels != other.levels:
        raise refusal(
            f"their responses have different events or levels, {list(one.levels)} and "
            f"{list(other.levels)}."
        )
    if not np.array_equal(one.frequencies, other.frequencies):
        raise refusal("their rows have different frequency weights.")
    return rows


def _same_response(a: Results, b: Results, rows: Integers) -> bool:
    one, other = a.posterior.design.response, b.posterior.design.response.take(rows)
    ours, theirs = ([*each.family.bounds(each), each.sizes] for each in (one, other))
    return np.allclose(ours, theirs, rtol=1e-12, atol=0)


def _log_jacobians(fits: Mapping[Any, Results], orders: list[Integers]) -> list[Floats]:
    """log |dg/dy| in each fit's rows, where every response is a function g of the one column y."""
    designs = [fit.posterior.design for fit in fits.values()]
    names = " and ".join(dict.fromkeys(design.response.name for design in designs))
    refusal = DataError(
        f"Cannot compare {', '.join(map(repr, fits))}: their responses differ ({names}), in their "
        "values or in the rows that hold them. To compare transforms of one continuous response, "
        "write them in the formulas, as in log(y) ~ x."
    )
    shared = set.intersection(*(set(design.left.reads) for design in designs))
    families = [design.response.family for design in designs]
    if len(shared) != 1 or any(each.discrete or each.mass_at_zero for each in families):
        raise refusal
    (name,) = shared
    columns = [to_numbers(design.columns[name], name) for design in designs]
    if not all(
        np.array_equal(columns[0], y[rows]) for y, rows in zip(columns, orders, strict=True)
    ):
        raise refusal
    return [_log_slopes(design, name, y) for design, y in zip(designs, columns, strict=True)]


def _log_slopes(design: Design, name: str, y: Floats) -> Floats:
    step = STEP * np.where(y == 0, np.abs(y[y != 0]).min(), np.abs(y))
    above, below = (
        design.left.variable.evaluate(design.columns | {name: at}, lenient=True)[:, 0]
        for at in (y + step, y - step)
    )
    slopes = (above - below) / (2 * step)
    if not ((slopes > 0).all() or (slopes < 0).all()):
        raise DataError(
            f"Cannot put {design.response.name} on the scale of {name!r}: it must rise or fall "
            f"smoothly with {name!r}, at a finite rate, in every row."
        )
    return np.log(np.abs(slopes))
