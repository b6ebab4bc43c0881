"""Frames and columns of polars, Arrow and the other libraries that narwhals knows, in pandas."""

from typing import Any

import numpy as np
import pandas as pd

from gpreg.design.data.integers import LONG
from gpreg.errors import DataError


def wrap_frame(data: Any) -> Any:
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        raise DataError(
            "The data must be a pandas or polars frame, or a dict of columns, "
            f"not {type(data).__name__}."
        )
    return frame


def for_pandas(values: Any) -> Any:
    """An entry of a dict of columns, such that pandas keeps its levels' order and its digits."""
    if isinstance(values, list | tuple):
        mixed = len(set(map(type, values))) > 1  # as with a None, which makes pandas use floats
        is_long = mixed and any(
            isinstance(v, int | np.integer) and abs(int(v)) >= LONG for v in values
        )
        return np.array(values, dtype=object) if is_long else values
    library = type(values).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow") or not hasattr(values, "__len__"):
        return values
    import narwhals

    if library == "pyarrow":
        values = narwhals.dependencies.get_pyarrow().table({"values": values})["values"]
    series = narwhals.from_native(values, series_only=True, pass_through=True)
    return to_series(series).array if isinstance(series, narwhals.Series) else values


def to_series(series: Any) -> pd.Series:
    """A narwhals series in pandas, by way of NumPy so that pyarrow is not needed."""
    import narwhals

    dtype = series.dtype
    if isinstance(dtype, narwhals.Enum):
        return pd.Series(pd.Categorical(series.to_list(), dtype.categories, ordered=True))
    if isinstance(dtype, narwhals.Categorical):
        if series.implementation.is_pyarrow():
            return from_dictionary(series.to_native())
        return pd.Series(pd.Categorical(series.to_list()))  # polars gives these no order
    if isinstance(dtype, narwhals.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(utc).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype.is_nested() or _would_round(series):
        return pd.Series(series.to_list(), dtype=object)
    return pd.Series(series.to_numpy())


def _would_round(series: Any) -> bool:
    """Whether it holds long integers that NumPy would be given as floats."""
    import narwhals

    dtype = series.dtype
    if not dtype.is_integer() or (not series.null_count() and dtype != narwhals.Int128):
        return False
    return bool(max(series.max() or 0, -(series.min() or 0)) >= LONG)


def with_dictionary_order(series: pd.Series) -> pd.Series:
    """A pandas column, as a categorical if an Arrow dictionary holds it."""
    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "ordered"):
        return from_dictionary(series.array.__arrow_array__())
    return series


def from_dictionary(chunks: Any) -> pd.Series:
    """An Arrow dictionary column, with its levels in the order in which the chunks list them."""
    listed = [chunk.dictionary.drop_null().to_pylist() for chunk in chunks.chunks]
    levels = list(dict.fromkeys(level for each in listed for level in each))
    # A chunk may list only the levels that it holds, so the fullest list gives the order.
    if len(fullest := list(dict.fromkeys(max(listed, key=len, default=[])))) == len(levels):
        levels = fullest
    values = pd.Index(chunks.to_pylist(), dtype=object)
    codes = pd.Index(levels, dtype=object).get_indexer(values)
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=chunks.type.ordered))
