"""Split a formula into its response and its terms, and read each of them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpreg.errors import FormulaError, check_context
from gpreg.formula.groups import Bar, group_text, split_bar
from gpreg.formula.imputed import merge_marks
from gpreg.formula.kernels import describe_kernel
from gpreg.formula.reader import OffsetSpec, Reader, gp_label
from gpreg.formula.spec import (
    Atom,
    GPSpec,
    ImputedSpec,
    NonlinearSpec,
    RandomSpec,
    Spec,
    SpikeSlabSpec,
    Summand,
    Wildcard,
)
from gpreg.formula.terms import OPERATORS, expand_terms
from gpreg.formula.tokens import Token, join, tokenize


def parse(formula: str, context: Mapping[str, Any] | None = None) -> Spec:
    """Read a formula. `context` supplies the constants that its options name."""
    if not isinstance(formula, str):
        raise FormulaError(f'The formula must be text such as "y ~ gp(x)", not {type(formula)}.')
    check_context(context)
    left, right = _sides(tokenize(formula), formula)
    marks: list[ImputedSpec] = []
    reader = partial(Reader, context=context or {}, marks=marks)
    response = reader(left).response()
    if marks:
        raise FormulaError(
            "mi() is for covariates. Rows without a response are left out, and can be predicted."
        )

    intercept = True
    summands, offsets, gps, nonlinear = [], [], [], []
    random: list[RandomSpec] = []
    spike_slab = None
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
                "gp(), flinear(), nl(), spike_slab() and offset() can only be added to a formula "
                f"with +, unlike {join(tokens)}. For an interaction, give one gp() several "
                "inputs, or by=."
            )
        elif isinstance(pieces[0], GPSpec):
            gps.append(pieces[0])
        elif isinstance(pieces[0], OffsetSpec):
            offsets.append(pieces[0].expression)
        elif isinstance(pieces[0], NonlinearSpec):
            nonlinear.append(pieces[0])
        elif isinstance(pieces[0], SpikeSlabSpec):
            if spike_slab:
                raise FormulaError("A formula takes one spike_slab(). Give it all the columns.")
            spike_slab = pieces[0]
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
        spike_slab=spike_slab,
    )


def parse_given(mark: ImputedSpec, context: Mapping[str, Any]) -> tuple[Summand, ...]:
    """The linear terms in the `given=` option of `mi()`."""
    try:
        spec = parse(f"given ~ {mark.given}", context)
    except FormulaError as error:
        raise FormulaError(f"In {mark.label}, cannot read given={mark.given!r}. {error}") from None
    dot = any(Wildcard() in summand.pieces for summand in spec.summands)
    special = spec.gps or spec.offsets or spec.nonlinear or spec.imputed or spec.random
    if dot or special or spec.spike_slab or not spec.intercept:
        raise FormulaError(
            f'In {mark.label}, given= takes named linear terms such as "z + log(w)", or "1" for '
            f"none, unlike {mark.given!r}."
        )
    return spec.summands


def _random_effects(bar: Bar, reader: Callable[[Sequence[Token]], Reader]) -> list[RandomSpec]:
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


def _with_own_parameters(terms: Sequence[NonlinearSpec]) -> tuple[NonlinearSpec, ...]:
    for name, count in Counter(name for term in terms for name in term.parameters).items():
        if count > 1:
            raise FormulaError(
                f"Two nl() terms have a parameter called {name!r}. Rename one, or to share it "
                "write their sum as one nl()."
            )
    return tuple(terms)


def _with_distinct_labels(gps: Sequence[GPSpec]) -> tuple[GPSpec, ...]:
    """Tell apart terms that share a label: by kernel, and failing that by its shapes too."""
    labels = [gp.label for gp in gps]
    for shapes in (False, True):
        counts = Counter(labels)
        labels = [
            gp_label(gp, describe_kernel(gp.kernel, shapes=shapes))
            if counts[label] > 1 and gp.label == gp_label(gp)
            else label
            for gp, label in zip(gps, labels, strict=True)
        ]
    for label, count in Counter(labels).items():
        if count > 1:
            raise FormulaError(f"Two terms are called {label}. Give each its own name=.")
    return tuple(replace(gp, label=label) for gp, label in zip(gps, labels, strict=True))
