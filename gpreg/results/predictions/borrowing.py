"""Predict an unseen subject as a weighted mixture of the training subjects (Shi and Choi 2011)."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from gpreg._memory import require_room_for_draws
from gpreg._types import Floats, Integers
from gpreg.design.data.columns import Column, concatenate, conform
from gpreg.design.data.source import DataSource
from gpreg.errors import DataError, suggest
from gpreg.posterior.posterior import Mixture, Posterior
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction
from gpreg.results.terms.subjects import SubjectIndex


class Borrowed(Prediction):
    """Each row of an unseen subject is paired with every donor, and predicted as the donor's.

    The mean is the weighted sum over the pairs. The bands come from a mixture in which each donor
    has its share of the components.
    """

    def __init__(
        self, posterior: Posterior, new: Any, terms: Collection[str] | None, borrow: Any
    ) -> None:
        design, table = posterior.design, DataSource(new)
        rows = design.encode(new)
        super().__init__(posterior, rows, table.index, design.blank_response(new), terms)
        self._subjects = subjects = SubjectIndex.of(design, "borrow=")
        names = [*design.encoder.reads, *design.encoder.auxiliary, *design.encoder.ids]
        columns = table.read_ids([name for name in names if name in table.names])
        self._frame = pd.DataFrame(columns, pd.RangeIndex(len(rows)))
        self._codes = subjects.codes(rows)
        unseen = self._codes >= len(subjects.levels)
        self._borrower = np.full(len(rows), -1)  # each row's line in `_shares`
        self._borrower[unseen] = pd.factorize(self._codes[unseen])[0]
        self._shares = _shares(subjects, borrow, table, self._borrower)

    def summary_frame(self, alpha: float = 0.05, which: str = "mean") -> pd.DataFrame:
        frame = super().summary_frame(alpha, which)
        mean = self.predicted(which).to_numpy()
        width = 1 if mean.ndim == 1 else mean.shape[1]
        frame.iloc[:, :width] = mean.reshape(len(frame), width)
        return frame

    def _mean_predictor(self, k: int) -> Floats:
        return self._average(lambda pairs: pairs._mean_predictor(k)[:, None], 1)[:, 0]

    @cached_property
    def _mean(self) -> Floats:
        return self._average(lambda pairs: pairs._mean[:, None], 1)[:, 0]

    def _expected(self, function: mix.Function, width: int) -> Floats:
        return self._average(lambda pairs: pairs._expected(function, width), width)

    def _average(self, function: Callable[[Prediction], Floats], width: int) -> Floats:
        result = np.full((len(self.index), width), np.nan)
        for rows in self._chunks(4 * self._posterior.chunk_rows // self._shares.shape[1] + 1):
            pairs, starts, shares = self._pairs(rows)
            result[rows] = np.add.reduceat(shares[:, None] * function(pairs), starts)
        return result

    @property
    def _cells_per_row(self) -> int:
        return max(self._posterior.components * self._shares.shape[1] // 2, mix.POINTS)

    def _mixture(self, rows: Integers) -> Mixture:
        pairs, starts, shares = self._pairs(rows)
        whole = pairs._mixture(np.arange(shares.size))
        count = len(whole.mean)
        size = count * -(-mix.POINTS // count)
        # Donors take consecutive components, so these are shuffled to give each the whole run.
        own = np.random.default_rng(0).permutation(size)[:, None] % count
        chosen = _choose(shares, starts, (np.arange(size)[:, None] + 0.5) / size)
        variance = None if whole.variance is None else whole.variance[own, chosen]
        values = whole.values[own[:, 0]]
        return replace(whole, mean=whole.mean[own, chosen], variance=variance, values=values)

    def _joint(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        if not (rows := self._complete).size:
            return super()._joint(rng, size)
        pairs, starts, shares = self._pairs(rows)
        require_room_for_draws(size, shares.size)  # each row is drawn as every donor's
        places = rng.random((size, len(self._shares) + 1))[:, self._borrower[rows]]
        chosen = _choose(shares, starts, places)  # one donor for all of a subject's rows
        eta, own = self._posterior.for_responses.joint_draws(pairs._rows, rng, size, self._terms)
        return eta[np.arange(size)[:, None], chosen], own

    def _pairs(self, rows: Integers) -> tuple[Prediction, Integers, Floats]:
        """The pairs row by row, where each row's start, and their weights."""
        unseen = self._borrower[rows] >= 0
        shares = np.zeros((rows.size, self._shares.shape[1]))
        shares[unseen] = self._shares[self._borrower[rows[unseen]]]
        shares[~unseen, self._codes[rows[~unseen]]] = 1
        row, donor = np.nonzero(shares)
        frame = self._subjects.assign(self._frame.iloc[rows[row]], donor)
        encoded = self._posterior.design.encode(frame)
        pairs = Prediction(self._posterior, encoded, frame.index, terms=self._terms)
        return pairs, np.searchsorted(row, np.arange(rows.size)), shares[row, donor]


