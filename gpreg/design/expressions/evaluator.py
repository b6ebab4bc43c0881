"""Interpret an expression's tree on data columns, with known transforms and `context` only."""

from __future__ import annotations

import ast
import copy
import operator
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Mask
from gpreg.design.data.columns import Column, Columns, clean, from_flags, to_factor, to_numbers
from gpreg.design.data.integers import from_integers, is_long
from gpreg.design.expressions import transforms
from gpreg.design.expressions.matching import is_among
from gpreg.design.expressions.transforms import Coded, Spline, State
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.formula.expression import Expression
from gpreg.formula.grammar import whole_number
from gpreg.formula.options import ARITHMETIC, CONSTANTS
from gpreg.formula.other_packages import translation
from gpreg.formula.reader import KEYWORDS

# In the context of a fit saved in format 1, whose expressions keep their labels and their meaning:
# booleans are numbers, matching converts no types, and cc() joins the two ends of the data.
FORMAT_1 = "`format 1`"
# Likewise for one saved in format 3 or before, whose imputed values may lie between those seen.
FORMAT_3 = "`format 3`"
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_COLUMN_TYPES = (np.ndarray, pd.Categorical, pd.DatetimeIndex, pd.TimedeltaIndex)
_SUMMARIES = {"mean", "median", "std", "sd", "var", "min", "max", "sum"}
_USE_CENTER = "Use center(x) or scale(x), which keep their training values for new data."


def data_names(
    expression: Expression, available: Collection[str], context: Mapping[str, Any]
) -> tuple[str, ...]:
    """The names in an expression that must be columns. A column hides a constant of its name."""
    if expression.column is not None:
        return expression.names
    for name in expression.functions:
        if callable(context.get(name)) or name in transforms.FUNCTIONS:
            continue
        if name.rpartition(".")[2] in _SUMMARIES:
            raise FormulaError(
                f"In {expression.text}, {name}() would change with the rows given. {_USE_CENTER}"
            )
        known = [*KEYWORDS, *context, *sorted(transforms.FUNCTIONS, key=len)]
        nearest = f"{suggest(name, known)} Pass your own functions in context=."
        hint = translation(name, KEYWORDS) or nearest
        raise FormulaError(f"In {expression.text}, there is no function {name!r}. {hint}")
    names = tuple(
        name
        for name in expression.names
        if name in available
        or not (name in context or name in CONSTANTS or name in transforms.CONTRASTS)
    )
    if not names:
        raise FormulaError(f"{expression.text} uses no column of the data.")
    return names


