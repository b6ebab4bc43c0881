"""Read one name or call of a formula: a response, a special term or an atom."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpreg.errors import FormulaError, suggest
from gpreg.families import WRAPPERS, Family, with_zeros
from gpreg.formula.expression import Expression, called_name
from gpreg.formula.grammar import read_tree
from gpreg.formula.groups import with_readable_group
from gpreg.formula.imputed import MarkRemover
from gpreg.formula.options import read_options, read_pattern
from gpreg.formula.spec import Atom, ImputedSpec, ResponseSpec, TermSpec, Wildcard
from gpreg.formula.tokens import Token, join


class OffsetSpec(NamedTuple):
    expression: Expression


class Reader:
    """Reads the tokens of one name or call."""

    def __init__(
        self,
        tokens: Sequence[Token],
        context: Mapping[str, Any],
        marks: list[ImputedSpec],
        kinds: Sequence[type[TermSpec]] = (),
    ) -> None:
        self.tokens = tokens
        self.context, self.kinds = context, kinds
        self.marks = marks  # gains each mi() that is read
        self.tree: ast.expr = read_tree(with_readable_group(tokens))
        if any(token.text == "mi" for token in tokens):
            self.tree = MarkRemover(context, marks).visit(self.tree)

    def response(self) -> ResponseSpec:
        family = WRAPPERS.get(called_name(self.tree) or "")
        if not (family and isinstance(self.tree, ast.Call)):
            return ResponseSpec(self.expression(self.tree))
        first, extras, constants = self._arguments(family, self.tree)
        variants = with_zeros(family)
        known = ("link", *family.options, *["zeros"] * bool(variants))
        given = read_options(constants, known, self.context)
        options = {key: family.options[key](given[key]) for key in given if key in family.options}
        links = family.links_for(options)
        if not isinstance(link := given.get("link", links[0]), str) or link not in links:
            raise FormulaError(f"{family.name}() has no link {link!r}. {suggest(link, links)}")
        if (zeros := given.get("zeros")) is not None:
            if not isinstance(zeros, str) or zeros not in variants:
                choices = " or ".join(map(repr, variants))
                raise FormulaError(f"{family.name}() takes zeros={choices}, not {zeros!r}.")
            family = variants[zeros]
        return ResponseSpec(first, family, link, extras, tuple(options.items()))

    def _arguments(
        self, family: type[Family], call: ast.Call
    ) -> tuple[Expression, tuple[Expression | float, ...], ast.Call]:
        """The response, its extras by position or by name, and the call with only its options."""
        nodes, keywords = list(call.args), {each.arg: each for each in call.keywords}
        for name in list(family.extras)[max(len(nodes) - 1, 0) :]:
            if not (nodes and name in keywords):
                break
            nodes.append(keywords.pop(name).value)
        if nodes and isinstance(nodes[-1], ast.Constant) and nodes[-1].value is None:
            nodes.pop()
        needed = sum(not each.optional for each in family.extras.values())
        if not needed < len(nodes) <= 1 + len(family.extras) or keywords.keys() & family.extras:
            raise FormulaError(f"{family.name}() {family.usage.format(join(self.tokens))}")
        options = ast.Call(call.func, [], [each for each in call.keywords if each.arg in keywords])
        return self.expression(nodes[0]), tuple(map(self._number_or_expression, nodes[1:])), options

    def _number_or_expression(self, node: ast.expr) -> Expression | float:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return node.value
        return self.expression(node)

    def term(self) -> Atom | TermSpec | OffsetSpec:
        """A later kind comes first, so that it can take over some calls of an earlier one."""
        if not isinstance(call := self.tree, ast.Call):
            return self.atom(call)
        if called_name(call) == "offset":
            read_options(call, (), self.context)
            return OffsetSpec(self.expression(self.only_argument(call)))
        found = (kind.read(self, call) for kind in reversed(self.kinds))
        return next(filter(None, found), None) or self.atom(call)

    def atom(self, node: ast.expr) -> Atom:
        if isinstance(node, ast.Name) and node.id == ".":
            return Wildcard()
        if called_name(node) == "cols" and isinstance(node, ast.Call):
            return read_pattern(node, self.context)
        return self.expression(node)

    def expression(self, node: ast.expr) -> Expression:
        expression = Expression.of_tree(node, caret=("symbol", "^") in self.tokens)
        for name in expression.functions:
            if name in KEYWORDS:
                place = "the whole left side" if name in WRAPPERS else "a term on the right side"
                place = "an input of gp()" if name == "curve" else place
                raise FormulaError(f"{name}() can only be {place}, unlike in {join(self.tokens)}.")
        return expression

    def only_argument(self, call: ast.Call) -> ast.expr:
        if len(call.args) != 1:
            raise FormulaError(
                f"{called_name(call)}() takes one argument, and any options by name, "
                f"unlike {join(self.tokens)}."
            )
        return call.args[0]


# Functions that shape the model instead of computing a value.
KEYWORDS = ("nl", "gp", "flinear", "offset", "spike_slab", "cols", "curve", "mi", *WRAPPERS)
