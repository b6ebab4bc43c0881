"""From the tokens of an expression to its tree, with R's precedence for R's operators.

Python's own spellings (`%`, `//`, `in`) keep Python's precedence, so the text that `ast.unparse`
gives a tree reads back as that tree.
"""

import ast
import warnings
from collections.abc import Sequence
from typing import Any

from gpreg.errors import FormulaError
from gpreg.formula.tokens import LITERALS, WORDS, Token, join

# How tightly each kind of operator binds, as in R's ?Syntax. _SPECIAL is for %any%.
_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SPECIAL, _RANGE, _SIGN, _POWER = range(10)
_PREFIX: dict[str, tuple[int, type[ast.unaryop]]] = {
    **dict.fromkeys(["!", "not"], (_NOT, ast.Not)),
    "+": (_SIGN, ast.UAdd),
    "-": (_SIGN, ast.USub),
}
_INFIX: dict[str, tuple[int, Any]] = {
    **dict.fromkeys(["|", "or"], (_OR, ast.Or)),
    **dict.fromkeys(["&", "and"], (_AND, ast.And)),
    "==": (_COMPARISON, ast.Eq),
    "!=": (_COMPARISON, ast.NotEq),
    "<": (_COMPARISON, ast.Lt),
    "<=": (_COMPARISON, ast.LtE),
    ">": (_COMPARISON, ast.Gt),
    ">=": (_COMPARISON, ast.GtE),
    "in": (_COMPARISON, ast.In),
    "not": (_COMPARISON, ast.NotIn),
    "+": (_SUM, ast.Add),
    "-": (_SUM, ast.Sub),
    "*": (_PRODUCT, ast.Mult),
    "/": (_PRODUCT, ast.Div),
    "//": (_PRODUCT, ast.FloorDiv),
    "%": (_PRODUCT, ast.Mod),
    "%%": (_SPECIAL, ast.Mod),
    "%/%": (_SPECIAL, ast.FloorDiv),
    "%in%": (_SPECIAL, ast.In),
    ":": (_RANGE, ast.List),
    **dict.fromkeys(["^", "**"], (_POWER, ast.Pow)),
}
_END = Token("end", "")
_MAX_DEPTH = 60
_MAX_RANGE = 1000


def read_tree(tokens: Sequence[Token]) -> ast.expr:
    """Parse one expression: arithmetic, comparisons, lists and calls of plain names."""
    if any(token.text == "#" for token in tokens):
        raise FormulaError(f"Cannot read {join(tokens)!r}: a formula has no comments.")
    parser = _Parser(tokens)
    try:
        tree = parser.expression()
    except RecursionError:
        raise _too_deep(tokens) from None
    parser.expect(_END.text)
    layer: list[ast.AST] = [tree]
    for _ in range(_MAX_DEPTH + 1):
        if not (layer := [child for node in layer for child in ast.iter_child_nodes(node)]):
            return tree
    raise _too_deep(tokens)


class _Parser:
    """Precedence climbing."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens, self.position = tokens, 0

    def peek(self, ahead: int = 0) -> Token:
        position = self.position + ahead
        return self.tokens[position] if position < len(self.tokens) else _END

    def take(self) -> Token:
        self.position += 1
        return self.peek(-1)

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unreadable()

    def expression(self, floor: int = _OR) -> ast.expr:
        """As much as is joined by operators that bind at least as tightly as `floor`."""
        tree, previous = self.operand(), None
        while self.peek().text in _INFIX and _INFIX[self.peek().text][0] >= floor:
            level, kind = _INFIX[self.take().text]
            if kind is ast.NotIn:
                self.expect("in")
            right = self.expression(level if level == _POWER else level + 1)
            if level == previous and isinstance(tree, ast.BoolOp):
                tree.values.append(right)
            elif level == previous == _COMPARISON and isinstance(tree, ast.Compare):
                tree = ast.Compare(tree.left, [*tree.ops, kind()], [*tree.comparators, right])
            elif issubclass(kind, ast.boolop):
                tree = ast.BoolOp(kind(), [tree, right])
            elif issubclass(kind, ast.cmpop):
                tree = ast.Compare(tree, [kind()], [right])
            else:
                tree = (
                    self.range(tree, right) if level == _RANGE else ast.BinOp(tree, kind(), right)
                )
            previous = level
        return tree

    def operand(self) -> ast.expr:
        token = self.take()
        kind, text = token
        if text in _PREFIX:
            level, operator = _PREFIX[text]
            return ast.UnaryOp(operator(), self.expression(level))
        if text in LITERALS:
            return ast.Constant(LITERALS[text])
        if kind in ("number", "string"):
            return self.literal(text)
        if text == "[":
            return ast.List(self.items("]"), ast.Load())
        if text == "(":
            items = self.items(")")
            bracketed = len(items) == 1 and self.peek(-2).text != ","
            return items[0] if bracketed else ast.Tuple(items, ast.Load())
        name = self.name(token)
        return self.call(name) if self.accept("(") else ast.Name(name, ast.Load())

    def name(self, token: Token) -> str:
        if token.text in WORDS or not (token.kind in ("name", "quoted") or token.text == "."):
            raise self.unreadable()
        return token.text.strip("`")

    def literal(self, text: str) -> ast.Constant:
        try:
            with warnings.catch_warnings(action="ignore"):  # a backslash that escapes nothing
                return ast.Constant(ast.literal_eval(text))
        except (SyntaxError, ValueError):
            raise self.unreadable() from None

    def items(self, closing: str) -> list[ast.expr]:
        items = []
        while not self.accept(closing):
            items.append(self.expression())
            self.separator(closing)
        return items

    def call(self, name: str) -> ast.Call:
        arguments, options = [], {}
        while not self.accept(")"):
            if self.peek(1).text == "=":
                key, _ = self.name(self.take()), self.take()
                if key in options:
                    raise FormulaError(f"{join(self.tokens)} gives an option twice.")
                options[key] = self.expression()
            elif options:
                raise self.unreadable()
            else:
                arguments.append(self.expression())
            self.separator(")")
        if "__" in name or any(key.startswith("_") for key in options):
            raise self.unreadable()
        keywords = [ast.keyword(key, value) for key, value in options.items()]
        return ast.Call(ast.Name(name, ast.Load()), arguments, keywords)

    def separator(self, closing: str) -> None:
        if self.peek().text != closing:
            self.expect(",")

    def range(self, *ends: ast.expr) -> ast.List:
        """R's `6:8`, as a list."""
        first, last = map(whole_number, ends)
        if first is None or last is None or abs(last - first) >= _MAX_RANGE:
            raise FormulaError(
                f"Cannot read the : in {join(self.tokens)!r}. Inside a call it lists up to "
                f"{_MAX_RANGE:,} whole numbers, as in I(month %in% 6:8). For a product, write *."
            )
        step = 1 if last >= first else -1
        return ast.List([ast.Constant(k) for k in range(first, last + step, step)], ast.Load())

    def unreadable(self) -> FormulaError:
        return FormulaError(
            f"Cannot read {join(self.tokens)!r}. An expression may hold columns, numbers, "
            "arithmetic, comparisons and calls of known functions. Put an unusual column name in "
            "`backticks`, and pass your own functions in context=."
        )


def whole_number(node: ast.expr) -> int | None:
    """The value of a whole number that is written out, with or without a minus sign."""
    match node:
        case ast.Constant(int() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as value)):
            return -value
    return None


def _too_deep(tokens: Sequence[Token]) -> FormulaError:
    return FormulaError(f"{join(tokens[:20])}... is nested too deeply.")
