"""The covariates that are imputed."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

from gpreg._types import Floats, Integers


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
