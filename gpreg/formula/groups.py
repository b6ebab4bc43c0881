"""The syntax of groupings: `group=a:b`, and the bar of a random effect."""

import ast
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from gpreg.errors import FormulaError
from gpreg.formula.grammar import read_tree
from gpreg.formula.tokens import Token, join, quote

_COLON = Token("symbol", "//")  # in an expression : makes a range, so another operator stands in


class Bar(NamedTuple):
    """The parts of `(effects | groups)`."""

    effects: Sequence[Token]
    groups: tuple[tuple[str, ...], ...]  # a/b is two groupings: a, and a:b
    correlated: bool


def split_bar(tokens: Sequence[Token]) -> Bar | None:
    """The parts of a summand that is a random effect, or None if it is not one."""
    depths = list(accumulate((t.text == "(") - (t.text == ")") for t in tokens))
    if tokens[0].text != "(" or 0 in depths[:-1]:
        return None
    bars = [i for i, token in enumerate(tokens) if token.text == "|" and depths[i] == 1]
    if not bars:
        return None
    effects, groups = tokens[1 : bars[0]], tokens[bars[-1] + 1 : -1]
    if bars[-1] - bars[0] > 1 or not effects or not groups:
        raise FormulaError(f"A random effect reads (1 + t | g), unlike {join(tokens)}.")
    levels: list[list[Token]] = [[]]
    for token in groups:
        if token.text == "/":
            levels.append([])
        else:
            levels[-1].append(_COLON if token.text == ":" else token)
    nested = accumulate(read_group(read_tree(level), join(tokens)) for level in levels)
    return Bar(effects, tuple(tuple(dict.fromkeys(names)) for names in nested), len(bars) == 1)


def with_readable_group(tokens: Sequence[Token]) -> list[Token]:
    """The tokens of a call, such that `group=a:b` and `latent(a:b)` can be parsed."""
    result: list[Token] = []
    inside = False
    for token in tokens:
        if result and (result[-1].text, token.text) in (("group", "="), ("latent", "(")):
            inside = True
        elif token.text in ("=", ","):
            inside = False
        result.append(_COLON if inside and token.text == ":" else token)
    return result


def read_group(node: ast.expr, where: str) -> tuple[str, ...]:
    """The columns that together identify a group."""
    match node:
        case ast.Name(name) | ast.Constant(str() as name) if name != ".":
            return (name,)
        case ast.Call(ast.Name("C" | "factor"), [inner], []):
            return read_group(inner, where)
        case ast.BinOp(left, ast.FloorDiv(), right):
            return tuple(dict.fromkeys(read_group(left, where) + read_group(right, where)))
    raise FormulaError(
        f"In {where}, the groups must be a column, or a:b for the combinations of two. Give "
        "crossed groupings a term each, as in (1 | a) + (1 | b)."
    )


def group_text(columns: Sequence[str]) -> str:
    return ":".join(map(quote, columns))
