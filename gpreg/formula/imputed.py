"""`mi()`: it stands for its column, and its options say how that column is imputed."""

import ast
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from numbers import Real
from typing import Any

from gpreg.errors import FormulaError, suggest
from gpreg.formula.expression import Expression, called_name
from gpreg.formula.groups import read_group
from gpreg.formula.options import CONSTANTS, read_options, read_pattern
from gpreg.formula.spec import Atom, ImputedSpec

_OPTIONS = tuple(field.name for field in fields(ImputedSpec))[1:]
_MECHANISMS = ("mar", "mnar")


class MarkRemover(ast.NodeTransformer):
    """Replaces each `mi(x, ...)` in a tree by `x`, and notes its options in `found`."""

    def __init__(self, context: Mapping[str, Any], found: list[ImputedSpec]) -> None:
        self.context = context
        self.found = found

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if called_name(node) != "mi":
            return self.generic_visit(node)
        column: Atom
        match node.args:
            case [ast.Name(name)] if name != ".":
                column = Expression.of_column(name)
            case [ast.Call(ast.Name("cols")) as call]:
                column = read_pattern(call, self.context)
            case _:
                raise FormulaError(
                    f"mi() takes one column, and any options by name, unlike {ast.unparse(node)}. "
                    "Put a transform outside it, as in log(mi(x))."
                )
        options: dict[str, Any] = {}
        for keyword in node.keywords:
            match keyword.arg, keyword.value:
                case "group", value if ast.unparse(value) != "None":
                    options["group"] = read_group(value, "mi()")
                case "lower" | "upper" as side, ast.Name(name) if self._is_column(name):
                    options[side] = Expression.of_column(name)
                case _:
                    options |= read_options(
                        ast.Call(node.func, [], [keyword]), _OPTIONS, self.context
                    )
        self.found.append(ImputedSpec(column, **options))
        return node.args[0]

    def _is_column(self, name: str) -> bool:
        return name not in self.context and name not in CONSTANTS


def merge_marks(marks: Iterable[ImputedSpec]) -> tuple[ImputedSpec, ...]:
    """One checked specification for each column, with the options of all its mentions."""
    merged: dict[Atom, ImputedSpec] = {}
    for mark in marks:
        _check_types(mark)
        known = merged.get(mark.column, mark)
        given = {key: value for key in _OPTIONS if (value := getattr(mark, key)) is not None}
        for key, value in given.items():
            if getattr(known, key) not in (None, value):
                raise FormulaError(
                    f"{mark.label} has conflicting options: {key}={getattr(known, key)!r} and "
                    f"{key}={value!r}. A column is imputed in one way, so give its options once."
                )
        merged[mark.column] = replace(known, **given)
    for mark in merged.values():
        if mark.slope is not None and mark.mechanism != "mnar":
            raise FormulaError(f'In {mark.label}, slope= needs mechanism="mnar".')
    return tuple(merged.values())


def is_number(value: Any) -> bool:
    """Whether an option's value is a finite number."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_types(mark: ImputedSpec) -> None:
    if mark.mechanism is not None and str(mark.mechanism) not in _MECHANISMS:
        hint = suggest(str(mark.mechanism).lower(), _MECHANISMS)
        raise FormulaError(f"{mark.label} has no mechanism {mark.mechanism!r}. {hint}")
    if mark.slope is not None and not is_number(mark.slope):
        raise FormulaError(f"In {mark.label}, slope= must be a number, not {mark.slope!r}.")
    if mark.given is not None and not (isinstance(mark.given, str) and mark.given.strip()):
        raise FormulaError(f'In {mark.label}, given= must be text such as "z + log(w)" or "1".')
    for bound in (mark.lower, mark.upper):
        if hasattr(bound, "__len__") and not isinstance(bound, str):
            raise FormulaError(f"In {mark.label}, a bound must be one value, not {bound!r}.")