class Evaluator:
    """An expression, with what its transforms learnt from the first rows that it was given."""

    def __init__(
        self, expression: Expression, available: Collection[str], context: Mapping[str, Any]
    ) -> None:
        self.expression = expression
        self.reads = data_names(expression, available, context)
        used = (*expression.names, *expression.functions, FORMAT_1, FORMAT_3) if context else ()
        self.context = {name: context[name] for name in used if name in context}
        self._states: dict[ast.Call, State] = {}
        self._undefined: Mask | None = None  # in an attempt, the rows that have no value

    @property
    def of_format_1(self) -> bool:
        return FORMAT_1 in self.context

    @property
    def mentions_text(self) -> bool:
        nodes = ast.walk(self.expression.tree)
        return any(isinstance(n, ast.Constant) and isinstance(n.value, str) for n in nodes)

    def part(self, node: ast.expr) -> Evaluator:
        """The evaluator of a subtree, with the same training state."""
        part = copy.copy(self)
        part.expression = Expression.of_tree(node)
        part.reads = tuple(name for name in part.expression.names if name in self.reads)
        return part

    def constant(self, node: ast.expr) -> float:
        """The value of a subtree that reads no column. A TypeError if it is not a number."""
        with np.errstate(all="ignore"):
            return float(self._numbers(node, {}))

    def state(self, call: ast.Call) -> State:
        """What a transform has learnt."""
        return self._states[call]

    def attempt(self, columns: Columns) -> tuple[Any, Mask]:
        """The value on made-up rows, with no warnings, and the rows in which it means nothing."""
        lenient = copy.copy(self)
        lenient._undefined = undefined = np.zeros(len(columns[self.reads[0]]), dtype=bool)
        return lenient(columns), undefined

    def __call__(self, columns: Columns) -> Column | Spline | Coded:
        """The value on rows that have no gaps."""
        if (name := self.expression.column) is not None:
            return columns[name]
        text = self.expression.text
        try:
            with np.errstate(all="ignore"):
                value = self._value(self.expression.tree, columns)
        except (DataError, FormulaError):
            raise
        except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
            raise FormulaError(f"Cannot compute {text}: {error}") from error
        if isinstance(value, np.ndarray) and value.dtype == bool:
            value = from_flags(value)
        values = value.values if isinstance(value, Spline | Coded) else value
        if not isinstance(values, _COLUMN_TYPES) or len(values) != len(columns[self.reads[0]]):
            raise FormulaError(f"{text} does not give one value for each row.")
        return value  # type: ignore[no-any-return]

    def _value(self, node: ast.expr, columns: Columns) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                if name in self.reads:
                    return columns[name]
                if name in self.context:
                    return self.context[name]
                return CONSTANTS[name] if name in CONSTANTS else transforms.make_contrasts(name)
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item, columns) for item in items]
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._truth(operand, columns)
            case ast.UnaryOp() if (whole := whole_number(node)) is not None:
                return whole
            case ast.UnaryOp(op, operand):
                return ARITHMETIC[type(op)](self._numbers(operand, columns))
            case ast.BinOp(left, op, right):
                return self._arithmetic(left, op, right, columns)
            case ast.BoolOp(op, operands):
                combine = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(combine, (self._truth(item, columns) for item in operands))
            case ast.Compare(left, ops, rights):
                pairs = zip([left, *rights], ops, rights, strict=False)
                return reduce(operator.and_, (self._compare(*pair, columns) for pair in pairs))
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        return self._call(node.func.id, node, columns)

    def _arithmetic(
        self, left: ast.expr, op: ast.operator, right: ast.expr, columns: Columns
    ) -> Any:
        a, b = self._value(left, columns), self._value(right, columns)
        apply = ARITHMETIC[type(op)]
        divides = isinstance(op, ast.Mod | ast.FloorDiv) and isinstance(b, Real)
        if divides and is_long(a) and b and b % 1 == 0:  # some digits of a code
            return from_integers([apply(code, int(b)) for code in a.categories.tolist()], a.codes)
        return apply(self._as_numbers(a, left), self._as_numbers(b, right))

    def _numbers(self, node: ast.expr, columns: Columns) -> Any:
        """A node's value in float64, so that no integer overflows."""
        return self._as_numbers(self._value(node, columns), node)

    def _as_numbers(self, value: Any, node: ast.expr) -> Any:
        if isinstance(value, int | float | np.number | np.bool_):
            return np.float64(value)
        if isinstance(value, _COLUMN_TYPES) and self._reads_data(node):
            return to_numbers(value, ast.unparse(node)).astype(np.float64, copy=False)
        raise TypeError(f"{ast.unparse(node)} is neither a number nor a numeric column of the data")

    def _reads_data(self, node: ast.expr) -> bool:
        return any(isinstance(n, ast.Name) and n.id in self.reads for n in ast.walk(node))

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, columns: Columns) -> Any:
        a, b = self._value(left, columns), self._value(right, columns)
        if isinstance(op, ast.In | ast.NotIn):
            return self._is_among(a, left, b, right) != isinstance(op, ast.NotIn)
        if isinstance(op, ast.Eq | ast.NotEq) and not self.of_format_1:
            for column, node, constant in ((a, left, b), (b, right, a)):
                if _is_level(constant, column):
                    return is_among(column, constant, ast.unparse(node)) == isinstance(op, ast.Eq)
        compare = _COMPARISONS[type(op)]
        if isinstance(a, pd.Categorical) and isinstance(b, pd.Categorical):
            return compare(a, b) if a.ordered else compare(np.asarray(a), np.asarray(b))
        labelled = [isinstance(side, _COLUMN_TYPES[1:]) for side in (a, b)]
        is_label = [not isinstance(side, (int, float, np.number, np.ndarray)) for side in (a, b)]
        if any(labelled) and all(is_label):  # a factor or a date against text, say
            return np.asarray(compare(a, b))
        a, b = self._as_numbers(a, left), self._as_numbers(b, right)
        self._require_defined(np.isnan(a) | np.isnan(b))
        return compare(a, b)

    def _truth(self, node: ast.expr, columns: Columns) -> Any:
        numbers = self._numbers(node, columns)
        if not self.of_format_1:
            self._require_defined(np.isnan(numbers))
        return numbers != 0

    def _require_defined(self, undefined: Any) -> None:
        """NaN would otherwise pass as True or False."""
        if self._undefined is not None:
            self._undefined |= undefined
        elif count := np.count_nonzero(undefined):
            raise DataError(f"{self.expression.text} is undefined in {count} row(s).")

    def _is_among(self, a: Any, left: ast.expr, b: Any, right: ast.expr) -> Any:
        if self.of_format_1:
            return pd.Series(a).isin(b).to_numpy()
        if self._reads_data(right):
            raise FormulaError(
                f"In {self.expression.text}, the right side of %in% would change with the rows "
                "given. List its values, or pass them in context=."
            )
        column = a.values if isinstance(a, Coded) else a
        if not isinstance(column, _COLUMN_TYPES[1:]):
            column = clean(pd.Series(column), ast.unparse(left))
        return is_among(column, b, ast.unparse(left))

    def _call(self, name: str, call: ast.Call, columns: Columns) -> Any:
        own = callable(self.context.get(name))
        read = self._numbers if name in transforms.ELEMENTWISE and not own else self._value
        arguments = [read(argument, columns) for argument in call.args]
        options = {str(keyword.arg): read(keyword.value, columns) for keyword in call.keywords}
        if own:
            return self._call_own(name, call, arguments, options, columns)
        if name == "ifelse" and call.args and not self.of_format_1:
            self._require_defined(np.isnan(arguments[0]))
        if name in transforms.ELEMENTWISE:
            return transforms.ELEMENTWISE[name](*arguments, **options)
        if name in transforms.CONTRASTS:
            return transforms.make_contrasts(name, *arguments, **options)
        if name == "c":
            return arguments
        if not arguments or (name == "I" and len(arguments) + len(options) > 1):
            raise TypeError(f"{name}() needs one column")
        first, *rest = arguments
        if name == "I":
            return first
        if any(map(self._reads_data, [*call.args[1:], *(key.value for key in call.keywords)])):
            raise TypeError(f"{name}() takes one column, and constants for its options")
        if name in transforms.FACTOR_MAKERS:
            flags = isinstance(first, np.ndarray) and first.dtype == bool
            return Coded(from_flags(first) if flags else to_factor(first), *rest, **options)
        if name in transforms.CALENDAR:
            if rest or options or not isinstance(first, pd.DatetimeIndex):
                raise TypeError(f"{name}() takes one column of dates; see pandas.to_datetime")
            return np.asarray(getattr(first, transforms.CALENDAR[name]), dtype=np.float64)
        if name == "cc":
            options = transforms.with_period_in_days(first, options)
        x = self._as_numbers(first, call.args[0])
        state, finite = self._states.setdefault(call, {}), np.isfinite(x)
        if self._undefined is not None:
            self._undefined |= ~finite
            x = np.where(finite, x, x[finite.argmax()] if finite.any() else 0.0)
        elif not finite.all():  # one bad row would spoil the state, and so every row
            return x
        else:
            transforms.warn_if_extrapolating(name, state, x)
        if name == "cc" and self.of_format_1:
            options["period"] = "range"
        return transforms.STATEFUL[name](state, x, *rest, **options)

    def _call_own(
        self,
        name: str,
        call: ast.Call,
        arguments: list[Any],
        options: dict[str, Any],
        columns: Columns,
    ) -> Any:
        """Call a function from `context` with a Series for each column."""
        nodes = [*call.args, *(keyword.value for keyword in call.keywords)]
        is_column = [self._reads_data(node) for node in nodes]

        def on_rows(rows: slice) -> Any:
            values = [
                _as_series(value[rows]) if column else value
                for value, column in zip([*arguments, *options.values()], is_column, strict=True)
            ]
            keywords = dict(zip(options, values[len(arguments) :], strict=True))
            return self.context[name](*values[: len(arguments)], **keywords)

        result = on_rows(slice(None))
        if not any(is_column):
            return result
        if call not in self._states:
            self._states[call] = {}
            parts = (slice(0, 1), slice(len(columns[self.reads[0]]) // 2, None))
            if np.ndim(result) == 0 or not all(
                _agree(np.asarray(result)[rows], np.asarray(on_rows(rows))) for rows in parts
            ):
                raise FormulaError(
                    f"In {self.expression.text}, {name}() gives a row a value that depends on the "
                    f"other rows, so predictions would too. {_USE_CENTER}"
                )
        if np.ndim(result) == 2:
            values = np.asarray(result, dtype=np.float64)
            return Spline(values, tuple(getattr(result, "columns", range(values.shape[1]))))
        return clean(pd.Series(result), self.expression.text)


def _is_level(constant: Any, column: Any) -> bool:
    """Whether `==` compares a factor with one of its labels, and not with a quantity."""
    if not isinstance(column, pd.Categorical):
        return False
    codes = column.categories.inferred_type == "integer"
    return isinstance(constant, str) or (codes and isinstance(constant, Real))


def _as_series(column: Any) -> pd.Series:
    plain = isinstance(column, pd.Categorical) and not column.ordered
    return pd.Series(np.asarray(column) if plain else column, copy=True)


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape:
        return False
    if a.dtype.kind == "f":
        return bool(np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True))
    return bool(np.all((a == b) | pd.isna(a)))
