"""Split a formula into its response and its terms, and read each of them."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gpreg.errors import FormulaError, suggest
from gpreg.formula.expression import (
    Expression,
    Token,
    called_name,
    join,
    read_tree,
    tokenize,
    without_marks,
)
from gpreg.formula.groups import Bar, group_text, read_group, split_bar, with_readable_group
from gpreg.formula.imputed import MarkRemover, is_number, merge_marks
from gpreg.formula.kernels import SHAPE_OPTIONS, check_input_count, describe_kernel, read_kernel
from gpreg.formula.options import read_constant, read_grid, read_options, read_pattern
from gpreg.formula.spec import (
    Atom,
    CurveSpec,
    GPSpec,
    ImputedSpec,
    NonlinearSpec,
    RandomSpec,
    ResponseSpec,
    Spec,
    Summand,
    Wildcard,
)
from gpreg.formula.terms import expand_terms


class _Wrapper(NamedTuple):
    links: tuple[str, ...]  # the default comes first
    options: tuple[str, ...]


class _Offset(NamedTuple):
    expression: Expression


_LINKS = ("logit", "probit", "cloglog", "t", "splogit", "spprobit", "gev")
_WRAPPERS = {
    "binary": _Wrapper(_LINKS, ("link", "event")),
    "ordinal": _Wrapper(_LINKS, ("link", "levels")),
    "binomial": _Wrapper(_LINKS, ("link",)),
    "poisson": _Wrapper(("log",), ("link",)),
    "negbin": _Wrapper(("log",), ("link",)),
    "gamma": _Wrapper(("log",), ("link",)),
    "student": _Wrapper(("identity",), ("link",)),
}
_COLUMNS = ("by", "group")  # the options of gp() that name columns
_TERM_OPERATORS = {"+", "-", "*", ":", "/", "^", "**", "%in%", "(", ")"}


def parse(formula: str, context: Mapping[str, Any] | None = None) -> Spec:
    """Read a formula. `context` supplies the constants that its options name."""
    if not isinstance(formula, str):
        raise FormulaError(f'The formula must be text such as "y ~ gp(x)", not {type(formula)}.')
    if not isinstance(context, Mapping | None):
        raise FormulaError("context= must be a dict of functions and constants.")
    left, right = _sides(tokenize(formula), formula)
    marks: list[ImputedSpec] = []
    reader = partial(_Reader, context=context or {}, marks=marks)
    response = reader(left).response()
    if marks:
        raise FormulaError(
            "mi() is for covariates. Rows without a response are left out, and can be predicted."
        )

    intercept = True
    summands, offsets, gps, nonlinear = [], [], [], []
    random: list[RandomSpec] = []
    for removed, tokens in _split_sum(right):
        if not removed and (bar := split_bar(tokens)):
            random += _random_effects(bar, reader)
            continue
        if len(tokens) == 1 and tokens[0].text in ("0", "1"):
            intercept = (tokens[0].text == "1") != removed
            continue
        pieces = [p if isinstance(p, str) else reader(p).term() for p in _split_atoms(tokens)]
        linear = tuple(piece for piece in pieces if isinstance(piece, Atom | str))
        if len(linear) == len(pieces):
            summands.append(Summand(linear, removed))
        elif removed or len(pieces) > 1:
            raise FormulaError(
                "gp(), flinear(), nl() and offset() can only be added to a formula with +, unlike "
                f"{join(tokens)}. For an interaction, give one gp() several inputs, or by=."
            )
        elif isinstance(pieces[0], GPSpec):
            gps.append(pieces[0])
        elif isinstance(pieces[0], _Offset):
            offsets.append(pieces[0].expression)
        elif isinstance(pieces[0], NonlinearSpec):
            nonlinear.append(pieces[0])
    return Spec(
        formula=formula.strip(),
        response=response,
        intercept=intercept,
        linear=expand_terms(summands),
        summands=tuple(summands),
        offsets=tuple(dict.fromkeys(offsets)),
        gps=_with_distinct_labels(gps),
        nonlinear=_with_own_parameters(nonlinear),
        imputed=merge_marks(marks),
        random=_without_repeats(random),
    )


def parse_given(mark: ImputedSpec, context: Mapping[str, Any]) -> tuple[Summand, ...]:
    """The linear terms in the `given=` option of `mi()`."""
    try:
        spec = parse(f"given ~ {mark.given}", context)
    except FormulaError as error:
        raise FormulaError(f"In {mark.label}, cannot read given={mark.given!r}. {error}") from None
    dot = any(Wildcard() in summand.pieces for summand in spec.summands)
    special = spec.gps or spec.offsets or spec.nonlinear or spec.imputed or spec.random
    if dot or special or not spec.intercept:
        raise FormulaError(
            f'In {mark.label}, given= takes named linear terms such as "z + log(w)", or "1" for '
            f"none, unlike {mark.given!r}."
        )
    return spec.summands


def _random_effects(bar: Bar, reader: Callable[[Sequence[Token]], "_Reader"]) -> list[RandomSpec]:
    intercept, summands, text = True, [], ""
    for removed, tokens in _split_sum(bar.effects):
        text += " - " if removed else " + "
        if len(tokens) == 1 and tokens[0].text in ("0", "1"):
            intercept = (tokens[0].text == "1") != removed
            text += tokens[0].text
            continue
        pieces = [p if isinstance(p, str) else reader(p).term() for p in _split_atoms(tokens)]
        linear = tuple(piece for piece in pieces if isinstance(piece, Atom | str))
        if len(linear) < len(pieces) or Wildcard() in linear:
            raise FormulaError(
                f"Only named linear terms can be random effects, unlike {join(tokens)}. "
                "For a curve in each group, write gp(t, group=g)."
            )
        summands.append(Summand(linear, removed))
        words = (p if isinstance(p, str) else p.text for p in linear)
        text += "".join(f" {word} " if word in ("+", "-", "*", "%in%") else word for word in words)
    text = text[3:] if text.startswith(" + ") else "-" + text[3:]
    text += " | " if bar.correlated else " || "
    if not (intercept or expand_terms(summands)):
        raise FormulaError(f"({text}{group_text(bar.groups[0])}) has no effects in it.")
    return [
        RandomSpec(f"({text}{group_text(g)})", intercept, tuple(summands), g, bar.correlated)
        for g in bar.groups
    ]


def _without_repeats(terms: Sequence[RandomSpec]) -> tuple[RandomSpec, ...]:
    """Two variances for one effect of one grouping could not be told apart."""
    distinct = tuple(dict.fromkeys(terms))
    owners: dict[Hashable, str] = {}
    for term in distinct:
        for effect in [*[()] * term.intercept, *expand_terms(term.summands)]:
            first = owners.setdefault((frozenset(term.group), frozenset(effect)), term.label)
            if first != term.label:
                name = ":".join(atom.text for atom in effect) or "the intercept"
                raise FormulaError(
                    f"{first} and {term.label} both let {name} vary between the same groups. "
                    "Keep it in one; (0 + t | g) has no intercept."
                )
    return distinct


def _sides(tokens: list[Token], formula: str) -> tuple[list[Token], list[Token]]:
    texts = [token.text for token in tokens]
    if texts.count("~") != 1 or "~" in (texts[0], texts[-1]):
        raise FormulaError(f'A formula reads "response ~ terms", with one ~, unlike {formula!r}.')
    middle = texts.index("~")
    for side in (texts[:middle], texts[middle:]):
        depth = 0
        for text in side:
            depth += (text == "(") - (text == ")")
            if depth < 0:
                break
        if depth:
            raise FormulaError(f"The brackets in {formula!r} do not match.")
    return tokens[:middle], tokens[middle + 1 :]


def _split_sum(tokens: Sequence[Token]) -> Iterator[tuple[bool, list[Token]]]:
    """The tokens between outermost signs, each run with whether it is subtracted."""
    depth, removed = 0, False
    run: list[Token] = []
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if depth or token.text not in ("+", "-"):
            run.append(token)
            continue
        if run:
            yield removed, run
            removed, run = False, []
        removed ^= token.text == "-"
    if not run:
        raise FormulaError(f"A term is missing after the last {tokens[-1].text!r} of the formula.")
    yield removed, run


def _split_atoms(tokens: Sequence[Token]) -> Iterator[Sequence[Token] | str]:
    """The tokens of each name or call, and the text of the operators between them."""
    texts = [token.text for token in tokens]
    start = 0
    while start < len(tokens):
        kind, text = tokens[start]
        end = start + 1
        is_power = start > 0 and texts[start - 1] in ("^", "**") and text.isdecimal()
        if kind in ("name", "quoted") or text == ".":
            depth = 0
            while end < len(tokens) and (depth or texts[end] == "("):
                depth += (texts[end] == "(") - (texts[end] == ")")
                end += 1
            yield tokens[start:end]
        elif is_power and start == 2 and texts[0] != ".":
            raise FormulaError(
                f"In a formula, {join(tokens)} crosses {texts[0]} with itself, which changes "
                f"nothing. For the power, write I({join(tokens[:3])})."
            )
        elif text in _TERM_OPERATORS or (is_power and 0 < int(text) < 10):
            yield text
        elif "|" in texts[start:]:
            raise FormulaError(
                f"Cannot read the | in {join(tokens)!r}. A random effect stands in its own "
                "brackets and is added with +, as in y ~ x + (1 + x | g)."
            )
        else:
            raise FormulaError(
                f"Cannot read {text!r} in the term {join(tokens)!r}. Write arithmetic and "
                "comparisons inside I(), an unusual column name in `backticks`, and 0 or 1 as a "
                "term of its own."
            )
        start = end


class _Reader:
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
        family = called_name(self.tree)
        if family not in _WRAPPERS or not isinstance(self.tree, ast.Call):
            return ResponseSpec(self._expression(self.tree))
        links, valid = _WRAPPERS[family]
        options = read_options(self.tree, valid, self.context)
        link = options.pop("link", links[0])
        if not isinstance(link, str) or link not in links:
            raise FormulaError(f"{family}() has no link {link!r}. {suggest(link, links)}")
        if "levels" in options:
            options["levels"] = _levels(options["levels"])
        if not isinstance(options.get("event"), Hashable):
            raise FormulaError("event= must be one value of the response.")
        if family == "binomial":
            return self._binomial(self.tree, link)
        expression = self._expression(self._only_argument(self.tree))
        return ResponseSpec(expression, family, link, **options)

    def _binomial(self, call: ast.Call, link: str) -> ResponseSpec:
        match call.args:
            case [successes, ast.Constant(int() | float() as count)]:
                return ResponseSpec(self._expression(successes), "binomial", link, trials=count)
            case [successes, total]:
                trials = self._expression(total)
                return ResponseSpec(self._expression(successes), "binomial", link, trials=trials)
        raise FormulaError(
            "binomial() takes the successes and the number of trials, as in binomial(k, n), "
            f"unlike {join(self.tokens)}. For one trial in each row, write binary(y)."
        )

    def term(self) -> Atom | GPSpec | NonlinearSpec | _Offset:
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
                f"{_gp_label(term)} needs one or more different inputs, as in gp(x1, x2)."
            )
        constants = ast.Call(call.func, [], [k for k in call.keywords if k.arg not in _COLUMNS])
        valid = ("kernel", "ard", "name", *_COLUMNS, *SHAPE_OPTIONS)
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
        return CurveSpec(columns, read_grid(options.get("grid"), f"{name}()"), int(deriv))

    def nl(self, call: ast.Call) -> NonlinearSpec:
        example = 'as in nl("a * exp(-b * x)", a=1, b=0.1)'
        match self._only_argument(call):
            case ast.Constant(str() as text):
                pass
            case ast.Name(name) if isinstance(self.context.get(name), str):
                text = self.context[name]
            case _:
                raise FormulaError(f"nl() takes its expression in quotes, {example}.")
        inner = _Reader(tokenize(text), self.context, self.marks)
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

    def offset(self, call: ast.Call) -> _Offset:
        read_options(call, (), self.context)
        return _Offset(self._expression(self._only_argument(call)))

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
                place = "the whole left side" if name in _WRAPPERS else "a term on the right side"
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


_SPECIAL_TERMS: dict[str, Callable[[_Reader, ast.Call], GPSpec | NonlinearSpec | _Offset]] = {
    "nl": _Reader.nl,
    "gp": _Reader.gp,
    "flinear": _Reader.flinear,
    "offset": _Reader.offset,
}
# Functions that shape the model instead of computing a value.
KEYWORDS = (*_SPECIAL_TERMS, "cols", "curve", "mi", *_WRAPPERS)


def _levels(given: Any) -> tuple[Any, ...]:
    ordered = isinstance(given, Iterable) and not isinstance(given, str | set | frozenset)
    levels = tuple(given.tolist() if hasattr(given, "tolist") else given) if ordered else ()
    hashable = all(isinstance(level, Hashable) and level is not None for level in levels)
    if len(levels) < 2 or not hashable or len(set(levels)) < len(levels):
        raise FormulaError(f"levels= must list two or more different values, not {given!r}.")
    return levels


def _with_own_parameters(terms: Sequence[NonlinearSpec]) -> tuple[NonlinearSpec, ...]:
    for name, count in Counter(name for term in terms for name in term.parameters).items():
        if count > 1:
            raise FormulaError(
                f"Two nl() terms have a parameter called {name!r}. Rename one, or to share it "
                "write their sum as one nl()."
            )
    return tuple(terms)


def _with_options(term: GPSpec, options: Mapping[str, Any]) -> GPSpec:
    label = _gp_label(term)
    kernel = read_kernel(options, label)
    check_input_count(kernel, len(term.inputs), label)
    ard, name = options.get("ard", True), options.get("name", label)
    if not isinstance(ard, bool):
        raise FormulaError(f"In {label}, ard= must be True or False, not {ard!r}.")
    if not isinstance(name, str) or not name.strip():
        raise FormulaError(f"In {label}, name= must be text, not {name!r}.")
    return replace(term, label=name, kernel=kernel, ard=ard)


def _gp_label(gp: GPSpec, *options: str) -> str:
    parts = [each.text for each in (gp.atoms if gp.flinear else gp.inputs)]
    parts += [f"by={gp.by.text}"] if gp.by else []
    parts += [f"group={group_text(gp.group)}"] if gp.group else []
    return f"{'flinear' if gp.flinear else 'gp'}({', '.join([*parts, *options])})"


def _with_distinct_labels(gps: Sequence[GPSpec]) -> tuple[GPSpec, ...]:
    """Tell apart terms that share a label: by kernel, and failing that by its shapes too."""
    labels = [gp.label for gp in gps]
    for shapes in (False, True):
        counts = Counter(labels)
        labels = [
            _gp_label(gp, describe_kernel(gp.kernel, shapes=shapes))
            if counts[label] > 1 and gp.label == _gp_label(gp)
            else label
            for gp, label in zip(gps, labels, strict=True)
        ]
    for label, count in Counter(labels).items():
        if count > 1:
            raise FormulaError(f"Two terms are called {label}. Give each its own name=.")
    return tuple(replace(gp, label=label) for gp, label in zip(gps, labels, strict=True))
