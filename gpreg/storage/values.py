"""Labels, constants and tables as records that say what type they had."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from gpreg.storage.archive import Record, StorageError

_DECODERS: dict[str, Callable[..., Any]] = {
    "missing": lambda: pd.NA,
    "no_time": lambda: pd.NaT,
    "tuple": lambda *items: tuple(map(decode_value, items)),
    "list": lambda *items: list(map(decode_value, items)),
    "array": lambda array: array,
    "objects": lambda *items: np.fromiter(map(decode_value, items), object),
    "timestamp": lambda times: decode_index(times)[0],
    "duration": lambda times: decode_index(times)[0],
    "period": lambda periods: decode_index(periods)[0],
    "interval": lambda left, right, closed: pd.Interval(*map(decode_value, (left, right)), closed),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
}


def encode_value(value: Any) -> Any:
    """One of JSON's scalars, or a list of a type's name and what makes the value."""
    match value:
        case _ if value is pd.NA or value is pd.NaT:
            return ["missing" if value is pd.NA else "no_time"]
        case datetime.datetime() | np.datetime64():
            return ["timestamp", encode_index(pd.DatetimeIndex([value]))]
        case datetime.timedelta() | np.timedelta64():
            return ["duration", encode_index(pd.TimedeltaIndex([value]))]
        case np.generic():
            return encode_value(float(value) if isinstance(value, np.floating) else value.item())
        case None | int() | float() | str():
            return value
        case tuple() | range():
            return ["tuple", *map(encode_value, value)]
        case list():
            return ["list", *map(encode_value, value)]
        case np.ndarray() if not value.dtype.hasobject:
            return ["array", value]
        case np.ndarray(ndim=1):
            return ["objects", *map(encode_value, value)]
        case pd.Period():
            return ["period", encode_index(pd.PeriodIndex([value]))]
        case pd.Interval():
            return ["interval", encode_value(value.left), encode_value(value.right), value.closed]
        case datetime.date() | datetime.time():
            return ["date" if isinstance(value, datetime.date) else "time", value.isoformat()]
        case Decimal() | UUID():
            return ["decimal" if isinstance(value, Decimal) else "uuid", str(value)]
        case bytes():
            return ["bytes", value.hex()]
    raise StorageError(
        f"The label {value!r} is a {type(value).__name__}, which a file of plain data cannot "
        "hold. Use text, numbers or dates for the data's index and levels."
    )


def decode_value(record: Any) -> Any:
    return _DECODERS[record[0]](*record[1:]) if isinstance(record, list) else record


def encode_index(index: pd.Index) -> Record:
    """An index, a column or a factor's levels."""
    return {"names": list(map(encode_value, index.names)), **_contents(index)}


def decode_index(record: Record) -> pd.Index:
    return _index(record).set_names(list(map(decode_value, record["names"])))


def _contents(index: pd.Index) -> Record:
    match index:
        case pd.RangeIndex():
            return {"kind": "range", "range": [index.start, index.stop, index.step]}
        case pd.MultiIndex():
            levels = list(map(encode_index, index.levels))
            return {"kind": "levels", "levels": levels, "codes": list(map(np.array, index.codes))}
        case pd.CategoricalIndex():
            own = {"levels": encode_index(index.categories), "ordered": bool(index.ordered)}
            return {"kind": "factor", "codes": np.array(index.codes), **own}
        case pd.DatetimeIndex() | pd.TimedeltaIndex():
            zone = getattr(index, "tz", None)
            own = {"zone": zone and str(zone), "step": _step(index)}
            utc = index.tz_convert(None) if zone else index
            return {"kind": "times", "values": np.array(utc), **own}
        case pd.PeriodIndex():
            return {"kind": "periods", "values": np.array(index.asi8), "step": index.freqstr}
        case pd.IntervalIndex():
            own = {"left": encode_index(index.left), "right": encode_index(index.right)}
            return {"kind": "intervals", "closed": index.closed, **own}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biuf":
        return {"kind": "numbers", "values": np.array(index)}
    return {"kind": "labels", "dtype": str(index.dtype), "values": list(map(encode_value, index))}


def _step(times: pd.Index) -> str | None:
    """Its frequency, unless that holds more than a name can say, such as a list of holidays."""
    name = times.freqstr
    plain = name and "<" not in name and pd.tseries.frequencies.to_offset(name) == times.freq
    return name if plain else None


def _index(record: Record) -> pd.Index:
    match record["kind"]:
        case "range":
            return pd.RangeIndex(*record["range"])
        case "levels":
            return pd.MultiIndex(list(map(decode_index, record["levels"])), record["codes"])
        case "factor":
            parts = record["codes"], decode_index(record["levels"]), record["ordered"]
            return pd.CategoricalIndex(pd.Categorical.from_codes(*parts))
        case "times":
            times = pd.Index(record["values"])
            times = times.tz_localize("UTC").tz_convert(record["zone"]) if record["zone"] else times
            with suppress(ValueError):  # versions of pandas differ on days across a clock change
                times = type(times)(times, freq=record["step"])
            return times
        case "periods":
            return pd.PeriodIndex.from_ordinals(record["values"], freq=record["step"])
        case "intervals":
            ends = decode_index(record["left"]), decode_index(record["right"])
            return pd.IntervalIndex.from_arrays(*ends, record["closed"])
        case "numbers":
            return pd.Index(record["values"])
    labels = list(map(decode_value, record["values"]))
    return pd.Index(labels, dtype=record["dtype"], tupleize_cols=False)


def encode_frame(frame: pd.DataFrame) -> Record:
    """Numeric columns share one matrix, since there may be many thousands."""
    numeric = np.array([dtype == np.float64 for dtype in frame.dtypes], bool)
    others = frame.columns[~numeric]
    return {
        "columns": frame.columns.tolist(),
        "index": encode_index(frame.index),
        "numbers": frame.loc[:, numeric].to_numpy(np.float64),
        "others": [encode_index(pd.Index(frame[name].array, name=name)) for name in others],
    }


def decode_frame(record: Record) -> pd.DataFrame:
    others = {each.name: each.array for each in map(decode_index, record["others"])}
    names = [name for name in record["columns"] if name not in others]
    parts = [pd.DataFrame(record["numbers"], columns=names), pd.DataFrame(others)]
    return pd.concat(parts, axis=1)[record["columns"]].set_axis(decode_index(record["index"]))
