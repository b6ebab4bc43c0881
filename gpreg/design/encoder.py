"""The recipe from cleaned columns to `Rows`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Rows
from gpreg.design.data.columns import Columns, is_missing, to_numbers
from gpreg.design.data.groups import Subjects
from gpreg.design.factors import Variable
from gpreg.design.gaps import GapCoding
from gpreg.design.linear import Block, linear_matrix
from gpreg.design.processes import Codes, TermCoding


@dataclass(frozen=True, eq=False)
class Predictors:
    """The complete columns on which a gap is regressed: some of the model's, and its own."""

    linear: tuple[int, ...]
    inputs: tuple[tuple[str, int], ...]  # a GP's label and one of its inputs
    factors: dict[str, Variable]
    blocks: tuple[Block, ...]
    kept: Mask  # over all of those
    names: tuple[str, ...]  # of the kept ones
    limits: tuple[str | None, str | None] = (None, None)  # as in `Gap`

    def evaluate(self, rows: Rows) -> Floats:
        values = {key: factor.evaluate(rows.columns) for key, factor in self.factors.items()}
        own = linear_matrix(self.blocks, values, len(rows), intercept=False)
        inputs = (rows.inputs[label][:, j] for label, j in self.inputs)
        found = np.column_stack([rows.linear[:, self.linear], *inputs, own]).compress(self.kept, 1)
        if not any(self.limits):
            return found
        bounds = np.tile([-np.inf, np.inf], (len(rows), 1))
        for name, bound in zip(self.limits, bounds.T, strict=True):
            if name:
                stated = to_numbers(rows.columns[name], name)
                np.copyto(bound, stated, where=~np.isnan(stated))
        return np.hstack([found, bounds])


