"""What a formula's use of a column says about the values it can take."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import Any, NamedTuple

from gpreg._types import Floats
from gpreg.design.expressions.evaluator import Evaluator
from gpreg.design.expressions.transforms import FACTOR_MAKERS
from gpreg.errors import FormulaError
from gpreg.formula.imputed import is_number
from gpreg.formula.options import read_constant

_LOGS = ("log", "log2", "log10")
_LEAST_ARGUMENT = {**dict.fromkeys(_LOGS, 0.0), "sqrt": 0.0, "log1p": -1.0}


class Domain(NamedTuple):
    lower: float = -inf
    upper: float = inf
    logged: bool = False


def is_used_as_factor(name: str, evaluators: Iterable[Evaluator]) -> bool:
    for evaluator in evaluators:
        for node in ast.walk(evaluator.expression.tree):
            match node:
                case ast.Call(ast.Name(maker), [ast.Name(column), *_]) if column == name:
                    if maker in FACTOR_MAKERS:
                        return True
    return False


def evident_domain(name: str, evaluators: Iterable[Evaluator], observed: Floats) -> Domain:
    """The bounds that logs and roots of a x + b put on the column x."""
    lower, upper, logged = Domain()
    for evaluator in evaluators:
        constants = {k: v for k, v in evaluator.context.items() if k not in evaluator.reads}
        for argument, least, is_log in _restrictions(evaluator.expression.tree, constants):
            if name not in evaluator.reads or not (line := _line(argument, name, constants)):
                continue
            slope, shift = line
            if slope == 0 or (slope * observed + shift < least).any():
                continue
            edge = (least - shift) / slope + 0.0  # never -0.0
            lower, upper = (max(lower, edge), upper) if slope > 0 else (lower, min(upper, edge))
            logged |= is_log and edge == 0 and bool(observed.min() > 0)
    return Domain(lower, upper, logged)


def _restrictions(
    node: ast.AST, constants: Mapping[str, Any]
) -> Iterator[tuple[ast.expr, float, bool]]:
    """Each restricted argument, its least value, and whether its log is taken."""
    match node:
        case ast.Call(ast.Name("ifelse")):  # a branch need not be defined everywhere
            return
        case ast.Call(ast.Name(function), [argument, *_]) if function not in constants:
            if (function := function.removeprefix("np.")) in _LEAST_ARGUMENT:
                yield argument, _LEAST_ARGUMENT[function], function in _LOGS
        case ast.BinOp(base, ast.Pow(), power) if (_number(power, constants) or 0) % 1:
            yield base, 0.0, False
    for child in ast.iter_child_nodes(node):
        yield from _restrictions(child, constants)


def _number(node: ast.expr, constants: Mapping[str, Any]) -> float | None:
    try:
        value = read_constant(node, constants)
    except FormulaError:
        return None
    return float(value) if is_number(value) else None


def _line(node: ast.expr, name: str, constants: Mapping[str, Any]) -> tuple[float, float] | None:
    """(a, b) when the node is a x + b."""
    if (number := _number(node, constants)) is not None:
        return 0.0, number
    match node:
        case ast.Name(column) if column == name:
            return 1.0, 0.0
        case ast.Call(ast.Name("I"), [inner]):
            return _line(inner, name, constants)
        case ast.UnaryOp(ast.USub(), inner) if line := _line(inner, name, constants):
            return -line[0], -line[1]
        case ast.BinOp(left, op, right):
            first, second = _line(left, name, constants), _line(right, name, constants)
            if first and second:
                (a, b), (c, d) = first, second
                match op:
                    case ast.Add():
                        return a + c, b + d
                    case ast.Sub():
                        return a - c, b - d
                    case ast.Mult() if a * c == 0:
                        return a * d + b * c, b * d
                    case ast.Div() if c == 0 and d != 0:
                        return a / d, b / d
    return None
