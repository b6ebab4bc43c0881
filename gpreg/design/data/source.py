"""One reading interface over pandas frames, other libraries' frames and dicts of columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpreg.design.data.columns import Column, clean
from gpreg.design.data.foreign import for_pandas, to_series, with_dictionary_order, wrap_frame
from gpreg.design.data.integers import exactly
from gpreg.errors import DataError, suggest

_WIDE = 32  # from this many columns on, one block copy is faster than a Series for each


class DataSource:
    """The caller's data. Only the columns asked for are read, and always as copies."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            data = _frame_from_dict(data)
        self._frame: Any
        self.index: pd.Index
        if isinstance(data, pd.DataFrame):
            self._frame, self.index, keys = data, data.index, data.columns.tolist()
        else:
            self._frame = wrap_frame(data)
            self.index, keys = pd.RangeIndex(len(self._frame)), self._frame.columns
        self._keys: dict[str, Any] = {}
        self._repeated = set()
        for key in keys:
            if str(key) in self._keys:
                self._repeated.add(str(key))
            self._keys[str(key)] = key
        self.names = self._keys.keys()

    def require(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._keys:
                hint = suggest(name, self.names) if self.names else "It has no columns at all."
                raise DataError(f"The data has no column {name!r}. {hint}")
            if name in self._repeated:
                raise DataError(f"The data has more than one column called {name!r}.")

    def read(self, names: Sequence[str]) -> dict[str, Column]:
        self.require(names)
        block = self._numeric_block(names) if len(names) >= _WIDE else {}
        return {n: block[n] if n in block else clean(self._series(n), n) for n in names}

    def read_ids(self, names: Sequence[str]) -> dict[str, Column]:
        """As `read`, but whole numbers too long for a float stay distinct."""
        columns = self.read(names)
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                columns[name] = exactly(self._series(name), column)
        return columns

    def is_categorical(self, name: str) -> bool:
        """Whether the caller declared the column a factor."""
        return isinstance(self._series(name).dtype, pd.CategoricalDtype)

    def to_pandas(self) -> pd.DataFrame:
        """All the columns, uncleaned. It may be the caller's own frame, so do not modify it."""
        if isinstance(self._frame, pd.DataFrame):
            return self._frame
        return pd.DataFrame({name: self._series(name) for name in self.names})

    def _numeric_block(self, names: Sequence[str]) -> dict[str, Column]:
        if isinstance(self._frame, pd.DataFrame):
            dtypes = zip(map(str, self._frame.columns.tolist()), self._frame.dtypes, strict=True)
            plain = {
                n for n, dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind in "iuf"
            }
        else:
            plain = {name for name, dtype in self._frame.schema.items() if dtype.is_numeric()}
        chosen = [name for name in names if name in plain]
        if not chosen:
            return {}
        block = self._frame[[self._keys[name] for name in chosen]].to_numpy()
        return dict(zip(chosen, np.array(block.T, dtype=np.float64, order="C"), strict=True))

    def _series(self, name: str) -> pd.Series:
        series = self._frame[self._keys[name]]
        return with_dictionary_order(series) if isinstance(series, pd.Series) else to_series(series)


def _frame_from_dict(data: Mapping[Any, Any]) -> pd.DataFrame:
    one_row = bool(data) and all(map(pd.api.types.is_scalar, data.values()))
    columns = {name: for_pandas(values) for name, values in data.items()}
    try:
        return pd.DataFrame(columns, index=pd.RangeIndex(1) if one_row else None, copy=False)
    except (TypeError, ValueError) as error:
        lengths = {name: len(v) for name, v in data.items() if pd.api.types.is_list_like(v)}
        raise DataError(f"Cannot make a table of columns of lengths {lengths}: {error}.") from None
