"""The left side of a formula, read from training rows or new ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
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
from gpreg.design.factors import Variable, check_finite, observed_rows, single_column
from gpreg.errors import DataError
from gpreg.families import Response
from gpreg.formula.expression import Expression
from gpreg.formula.spec import ResponseSpec

Varying = dict[str, dict[str, int]]  # by term: the label of each of its curves, and its column


class LeftSide:
    """Encodes the response and the extra columns that its family takes, and has it check them."""

    def __init__(
        self, spec: ResponseSpec, names: Collection[str], context: Mapping[str, Any]
    ) -> None:
        self.spec, self.family = spec, spec.family
        self.variable = Variable(Evaluator(spec.expression, names, context))
        self.reads = self.variable.evaluator.reads  # the columns of the response itself
        self.extra_reads: tuple[str, ...] = ()
        self.context = dict(self.variable.evaluator.context)  # all that it takes from the caller's
        self._extras: dict[str, Variable | float] = {}
        for name, given in zip(self.family.extras, spec.extras, strict=False):
            if not isinstance(given, Expression):
                self._extras[name] = given
            elif given.column in names or given.text not in context:
                evaluator = Evaluator(given, names, context)
                self._extras[name] = Variable(evaluator)
                if self.family.extras[name].outcome:
                    self.reads = tuple(dict.fromkeys(self.reads + evaluator.reads))
                else:
                    self.extra_reads += evaluator.reads
                self.context |= evaluator.context
            elif isinstance(context[given.text], Real):
                self._extras[name] = self.context[given.text] = float(context[given.text])
            else:
                raise DataError(
                    f"The {name} of {self.family.name}() must be a column or one number."
                )

    @property
    def outcomes(self) -> set[str]:
        """The columns each of which alone gives a part of what was observed."""
        parts = [x for name, x in self._extras.items() if self.family.extras[name].outcome]
        reads = (x.evaluator.reads for x in [self.variable, *parts] if isinstance(x, Variable))
        return {each[0] for each in reads if len(each) == 1}

    def blank(self, columns: Columns, weights: Floats) -> Response:
        """All but the values. An extra whose columns are absent takes its default."""
        spec, n, extras = self.spec, weights.size, {}
        for name, (absent, checked, *_) in self.family.extras.items():
            extras[name], source = np.full(n, absent), self._extras.get(name)
            if isinstance(source, Real):
                extras[name] = checked(np.full(n, float(source)), "the formula")
            elif isinstance(source, Variable) and set(source.evaluator.reads) <= columns.keys():
                extras[name] = checked(self._evaluate(source, columns), repr(source.label))
        levels = self.variable.levels or self.family.declared_levels(dict(spec.options))
        values = np.full(n, np.nan)
        parts = self.variable.label, self.family, spec.link, values, weights, levels, extras
        return Response(*parts, spec.modelled, options=dict(spec.options))

    def encode(self, columns: Columns, weights: Floats) -> Response:
        values = self._evaluate(self.variable, columns)
        return self.family.checked(replace(self.blank(columns, weights), values=values))

    def _evaluate(self, variable: Variable, columns: Columns) -> Floats:
        column = columns.get(variable.evaluator.expression.column or "")
        if self.family.timed and isinstance(column, pd.Categorical) and _holds_words(column):
            raise DataError(
                f"{variable.label!r} holds categories. For an event, write a comparison such as "
                f"{variable.evaluator.expression.text} == {observed_levels(column)[-1]!r}."
            )
        if not self.family.open_ends:
            return variable.evaluate(columns)[:, 0]
        own, observed = observed_rows(variable.evaluator, columns)
        values = np.full(observed.size, np.nan)
        if observed.any():
            column = single_column(variable.evaluator(own), variable.evaluator, "a bound")
            values[observed] = to_numbers(column, variable.label)
        return values

    def with_true_gaps(self, columns: Columns, weights: Floats) -> Columns:
        """For choosing rows. A row with one open end has its response, and one with two has not."""
        if not self.family.open_ends:
            return columns
        return {**columns, **dict.fromkeys(self.reads, self.encode(columns, weights).values)}

    def learn(self, columns: Columns, weights: Floats) -> Response:
        """Encode the training rows, which settle any levels."""
        evaluator, name, text = (
            self.variable.evaluator,
            self.variable.label,
            self.spec.expression.text,
        )
        if self.family.open_ends:
            self.family.check_training(response := self.encode(columns, weights), text)
            return response
        value = evaluator(columns)
        value = value.values if isinstance(value, Coded) else value
        column = single_column(value, evaluator, "a response")
        if isinstance(column, np.ndarray):
            check_finite(column, evaluator, columns)
        if self.family.categorical:
            levels = self.family.find_levels(to_factor(column), name, text, dict(self.spec.options))
            self.variable = replace(self.variable, levels=levels)
        elif isinstance(column, pd.Categorical) and not _spells_numbers(column):
            raise DataError(
                f"The response {name!r} holds categories, such as {observed_levels(column)[0]!r}. "
                f"Write binary({text}) for two of them, ordinal({text}) for ordered ones, or "
                f"nominal({text})."
            )
        values = self.variable.to_array(column, columns)[:, 0]
        response = self.family.checked(replace(self.blank(columns, weights), values=values))
        if not response.extras and is_constant(response.values):
            raise DataError(
                f"The response {name!r} is constant: it is {column[0]} in every row used."
            )
        self.family.check_training(response, text)
        return response


def find_varying(
    spec: ResponseSpec,
    linear_terms: Mapping[str, Sequence[int]],
    coefficients: Sequence[str],
    imputed: Collection[str],
) -> Varying:
    """The linear columns whose effects vary over follow-up."""
    varying = {}
    for label, by in spec.varying:
        for name in set(by.names).intersection(imputed):
            raise DataError(
                f"{label} varies over follow-up, and cannot do so with {name!r} imputed. Fill in "
                'its missing values, or pass missing="drop".'
            )
        if by.label not in linear_terms:
            raise DataError(f"In {label}, {by.label!r} is constant, or collinear with other terms.")
        columns = linear_terms[by.label]
        varying[label] = {label + coefficients[j].removeprefix(by.label): j for j in columns}
    return varying


def read_weights(column: Column, name: str) -> Floats:
    weights = to_numbers(column, name)
    if (bad := (weights < 0) | np.isinf(weights)).any():
        raise DataError(
            f"The weights {name!r} must be finite and not negative, but hold {weights[bad][0]}."
        )
    return weights


def _holds_words(column: pd.Categorical) -> bool:
    return bool(observed_levels(column)) and not (is_boolean(column) or looks_numeric(column))


def _spells_numbers(column: pd.Categorical) -> bool:
    is_text = column.categories.dtype.kind not in "iuf" and not is_boolean(column)
    return is_text and not column.ordered and looks_numeric(column)
