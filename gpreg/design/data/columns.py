"""The four kinds of column that gpreg works with, and conversions to and between them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpreg._types import Floats, Mask
from gpreg.design.data.integers import from_integers, is_long, restore
from gpreg.errors import DataError

# Text, booleans and long codes are categoricals.
Column: TypeAlias = Floats | pd.Categorical | pd.DatetimeIndex | pd.TimedeltaIndex
Columns: TypeAlias = Mapping[str, Column]

_NUMBER_LIKE = re.compile(r"\s*[-+]?[$€£]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?\s*")
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_MAX_CODES = 12  # whole numbers held as text are the codes of a factor when they are this few


def clean(series: pd.Series, name: str) -> Column:
    """A copy of a column of any dtype, as one of the four kinds."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical(series, copy=True)
    if dtype.kind in "iuf":
        return series.to_numpy(dtype=np.float64, copy=True, na_value=np.nan)
    if isinstance(dtype, pd.PeriodDtype):
        return pd.PeriodIndex(series).to_timestamp()
    kind = pd.api.types.infer_dtype(series, skipna=True)
    try:
        if dtype.kind == "b" or kind == "boolean":
            return from_flags(series.astype("boolean").to_numpy(dtype=float, na_value=np.nan))
        if dtype.kind == "M" or kind in ("date", "datetime", "datetime64"):
            zoned = dtype.kind == "O" and any(getattr(v, "tzinfo", None) for v in series)
            return pd.DatetimeIndex(pd.to_datetime(series, utc=True) if zoned else series).copy()
        if dtype.kind == "m" or kind in ("timedelta", "timedelta64"):
            return pd.TimedeltaIndex(series).copy()
        if kind in _NUMERIC or series.isna().all():
            return series.to_numpy(dtype=object, na_value=np.nan).astype(np.float64)
        if kind != "complex":
            codes, values = pd.factorize(series, sort=True)
            return pd.Categorical.from_codes(codes, pd.Index(values.tolist(), tupleize_cols=False))
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise DataError(f"Cannot read the column {name!r}: {error}.") from None
    raise DataError(f"The column {name!r} holds complex numbers.")


def from_flags(flags: Any) -> pd.Categorical:
    """A boolean column from zeros, ones and NaN."""
    codes = np.nan_to_num(flags, nan=-1).astype(np.int8)
    return pd.Categorical.from_codes(codes, pd.Index([False, True]))


def take(column: Column, positions: Floats) -> Column:
    """The values at these positions, and a missing value where the position is NaN."""
    indices = np.nan_to_num(positions, nan=-1).astype(np.intp)
    if isinstance(column, np.ndarray):
        return np.append(column, np.nan)[indices]
    if isinstance(column, pd.Categorical):
        return column.take(indices, allow_fill=True)
    return pd.Index(column.array.take(indices, allow_fill=True))


def concatenate(parts: Sequence[Column]) -> Column:
    """Columns of one kind, end to end."""
    if any(map(is_long, parts)):
        values: list[int] = []
        positions = []
        for factor in map(to_factor, parts):
            positions.append(np.where(factor.codes < 0, -1, factor.codes + np.intp(len(values))))
            values += factor.categories.tolist()
        return from_integers(values, np.concatenate(positions))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    joined = clean(pd.concat(map(pd.Series, parts), ignore_index=True), "")
    return to_factor(joined) if isinstance(parts[0], pd.Categorical) else joined


def is_boolean(column: Column) -> bool:
    return isinstance(column, pd.Categorical) and column.categories.dtype.kind == "b"


def is_factor(column: Column) -> bool:
    return isinstance(column, pd.Categorical) and not (is_boolean(column) or is_long(column))


def is_time(column: Column) -> bool:
    return isinstance(column, pd.DatetimeIndex | pd.TimedeltaIndex)


def is_missing(column: Column) -> Mask:
    return np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(column.isna())


def to_numbers(column: Column, name: str) -> Floats:
    """Floats: days for times, 0 and 1 for booleans, and the numbers that text spells."""
    if isinstance(column, np.ndarray):
        return column
    if not isinstance(column, pd.Categorical):
        ticks = column.to_numpy() if isinstance(column, pd.TimedeltaIndex) else _since_1970(column)
        return np.asarray(ticks / np.timedelta64(1, "D"))
    column = column.remove_unused_categories()
    numbers = _spelt_numbers(column)
    if (unread := ~np.isfinite(numbers)).any():
        raise DataError(
            f"{name!r} must be numeric here, but holds {column.categories[unread].tolist()[0]!r}. "
            "Correct such values or mark them as missing, and convert dates with "
            "pandas.to_datetime. A factor can only be a linear term."
        )
    return np.append(numbers, np.nan)[column.codes]


