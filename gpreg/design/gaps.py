"""The covariates that are imputed."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design.data.columns import Column, is_missing, take, to_codes, to_numbers

_MICROSECONDS = 86_400e6  # in a day


@dataclass(frozen=True, eq=False)
class Gap:
    """A column with missing values, or one that `mi()` names, and how the formula models it."""

    name: str
    values: Floats  # (n,), NaN where missing: numbers (days for dates), or codes of `levels`
    unit: Integers  # (n,), numbered from 0; rows that share a unit share the value
    predictor_names: tuple[str, ...]  # of the complete columns it is regressed on; no intercept
    parents: tuple[int, ...]  # the earlier gaps that it is regressed on
    levels: tuple[Any, ...] = ()
    lower: float = -inf
    upper: float = inf
    logged: bool = False  # the formula takes its log and gives no bounds: its log is modelled
    mechanism: str = "mar"
    slope: float | None = None  # of the log odds of being missing, per unit of the column
    flexible: bool = False  # it has the default model, and not a linear regression
    plain: bool = False  # the formula uses it only as it is, in linear terms
    may_be_uneven: bool = False  # whether its ties can confine it to the values seen
    stated: tuple[bool, bool] = (False, False)  # whether mi() gave `lower`, and `upper`
    # The columns that bound each missing value from below and above. If there is either, the gap's
    # `Rows.predictors` end with two columns of bounds.
    limits: tuple[str | None, str | None] = (None, None)


@dataclass(frozen=True, eq=False)
class GapCoding:
    """Between a gap's column and the numbers that stand for it."""

    name: str
    like: Column  # no rows, of the column's type
    levels: tuple[Any, ...] = ()
    placeholder: float = 0.0  # the observed median, or the code of the commonest level
    indicator: bool = False  # two numbers, imputed as levels, that the formula reads as numbers

    def to_values(self, column: Column) -> Floats:
        if self.levels:
            return to_codes(column, self.levels, self.name)
        return to_numbers(column, self.name)

    def to_gaps(self, column: Column, complete: bool) -> Floats:
        """For `Rows.gaps`. Rows with nothing to impute may hold any number for an indicator."""
        if self.indicator and complete:
            return (to_numbers(column, self.name) > np.mean(self.levels)).astype(float)
        return self.to_values(column)

    def to_column(self, values: Floats) -> Column:
        like = self.like
        if self.levels:
            if isinstance(like, pd.Categorical):
                return take(pd.Categorical(self.levels, dtype=like.dtype), values)
            build = np.array if isinstance(like, np.ndarray) else pd.Index
            return take(build(self.levels, dtype=like.dtype), values)
        if isinstance(like, np.ndarray):
            return np.ascontiguousarray(values, dtype=np.float64)
        ticks = np.rint(values * _MICROSECONDS)
        spans = np.where(np.abs(ticks) < 2.0**62, ticks, np.nan).astype("timedelta64[us]")
        if isinstance(like, pd.TimedeltaIndex):
            return pd.TimedeltaIndex(spans)
        dates = pd.DatetimeIndex(np.datetime64(0, "us") + spans)
        return dates.tz_localize("UTC").tz_convert(like.tz) if like.tz else dates

    def fill(self, column: Column) -> Column:
        """The column with the placeholder for each missing value."""
        return self.to_column(
            np.where(is_missing(column), self.placeholder, self.to_values(column))
        )
