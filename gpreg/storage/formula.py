"""A formula, with what it took from `context`.

Expressions are always read by the parser, which allows only arithmetic and calls of plain names,
and are interpreted with the known transforms. So the text in a file can run no code.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpreg.design import Design
from gpreg.errors import FormulaError
from gpreg.families import FAMILIES, Family
from gpreg.formula import spec
from gpreg.formula.expression import Expression
from gpreg.formula.grammar import read_tree
from gpreg.formula.tokens import tokenize
from gpreg.storage.archive import Record, StorageError
from gpreg.storage.terms import check_terms
from gpreg.storage.values import decode_value, encode_value
from gpreg.terms.registry import KINDS, parse

# These names, and those of each part's fields, belong to the format.
_PARTS: dict[str, type] = {
    "model": spec.Spec,
    "response": spec.ResponseSpec,
    "summand": spec.Summand,
    "cols": spec.Wildcard,
    "kernel": spec.KernelFactor,
    "curve": spec.CurveSpec,
    "penalty": spec.PenaltySpec,
    "mi": spec.ImputedSpec,
    **{name: kind for name, (kind, _) in KINDS.items()},
}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}


def context_of(design: Design) -> dict[str, Any]:
    """The functions and constants that the design's expressions use."""
    encoder = design.encoder
    context: dict[str, Any] = {}
    for term in design.spec.computed:
        own = encoder.computed[term.label].evaluator.context
        context |= {name: value for name, value in own.items() if name not in term.parameters}
    for variables in (encoder.factors, encoder.numbers, *(x.factors for x in encoder.predictors)):
        for variable in variables.values():
            context |= variable.evaluator.context
    return context | design.left.context


def encode_formula(specification: spec.Spec, context: Mapping[str, Any]) -> Record:
    """`terms` spells out a formula whose options, such as grid=, came from `context`."""
    constants = {}
    for name, value in context.items():
        with suppress(StorageError):  # as for a function, which the caller must supply again
            constants[name] = encode_value(value)
    complete = False
    with suppress(FormulaError):
        complete = parse(specification.formula, context) == specification
    return {
        "text": specification.formula,
        "constants": list(constants.items()),
        "needs": [name for name in context if name not in constants],
        "terms": None if complete else _encode_part(specification),
    }


def decode_formula(record: Record, given: Mapping[str, Any]) -> tuple[spec.Spec, dict[str, Any]]:
    """The specification and its context, which takes only what the file lacks from `given`."""
    context = {name: decode_value(value) for name, value in record["constants"]}
    context |= {name: given[name] for name in record["needs"]}
    if not record["terms"]:
        return parse(record["text"], context), context
    specification = _decode_part(record["terms"])
    check_terms(specification)
    return specification, context


def _encode_part(part: Any) -> Any:
    if isinstance(part, Expression):
        return {"expression": part.text}
    if isinstance(part, type) and issubclass(part, Family):
        return {"family": part.name}
    if isinstance(part, tuple):
        return {"each": list(map(_encode_part, part))}
    if type(part) in _PART_NAMES:
        options = {name: _encode_part(value) for name, value in vars(part).items()}
        return {"part": _PART_NAMES[type(part)], "options": options}
    return encode_value(part)


def _decode_part(record: Any) -> Any:
    match record:
        case {"expression": text}:
            return replace(Expression.of_tree(read_tree(tokenize(text))), text=text)
        case {"family": name}:
            return FAMILIES[name]
        case {"each": items}:
            return tuple(map(_decode_part, items))
        case {"part": name, "options": options}:
            return _PARTS[name](**{key: _decode_part(value) for key, value in options.items()})
    return decode_value(record)
