"""Split a formula into its response and its terms, and read each of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpreg.errors import FormulaError, check_context, suggest
from gpreg.formula.groups import split_bar
from gpreg.formula.imputed import merge_marks
from gpreg.formula.reader import OffsetSpec, Reader
from gpreg.formula.spec import Atom, ImputedSpec, ResponseSpec, Spec, Summand, TermSpec, Wildcard
from gpreg.formula.terms import OPERATORS, expand_terms
from gpreg.formula.tokens import Token, join, tokenize

Kinds = Sequence[type[TermSpec]]
Readers = Callable[[Sequence[Token]], Reader]


def read_formula(formula: str, context: Mapping[str, Any] | None, kinds: Kinds) -> Spec:
    """`context` supplies the constants that options name, and `kinds` read the special terms."""
    if not isinstance(formula, str):
        raise FormulaError(f'The formula must be text such as "y ~ gp(x)", not {type(formula)}.')
    check_context(context)
    (left, right), *others = (_sides(each, formula) for each in _statements(tokenize(formula)))
    marks: list[ImputedSpec] = []
    reader = partial(Reader, context=context or {}, marks=marks, kinds=kinds)
    response = reader(left).response()
    if marks:
        raise FormulaError(
            "mi() is for covariates. Rows without a response are left out, and can be predicted."
        )
    rights = _by_parameter(others, response)
    response = replace(response, modelled=tuple(rights))
    main = _read_side(formula, response, right, reader, kinds)
    further = []
    for name, tokens in rights.items():
        side = _read_side(formula, response, tokens, reader, kinds).named(name)
        relative = name in response.family.relative_parameters
        further.append(replace(side, intercept=False) if relative else side)
    imputed = merge_marks(marks)
    return replace(main, imputed=imputed).joined([replace(x, imputed=imputed) for x in further])


def _statements(tokens: list[Token]) -> list[list[Token]]:
    """The formulas between semicolons. One at the very end is let pass."""
    statements: list[list[Token]] = [[]]
    for token in tokens[:-1] if tokens and tokens[-1].text == ";" else tokens:
        if token.text == ";":
            statements.append([])
        else:
            statements[-1].append(token)
    return statements


def _by_parameter(
    formulas: Sequence[tuple[list[Token], list[Token]]], response: ResponseSpec
) -> dict[str, list[Token]]:
    """The right side for each of the response's parameters that has one, in the family's order."""
    family, rights = response.family, {}
    valid = family.formula_parameters(dict(response.options))
    for left, right in formulas:
        name = join(left).strip()
        if name not in valid:
            hint = suggest(name, valid) if valid else "It has none that can."
            raise FormulaError(
                f"This {family.name} response has no parameter {name!r} to take a formula after "
                f"the ;. {hint}"
            )
        if name in rights:
            raise FormulaError(f"{name} is given two formulas. Join their terms with +.")
        rights[name] = right
    return {name: rights[name] for name in valid if name in rights}


def _read_side(
    formula: str, response: ResponseSpec, right: list[Token], reader: Readers, kinds: Kinds
) -> Spec:
    intercept = True
    summands, offsets = [], []
    terms: list[TermSpec] = []
    for removed, tokens in split_sum(right):
        if kinds and not removed and (bar := split_bar(tokens)):
            terms += [term for kind in kinds for term in kind.read_bar(bar, reader)]
            continue
        if len(tokens) == 1 and tokens[0].text in ("0", "1"):
            intercept = (tokens[0].text == "1") != removed
            continue
        pieces = read_pieces(tokens, reader)
        linear = tuple(piece for piece in pieces if isinstance(piece, Atom | str))
        if len(linear) == len(pieces):
            summands.append(Summand(linear, removed))
        elif removed or len(pieces) > 1:
            raise FormulaError(
                "gp(), flinear(), nl(), spike_slab() and offset() can only be added to a formula "
                f"with +, unlike {join(tokens)}. For an interaction, give one gp() several "
                "inputs, or by=."
            )
        elif isinstance(pieces[0], OffsetSpec):
            offsets.append(pieces[0].expression)
        else:
            terms.append(pieces[0])
    by_kind = (kind.together([term for term in terms if type(term) is kind]) for kind in kinds)
    return Spec(
        formula=formula.strip(),
        response=response,
        intercept=intercept,
        linear=expand_terms(summands),
        summands=tuple(summands),
        offsets=tuple(dict.fromkeys(offsets)),
        terms=tuple(term for each in by_kind for term in each),
    )


def parse_given(label: str, given: str, context: Mapping[str, Any]) -> tuple[Summand, ...]:
    """The linear terms in the `given=` option of `mi()` or `latent()`."""
    advice = f'In {label}, given= takes named linear terms such as "z + log(w)", or "1" for none'
    try:
        spec = read_formula(f"given ~ {given}", context, ())
    except FormulaError as error:
        raise FormulaError(f"{advice}, and cannot read {given!r}. {error}") from None
    dot = any(Wildcard() in summand.pieces for summand in spec.summands)
    if dot or spec.further or spec.offsets or spec.imputed or not spec.intercept:
        raise FormulaError(f"{advice}, unlike {given!r}.")
    return spec.summands


def read_pieces(tokens: Sequence[Token], reader: Readers) -> list[Any]:
    """A summand's atoms and special terms, and the text of the operators between them."""
    return [p if isinstance(p, str) else reader(p).term() for p in _split_atoms(tokens)]


def _sides(tokens: list[Token], formula: str) -> tuple[list[Token], list[Token]]:
    texts = [token.text for token in tokens]
    if texts.count("~") != 1 or "~" in (texts[0], texts[-1]):
        more = ' After a ;, it goes on as in "sigma ~ terms".' * (";" in formula)
        raise FormulaError(
            f'A formula reads "response ~ terms", with one ~, unlike {formula!r}.{more}'
        )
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


def split_sum(tokens: Sequence[Token]) -> Iterator[tuple[bool, list[Token]]]:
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
        elif text in OPERATORS or (is_power and 0 < float(text) < 1000):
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
