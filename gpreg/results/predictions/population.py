"""The rows that an average is taken over: their weights, their groups, and changes to them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Mask
from gpreg.design import Design, Rows
from gpreg.design.data.columns import conform, to_numbers
from gpreg.design.data.source import DataSource
from gpreg.design.gaps import GapCoding
from gpreg.design.response import read_weights
from gpreg.errors import DataError, suggest, warn
from gpreg.posterior.scenarios import Scenario
from gpreg.results.predictions.prediction import fill_unused, is_complete

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Posterior


@dataclass(frozen=True)
class Change:
    """Columns to set for everyone, and amounts to add to others, in days for dates."""

    values: Mapping[str, Any] = field(default_factory=dict)
    shifts: Mapping[str, Floats] = field(default_factory=dict)
    factors: Floats | float = 1.0  # on each row's part in the average


@dataclass(frozen=True, eq=False)
class Population:
    posterior: Posterior
    frame: pd.DataFrame
    rows: Rows
    weights: Floats  # NaN where a row is to be left out, with a warning
    by: pd.DataFrame

    @classmethod
    def of(
        cls, posterior: Posterior, new: Any, by: Any, weights: Any, unless: Collection[str] = ()
    ) -> Population:
        """`by` and `weights` name columns or give their values. No group is made by `unless`."""
        design, own = posterior.design, new is None
        frame = design.frame if own else DataSource(new).to_pandas().rename(columns=str)
        if not len(frame):
            raise DataError("There are no rows to average over.")
        if weights is None:
            counts = design.response.frequencies if own else _frequencies(design, frame)
        else:
            given = _column(frame, weights, "weights", own).to_frame("weights")
            counts = read_weights(DataSource(given).read(["weights"])["weights"], "weights")
        several = isinstance(by, list | tuple) and (
            len(by) != len(frame) or all(isinstance(key, str) and key in frame for key in by)
        )
        keys = [] if by is None else by if several else [by]
        kept = [key for key in keys if not (isinstance(key, str) and key in unless)]
        columns = [_column(frame, key, "by", own) for key in kept]
        groups = pd.concat([pd.DataFrame(index=pd.RangeIndex(len(frame))), *columns], axis=1)
        counts = np.where(groups.isna().any(axis=1), np.nan, counts)
        return cls(posterior, frame, design.rows if own else design.encode(frame), counts, groups)

    def require_covariate(self, name: str) -> None:
        encoder = self.posterior.design.encoder
        if name not in (known := dict.fromkeys([*encoder.reads, *encoder.ids])):
            raise DataError(f"The formula's right side has no {name!r}. {suggest(name, known)}")

    def numbers(self, name: str) -> Floats:
        like = self.posterior.design.columns[name]
        return to_numbers(conform(DataSource(self.frame).read([name])[name], like, name), name)

    def training_numbers(self, name: str) -> Floats:
        return to_numbers(self.posterior.design.columns[name], name)

    def predictable(self, changes: Sequence[Change], terms: Collection[str] | None) -> Population:
        """With no weight on the rows that lack something which the fit has no model for."""
        complete = np.all([is_complete(rows) for rows in self._changed(changes, terms)], axis=0)
        lacking = (~complete | np.isnan(self.weights)) & (self.weights != 0)
        weights = np.where(lacking, 0, self.weights)
        if not weights.any():
            raise DataError("No row has both a positive weight and all that a prediction needs.")
        if lacking.any():
            warn(
                f"The averages leave out {lacking.sum():,} of {lacking.size:,} rows, which lack a "
                "covariate, a weight or a value of by=."
            )
        return replace(self, weights=weights)

    @property
    def groups(self) -> pd.DataFrame:
        """The values of `by` in each group, in order. Without any there is one group."""
        first = np.unique(self._codes, return_index=True)[1]
        return self.by[self._used].iloc[first]

    def scenarios(
        self, changes: Sequence[Change], terms: Collection[str] | None
    ) -> tuple[Rows, list[Scenario]]:
        """The rows that have weight, as they are and under each change."""
        from scipy.sparse import csr_array

        used, codes, gaps = self._used, self._codes, self.posterior.design.gaps
        shares = self.weights[used] / np.bincount(codes, self.weights[used])[codes]
        scenarios = []
        for change, rows in zip(changes, self._changed(changes, terms), strict=True):
            entries = shares * np.broadcast_to(change.factors, used.size)[used]
            shifts = np.zeros(rows.gaps.shape)
            for v, gap in enumerate(gaps):
                shifts[:, v] = change.shifts.get(gap.name, 0.0)
            weights = csr_array((entries, (codes, np.arange(codes.size))))
            scenarios.append(Scenario(rows.take(used), shifts[used], weights))
        return self.rows.take(used), scenarios

    @property
    def _used(self) -> Mask:
        return self.weights > 0

    @property
    def _codes(self) -> Any:
        by = self.by[self._used].set_axis(range(self.by.shape[1]), axis=1)
        if by.empty:
            return np.zeros(len(by), np.intp)
        return by.groupby(list(by), observed=True).ngroup().to_numpy()

    def _changed(self, changes: Sequence[Change], terms: Collection[str] | None) -> list[Rows]:
        design, frames = self.posterior.design, []
        for change in changes:
            frames.append(frame := self.frame.copy(deep=False))
            for name, value in change.values.items():
                frame[name] = value
            for name, shift in change.shifts.items():
                coding = GapCoding(name, design.columns[name][:0])
                frame[name] = coding.to_column(self.numbers(name) + shift)
        versions = (replace(x, source=self.rows.source) for x in design.encode_together(*frames))
        return [x if terms is None else fill_unused(self.posterior, x, terms) for x in versions]


def _frequencies(design: Design, frame: pd.DataFrame) -> Floats:
    """How many observations each new row stands for, if it has the fit's column of weights."""
    blank, name = design.response.blank(len(frame)), design.weights
    if name is None or name not in frame:
        return blank.frequencies
    weights = read_weights(DataSource(frame).read([name])[name], name)
    return replace(blank, weights=weights).frequencies


def _column(frame: pd.DataFrame, given: Any, option: str, own: bool) -> pd.Series:
    """One of the frame's columns, a Series on its index, or a value for each row."""
    if isinstance(given, str):
        if own and given not in frame:
            raise DataError(
                f"{option}= names {given!r}, but a fit keeps only the columns in its formula. "
                f"{suggest(given, frame.columns)} For another, pass {option}=data[{given!r}]."
            )
        DataSource(frame).require([given])
        given = frame[given]
    elif isinstance(given, pd.Series) and not given.index.equals(frame.index):
        if not (given.index.is_unique and frame.index.isin(given.index).all()):
            raise DataError(f"The index of {option}= must hold each row's label once.")
        given = given.reindex(frame.index)
    if np.ndim(given) != 1 or len(given) != len(frame):
        raise DataError(
            f"{option}= takes a column's name, or a value for each of the {len(frame):,} rows."
        )
    name = getattr(given, "name", None)
    return pd.Series(given, name=option if name is None else name).reset_index(drop=True)
