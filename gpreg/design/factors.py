"""Factors: expressions turned into numbers in the same way for training rows and for new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.columns import (
    Column,
    Columns,
    is_factor,
    is_missing,
    observed_levels,
    to_codes,
    to_numbers,
)
from gpreg.design.evaluator import Evaluator
from gpreg.design.transforms import Basis, Coded, make_contrasts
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
class Factor:
    """An expression with its training state. Categorical when it has `levels`."""

    evaluator: Evaluator
    suffixes: tuple[str, ...] = ("",)  # what each numeric column adds to the name
    levels: tuple[Any, ...] = ()
    unused_levels: tuple[Any, ...] = ()
    contrasts: Any = None

    @property
    def label(self) -> str:
        return self.evaluator.expression.label

    def evaluate(self, columns: Columns) -> Floats:
        """An (n, k) array of numbers, or (n, 1) of level codes; NaN where a column has a gap."""
        own = {name: columns[name] for name in self.evaluator.reads}
        gaps = reduce(np.logical_or, map(is_missing, own.values()))
        if gaps.size and not gaps.any():
            return self.to_array(self.evaluator(own), own)
        values = np.full((gaps.size, len(self.suffixes)), np.nan)
        if not gaps.all():
            complete = {name: column[~gaps] for name, column in own.items()}
            values[~gaps] = self.to_array(self.evaluator(complete), complete)
        return values

    def to_array(self, value: Column | Basis | Coded, columns: Columns) -> Floats:
        """The evaluator's value on `columns`, which have no gaps, as finite numbers."""
        column = value.values if isinstance(value, Basis | Coded) else value
        if self.levels:
            array = to_codes(column, self.levels, self.label)
        else:
            array = to_numbers(column, self.label)
        check_finite(array, self.evaluator, columns)
        return array.reshape(len(array), -1)

    def coding(self, *, reduced: bool) -> Coding:
        """Contrasts, one fewer than the levels; or, when not `reduced`, an indicator for each."""
        if not reduced or len(self.levels) == 1:  # a lone level is named, then found aliased
            return Coding(np.eye(len(self.levels)), tuple(f"[{level}]" for level in self.levels))
        contrasts, levels = self.contrasts or make_contrasts("Treatment"), list(self.levels)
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


def learn_factor(evaluator: Evaluator, columns: Columns) -> tuple[Factor, Floats]:
    """A linear factor, numeric or categorical as its training values are, and those values."""
    value = evaluator(columns)
    if isinstance(value, Basis):
        factor = Factor(evaluator, tuple(f"[{field}]" for field in value.fields))
    elif isinstance(value, Coded):
        factor = _categorical(evaluator, value)
    elif isinstance(value, pd.Categorical) and is_factor(value):
        factor = _categorical(evaluator, Coded(value))
    else:
        factor = Factor(evaluator)
    return factor, factor.to_array(value, columns)


def learn_number(evaluator: Evaluator, columns: Columns, role: str) -> tuple[Factor, Floats]:
    """A factor that must be one number for each row, and its training values."""
    factor = Factor(evaluator)
    column = single_column(evaluator(columns), evaluator, role)
    return factor, factor.to_array(column, columns)


def single_column(value: Column | Basis | Coded, evaluator: Evaluator, role: str) -> Column:
    if isinstance(value, Basis | Coded):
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


def _categorical(evaluator: Evaluator, value: Coded) -> Factor:
    seen = dict.fromkeys(observed_levels(value.values))
    declared = value.values.categories.tolist() if value.levels is None else value.levels
    if isinstance(declared, str) or not _are_distinct(declared):
        raise FormulaError(f"In {evaluator.expression.text}, levels= must list different values.")
    levels = tuple(level for level in declared if level in seen)
    unused = tuple(level for level in declared if level not in seen)
    return Factor(evaluator, ("",), levels or tuple(declared), unused, value.contrasts)


def _are_distinct(levels: Sequence[Any]) -> bool:
    try:
        return 0 < len(set(levels)) == len(levels)
    except TypeError:
        return False
