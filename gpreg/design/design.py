"""A model's training arrays, and the means to encode new rows in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Mask
from gpreg.design.arrays import GPTerm, Response, Rows
from gpreg.design.columns import Column, Columns, conform
from gpreg.design.factors import Factor
from gpreg.design.linear import Block, linear_matrix
from gpreg.design.response import read_weights
from gpreg.design.table import Table
from gpreg.errors import DataError
from gpreg.formula.spec import Spec


@dataclass(frozen=True)
class Encoder:
    """The recipe from cleaned columns to `Rows`. Factors are known by their expression's text."""

    factors: dict[str, Factor]  # of the linear terms
    blocks: tuple[Block, ...]
    intercept: bool
    kept: Mask  # over the intercept and the blocks' columns: those that are not aliased
    numbers: dict[str, Factor]  # of the offsets and GP inputs
    offsets: tuple[str, ...]
    inputs: dict[str, tuple[str, ...]]  # for each GP label

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The data columns that it needs."""
        factors = [*self.factors.values(), *self.numbers.values()]
        return tuple(dict.fromkeys(name for factor in factors for name in factor.evaluator.reads))

    def encode(self, columns: Columns, n: int) -> Rows:
        values = {key: factor.evaluate(columns) for key, factor in self.factors.items()}
        numbers = {key: factor.evaluate(columns) for key, factor in self.numbers.items()}
        return self.assemble(
            linear_matrix(self.blocks, values, n, intercept=self.intercept), numbers
        )

    def assemble(self, linear: Floats, numbers: Mapping[str, Floats]) -> Rows:
        """Rows from the linear matrix, aliased columns included, and the values of `numbers`."""
        return Rows(
            linear=linear if self.kept.all() else linear.compress(self.kept, axis=1),
            offset=sum((numbers[key][:, 0] for key in self.offsets), np.zeros(len(linear))),
            inputs={
                label: np.concatenate([numbers[key] for key in keys], axis=1)
                for label, keys in self.inputs.items()
            },
        )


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
        """The covariates of new rows. Whatever depends on a missing value is NaN."""
        table = Table(new)
        return self.encoder.encode(self._read(table, self.encoder.reads), len(table.index))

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
        return replace(self.response, values=values, weights=weights)

    def index_of(self, new: Any) -> pd.Index:
        """The index that results for these rows are to have."""
        return Table(new).index

    def _read(self, table: Table, names: Sequence[str]) -> Columns:
        columns = table.read(names)
        return {name: conform(columns[name], self.columns[name], name) for name in names}
