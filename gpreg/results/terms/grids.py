"""The values of the data's columns at which effects are shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design import Design
from gpreg.design.data.integers import labels_in
from gpreg.errors import DataError, suggest
from gpreg.results.terms import roles

CURVE_POINTS = 100
SURFACE_POINTS = 25  # along each side
_MATCHED_POINTS = 1000


@dataclass(frozen=True)
class Grid:
    """Every combination of the values of one or two columns, the last varying fastest."""

    axes: tuple[pd.Index, ...]  # each named after its column
    discrete: tuple[bool, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def points(self) -> dict[Any, pd.Index]:
        places = np.indices(self.shape).reshape(len(self.axes), -1)
        return {axis.name: axis[place] for axis, place in zip(self.axes, places, strict=True)}


def columns(design: Design, names: Sequence[str]) -> pd.DataFrame:
    """Of the data, with every row at every level of any unobserved factor."""
    frame = design.frame[[name for name in names if name not in design.unobserved]]
    for name in filter(design.unobserved.__contains__, names):
        frame = frame.merge(pd.DataFrame({name: design.unobserved[name]}), how="cross")
    return frame


def is_discrete(design: Design, name: str) -> bool:
    return is_factor(design, name) or design.frame[name].nunique() <= 2


def is_factor(design: Design, name: str) -> bool:
    """Whether a column holds categories, ids, or numbers that a term takes as levels."""
    if name in design.unobserved:
        return True
    column, encoder = design.frame[name], design.encoder
    if name in encoder.ids and name not in encoder.reads:
        return True
    factors = encoder.factors.values()
    levels = [len(factor.levels) for factor in factors if name in factor.evaluator.reads]
    return column.dtype.kind not in "fmM" or column.nunique() <= max([0, *levels])


def grid(design: Design, names: Sequence[str], points: int = CURVE_POINTS) -> Grid:
    """A grid over the training range of these columns, the continuous ones first."""
    discrete = {name: is_discrete(design, name) for name in names}
    ordered = sorted(names, key=discrete.__getitem__)
    if list(discrete.values()).count(False) > 1:
        points = SURFACE_POINTS
    axes = tuple(_axis(columns(design, [name])[name], discrete[name], points) for name in ordered)
    if points == CURVE_POINTS:
        axes = tuple(a if discrete[a.name] else _with_matched(design, a) for a in axes)
    return Grid(axes, tuple(discrete[name] for name in ordered))


def split(several: Sequence[Grid], table: Floats) -> list[Floats]:
    """Each grid's own rows of the table, in its shape."""
    ends = np.cumsum([np.prod(each.shape) for each in several])
    pairs = zip(several, np.split(table, ends[:-1]), strict=True)
    return [part.reshape(*each.shape, *table.shape[1:]) for each, part in pairs]


def _axis(column: pd.Series, discrete: bool, points: int) -> pd.Index:
    if discrete:
        return pd.Index(column.dropna().drop_duplicates().sort_values(), name=column.name)
    low, high = column.min(), column.max()
    if column.dtype.kind in "mM":
        return pd.Index(low + pd.timedelta_range(0, high - low, points), name=column.name)
    return pd.Index(np.linspace(float(low), float(high), points), name=column.name)


def _with_matched(design: Design, axis: pd.Index) -> pd.Index:
    """With the observed values, where a term such as I(month == 7) would fall between points."""
    trees = (factor.evaluator.expression.tree for factor in design.encoder.factors.values())
    if not any(axis.name in labels_in(tree) for tree in trees):
        return axis
    seen = pd.Index(design.frame[axis.name].dropna().unique(), name=axis.name)
    return axis.union(seen.astype(axis.dtype)) if len(seen) <= _MATCHED_POINTS else axis


def typical_row(design: Design) -> pd.DataFrame:
    """Each column's middle observed value, or its commonest; of curves, the most central."""

    def typical(name: str) -> pd.Series:
        column = design.frame[name].dropna()
        if is_discrete(design, name):
            return column.mode().iloc[:1]
        return column.iloc[[column.array.argsort()[(len(column) - 1) // 2]]].set_axis([0])

    # Medians taken point by point would make a rougher curve than any in the data.
    row = _plain_medians(design)
    if names := roles.curve_columns(design):
        curves = design.frame[names].fillna(design.frame[names].mean())
        nearest = np.square(curves - curves.mean()).sum(axis=1).argmin()
        row |= {name: [value] for name, value in curves.iloc[nearest].items()}
    values = {name: row.get(name) or typical(name) for name in design.encoder.reads}
    return pd.DataFrame(values, pd.RangeIndex(1))


def _plain_medians(design: Design) -> dict[str, list[float]]:
    """Of the columns that are plainly continuous, which may be thousands, all at once."""
    encoder = design.encoder
    levelled = {name for each in encoder.factors.values() for name in each.evaluator.reads}
    numbers = design.frame.select_dtypes(np.float64)
    numbers = numbers.loc[:, ~numbers.columns.isin([*levelled, *encoder.ids])]
    x = np.sort(numbers.to_numpy(), axis=0)
    middles = x[(np.isfinite(x).sum(axis=0) - 1) // 2, np.arange(x.shape[1])]
    continuous = (np.diff(x, axis=0) > 0).sum(axis=0) > 1
    pairs = zip(numbers.columns[continuous], middles[continuous].tolist(), strict=True)
    return {name: [value] for name, value in pairs}


def fill(template: pd.DataFrame, points: Mapping[Any, Any]) -> pd.DataFrame:
    """Copies of a one-row frame, with these columns replaced."""
    count = len(next(iter(points.values())))
    frame = template.iloc[np.zeros(count, dtype=int)].reset_index(drop=True)
    given = {name: pd.Series(values).array for name, values in points.items()}
    return pd.DataFrame(dict(frame.items()) | given)


def names_in(at: Any) -> set[str]:
    """The columns of a user's `at`, if it has any."""
    return set(at if isinstance(at, Mapping) else getattr(at, "columns", ()))


def read_points(at: Any, names: Sequence[str], option: str = "at") -> dict[str, Any]:
    """A user's `at`, as a column for each name: a frame, a dict of columns, or an array."""
    if isinstance(at, Mapping) or hasattr(at, "columns"):
        given = names_in(at)
        for name in names:
            if name not in given:
                hint = suggest(name, sorted(map(str, given)))
                raise DataError(f"{option}= has no column {name!r}. {hint}")
        columns = [at[name] for name in names]
    elif len(names) == 1 and np.ndim(at) <= 1:
        columns = [at]
    elif np.ndim(at) == 2 and np.shape(at)[1] == len(names):
        columns = [column for _, column in pd.DataFrame(at).items()]
    else:
        raise DataError(
            f"{option}= has shape {np.shape(at)}, but the term reads "
            f"{', '.join(map(repr, names))}. Pass a frame or a dict with those columns."
        )
    lengths = {len(column) for column in columns if np.ndim(column)} or {1}
    if len(lengths) > 1:
        raise DataError(f"The columns of {option}= differ in length: {sorted(lengths)}.")
    count = lengths.pop()
    return {n: c if np.ndim(c) else [c] * count for n, c in zip(names, columns, strict=True)}