def spelt_number(text: str) -> Any:
    """The number that text spells, or else the text."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def to_factor(column: Column) -> pd.Categorical:
    """A categorical. Whole numbers become integer levels, whatever dtype held them."""
    if isinstance(column, pd.Categorical):
        return column
    codes, values = pd.factorize(column, sort=True)
    if isinstance(values, np.ndarray) and np.all((values % 1 == 0) & (np.abs(values) < 2**63)):
        values = values.astype(np.int64)
    return pd.Categorical.from_codes(codes, pd.Index(values))


def observed_levels(factor: pd.Categorical) -> list[Any]:
    return list(factor.categories[_counts(factor) > 0].tolist())


def to_codes(
    column: Column, levels: tuple[Any, ...], name: str, *, lenient: bool = False
) -> Floats:
    """Each value's position among `levels`; NaN where it is missing or, if lenient, unknown."""
    factor = to_factor(column)
    positions = {level: position for position, level in enumerate(levels)}
    for level in () if lenient else observed_levels(factor):
        if level not in positions:
            as_numbers = isinstance(column, np.ndarray) and isinstance(levels[0], str)
            problem = "is a factor, but was given as numbers such as" if as_numbers else "has"
            known = ", ".join(map(repr, levels[:12])) + (", ..." if len(levels) > 12 else "")
            raise DataError(
                f"{name!r} {problem} {level!r}, which is not a level the model knows: {known}."
            )
    codes = [positions.get(level, np.nan) for level in factor.categories.tolist()]
    return np.array([*codes, np.nan])[factor.codes]


def looks_numeric(text: pd.Categorical) -> bool:
    """Whether most rows of a text column spell something like a number."""
    counts = _counts(text)
    like = [bool(_NUMBER_LIKE.fullmatch(str(value))) for value in text.categories.tolist()]
    return bool(2 * counts[like].sum() > counts.sum())


def check_text_factor(text: pd.Categorical, name: str) -> None:
    """Refuse text that was hardly meant as a factor: misread numbers, or an identifier."""
    if is_long(text):
        return
    text = text[text.codes >= 0].remove_unused_categories()
    count = len(text.categories)
    remedy = f"If it is a factor, write C({name})."
    if looks_numeric(text):
        numbers = _spelt_numbers(text)
        if (unread := ~np.isfinite(numbers)).any():
            raise DataError(
                f"The column {name!r} looks numeric, but is text because it holds "
                f"{text.categories[unread].tolist()[0]!r}. Correct such values or mark them as "
                f"missing, then convert it with pandas.to_numeric. {remedy}"
            )
        if count > _MAX_CODES or np.any(numbers % 1):
            raise DataError(
                f"The column {name!r} holds numbers as text, such as {text.categories[0]!r}. "
                f"Convert it with pandas.to_numeric. {remedy}"
            )
    if count == len(text) > _MAX_CODES:
        raise DataError(
            f"The column {name!r} has different text in every row, such as "
            f"{text.categories[0]!r}. Leave it out, or convert it to numbers or dates. {remedy}"
        )


def conform(column: Column, like: Column, name: str) -> Column:
    """A column of new data, as the kind that it was in training."""
    if is_missing(column).all():
        return take(like[:0], np.full(len(column), np.nan))
    if isinstance(like, pd.DatetimeIndex | pd.TimedeltaIndex):
        return _conform_time(column, like, name)
    if is_time(column) and not is_factor(like):
        raise DataError(f"The column {name!r} holds times, but the model was fitted to numbers.")
    if isinstance(like, np.ndarray):
        return to_numbers(column, name)
    if is_boolean(like):
        return from_flags(to_codes(column, (False, True), name))
    if is_long(like):
        return _conform_long(column, like, name)
    if is_long(column):  # codes for a declared factor
        column = column.rename_categories(column.categories.rename(None))
    if like.ordered or (isinstance(column, np.ndarray) and not looks_numeric(like)):
        codes = to_codes(column, tuple(like.categories.tolist()), name)
        return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), dtype=like.dtype)
    return column if isinstance(column, pd.Categorical) else to_factor(column)


def _conform_long(column: Column, like: pd.Categorical, name: str) -> Column:
    if isinstance(column, pd.Categorical):
        values = [spelt_number(v) if isinstance(v, str) else v for v in column.categories.tolist()]
        if all(isinstance(value, int) for value in values):
            return from_integers(values, column.codes)
    return restore(to_numbers(column, name), like, name)


def _conform_time(column: Column, like: pd.DatetimeIndex | pd.TimedeltaIndex, name: str) -> Column:
    wanted = "dates" if isinstance(like, pd.DatetimeIndex) else "durations"
    mismatch = DataError(f"The column {name!r} must hold {wanted}, as it did in training.")
    try:
        if isinstance(column, pd.Categorical) and column.categories.inferred_type == "string":
            text = np.asarray(column)
            dates = wanted == "dates"
            column = pd.to_datetime(text, format="ISO8601") if dates else pd.to_timedelta(text)
        # A date with no time zone is read on the clock of the one that has a zone.
        if isinstance(column, pd.DatetimeIndex) and isinstance(like, pd.DatetimeIndex):
            return (
                column.tz_convert(like.tz) if column.tz and like.tz else column.tz_localize(like.tz)
            )
    except ValueError as error:
        raise mismatch from error
    if type(column) is not type(like):
        raise mismatch
    return column


def _since_1970(dates: pd.DatetimeIndex) -> Any:
    return (dates.tz_convert(None) if dates.tz else dates).to_numpy() - np.datetime64(0, "s")


def _spelt_numbers(factor: pd.Categorical) -> Floats:
    """The number that each category spells, or NaN."""
    categories = pd.Series(factor.categories.tolist(), dtype=object)
    return pd.to_numeric(categories, errors="coerce").to_numpy(dtype=np.float64)


def _counts(factor: pd.Categorical) -> Any:
    return np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.categories))
