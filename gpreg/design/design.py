"""A model's training arrays, and the means to encode new rows in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.arrays import Classes, GPTerm, Rows
from gpreg.design.data.columns import Column, concatenate, conform, is_missing, is_time, to_numbers
from gpreg.design.data.groups import check_ids, fill_within
from gpreg.design.data.integers import is_long, to_array
from gpreg.design.data.source import DataSource
from gpreg.design.encoder import Encoder
from gpreg.design.gaps import Gap
from gpreg.design.response import LeftSide, Varying, read_weights
from gpreg.design.submodels import Submodel
from gpreg.errors import DataError
from gpreg.families import Response
from gpreg.formula.spec import Spec


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A specification resolved against its training data."""

    spec: Spec
    response: Response
    rows: Rows
    gps: tuple[GPTerm, ...]
    coefficients: tuple[str, ...]  # the names of the columns of `rows.linear`
    aliased: tuple[str, ...]  # coefficients that were dropped
    linear_terms: dict[str, tuple[int, ...]]  # each term's columns in `rows.linear`
    term_columns: dict[str, tuple[str, ...]]  # the data columns that each term reads, ids aside
    columns: dict[str, Column]  # the cleaned data, for the rows used
    subtracted: tuple[str, ...]  # columns that the formula names only to leave them out
    index: pd.Index
    dropped: dict[str, int]  # rows left out, by reason
    weights: str | None  # the name of the column
    encoder: Encoder
    left: LeftSide
    submodels: tuple[Submodel, ...]  # one for each linear predictor
    gaps: tuple[Gap, ...] = ()  # each after its parents
    varying: Varying = field(default_factory=dict)  # effects that vary over follow-up

    def submodel_of(self, label: str) -> int:
        """The position of the linear predictor that this term is in."""
        return next(k for k, each in enumerate(self.submodels) if label in each.terms)

    @property
    def intercept(self) -> bool:
        """Of the first linear predictor."""
        return self.encoder.intercept

    @cached_property
    def classes(self) -> Classes | None:
        return next((gp.classes for gp in self.gps if gp.classes), None)

    @cached_property
    def unobserved(self) -> dict[str, range]:
        """The levels of each factor that the data lack, but new rows may state."""
        return {name: levels for gp in self.gps for name, levels in gp.unobserved.items()}

    @property
    def term_labels(self) -> list[str]:
        return list(self.term_columns)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cleaned columns that the formula uses, for the rows used, on the caller's index.

        Subtracted columns are there but empty, so that the formula can be read against this frame.
        """
        columns = {name: to_array(x) if is_long(x) else x for name, x in self.columns.items()}
        return pd.DataFrame(columns | dict.fromkeys(self.subtracted, np.nan), index=self.index)

    def encode(self, new: Any) -> Rows:
        """The covariates of new rows."""
        table = DataSource(new)
        return self._stated(table, self.encoder.encode(*self._covariates(table), len(table.index)))

    def encode_together(self, *frames: Any) -> list[Rows]:
        """Several sets of new rows, in all of which an unseen id has the same code of its own.

        Rows without an id are matched by their order, so each pair is one unseen subject.
        """
        tables = [DataSource(frame) for frame in frames]
        parts, subjects = [self._covariates(table) for table in tables], self.encoder.subjects
        for _, ids in parts:
            subjects = {group: each.extended(ids) for group, each in subjects.items()}
        encoder = replace(self.encoder, subjects=subjects)
        pairs = zip(parts, tables, strict=True)
        return [self._stated(t, encoder.encode(*part, len(t.index))) for part, t in pairs]

    def _stated(self, table: DataSource, rows: Rows) -> Rows:
        """With any latent classes that new rows state."""
        if not self.classes or (name := self.classes.column) not in table.names:
            return rows
        levels = to_numbers(table.read([name])[name], name)
        if not (np.isnan(levels) | np.isin(levels, self.classes.levels)).all():
            raise DataError(f"{name!r} must hold classes from 1 to {self.classes.count}.")
        return self.classes.assign(rows, levels - 1)

    def extended(self, observed: Any) -> "Design":
        """The training rows and then those of `observed` that have a response, encoded alike.

        Unseen ids become further levels of their groupings.
        """
        table, new = DataSource(observed), self.encode_response(observed)
        used = ~np.isnan(new.values) & (new.weights != 0)
        if not used.any():
            raise DataError(f"None of these rows has a value of {self.response.name!r}.")
        if np.isnan(new.weights[used]).any():
            raise DataError(f"The weights {self.weights!r} are missing in some of these rows.")
        table.require(self.encoder.ids)
        covariates, ids = self._covariates(table)
        others = [name for name in self.columns if name not in covariates and name not in ids]
        rest = self._read(table, [name for name in others if name != self.weights])
        rest |= {name: new.weights for name in others if name == self.weights}
        own = {name: column[used] for name, column in (rest | covariates).items()}
        ids = {name: column[used] for name, column in ids.items()}
        check_ids(ids, ids, "leave those rows out")

        subjects = {group: each.extended(ids) for group, each in self.encoder.subjects.items()}
        encoder = replace(self.encoder, subjects=subjects)
        columns = {name: concatenate([self.columns[name], own[name]]) for name in own}
        for group, codes in encoder.codes(self.rows).items():
            columns = subjects[group].spell(np.append(codes, subjects[group].encode(ids))) | columns
        columns = {name: columns[name] for name in self.columns}
        for name, group in encoder.subject_level.items():
            columns[name] = fill_within(columns[name], [columns[id] for id in group])
        for name in encoder.reads:
            if name not in encoder.codings and is_missing(columns[name]).any():
                raise DataError(
                    f"{name!r} is missing in some of these rows, and the model does not impute "
                    f"it. Fill in the missing values, or fit the model with mi({name})."
                )
        index = self.index.append(table.index[used])
        needed = {name: columns[name] for name in [*encoder.reads, *encoder.auxiliary]}
        rows = replace(encoder.encode(needed, columns, len(index)), source=np.arange(len(index)))
        if any(np.isnan(each).any() for each in rows.predictors):
            raise DataError(f"These rows need values of {list(encoder.auxiliary)}, for given=.")
        return replace(
            self,
            response=self.response.followed_by(new.take(used)),
            rows=rows,
            gps=tuple(
                replace(t, group=subjects[t.group.columns].grouping) if t.group else t
                for t in self.gps
            ),
            columns=columns,
            index=index,
            encoder=encoder,
            gaps=tuple(
                replace(gap, values=rows.gaps[:, v].copy(), unit=encoder.units(gap.name, rows))
                for v, gap in enumerate(self.gaps)
            ),
        )

    def complete(self, rows: Rows, gaps: Floats) -> Rows:
        """The rows with these values (n, V) for the gaps. Whatever is undefined there is NaN."""
        new = self.encoder.complete(rows, gaps)
        stated = {gp.label: rows.inputs[gp.label] for gp in self.gps if gp.classes}
        return replace(new, inputs=new.inputs | stated) if stated else new

    def gap_column(self, v: int, values: Floats) -> Column:
        """Numbers or codes of gap v, in its column's own type."""
        return self.encoder.codings[self.gaps[v].name].to_column(np.asarray(values, dtype=float))

    def encode_response(self, new: Any) -> Response:
        """The response of new rows, NaN where it is missing, with any weights they have."""
        table = DataSource(new)
        columns = self._read(table, [*self.left.reads, *self.left.extra_reads])
        response = self.left.encode(columns, self._weights(table))
        return self.with_multipliers(response, self.encode(new)) if self.varying else response

    def with_multipliers(self, response: Response, rows: Rows) -> Response:
        """With the rows' columns whose effects vary over follow-up, as further extras."""
        own = {key: rows.linear[:, j] for term in self.varying.values() for key, j in term.items()}
        return replace(response, extras={**response.extras, **own})

    def blank_response(self, new: Any) -> Response:
        """For rows to predict: no values, and what they have of positive weights and extras."""
        table = DataSource(new)
        columns = self._read(table, [name for name in self.left.extra_reads if name in table.names])
        weights = self._weights(table)
        return self.left.blank(columns, np.where(weights > 0, weights, 1.0))

    def _weights(self, table: DataSource) -> Floats:
        if self.weights is None or self.weights not in table.names:
            return np.ones(len(table.index))
        return read_weights(table.read([self.weights])[self.weights], self.weights)

    def index_of(self, new: Any) -> pd.Index:
        """The index that results for these rows are to have."""
        return DataSource(new).index

    def _covariates(self, table: DataSource) -> tuple[dict[str, Column], dict[str, Column]]:
        """The covariates and the ids of new rows. An optional column that is absent is all gaps."""
        encoder, absent = self.encoder, np.full(len(table.index), np.nan)
        present = [name for name in encoder.auxiliary if name in table.names]
        columns = self._read(table, [*encoder.reads, *present])
        for name in encoder.auxiliary:
            if name not in columns:
                columns[name] = conform(absent, self.columns[name], name)
        ids: dict[str, Column] = dict.fromkeys(encoder.ids, absent)
        for name, column in table.read_ids([name for name in ids if name in table.names]).items():
            like = self.columns[name]
            rounded = is_long(like) and isinstance(column, np.ndarray)
            ids[name] = conform(column, like, name) if rounded or is_time(like) else column
        for name, group in encoder.subject_level.items():  # a known subject keeps its value
            if name in columns and is_missing(columns[name]).any():
                codes = [encoder.codes(self.rows)[group], encoder.subjects[group].encode(ids)]
                both = concatenate([self.columns[name], columns[name]])
                filled = fill_within(both, [np.concatenate(codes).astype(float)])
                columns[name] = conform(filled[len(self.rows) :], self.columns[name], name)
        return columns, ids

    def _read(self, table: DataSource, names: Sequence[str]) -> dict[str, Column]:
        labels = {name for name in names if isinstance(self.columns[name], pd.Categorical)}
        columns = table.read([name for name in names if name not in labels])
        columns |= table.read_ids([name for name in names if name in labels])
        return {name: conform(columns[name], self.columns[name], name) for name in names}
