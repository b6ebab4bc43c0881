"""The columns of the terms other than the linear ones."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design.arrays import GPTerm
from gpreg.design.curves import Curve
from gpreg.design.data.columns import Columns
from gpreg.design.data.groups import Subjects
from gpreg.design.factors import Variable
from gpreg.design.linear import Block
from gpreg.design.right_side import RightSide

Codes = Mapping[tuple[str, ...], Integers]  # of each grouping, which is known by its columns


@dataclass(frozen=True, eq=False)
class TermCoding:
    """A term's columns in order. Numbers and factors are known by their expression's text."""

    inputs: tuple[str | Curve, ...] = ()
    intercept: bool = False
    blocks: tuple[Block, ...] = ()  # random effects, or the multiplier
    group: tuple[str, ...] = ()
    only: int | None = None  # of the intercept and the blocks' columns, the one that it keeps

    def evaluate(
        self, values: Mapping[str, Floats], numbers: Mapping[str, Floats], codes: Codes, n: int
    ) -> Floats:
        parts = [numbers[x] if isinstance(x, str) else x.evaluate(numbers) for x in self.inputs]
        parts += [np.ones((n, 1))] * self.intercept + [b.evaluate(values) for b in self.blocks]
        if self.only is not None:
            parts = [np.concatenate(parts, axis=1)[:, [self.only]]]
        if self.group:
            parts.append(codes[self.group][:, None].astype(np.float64))
        return np.concatenate(parts, axis=1)

    @property
    def scalars(self) -> Iterator[tuple[int, str]]:
        """The position and the expression of each input that is not a curve."""
        position = 0
        for each in self.inputs:
            if isinstance(each, str):
                yield position, each
            position += 1 if isinstance(each, str) else len(each.keys)


@dataclass(frozen=True)
class TermLearner:
    """The training values of the formula's expressions, and what the terms make of them."""

    plan: RightSide
    columns: Columns
    factors: Mapping[str, Variable]
    values: Mapping[str, Floats]  # of the factors
    numbers: Mapping[str, Floats]
    reserved: tuple[str, ...]  # the names of the response's parameters
    coefficients: Sequence[str]
    gaps: Collection[str]  # the columns to impute
    # Terms add to these.
    subjects: dict[tuple[str, ...], Subjects]
    codes: dict[tuple[str, ...], Integers]
    gps: list[GPTerm] = field(default_factory=list)
    inputs: dict[str, TermCoding] = field(default_factory=dict)
    computed: dict[str, Variable] = field(default_factory=dict)

    def add_process(self, gp: GPTerm, coding: TermCoding) -> None:
        self.gps.append(gp)
        self.inputs[gp.label] = coding
