"""Factors: expressions turned into numbers in the same way for training rows and for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Mask
from gpreg.design.data.columns import (
    Column,
    Columns,
    is_boolean,
    is_factor,
    is_missing,
    observed_levels,
    to_codes,
    to_numbers,
)
from gpreg.design.expressions.evaluator import Evaluator
from gpreg.design.expressions.transforms import Coded, Spline
from gpreg.errors import DataError, FormulaError


@dataclass(frozen=True)
class Coding:
    """The columns that stand for a categorical factor: a row of `matrix` for each level."""

    matrix: Floats
    suffixes: tuple[str, ...]

    def apply(self, codes: Floats) -> Floats:
        gaps = np.isnan(codes)
        columns = self.matrix[np.where(gaps, 0, codes).astype(np.intp)]
        columns[gaps] = np.nan
        return columns


@dataclass(frozen=True)
class Variable:
    """An expression with its training state. Categorical when it has `levels`."""

    evaluator: Evaluator
    suffixes: tuple[str, ...] = ("",)  # what each numeric column adds to the name
    levels: tuple[Any, ...] = ()
    unused_levels: tuple[Any, ...] = ()
    contrasts: Any = None
    example: Any = np.nan  # its value in one training row
    is_logical: bool = False  # a bare boolean, whose one contrast goes by its own name

    @property
    def label(self) -> str:
        return self.evaluator.expression.label

    def evaluate(self, columns: Columns, *, lenient: bool = False) -> Floats:
        """An (n, k) array of numbers, or (n, 1) of level codes; NaN where a column has a gap.

        An undefined value is an error or, if `lenient`, NaN.
        """
        own, observed = observed_rows(self.evaluator, columns)
        if not observed.any():
            return np.full((observed.size, len(self.suffixes)), np.nan)
        values = self._attempt(own) if lenient else self.to_array(self.evaluator(own), own)
        return _spread(values, observed)

    def _attempt(self, columns: Columns) -> Floats:
        value, undefined = self.evaluator.attempt(columns)
        array = self._numbers(value, lenient=True)
        return np.where(undefined[:, None] | np.isinf(array), np.nan, array)

    def _numbers(self, value: Column | Spline | Coded, *, lenient: bool) -> Floats:
        column = value.values if isinstance(value, Spline | Coded) else value
        if self.levels:
            array = to_codes(column, self.levels, self.label, lenient=lenient)
        else:
            array = to_numbers(column, self.label)
        return array.reshape(len(array), -1)

    def to_array(self, value: Column | Spline | Coded, columns: Columns) -> Floats:
        """The evaluator's value on `columns`, which have no gaps, as finite numbers."""
        array = self._numbers(value, lenient=False)
        check_finite(array, self.evaluator, columns)
        return array

    def coding(self, *, reduced: bool) -> Coding:
        """Contrasts, one fewer than the levels; or, when not `reduced`, an indicator for each."""
        if not reduced or len(self.levels) == 1:  # a lone level is named, then found aliased
            return Coding(np.eye(len(self.levels)), tuple(f"[{level}]" for level in self.levels))
        if self.is_logical:
            return Coding(np.array([[0.0], [1.0]]), ("",))
        contrasts, levels = self.contrasts, list(self.levels)
        if contrasts is None:  # importing formulaic would take longer than most fits do
            return Coding(np.eye(len(levels))[:, 1:], tuple(f"[T.{each}]" for each in levels[1:]))
        try:
            matrix = contrasts.get_coding_matrix(levels)
            template = contrasts.get_factor_format(levels)
        except (AttributeError, TypeError, ValueError) as error:
            raise FormulaError(
                f"Cannot code {self.label}: {error}. Give C() contrasts such as contr.sum or "
                'contr.treatment("level").'
            ) from error
        suffixes = tuple(template.format(name="", field=field) for field in matrix.columns)
        return Coding(matrix.to_numpy(dtype=np.float64), suffixes)


def learn_factor(evaluator: Evaluator, columns: Columns) -> tuple[Variable, Floats]:
    """A linear factor, numeric or categorical as its training values are, and those values."""
    columns, observed = training_rows(evaluator, columns)
    value = evaluator(columns)
    if isinstance(value, Spline):
        factor = Variable(evaluator, tuple(f"[{field}]" for field in value.fields))
    elif isinstance(value, Coded):
        factor = _categorical(evaluator, value)
    elif isinstance(value, pd.Categorical) and is_factor(value):
        factor = _categorical(evaluator, Coded(value))
    elif is_boolean(value) and not evaluator.of_format_1:
        factor = Variable(evaluator, levels=(False, True), is_logical=True)
    else:
        factor = Variable(evaluator)
    return _learnt(factor, factor.to_array(value, columns), observed)


def learn_number(evaluator: Evaluator, columns: Columns, role: str) -> tuple[Variable, Floats]:
    """A factor that must be one number for each row, and its training values."""
    columns, observed = training_rows(evaluator, columns)
    factor = Variable(evaluator)
    column = single_column(evaluator(columns), evaluator, role)
    return _learnt(factor, factor.to_array(column, columns), observed)


def observed_rows(evaluator: Evaluator, columns: Columns) -> tuple[Columns, Mask]:
    """The columns that an expression reads, in the rows that have them all, and those rows."""
    own = {name: columns[name] for name in evaluator.reads}
    observed = ~reduce(np.logical_or, map(is_missing, own.values()))
    return own if observed.all() else {name: x[observed] for name, x in own.items()}, observed


def training_rows(evaluator: Evaluator, columns: Columns) -> tuple[Columns, Mask]:
    own, observed = observed_rows(evaluator, columns)
    if not observed.any():
        raise DataError(f"No row has all the columns of {evaluator.expression.text}.")
    return own, observed


def _learnt(factor: Variable, values: Floats, observed: Mask) -> tuple[Variable, Floats]:
    return replace(factor, example=values[0].copy()), _spread(values, observed)


def _spread(values: Floats, observed: Mask) -> Floats:
    """The values of the observed rows, among NaN for the others."""
    if len(values) == observed.size:
        return values
    spread = np.full((observed.size, values.shape[1]), np.nan)
    spread[observed] = values
    return spread


def single_column(value: Column | Spline | Coded, evaluator: Evaluator, role: str) -> Column:
    if isinstance(value, Spline | Coded):
        raise FormulaError(f"{evaluator.expression.text} can be a linear term, but not {role}.")
    return value


def check_finite(values: Floats, evaluator: Evaluator, columns: Columns) -> None:
    if np.isfinite(values).all():
        return
    bad = np.flatnonzero(~np.isfinite(values.reshape(len(values), -1)).all(axis=1))
    where = ", ".join(f"{name} = {columns[name][bad[0]]}" for name in evaluator.reads)
    raise DataError(
        f"{evaluator.expression.label!r} is infinite or undefined in {bad.size} row(s), first "
        f"where {where}. Correct those values, mark them as missing, or change the transform."
    )


def _categorical(evaluator: Evaluator, value: Coded) -> Variable:
    seen = dict.fromkeys(observed_levels(value.values))
    declared = value.values.categories.tolist() if value.levels is None else value.levels
    if isinstance(declared, str) or not _are_distinct(declared):
        raise FormulaError(f"In {evaluator.expression.text}, levels= must list different values.")
    levels = tuple(level for level in declared if level in seen)
    unused = tuple(level for level in declared if level not in seen)
    return Variable(evaluator, ("",), levels or tuple(declared), unused, value.contrasts)


def _are_distinct(levels: Sequence[Any]) -> bool:
    try:
        return 0 < len(set(levels)) == len(levels)
    except TypeError:
        return False