@dataclass(frozen=True)
class Encoder:
    """Factors are known by their expression's text."""

    factors: dict[str, Variable]  # of the linear terms, random effects and `by`
    blocks: tuple[Block, ...]
    intercept: bool
    kept: Mask  # over the intercept and the blocks' columns: those that are not aliased
    numbers: dict[str, Variable]  # of the offsets and GP inputs
    offsets: tuple[str, ...]
    inputs: dict[str, TermCoding]  # for each label in `Rows.inputs`
    computed: dict[str, Variable]  # the terms that are expressions, at the starting values
    codings: dict[str, GapCoding]  # for each gap's column, in the order of `Design.gaps`
    predictors: tuple[Predictors, ...] = ()  # for each gap
    subjects: dict[tuple[str, ...], Subjects] = field(default_factory=dict)  # by their id columns
    # Incomplete columns that are constant within a grouping, and the coarsest such.
    subject_level: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The data columns that identify groups. New rows may lack them."""
        return tuple(
            dict.fromkeys(name for each in self.subjects.values() for name in each.columns)
        )

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The data columns that it needs."""
        factors = [*self.factors.values(), *self.numbers.values(), *self.computed.values()]
        return tuple(dict.fromkeys(name for factor in factors for name in factor.evaluator.reads))

    @cached_property
    def auxiliary(self) -> tuple[str, ...]:
        """The data columns that only help to impute others."""
        factors = (factor for each in self.predictors for factor in each.factors.values())
        names = [*self.codings, *(name for factor in factors for name in factor.evaluator.reads)]
        names += [name for each in self.predictors for name in each.limits if name]
        needed = set(self.reads)
        return tuple(name for name in dict.fromkeys(names) if name not in needed)

    @cached_property
    def linear_reads(self) -> tuple[frozenset[str], ...]:
        """The data columns behind each column of `Rows.linear`."""
        reads: list[frozenset[str]] = [frozenset()] * self.intercept
        for block in self.blocks:
            names = (n for part in block.parts for n in self.factors[part.factor].evaluator.reads)
            reads += [frozenset(names)] * len(block.names)
        return tuple(names for names, kept in zip(reads, self.kept, strict=True) if kept)

    def encode(self, columns: Columns, ids: Columns, n: int) -> Rows:
        codes = {group: each.encode(ids) for group, each in self.subjects.items()}
        values, numbers = (
            {key: factor.evaluate(columns) for key, factor in factors.items()}
            for factors in (self.factors, self.numbers)
        )
        return self.with_predictors(self.assemble(values, numbers, codes, columns, n))

    def assemble(
        self,
        values: Mapping[str, Floats],
        numbers: Mapping[str, Floats],
        codes: Codes,
        columns: Columns,
        n: int,
    ) -> Rows:
        """Rows without predictors, from the values of `factors` and `numbers`, NaN at gaps."""
        if not (self.codings or self.computed):
            return self._arrays(values, numbers, codes, n)
        values = {key: self._fill(self.factors[key], x, columns) for key, x in values.items()}
        numbers = {key: self._fill(self.numbers[key], x, columns) for key, x in numbers.items()}
        complete = not any(is_missing(columns[name]).any() for name in self.codings)
        gaps = [coding.to_gaps(columns[name], complete) for name, coding in self.codings.items()]
        return replace(
            self._arrays(values, numbers, codes, n),
            gaps=np.column_stack([np.empty((n, 0)), *gaps]),
            columns=dict(columns),
        )

    def with_predictors(self, rows: Rows) -> Rows:
        shared = {each: each.evaluate(rows) for each in dict.fromkeys(self.predictors)}
        return replace(rows, predictors=tuple(shared[each] for each in self.predictors))

    def complete(self, rows: Rows, gaps: Floats) -> Rows:
        if gaps.shape != rows.gaps.shape:
            raise ValueError(f"The gaps must have the shape {rows.gaps.shape}, not {gaps.shape}.")
        if not self.codings:
            return rows
        columns = rows.columns | {
            name: coding.to_column(x)
            for (name, coding), x in zip(self.codings.items(), gaps.T, strict=True)
        }
        values, numbers = (
            {key: factor.evaluate(columns, lenient=True) for key, factor in factors.items()}
            for factors in (self.factors, self.numbers)
        )
        new = self._arrays(values, numbers, self.codes(rows), len(rows))
        return replace(
            new, gaps=gaps, predictors=rows.predictors, columns=columns, source=rows.source
        )

    def codes(self, rows: Rows) -> Codes:
        """Each grouping's codes in these rows."""
        grouped = [(term.group, label) for label, term in self.inputs.items() if term.group]
        grouped += self._bare_groupings.items()
        return {group: rows.inputs[label][:, -1].astype(np.intp) for group, label in grouped}

    @cached_property
    def _bare_groupings(self) -> dict[tuple[str, ...], str]:
        """Those whose codes no term holds, and the labels of their codes in `Rows.inputs`."""
        used = {term.group for term in self.inputs.values()}
        return {key: f"mi(group={x.name})" for key, x in self.subjects.items() if key not in used}

    def units(self, name: str, rows: Rows) -> Integers:
        """Numbers that rows share when they share a gap's value."""
        group = self.subject_level.get(name)
        return self.codes(rows)[group] if group else np.arange(len(rows))

    def _arrays(
        self, values: Mapping[str, Floats], numbers: Mapping[str, Floats], codes: Codes, n: int
    ) -> Rows:
        linear = linear_matrix(self.blocks, values, n, intercept=self.intercept)
        inputs = {
            key: term.evaluate(values, numbers, codes, n) for key, term in self.inputs.items()
        }
        for group, label in self._bare_groupings.items():
            inputs[label] = codes[group][:, None].astype(float)
        return Rows(
            linear=linear if self.kept.all() else linear.compress(self.kept, axis=1),
            offset=sum((numbers[key][:, 0] for key in self.offsets), np.zeros(n)),
            inputs=inputs,
        )

    def _fill(self, factor: Variable, values: Floats, columns: Columns) -> Floats:
        """A factor's values, with placeholders in the rows that lack only what can be imputed."""
        reads: Sequence[str] = factor.evaluator.reads
        waiting = np.isnan(values[:, 0])
        for name in reads:
            if name not in self.codings:
                waiting &= ~is_missing(columns[name])
        if not waiting.any():
            return values
        own = {name: columns[name][waiting] for name in reads}
        own |= {name: self.codings[name].fill(own[name]) for name in reads if name in self.codings}
        stand_ins = factor.evaluate(own, lenient=True)
        # Where the placeholder is undefined, as in log(x - z), another value of x may not be.
        stand_ins = np.where(np.isnan(stand_ins), factor.example, stand_ins)
        values = values.copy()
        values[waiting] = stand_ins
        return values
