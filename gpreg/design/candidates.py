"""The columns among which `spike_slab()` chooses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design.data.columns import Columns, is_missing
from gpreg.design.factors import Variable
from gpreg.design.linear import Block, linear_matrix, plan_blocks
from gpreg.errors import DataError, FormulaError
from gpreg.formula.spec import SpikeSlabSpec


@dataclass(frozen=True, eq=False)
class Candidates:
    """A block is one unit, whose columns enter together. They are `Rows.inputs[label]`."""

    spec: SpikeSlabSpec
    blocks: tuple[Block, ...]

    @classmethod
    def learn(
        cls,
        spec: SpikeSlabSpec,
        keys: Sequence[str],
        factors: Mapping[str, Variable],
        reserved: Collection[str],
    ) -> Candidates:
        terms = [(key,) for key in keys]
        blocks = plan_blocks(terms, factors, has_constant=True, reserved={*reserved, "model_size"})
        if not blocks:
            raise FormulaError(f"{spec.label} has no column that is not already a linear term.")
        if spec.expected is not None and spec.expected >= len(blocks):
            raise FormulaError(
                f"In {spec.label}, expected= must be below the number of columns, {len(blocks):,}."
            )
        if spec.coordinates and len(spec.coordinates) != len(blocks):
            raise FormulaError(
                f"{spec.label} chooses among {len(blocks):,} columns, but structure= has "
                f"coordinates for {len(spec.coordinates):,}. Give a row for each, in their order."
            )
        candidates = cls(spec, tuple(blocks))
        for name, count in Counter(candidates.names).items():
            if count > 1:
                raise DataError(f"Two coefficients would be called {name!r}. Rename a column.")
        return candidates

    @property
    def label(self) -> str:
        return self.spec.label

    @cached_property
    def units(self) -> list[str]:
        return [block.term for block in self.blocks]

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return [name for block in self.blocks for name in block.names]

    @cached_property
    def starts(self) -> Integers:
        """Each unit's first column, and then the number of columns."""
        return np.cumsum([0, *(len(block.names) for block in self.blocks)])

    def evaluate(self, values: Mapping[str, Floats], n: int) -> Floats:
        return linear_matrix(self.blocks, values, n, intercept=False)


def refuse_gaps(
    label: str, columns: Columns, names: Sequence[str], marked: Collection[str]
) -> None:
    if gaps := [name for name in names if name in marked or is_missing(columns[name]).any()]:
        raise DataError(
            f"{label} cannot impute the columns that it chooses among, and would have to for "
            f"{gaps[:5]}{' and others' * (len(gaps) > 5)}. Fill those in, make them terms of "
            'their own, or pass missing="drop" to leave those rows out.'
        )
