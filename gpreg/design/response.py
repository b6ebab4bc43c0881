"""The response as numbers or category codes, and the weights of its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.aliasing import is_constant
from gpreg.design.columns import (
    Column,
    Columns,
    is_boolean,
    looks_numeric,
    observed_levels,
    to_factor,
    to_numbers,
)
from gpreg.design.evaluator import Evaluator
from gpreg.design.factors import Factor, check_finite, single_column
from gpreg.design.transforms import Coded
from gpreg.errors import DataError, suggest, warn
from gpreg.formula.spec import ResponseSpec

_MAX_IMPLIED_LEVELS = 50


def learn_response(
    spec: ResponseSpec, evaluator: Evaluator, columns: Columns
) -> tuple[Factor, Floats]:
    """How to encode the response, and its training values."""
    value = evaluator(columns)
    column = (
        value.values if isinstance(value, Coded) else single_column(value, evaluator, "a response")
    )
    if isinstance(column, np.ndarray):
        check_finite(column, evaluator, columns)
    factor = Factor(evaluator, levels=_LEVEL_FINDERS[spec.family](spec, column))
    values = factor.to_array(column, columns)[:, 0]
    if is_constant(values):
        raise _constant(spec, column)
    if not factor.levels and np.all((values == 0) | (values == 1)):
        warn(
            f"The response {factor.label!r} holds only 0 and 1, but is modelled as Gaussian. "
            f"For probabilities, write binary({spec.expression.text}).",
        )
    return factor, values


def levels_without_data(spec: ResponseSpec) -> tuple[Any, ...]:
    return (0, 1) if spec.family == "binary" else spec.levels or ()


def read_weights(column: Column, name: str) -> Floats:
    weights = to_numbers(column, name)
    if (bad := (weights < 0) | np.isinf(weights)).any():
        raise DataError(
            f"The weights {name!r} must be finite and not negative, but hold {weights[bad][0]}."
        )
    return weights


def _no_levels(spec: ResponseSpec, column: Column) -> tuple[Any, ...]:
    if isinstance(column, pd.Categorical):
        spelt = column.categories.dtype.kind not in "iuf" and looks_numeric(column)
        if is_boolean(column) or column.ordered or not spelt:
            text = spec.expression.text
            raise DataError(
                f"The response {spec.expression.label!r} holds categories, such as "
                f"{observed_levels(column)[0]!r}. Write binary({text}) for two of them, or "
                f"ordinal({text}) for ordered ones."
            )
    return ()


def _binary_levels(spec: ResponseSpec, column: Column) -> tuple[Any, ...]:
    name, levels = spec.expression.label, observed_levels(to_factor(column))
    if len(levels) == 1:
        raise _constant(spec, column)
    if len(levels) > 2:
        text = spec.expression.text
        raise DataError(
            f"binary() needs two values, but {name!r} has {len(levels)}, such as {levels[:5]}. "
            f"Write ordinal({text}), or a comparison such as binary({text} == {levels[-1]!r})."
        )
    if spec.event is not None and spec.event not in levels:
        hint = suggest(spec.event, map(str, levels))
        raise DataError(f"The event {spec.event!r} is not a value of {name!r}. {hint}")
    return tuple(reversed(levels) if spec.event == levels[0] else levels)


def _ordinal_levels(spec: ResponseSpec, column: Column) -> tuple[Any, ...]:
    if spec.levels is not None:
        return spec.levels
    name, factor = spec.expression.label, to_factor(column)
    levels = factor.categories.tolist()
    if factor.ordered:
        return tuple(levels)
    if factor.categories.dtype.kind not in "biuf":
        raise DataError(
            f"The values of {name!r} have no order. List them from lowest to highest, as in "
            f"ordinal({spec.expression.text}, levels={levels[:12]}), or use an ordered categorical."
        )
    if len(levels) > _MAX_IMPLIED_LEVELS:
        raise DataError(
            f"{name!r} has {len(levels)} different values, which looks continuous. Leave out "
            "ordinal(), or confirm the categories with levels=."
        )
    return tuple(sorted(levels))


_LEVEL_FINDERS: dict[str, Callable[[ResponseSpec, Column], tuple[Any, ...]]] = {
    "gaussian": _no_levels,
    "binary": _binary_levels,
    "ordinal": _ordinal_levels,
}


def _constant(spec: ResponseSpec, column: Column) -> DataError:
    return DataError(
        f"The response {spec.expression.label!r} is constant: it is {column[0]} in every row used."
    )
