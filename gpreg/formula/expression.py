"""Tokens, and the checked syntax trees of the expressions in a formula.

A name is one token however it is spelt (`x.2`, `np.log`, `lambda`, or anything in backticks), so a
tree never holds an attribute. Trees are interpreted and never compiled, so a formula runs no code.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from gpreg.errors import FormulaError

_NAME = r"(?:[^\W\d]|\.[^\W\d])(?:[\w.]|[^\x00-\x7f\s])*"
_PLAIN_NAME = re.compile(_NAME)
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<name>{_NAME})
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|\S)""",
    re.VERBOSE,
)
_WORDS = {word: word for word in ("True", "False", "None", "and", "or", "not", "in")}
_WORDS |= {"TRUE": "True", "FALSE": "False", "NULL": "None"}
# R's operators, as the Python ones of the same meaning and precedence.
_R_OPERATORS = {"^": "**", "&": "and", "|": "or", "!": "not", "%%": "%", "%/%": "//", "%in%": "in"}
_ALLOWED_NODES = (
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword, ast.Load),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_MAX_DEPTH = 60


class Token(NamedTuple):
    kind: str  # "name", "quoted", "string", "number" or "symbol"
    text: str


@dataclass(frozen=True)
class Expression:
    """An expression over data columns and constants. Two are equal when their texts are."""

    text: str
    tree: ast.expr = field(compare=False, repr=False)
    names: tuple[str, ...] = field(compare=False, repr=False)  # columns and constants it reads
    functions: tuple[str, ...] = field(compare=False, repr=False, default=())

    @classmethod
    def of_column(cls, name: str) -> Expression:
        return cls(quote(name), ast.Name(name), (name,))

    @classmethod
    def of_tree(cls, tree: ast.expr, *, caret: bool = False) -> Expression:
        """Wrap a checked tree. With `caret`, its text shows powers as `^`."""
        if isinstance(tree, ast.Name):
            return cls.of_column(tree.id)
        shown = copy.deepcopy(tree)
        nodes = list(ast.walk(shown))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        leaves = [node for node in nodes if isinstance(node, ast.Name)]
        names = dict.fromkeys(leaf.id for leaf in leaves if leaf not in called)
        functions = dict.fromkeys(leaf.id for leaf in leaves if leaf in called)
        for leaf in leaves:
            leaf.id = quote(leaf.id)
        text = ast.unparse(shown)
        return cls(text.replace(" ** ", " ^ ") if caret else text, tree, (*names,), (*functions,))

    @property
    def column(self) -> str | None:
        """The name, when the expression is nothing else."""
        return self.tree.id if isinstance(self.tree, ast.Name) else None

    @property
    def label(self) -> str:
        """The text, without the backticks round a lone name."""
        return self.column or self.text


def quote(name: str) -> str:
    """A name as it is written in a formula."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in _WORDS else f"`{name}`"


def tokenize(text: str) -> list[Token]:
    return [Token(str(match.lastgroup), match.group()) for match in _TOKEN.finditer(text)]


def without_marks(text: str) -> str:
    """An expression as it was typed, with each `mi(x, ...)` shortened to `x`."""
    tokens = list(_TOKEN.finditer(text))
    for i in reversed(range(len(tokens) - 3)):
        if (tokens[i].group(), tokens[i + 1].group()) == ("mi", "("):
            depths = accumulate((t.group() == "(") - (t.group() == ")") for t in tokens[i + 1 :])
            last = tokens[i + 1 + list(depths).index(0)]
            text = text[: tokens[i].start()] + tokens[i + 2].group() + text[last.end() :]
    return text.strip()


def join(tokens: Sequence[Token]) -> str:
    """Tokens as text for a message."""
    return re.sub(r" (?=[(),])|(?<=\() ", "", " ".join(token.text for token in tokens))


def called_name(tree: ast.expr) -> str | None:
    """The function's name, when the tree is a call."""
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
        return tree.func.id
    return None


def read_tree(tokens: Sequence[Token]) -> ast.expr:
    """Parse one expression, refusing all but arithmetic, comparisons and calls of plain names."""
    names: dict[str, str] = {}  # Python sees a placeholder for each name
    source = []
    for kind, text in tokens:
        if text in _WORDS:
            source.append(_WORDS[text])
        elif kind in ("name", "quoted") or text == ".":
            source.append(f"v{len(names)}")
            names[source[-1]] = text.strip("`")
        elif text == "#":
            raise FormulaError(f"Cannot read {join(tokens)!r}: a formula has no comments.")
        else:
            source.append(_R_OPERATORS.get(text, text))
    try:
        tree = ast.parse(" ".join(source), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unreadable(tokens) from None

    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > _MAX_DEPTH:
            raise FormulaError(f"{join(tokens[:20])}... is nested too deeply.")
        if not isinstance(node, _ALLOWED_NODES):
            raise _unreadable(tokens)
        if isinstance(node, ast.Name):
            node.id = names[node.id]
        elif isinstance(node, ast.keyword):
            if node.arg is None or names[node.arg].startswith("_"):
                raise _unreadable(tokens)
            node.arg = names[node.arg]
        elif isinstance(node, ast.Call):
            if not isinstance(node.func, ast.Name) or "__" in names[node.func.id]:
                raise _unreadable(tokens)
            if len({names.get(str(key.arg)) for key in node.keywords}) < len(node.keywords):
                raise FormulaError(f"{join(tokens)} gives an option twice.")
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
    return tree


def _unreadable(tokens: Sequence[Token]) -> FormulaError:
    return FormulaError(
        f"Cannot read {join(tokens)!r}. An expression may hold columns, numbers, arithmetic, "
        "comparisons and calls of known functions. Put an unusual column name in `backticks`, "
        "and pass your own functions in context=."
    )
