"""The right side of each linear predictor, among the columns and terms of one design."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpreg._types import Mask
from gpreg.design.factors import Variable
from gpreg.design.linear import Block, Part, plan_blocks
from gpreg.design.right_side import RightSide
from gpreg.errors import FormulaError
from gpreg.formula.spec import Spec


@dataclass(frozen=True)
class Submodel:
    """What belongs to one linear predictor. The names of all of it start with its `prefix`."""

    name: str  # "" for the response's own
    prefix: str
    columns: slice  # of `Rows.linear`, and so of the parameters
    intercept: bool  # which is the first of those
    has_constant: bool  # the intercept, or something that stands in for it
    offsets: int  # the last of its columns, whose coefficients are 1; the first's are `Rows.offset`
    terms: frozenset[str]  # the labels of all its parts
    offset_label: str

    @property
    def slopes(self) -> slice:
        """Its columns, less the intercept and the offsets."""
        return slice(self.columns.start + self.intercept, self.columns.stop - self.offsets)


def plan_submodels(
    spec: Spec, plan: RightSide, factors: Mapping[str, Variable], reserved: Collection[str]
) -> tuple[list[Block], list[str], list[Submodel]]:
    """The blocks that follow the first intercept, and the name and submodel of every column."""
    blocks: list[Block] = []
    names: list[str] = []
    submodels: list[Submodel] = []
    for side, terms, offsets in zip(spec.sides, plan.linear, plan.side_offsets, strict=True):
        prefix, start, first = side.prefix, len(names), not submodels
        intercept, offset = prefix + "Intercept", "offset" if first else prefix + "offset"
        own = [
            replace(each, term=prefix + each.term, names=tuple(prefix + n for n in each.names))
            for each in plan_blocks(
                terms, factors, has_constant=side.has_constant, reserved=reserved
            )
        ]
        if first:
            names, offsets = [intercept] * side.intercept, ()
        else:
            own[:0] = [Block(intercept, (), (), (intercept,))] * side.intercept
            own += [_offset_block(offset, key, factors[key]) for key in offsets]
        blocks += own
        names += [name for block in own for name in block.names]
        labels = {offset, *[intercept] * side.intercept, *(block.term for block in own)}
        labels |= {term.label for term in side.terms}
        shape = slice(start, len(names)), side.intercept, side.has_constant, len(offsets)
        submodels.append(Submodel(side.name, prefix, *shape, frozenset(labels), offset))
    return blocks, names, submodels


def without_aliased(submodels: Sequence[Submodel], kept: Mask) -> tuple[Submodel, ...]:
    """With their columns counted among those that are kept."""
    places = np.append(0, kept.cumsum()).tolist()
    return tuple(
        replace(each, columns=slice(places[each.columns.start], places[each.columns.stop]))
        for each in submodels
    )


def _offset_block(label: str, key: str, variable: Variable) -> Block:
    if variable.levels or variable.suffixes != ("",):
        raise FormulaError(f"{label}({key}) must be one number for each row.")
    return Block(label, (key,), (Part(key, None),), (f"{label}({key})",))
