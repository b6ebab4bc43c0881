"""The keyword options of `gp()` and of the response wrappers."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from gpreg.errors import FormulaError, suggest
from gpreg.formula.expression import called_name
from gpreg.formula.spec import Wildcard

CONSTANTS = {"pi": math.pi, "np.pi": math.pi, "np.e": math.e}
ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def read_options(
    call: ast.Call, valid: Collection[str], context: Mapping[str, Any]
) -> dict[str, Any]:
    """The values of a call's keywords. An option set to None is left out."""
    options = {}
    for keyword in call.keywords:
        name = str(keyword.arg)
        if name not in valid:
            hint = suggest(name, valid) if valid else "It takes none."
            raise FormulaError(f"{called_name(call)}() has no option {name!r}. {hint}")
        if (value := read_constant(keyword.value, context)) is not None:
            options[name] = value
    return options


def read_name(options: Mapping[str, Any], default: str) -> str:
    """A term's label."""
    name = default if options.get("name") is None else options["name"]
    if not isinstance(name, str) or not name.strip():
        raise FormulaError(f"In {default}, name= must be text, not {name!r}.")
    return name


def read_pattern(call: ast.Call, context: Mapping[str, Any]) -> Wildcard:
    """A call of `cols()`."""
    read_options(call, (), context)
    pattern = read_constant(call.args[0], context) if len(call.args) == 1 else None
    if not isinstance(pattern, str):
        raise FormulaError('cols() takes one argument, a pattern in quotes such as cols("x_*").')
    return Wildcard(pattern)


def read_grid(given: Any, where: str) -> tuple[float, ...] | None:
    """The points at which a curve is known."""
    if given is None:
        return None
    try:
        grid = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        grid = np.empty(())
    if grid.ndim != 1 or not np.isfinite(grid).all():
        raise FormulaError(f"In {where}, grid= must list a finite number for each column.")
    if not ((np.diff(grid) > 0).all() or (np.diff(grid) < 0).all()):
        raise FormulaError(f"In {where}, grid= must be in order, with no point repeated.")
    return tuple(grid.tolist())


def read_constant(node: ast.expr, context: Mapping[str, Any]) -> Any:
    """A literal, a list, a constant from `context`, or arithmetic on numbers."""
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return tuple(read_constant(item, context) for item in items)
        case ast.Name(name) if name in context:
            value = context[name]
            return value.item() if isinstance(value, np.generic) else value
        case ast.Name(name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.Name(name):
            raise FormulaError(
                f"{name!r} is not a constant in context=. If it is text, write it in quotes."
            )
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as value)):
            return -value
        case ast.UnaryOp(op, operand) if type(op) in ARITHMETIC:
            return _calculate(node, op, [read_constant(operand, context)])
        case ast.BinOp(left, op, right):
            return _calculate(node, op, [read_constant(side, context) for side in (left, right)])
    raise FormulaError(
        f"An option must be a constant, and {ast.unparse(node)} is not. "
        "Compute it first and pass it in context=."
    )


def _calculate(node: ast.expr, op: ast.AST, operands: list[Any]) -> float:
    try:
        return float(ARITHMETIC[type(op)](*map(float, operands)))
    except (ArithmeticError, TypeError, ValueError):
        raise FormulaError(f"{ast.unparse(node)} is not a number.") from None
