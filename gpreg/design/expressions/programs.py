"""The parts of a model that move with imputed values and terms' parameters, as programs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product

import numpy as np

from gpreg._cython.math.program import Program
from gpreg.design.arrays import Rows
from gpreg.design.design import Design
from gpreg.design.encoder import Encoder
from gpreg.design.expressions.compiler import Compiler, Instruction
from gpreg.design.linear import Block, Part

# For each gap, the values that its tables must cover. Beyond them a table gives NaN.
Ranges = Sequence[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Recipe:
    """A program that can be pickled. Each thread compiles its own."""

    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]

    def compile(self) -> Program:
        return Program(self.instructions, self.outputs)


@dataclass(frozen=True, eq=False)
class GapProgram(Recipe):
    """All that depends on one gap.

    The outputs are the `linear` columns, every column of each GP in `inputs`, the sum of the
    offsets that read the gap, and the sum of the computed terms that read it.
    """

    linear: tuple[int, ...]
    inputs: tuple[str, ...]


def gap_program(design: Design, v: int, rows: Rows, ranges: Ranges) -> GapProgram:
    """All that depends on gap v in these rows."""
    encoder, name = design.encoder, design.gaps[v].name
    compiler = _compiler(design, rows, ranges, encoder.computed)
    moving = {key for key, factor in encoder.numbers.items() if name in factor.evaluator.reads}
    linear = tuple(j for j, reads in enumerate(encoder.linear_reads) if name in reads)
    inputs = tuple(gp.label for gp in design.gps if name in design.term_columns[gp.term])
    labels = [label for label, term in encoder.computed.items() if name in term.evaluator.reads]

    def share(part: Part, j: int) -> int:
        values = compiler.factor(encoder.factors[part.factor])
        if part.coding is None:
            return values[j]
        return compiler.emit("lookup", values[0], argument=part.coding.matrix[:, j].copy())

    def number(key: str) -> int:
        return compiler.factor(encoder.numbers[key])[0]

    def multiply(parts: Sequence[tuple[Part, int]]) -> int:
        return compiler.fold(np.multiply, [share(*each) for each in parts])

    def term_columns(label: str) -> Iterator[int]:
        term, known = encoder.inputs[label], rows.inputs[label]
        own = list(_products(encoder, term.intercept, term.blocks))
        own = own if term.only is None else [own[term.only]]
        scalars, first = dict(term.scalars), known.shape[1] - bool(term.group) - len(own)
        for j, column in enumerate(known.T):
            if j in scalars:
                yield number(scalars[j])
            elif 0 <= j - first < len(own):
                yield multiply(own[j - first])
            else:  # curves and group codes are never imputed
                yield compiler.emit("column", argument=column.copy())

    products = list(compress(_products(encoder, encoder.intercept, encoder.blocks), encoder.kept))
    outputs = (
        *(multiply(products[j]) for j in linear),
        *(column for label in inputs for column in term_columns(label)),
        compiler.fold(np.add, [number(key) for key in encoder.offsets if key in moving]),
        _computed_sum(design, compiler, labels),
    )
    return GapProgram(tuple(compiler.instructions), outputs, linear, inputs)


def computed_program(
    design: Design, rows: Rows, ranges: Ranges, labels: Collection[str] | None = None
) -> Recipe:
    """The sum of the computed terms, or of the labelled ones, given their parameters alone."""
    labels = design.encoder.computed if labels is None else labels
    compiler = _compiler(design, rows, ranges, labels)
    total = _computed_sum(design, compiler, labels)
    return Recipe(tuple(compiler.instructions), (total,))


def check_programs(design: Design) -> None:
    """Raise now for any expression that no program could compute."""
    encoder = design.encoder
    ranges = [(coding.placeholder,) * 2 for coding in encoder.codings.values()]
    compiler = _compiler(design, design.rows.take(slice(1)), ranges, encoder.computed)
    for factor in [*encoder.factors.values(), *encoder.numbers.values()]:
        evaluator = factor.evaluator
        if len(evaluator.reads) > 1 and not encoder.codings.keys().isdisjoint(evaluator.reads):
            compiler.factor(factor)
    _computed_sum(design, compiler, encoder.computed)


def _compiler(design: Design, rows: Rows, ranges: Ranges, labels: Collection[str]) -> Compiler:
    parameters = [
        name for term in design.spec.computed if term.label in labels for name in term.parameters
    ]
    return Compiler(design.encoder, design.gaps, parameters, rows, ranges)


def _computed_sum(design: Design, compiler: Compiler, labels: Collection[str]) -> int:
    values = [
        compiler.factor(design.encoder.computed[term.label], term.parameters)[0]
        for term in design.spec.computed
        if term.label in labels
    ]
    return compiler.fold(np.add, values)


def _products(
    encoder: Encoder, intercept: bool, blocks: Sequence[Block]
) -> Iterator[Sequence[tuple[Part, int]]]:
    """For each linear column, aliased or not, the columns of parts whose product it is."""
    if intercept:
        yield ()
    for block in blocks:
        choices = [
            [(part, j) for j in range(len((part.coding or encoder.factors[part.factor]).suffixes))]
            for part in block.parts
        ]
        yield from product(*reversed(choices))  # the first part varies fastest
