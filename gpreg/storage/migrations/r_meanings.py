"""Format 1's formulas, from before their operators, `.` and types meant what they do in R."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpreg.design.expressions.evaluator import FORMAT_1
from gpreg.design.usable import columns_in_use
from gpreg.formula.spec import Wildcard
from gpreg.formula.tokens import Token, join, quote, tokenize, without_marks
from gpreg.storage.archive import Record
from gpreg.storage.formula import decode_formula, encode_formula

_LOOSER = {"%%": "%", "%/%": "//", "%in%": "in"}  # they had the precedence of Python's
_DOT = {"part": "cols", "options": {"pattern": None}}


def keep_formula_meanings(record: Record) -> None:
    formula = record["model"]["formula"]
    formula["constants"].append([FORMAT_1, True])
    if any(operator in formula["text"] for operator in _LOOSER):
        typed, formula["text"] = formula["text"], _respelt(formula["text"])
        if "%in%" in typed and not formula["terms"]:
            _keep_random_labels(formula, typed)
    for options in parts(formula["terms"], "mi"):
        options["given"] = options["given"] and _respelt(options["given"])
    for options in parts(formula["terms"], "summand"):
        options["pieces"]["each"] = _nested(options["pieces"]["each"])
    if Token("symbol", ".") in tokenize(formula["text"]):
        _narrow_dot(formula, record["model"]["data"]["columns"])


def parts(terms: Any, kind: str) -> Iterator[Record]:
    """The options of each part of this kind in a stored specification."""
    if isinstance(terms, dict):
        if terms.get("part") == kind:
            yield terms["options"]
        terms = list(terms.values())
    for each in terms if isinstance(terms, list) else ():
        yield from parts(each, kind)


def _respelt(text: str) -> str:
    """A formula, or the terms of `given=`, with operators that bind as they did."""
    left, right = _sides(text)
    return " ".join([*_loosened(left), *_nested(_pieces(right))])


def _sides(text: str) -> tuple[list[Token], list[Token]]:
    """The tokens up to and including any ~, and the rest."""
    tokens = tokenize(text)
    middle = next((i + 1 for i, token in enumerate(tokens) if token.text == "~"), 0)
    return tokens[:middle], tokens[middle:]


def _pieces(tokens: list[Token]) -> list[str]:
    """The text of each name, each whole call, and each symbol between them."""
    pieces, start = [], 0
    while start < len(tokens):
        end, depth = start + 1, 0
        while tokens[start].kind != "symbol" and end < len(tokens):
            if not depth and tokens[end].text != "(":
                break
            depth += (tokens[end].text == "(") - (tokens[end].text == ")")
            end += 1
        run = tokens[start:end]
        pieces.append(join([Token("", t) for t in _loosened(run)]) if run[1:] else run[0].text)
        start = end
    return pieces


def _loosened(tokens: list[Token]) -> list[str]:
    """An expression or a call, with the text inside `nl()` and `given=`."""
    texts = [token.text for token in tokens]
    result = [_LOOSER.get(text, text) for text in texts]
    for i, token in enumerate(tokens):
        if token.kind == "string" and any(operator in token.text for operator in _LOOSER):
            inner = ast.literal_eval(token.text)
            if texts[i - 2 : i] == ["given", "="]:
                result[i] = repr(_respelt(inner))
            elif texts[i - 2 : i] == ["nl", "("]:
                result[i] = repr(" ".join(_loosened(tokenize(inner))))
                if "name" not in texts:
                    result[i] += f", name={f'nl({without_marks(inner)})'!r}"
    return result


def _nested(pieces: list[Any]) -> list[Any]:
    """Between terms, `a %in% b` was `(b)/(a)`, and bound no more tightly than `*`."""
    while "%in%" in pieces:
        at = pieces.index("%in%")
        start = at - _reach(pieces[:at][::-1], ")", "(", ("+", "-", "|"))
        end = at + 1 + _reach(pieces[at + 1 :], "(", ")", ("+", "-", "|", "*", "/", "%in%"))
        swapped = ["(", *pieces[at + 1 : end], ")", "/", "(", *pieces[start:at], ")"]
        pieces = [*pieces[:start], *swapped, *pieces[end:]]
    return pieces


def _reach(pieces: list[Any], opening: str, closing: str, stops: tuple[str, ...]) -> int:
    """How many of the pieces belong to the operand that they begin with."""
    depth = 0
    for count, piece in enumerate(pieces):
        if not depth and (piece == closing or piece in stops):
            return count
        depth += (piece == opening) - (piece == closing)
    return len(pieces)


def _keep_random_labels(formula: Record, typed: str) -> None:
    """A random effect's label repeats its terms as they were typed."""
    left, right = _sides(typed)
    text = " ".join([*_loosened(left), *_pieces(right)])
    given = dict.fromkeys(formula["needs"])
    spec, context = decode_formula(formula, given)
    pairs = zip(spec.terms, decode_formula(formula | {"text": text}, given)[0].terms, strict=True)
    terms = [replace(new, label=old.label) if new.summands else new for new, old in pairs]  # type: ignore[type-var]
    formula["terms"] = encode_formula(replace(spec, terms=tuple(terms)), context)["terms"]


def _narrow_dot(formula: Record, columns: list[str]) -> None:
    """Among the linear terms, `.` left out every column that any other term mentioned."""
    spec, _ = decode_formula(formula, dict.fromkeys(formula["needs"]))
    if not any(Wildcard() in summand.pieces for summand in spec.summands):
        return
    lost = columns_in_use(spec, columns) - columns_in_use(spec, columns, inputs_only=True)
    if not (names := [quote(name) for name in columns if name in lost]):
        return

    def narrowed(pieces: list[Any], dot: Any, atoms: list[Any]) -> list[Any]:
        fewer = ["(", dot, *(piece for atom in atoms for piece in ("-", atom)), ")"]
        return [each for piece in pieces for each in (fewer if piece == dot else [piece])]

    left, right = _sides(formula["text"])
    formula["text"] = " ".join([join(left), *narrowed(_pieces(right), ".", names)])
    atoms = [{"expression": name} for name in names]
    for options in parts(formula["terms"], "summand"):
        options["pieces"]["each"] = narrowed(options["pieces"]["each"], _DOT, atoms)
