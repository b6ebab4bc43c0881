"""The response as numbers or category codes, and the weights of its rows."""

from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.aliasing import is_constant
from gpreg.design.data.columns import (
    Column,
    Columns,
    is_boolean,
    looks_numeric,
    observed_levels,
    to_factor,
    to_numbers,
)
from gpreg.design.expressions.evaluator import Evaluator
from gpreg.design.expressions.transforms import Coded
from gpreg.design.factors import Variable, check_finite, single_column
from gpreg.errors import DataError, suggest, warn
from gpreg.formula.expression import Expression
from gpreg.formula.spec import ResponseSpec

_MAX_IMPLIED_LEVELS = 50


def learn_response(
    spec: ResponseSpec, evaluator: Evaluator, columns: Columns, trials: Floats | None
) -> tuple[Variable, Floats]:
    """How to encode the response, and its training values."""
    value = evaluator(columns)
    column = (
        value.values if isinstance(value, Coded) else single_column(value, evaluator, "a response")
    )
    if isinstance(column, np.ndarray):
        check_finite(column, evaluator, columns)
    factor = Variable(evaluator, levels=_LEVEL_FINDERS.get(spec.family, _no_levels)(spec, column))
    values = factor.to_array(column, columns)[:, 0]
    values = checked_values(spec, values, trials)
    if trials is not None:
        if not values.any() or np.array_equal(values, trials):
            outcome = "success" if values.any() else "failure"
            raise DataError(
                f"The response {factor.label!r} is constant: every trial is a {outcome}."
            )
    elif is_constant(values):
        raise _constant(spec, column)
    if spec.family == "gaussian" and np.all((values == 0) | (values == 1)):
        warn(
            f"The response {factor.label!r} holds only 0 and 1, but is modelled as Gaussian. "
            f"For probabilities, write binary({spec.expression.text}).",
        )
    return factor, values


def checked_values(spec: ResponseSpec, values: Floats, trials: Floats | None) -> Floats:
    """Refuse a value that the family cannot produce, and rid counts of rounding. Gaps pass."""
    name, family = spec.expression.label, spec.family
    if family in ("poisson", "negbin"):
        advice = "For a rate, give the count and add offset(log(exposure)) to the right side."
        values = _counts(values, f"{family}() needs counts, but {name!r}", advice)
    elif family == "gamma" and (bad := values[values <= 0]).size:
        raise DataError(
            f"gamma() needs positive values, but {name!r} holds {bad[0]:.15g}. Correct the "
            f"{bad.size} such row(s), or choose another response."
        )
    elif trials is not None:
        advice = "For a proportion p, write binomial(round(p * n), n)."
        values = _counts(values, f"binomial() needs counts of successes, but {name!r}", advice)
        if (rows := np.flatnonzero(values > trials)).size:
            raise DataError(
                f"{name!r} exceeds the trials in {rows.size} row(s), first with "
                f"{values[rows[0]]:.15g} of {trials[rows[0]]:.15g}. The second argument of "
                "binomial() counts successes and failures together."
            )
    return values


def _counts(values: Floats, subject: str, advice: str) -> Floats:
    fractions = np.abs(values - values.round()) > 1e-9 * np.maximum(values, 1)
    if (bad := values[(values < 0) | fractions]).size:
        raise DataError(
            f"{subject} holds {bad[0]:.15g}, which is not a whole number of at least 0. {advice}"
        )
    return values.round()


class Trials:
    """The second argument of binomial(): a number, or an expression in the data."""

    def __init__(
        self, given: Expression | float, names: Collection[str], context: Mapping[str, Any]
    ) -> None:
        if isinstance(given, Expression) and given.column not in names:
            given = context.get(given.text, given)
        self._source: Variable | float
        if isinstance(given, Expression):
            self._source = Variable(Evaluator(given, names, context))
        elif isinstance(given, Real):
            self._source = float(given)
        else:
            raise DataError("The trials of binomial() must be a column of the data or one number.")
        self.reads = self._source.evaluator.reads if isinstance(self._source, Variable) else ()

    def evaluate(self, columns: Columns, n: int) -> Floats:
        """NaN where a column has a gap."""
        source = self._source
        if isinstance(source, Variable):
            name, trials = repr(source.label), source.evaluate(columns)[:, 0]
        else:
            name, trials = "the formula", np.full(n, source)
        return _counts(trials, f"binomial() needs numbers of trials, but {name}", "Correct it.")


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
    "binary": _binary_levels,
    "ordinal": _ordinal_levels,
}


def _constant(spec: ResponseSpec, column: Column) -> DataError:
    return DataError(
        f"The response {spec.expression.label!r} is constant: it is {column[0]} in every row used."
    )
