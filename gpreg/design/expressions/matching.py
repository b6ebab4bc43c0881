"""`%in%`: which rows hold one of some constants, each read as the column's own type."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Mask
from gpreg.design.data.columns import Column, clean, conform, is_time, spelt_number, to_numbers
from gpreg.errors import DataError
from gpreg.formula.tokens import LITERALS


def is_among(column: Column, constants: Any, name: str) -> Mask:
    """`constants` is one value, or any nesting of lists of them."""
    values = [value for value in _flattened(constants) if not pd.isna(value)]
    if isinstance(column, pd.Categorical):
        return np.append(_levels_among(column.categories, values, name), False)[column.codes]
    found = np.zeros(len(column), dtype=bool)
    for kind in dict.fromkeys(map(type, values)):
        alike = [value for value in values if type(value) is kind]
        given = clean(pd.Series(alike), name)
        if isinstance(given, np.ndarray):  # for times, days
            found |= np.isin(to_numbers(column, name), given)
            continue
        try:
            found |= pd.Index(column).isin(conform(given, column, name))
        except DataError:
            held = "times" if is_time(column) else "numbers"
            raise DataError(
                f"{name!r} holds {held}, so it cannot be matched with {alike[:5]}."
                + ' Write a date as "2020-01-31".' * is_time(column)
            ) from None
    return found


def _levels_among(levels: pd.Index, values: Sequence[Any], name: str) -> Any:
    """As in R, text matches the number or the logical value that it spells."""
    if levels.inferred_type in ("date", "datetime", "datetime64", "timedelta", "timedelta64"):
        return is_among(clean(pd.Series(levels), name), values, name)
    given = set(values)
    numbers = {value for value in given if isinstance(value, Real)}
    spelt = {_spelt(value) for value in given if isinstance(value, str)}
    return np.array(
        [
            level in given
            or (_spelt(level) in numbers if isinstance(level, str) else {level, str(level)} & spelt)
            for level in levels.tolist()
        ],
        dtype=bool,
    )


def _spelt(text: str) -> Any:
    return LITERALS[text] if LITERALS.get(text) is not None else spelt_number(text)


def _flattened(constants: Any) -> Iterator[Any]:
    if pd.api.types.is_list_like(constants):
        for each in constants:
            yield from _flattened(each)
    else:
        yield constants
