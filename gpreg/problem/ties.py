"""Rows that share their covariates, and those that are exact copies."""

from __future__ import annotations

import numpy as np

from gpreg._types import Integers
from gpreg.design import Design, Rows
from gpreg.families import Family
from gpreg.solvers.process import distinct_rows


def ties(rows: Rows) -> tuple[Integers, Integers]:
    """Number the rows by their covariates, as `distinct_rows` does. Incomplete ones never tie."""
    alone = rows.incomplete * np.arange(1, len(rows) + 1)
    return distinct_rows(*rows.inputs.values(), rows.linear, alone[:, None])


def rows_to_count(design: Design, family: Family, fixed_noise: bool) -> Integers | slice:
    """If every tie is an exact copy, the likelihood is unbounded as σ → 0: count each once."""
    if not family.conjugate or not design.gps or design.spec.computed or fixed_noise:
        return slice(None)
    tie, first = ties(design.rows)
    y = design.response.values - design.rows.offset
    return first if first.size < y.size and np.array_equal(y, y[first][tie]) else slice(None)
