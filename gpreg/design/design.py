"""A model's training arrays, and the means to encode new rows in the same way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design import programs
from gpreg.design.arrays import GPTerm, NonlinearTerm, Response, Rows
from gpreg.design.columns import Column, conform
from gpreg.design.encoder import Encoder
from gpreg.design.factors import Factor
from gpreg.design.gaps import Gap
from gpreg.design.programs import GapProgram, Ranges, Recipe
from gpreg.design.response import Trials, checked_values, read_weights
from gpreg.design.table import Table
from gpreg.errors import DataError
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
    term_columns: dict[str, tuple[str, ...]]  # the data columns that each term reads
    columns: dict[str, Column]  # the cleaned data, for the rows used
    subtracted: tuple[str, ...]  # columns that the formula names only to leave them out
    index: pd.Index
    dropped: dict[str, int]  # rows left out, by reason
    weights: str | None  # the name of the column
    encoder: Encoder
    response_factor: Factor | None  # None when it was built without a response
    trials: Trials | None = None  # of a binomial response
    gaps: tuple[Gap, ...] = ()  # each after its parents
    nonlinear: tuple[NonlinearTerm, ...] = ()

    @property
    def intercept(self) -> bool:
        return self.encoder.intercept

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cleaned columns that the formula uses, for the rows used, on the caller's index.

        Subtracted columns are there but empty, so that the formula can be read against this frame.
        """
        return pd.DataFrame(self.columns | dict.fromkeys(self.subtracted, np.nan), index=self.index)

    def encode(self, new: Any) -> Rows:
        """The covariates of new rows."""
        table, encoder = Table(new), self.encoder
        n = len(table.index)
        present = [name for name in encoder.auxiliary if name in table.names]
        columns = self._read(table, [*encoder.reads, *present])
        for name in encoder.auxiliary:
            if name not in columns:
                columns[name] = conform(np.full(n, np.nan), self.columns[name], name)
        return encoder.encode(columns, n)

    def complete(self, rows: Rows, gaps: Floats) -> Rows:
        """The rows with these values (n, V) for the gaps. Whatever is undefined there is NaN."""
        return self.encoder.complete(rows, gaps)

    def gap_column(self, v: int, values: Floats) -> Column:
        """Numbers or codes of gap v, in its column's own type."""
        return self.encoder.codings[self.gaps[v].name].to_column(np.asarray(values, dtype=float))

    def gap_program(self, v: int, rows: Rows, ranges: Ranges) -> GapProgram:
        """All that depends on gap v in these rows."""
        return programs.gap_program(self, v, rows, ranges)

    def nonlinear_program(
        self, rows: Rows, ranges: Ranges, labels: Collection[str] | None = None
    ) -> Recipe:
        """The sum of the `nl()` terms in these rows, or of those with these labels."""
        return programs.nonlinear_program(self, rows, ranges, labels)

    def encode_response(self, new: Any) -> Response:
        """The response of new rows, NaN where it is missing, with any weights they have."""
        if self.response_factor is None:
            raise DataError("This design was built without a response.")
        table = Table(new)
        columns = self._read(table, self.response_factor.evaluator.reads)
        values = self.response_factor.evaluate(columns)[:, 0]
        weights = np.ones(values.size)
        if self.weights is not None and self.weights in table.names:
            weights = read_weights(table.read([self.weights])[self.weights], self.weights)
        if self.trials:
            table.require(self.trials.reads)
        trials = self.trials_of(new)
        values = checked_values(self.spec.response, values, trials)
        if trials is not None:
            values[np.isnan(trials)] = np.nan
        return replace(self.response, values=values, weights=weights, trials=trials)

    def trials_of(self, new: Any) -> Floats | None:
        """A binomial response's trials in new rows: 1 if they lack the column. Otherwise None."""
        if self.trials is None:
            return None
        table, reads = Table(new), self.trials.reads
        if not set(reads) <= set(table.names):
            return np.ones(len(table.index))
        return self.trials.evaluate(self._read(table, reads), len(table.index))

    def index_of(self, new: Any) -> pd.Index:
        """The index that results for these rows are to have."""
        return Table(new).index

    def _read(self, table: Table, names: Sequence[str]) -> dict[str, Column]:
        columns = table.read(names)
        return {name: conform(columns[name], self.columns[name], name) for name in names}
