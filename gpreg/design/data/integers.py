"""Whole numbers too long for a float, such as the code 20210301000000001.

Where a formula tells their values apart, such a column is a categorical of the exact numbers.
Everywhere else it counts as numeric.
"""

import ast
from collections.abc import Iterator, Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.expressions.transforms import FACTOR_MAKERS
from gpreg.errors import DataError

LONG = 2**53  # from here on, neighbouring whole numbers share a float
_MARK = "<long integers>"  # the name of the categories, which no declared factor has


def is_long(column: Any) -> TypeGuard[pd.Categorical]:
    return isinstance(column, pd.Categorical) and column.categories.name == _MARK


def from_integers(values: Sequence[int], positions: Any) -> pd.Categorical | Floats:
    """The column of `values[positions]`, missing at −1: as floats if they lose nothing."""
    if all(abs(value) < LONG for value in values):
        return np.array([*values, np.nan])[positions]  # type: ignore[no-any-return]
    codes, distinct = pd.factorize(np.array(values, dtype=object), sort=True)
    categories = pd.Index(distinct.tolist(), name=_MARK)
    return pd.Categorical.from_codes(np.append(codes, -1)[positions], categories)


def exactly(series: pd.Series, rounded: Floats) -> pd.Categorical | Floats:
    """A numeric column, given as it came and as floats."""
    if series.dtype.kind == "f" or not (np.abs(rounded) >= LONG).any():
        return rounded
    positions, values = pd.factorize(series)
    if all(isinstance(v, Integral | Decimal | float) and v % 1 == 0 for v in values.tolist()):
        return from_integers(list(map(int, values.tolist())), positions)
    return rounded


def to_array(column: pd.Categorical) -> Any:
    """As pandas' nullable integers, or as objects beyond 64 bits."""
    values = pd.array(column.categories.to_numpy())
    return values.take(column.codes, allow_fill=True)


def restore(rounded: Floats, like: pd.Categorical, name: str) -> pd.Categorical | Floats:
    """New rows' floats, each as the one known number that rounds to it."""
    positions, values = pd.factorize(rounded)
    if not np.all(values % 1 == 0):
        return rounded
    known: dict[float, list[int]] = {}
    for code in like.categories.tolist():
        known.setdefault(float(code), []).append(code)
    options = [known.get(value, [int(value)]) for value in values.tolist()]
    if clash := next((each for each in options if len(each) > 1), None):
        raise DataError(
            f"{name!r} was given as floats, which cannot tell {clash[0]} from {clash[1]}. Give it "
            'as integers, with dtype="Int64" if some values are missing.'
        )
    return from_integers([each[0] for each in options], positions)


def labels_in(tree: ast.expr) -> Iterator[str]:
    """The names whose every digit matters to an expression."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(maker), [argument, *_]) if maker in FACTOR_MAKERS:
                yield from (each.id for each in ast.walk(argument) if isinstance(each, ast.Name))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
                yield from (side.id for side in (left, right) if isinstance(side, ast.Name))
            case ast.BinOp(ast.Name(name), ast.Mod() | ast.FloorDiv()):
                yield name
