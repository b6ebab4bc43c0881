"""The linear design: each column is a product of columns of factors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.design.factors import Coding, Variable
from gpreg.errors import FormulaError
from gpreg.formula.terms import MAX_INTERACTIONS

# Factors are known by their expression's text. Each has whether its coding is reduced.
_Scope = tuple[tuple[str, bool], ...]


class Part(NamedTuple):
    """A factor's share in a block: its own columns, or a coding of its levels."""

    factor: str
    coding: Coding | None


@dataclass(frozen=True)
class Block:
    """All products of one column from each part, the first part varying fastest."""

    term: str
    factors: tuple[str, ...]  # of the whole term
    parts: tuple[Part, ...]
    names: tuple[str, ...]

    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        block: Floats | None = None
        for factor, coding in self.parts:
            own = coding.apply(values[factor][:, 0]) if coding else values[factor]
            if block is not None:
                width = own.shape[1] * block.shape[1]
                own = (own[:, :, None] * block[:, None, :]).reshape(len(own), width)
            block = own
        assert block is not None
        return block


def linear_matrix(
    blocks: Sequence[Block], values: Mapping[str, Floats], n: int, *, intercept: bool
) -> Floats:
    """The columns of all blocks, after the intercept's. A block of no parts is an intercept too."""
    columns = (block.evaluate(values) if block.parts else np.ones((n, 1)) for block in blocks)
    return np.concatenate([np.ones((n, int(intercept))), *columns], axis=1)


def plan_blocks(
    terms: Sequence[tuple[str, ...]],
    factors: Mapping[str, Variable],
    *,
    has_constant: bool,
    reserved: Collection[str],
) -> list[Block]:
    """Code each term so that it spans what earlier terms do not, with formulaic's names.

    A column whose name is `reserved` for a parameter keeps its backticks.
    """
    labels = {key: f"`{f.label}`" if f.label in reserved else f.label for key, f in factors.items()}
    spanned: set[frozenset[str]] = {frozenset()} if has_constant else set()
    blocks = []
    for term in terms:
        label = ":".join(labels[key] for key in term)
        _check_width(label, [factors[key] for key in term])
        for scope in _scopes(term, factors, spanned):
            parts: list[Part] = []
            names = [""]
            for key, reduced in scope:
                factor = factors[key]
                coding = factor.coding(reduced=reduced) if factor.levels else None
                own = (":" if parts else "") + labels[key]
                names = [name + own + end for end in (coding or factor).suffixes for name in names]
                parts.append(Part(key, coding))
            blocks.append(Block(label, term, tuple(parts), tuple(names)))
    return blocks


def _check_width(label: str, factors: Sequence[Variable]) -> None:
    cells = prod(len(factor.levels or factor.suffixes) for factor in factors)
    if len(factors) > 1 and cells > MAX_INTERACTIONS and not factors[0].evaluator.of_format_1:
        raise FormulaError(
            f"The interaction {label} expands to {cells:,} columns, and the limit is "
            f"{MAX_INTERACTIONS:,}. Cross fewer factors, or use a random effect such as (1 | a:b)."
        )


def _scopes(
    term: tuple[str, ...], factors: Mapping[str, Variable], spanned: set[frozenset[str]]
) -> list[_Scope]:
    """The pieces of a term that are not yet `spanned`, which gains them.

    A categorical factor spans its contrasts and the constant, so a:b spans 1, a, b and a:b in
    contrasts. Pieces that differ by one factor's contrasts are merged into its indicators.
    """
    choices = [((key, True), None) if factors[key].levels else ((key, False),) for key in term]
    pieces = []
    for choice in product(*choices):
        piece = tuple(filter(None, choice))
        if (keys := frozenset(key for key, _ in piece)) not in spanned:
            spanned.add(keys)
            pieces.append(piece)
    return _merge(pieces) if len(pieces) > 1 else pieces


def _merge(pieces: list[_Scope]) -> list[_Scope]:
    """Each piece absorbs those that lack one of its contrasts, the earliest first."""
    merged: dict[_Scope, int] = {}
    for position, piece in enumerate(sorted(pieces, key=len)):
        while found := [
            (merged[rest], rest, j)
            for j, (_, reduced) in enumerate(piece)
            if reduced and (rest := piece[:j] + piece[j + 1 :]) in merged
        ]:
            _, smaller, j = min(found)
            del merged[smaller]
            piece = (*piece[:j], (piece[j][0], False), *piece[j + 1 :])
        merged[piece] = position
    return list(merged)