def _choose(shares: Floats, starts: Integers, places: Floats) -> Integers:
    """For each row, whose shares sum to 1, the pair at these places in (0, 1)."""
    chosen = np.searchsorted(shares.cumsum(), np.arange(starts.size) + places)
    return np.clip(chosen, starts, np.append(starts[1:], shares.size) - 1)


def _shares(subjects: SubjectIndex, borrow: Any, table: DataSource, borrower: Integers) -> Floats:
    """The weights of the training subjects, in a row for each unseen one."""
    shape = (borrower.max(initial=-1) + 1, len(subjects.levels))
    if borrow is True or (isinstance(borrow, str) and borrow == "equal"):
        return np.broadcast_to(1 / shape[1], shape)
    if isinstance(borrow, Mapping | pd.Series):
        return np.broadcast_to(_given(subjects, borrow), shape)
    known, owners = _described(subjects, borrow)
    owners, unseen = np.append(owners, shape[1] + borrower[borrower >= 0]), borrower >= 0
    distance = np.zeros(shape)
    for name, column in known.items():
        new = conform(table.read([name])[name], column, name)[unseen]
        distance += _squared_distance(
            pd.Series(concatenate([column, new]), name=name), owners, shape
        )
    bandwidth = shape[1] ** (-1 / (len(known) + 4))  # Scott's rule
    return np.asarray(softmax(-0.5 * distance / bandwidth**2, axis=1))


def _given(subjects: SubjectIndex, borrow: Mapping[Any, Any] | pd.Series) -> Floats:
    named, weights = [key for key, _ in borrow.items()], [value for _, value in borrow.items()]
    numbers = np.asarray(pd.to_numeric(weights, errors="coerce"), float)
    if not (np.isfinite(numbers).all() and (numbers >= 0).all() and numbers.sum() > 0):
        raise DataError("The weights in borrow= must be numbers, none negative and not all zero.")
    return np.bincount(subjects.find(named), numbers, len(subjects.levels)) / numbers.sum()


def _described(subjects: SubjectIndex, borrow: Any) -> tuple[dict[str, Column], Integers]:
    """Columns that describe the training subjects, and the subject of each of their rows."""
    design = subjects.design
    if hasattr(borrow, "columns"):
        table = DataSource(borrow)
        codes = design.encoder.subjects[subjects.columns].encode(table.read_ids(subjects.columns))
        seen = codes < len(subjects.levels)
        columns = table.read([name for name in table.names if name not in subjects.columns])
        return {name: column[seen] for name, column in columns.items()}, codes[seen]
    names = [borrow] if isinstance(borrow, str) else borrow
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise DataError(
            "borrow= takes 'equal', a dict or Series of weights by subject, or the names of "
            f"columns that describe the subjects, not this {type(borrow).__name__}."
        )
    if absent := [name for name in names if name not in design.columns]:
        raise DataError(
            f"borrow= names {absent[0]!r}, but a fit keeps only the columns in its formula. "
            f"{suggest(absent[0], design.columns)} To use others, pass them with the ids: "
            f"borrow=data[{[*subjects.columns, *names]}]."
        )
    return {name: design.columns[name] for name in names}, subjects.codes(design.rows)


def _squared_distance(column: pd.Series, owners: Integers, shape: tuple[int, int]) -> Floats:
    """Between the subjects' means of a column, in units of its sd among the training subjects."""
    name, count = column.name, shape[1]
    if column.dtype.kind in "mM":
        column = (column - column.min()) / pd.Timedelta(days=1)
    numbers = column.to_frame() if column.dtype.kind == "f" else pd.get_dummies(column, dtype=float)
    means = numbers.where(column.notna(), axis=0).groupby(owners).mean().reindex(range(sum(shape)))
    donors, unseen = means.iloc[:count], means.iloc[count:].to_numpy()
    if np.isnan(unseen).any() or donors.isna().all(axis=None):
        raise DataError(f"borrow= needs {name!r} for each unseen subject and some training ones.")
    gaps = unseen[:, None] - donors.fillna(donors.mean()).to_numpy()
    return np.asarray(np.square(gaps).sum(axis=2) / (donors.var(ddof=0).sum() or 1.0))
