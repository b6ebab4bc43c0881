"""Read one name or call of a formula: a response, a special term or an atom."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpreg.errors import FormulaError, suggest
from gpreg.families import WRAPPERS
from gpreg.formula.expression import Expression, called_name
from gpreg.formula.grammar import read_tree
from gpreg.formula.groups import group_text, read_group, with_readable_group
from gpreg.formula.imputed import MarkRemover, is_number
from gpreg.formula.kernels import SHAPE_OPTIONS, check_input_count, read_kernel
from gpreg.formula.options import read_constant, read_grid, read_options, read_pattern
from gpreg.formula.penalty import PENALTY_OPTIONS, read_penalty
from gpreg.formula.spec import (
    Atom,
    CurveSpec,
    GPSpec,
    ImputedSpec,
    NonlinearSpec,
    ResponseSpec,
    SpikeSlabSpec,
    Wildcard,
)
from gpreg.formula.spike_slab import SPIKE_SLAB_OPTIONS, read_spike_slab
from gpreg.formula.tokens import Token, join, tokenize, without_marks


class OffsetSpec(NamedTuple):
    expression: Expression


Special = GPSpec | NonlinearSpec | SpikeSlabSpec | OffsetSpec
_COLUMNS = ("by", "group")  # the options of gp() that name columns


class Reader:
    """Reads the tokens of one name or call."""

    def __init__(
        self, tokens: Sequence[Token], context: Mapping[str, Any], marks: list[ImputedSpec]
    ) -> None:
        self.tokens = tokens
        self.context = context
        self.marks = marks  # gains each mi() that is read
        self.tree: ast.expr = read_tree(with_readable_group(tokens))
        if any(token.text == "mi" for token in tokens):
            self.tree = MarkRemover(context, marks).visit(self.tree)

    def response(self) -> ResponseSpec:
        family = WRAPPERS.get(called_name(self.tree) or "")
        if not (family and isinstance(self.tree, ast.Call)):
            return ResponseSpec(self._expression(self.tree))
        given = read_options(self.tree, ("link", *family.options), self.context)
        link = given.pop("link", family.links[0])
        if not isinstance(link, str) or link not in family.links:
            hint = suggest(link, family.links)
            raise FormulaError(f"{family.name}() has no link {link!r}. {hint}")
        options = tuple((key, family.options[key](value)) for key, value in given.items())
        if len(self.tree.args) != 1 + len(family.extras):
            raise FormulaError(f"{family.name}() {family.usage.format(join(self.tokens))}")
        first, *rest = self.tree.args
        extras = tuple(map(self._number_or_expression, rest))
        return ResponseSpec(self._expression(first), family, link, extras, options)

    def _number_or_expression(self, node: ast.expr) -> Expression | float:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return node.value
        return self._expression(node)

    def term(self) -> Atom | Special:
        read = _SPECIAL_TERMS.get(called_name(self.tree) or "")
        if read and isinstance(self.tree, ast.Call):
            return read(self, self.tree)
        return self._atom(self.tree)

    def gp(self, call: ast.Call) -> GPSpec:
        inputs = tuple(map(self._gp_input, call.args))
        by: Expression | None = None
        group: tuple[str, ...] = ()
        for keyword in call.keywords:
            match keyword.arg, keyword.value:
                case "by" | "group", ast.Constant(None):
                    pass
                case "by", ast.Constant(str() as name):
                    by = Expression.of_column(name)
                case "by", node:
                    by = self._expression(node)
                case "group", node:
                    group = read_group(node, "gp()")
        term = GPSpec("", inputs, (), by=by, group=group)
        if not inputs or len({each.text for each in inputs}) < len(inputs):
            raise FormulaError(
                f"{gp_label(term)} needs one or more different inputs, as in gp(x1, x2)."
            )
        constants = ast.Call(call.func, [], [k for k in call.keywords if k.arg not in _COLUMNS])
        valid = ("kernel", "ard", "name", *_COLUMNS, *SHAPE_OPTIONS, *PENALTY_OPTIONS)
        return _with_options(term, read_options(constants, valid, self.context))

    def flinear(self, call: ast.Call) -> GPSpec:
        options = read_options(call, ("grid", "kernel", "name", *SHAPE_OPTIONS), self.context)
        curve = self._curve(call, options)
        return _with_options(GPSpec("", (curve,), (), flinear=True), options)

    def _curve(self, call: ast.Call, options: Mapping[str, Any]) -> CurveSpec:
        name, columns = called_name(call), tuple(map(self._atom, call.args))
        if not columns or Wildcard() in columns:
            raise FormulaError(f'{name}() needs the columns of a curve, as in {name}(cols("x_*")).')
        deriv = options.get("deriv", 0)
        if not is_number(deriv) or deriv not in range(5):
            raise FormulaError(f"In curve(), deriv= must be 0, 1, 2, 3 or 4, not {deriv!r}.")
        grid = read_grid(options.get("grid"), f"{name}()")
        node = next((keyword.value for keyword in call.keywords if keyword.arg == "grid"), None)
        return CurveSpec(columns, grid, int(deriv), node.id if isinstance(node, ast.Name) else "")

    def nl(self, call: ast.Call) -> NonlinearSpec:
        example = 'as in nl("a * exp(-b * x)", a=1, b=0.1)'
        match self._only_argument(call):
            case ast.Constant(str() as text):
                pass
            case ast.Name(name) if isinstance(self.context.get(name), str):
                text = self.context[name]
            case _:
                raise FormulaError(f"nl() takes its expression in quotes, {example}.")
        inner = Reader(tokenize(text), self.context, self.marks)
        expression = inner._expression(inner.tree)
        starts = {str(key.arg): read_constant(key.value, self.context) for key in call.keywords}
        label = starts.pop("name", None)
        if label is None:
            label = f"nl({without_marks(text)})"
        if not isinstance(label, str) or not label.strip():
            raise FormulaError(f"In nl(), name= must be text, not {label!r}.")
        if not starts:
            raise FormulaError(
                f"{label} has no parameters. Give starting values, {example}, or use offset()."
            )
        for name, start in starts.items():
            if name not in expression.names:
                raise FormulaError(f"{label} does not use its parameter {name!r}.")
            if not is_number(start):
                raise FormulaError(f"In {label}, {name}= must be a finite number, not {start!r}.")
        if set(expression.names) <= starts.keys():
            raise FormulaError(f"{label} uses no column of the data.")
        return NonlinearSpec(label, expression, tuple(starts), tuple(map(float, starts.values())))

    def spike_slab(self, call: ast.Call) -> SpikeSlabSpec:
        options = read_options(call, SPIKE_SLAB_OPTIONS, self.context)
        return read_spike_slab(tuple(map(self._atom, call.args)), options)

    def offset(self, call: ast.Call) -> OffsetSpec:
        read_options(call, (), self.context)
        return OffsetSpec(self._expression(self._only_argument(call)))

    def _gp_input(self, node: ast.expr) -> Atom | CurveSpec:
        if called_name(node) == "curve" and isinstance(node, ast.Call):
            return self._curve(node, read_options(node, ("grid", "deriv"), self.context))
        atom = self._atom(node)
        if isinstance(node, ast.BinOp) and isinstance(atom, Expression):
            columns = [name for name in atom.names if name not in self.context]
            if len(columns) > 1:
                raise FormulaError(
                    f"gp({atom.text}) is ambiguous. Write gp({', '.join(columns)}) for several "
                    f"inputs, or gp(I({atom.text})) for one computed input."
                )
        return atom

    def _atom(self, node: ast.expr) -> Atom:
        if isinstance(node, ast.Name) and node.id == ".":
            return Wildcard()
        if called_name(node) == "cols" and isinstance(node, ast.Call):
            return read_pattern(node, self.context)
        return self._expression(node)

    def _expression(self, node: ast.expr) -> Expression:
        expression = Expression.of_tree(node, caret=("symbol", "^") in self.tokens)
        for name in expression.functions:
            if name in KEYWORDS:
                place = "the whole left side" if name in WRAPPERS else "a term on the right side"
                place = "an input of gp()" if name == "curve" else place
                raise FormulaError(f"{name}() can only be {place}, unlike in {join(self.tokens)}.")
        return expression

    def _only_argument(self, call: ast.Call) -> ast.expr:
        if len(call.args) != 1:
            raise FormulaError(
                f"{called_name(call)}() takes one argument, and any options by name, "
                f"unlike {join(self.tokens)}."
            )
        return call.args[0]


_SPECIAL_TERMS: dict[str, Callable[[Reader, ast.Call], Special]] = {
    "nl": Reader.nl,
    "gp": Reader.gp,
    "flinear": Reader.flinear,
    "offset": Reader.offset,
    "spike_slab": Reader.spike_slab,
}
# Functions that shape the model instead of computing a value.
KEYWORDS = (*_SPECIAL_TERMS, "cols", "curve", "mi", *WRAPPERS)


def _with_options(term: GPSpec, options: Mapping[str, Any]) -> GPSpec:
    label = gp_label(term)
    kernel = read_kernel(options, label)
    check_input_count(kernel, len(term.inputs), label)
    ard, name = options.get("ard", True), options.get("name", label)
    if not isinstance(ard, bool):
        raise FormulaError(f"In {label}, ard= must be True or False, not {ard!r}.")
    if not isinstance(name, str) or not name.strip():
        raise FormulaError(f"In {label}, name= must be text, not {name!r}.")
    penalty = read_penalty(options, kernel, label)
    return replace(term, label=name, kernel=kernel, ard=ard, penalty=penalty)


def gp_label(gp: GPSpec, *options: str) -> str:
    parts = [each.text for each in (gp.atoms if gp.flinear else gp.inputs)]
    parts += [f"by={gp.by.text}"] if gp.by else []
    parts += [f"group={group_text(gp.group)}"] if gp.group else []
    return f"{'flinear' if gp.flinear else 'gp'}({', '.join([*parts, *options])})"
