"""The columns of the Gaussian terms: `gp()`, `flinear()` and random effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design.aliasing import is_constant
from gpreg.design.arrays import GPTerm
from gpreg.design.curves import Curve
from gpreg.design.data.columns import Columns, is_time
from gpreg.design.data.groups import Subjects
from gpreg.design.factors import Coding, Variable
from gpreg.design.linear import Block, Part, plan_blocks
from gpreg.design.right_side import RightSide
from gpreg.errors import DataError, FormulaError, warn
from gpreg.formula.kernels import check_input_count
from gpreg.formula.spec import GPSpec, RandomSpec
from gpreg.formula.terms import MAX_INTERACTIONS

FAR_FROM_ZERO = 10  # sds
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
    """Resolves terms against the training values of their expressions."""

    plan: RightSide
    columns: Columns
    factors: Mapping[str, Variable]
    values: Mapping[str, Floats]  # of the factors
    numbers: Mapping[str, Floats]
    subjects: Mapping[tuple[str, ...], Subjects]

    def gp(self, spec: GPSpec) -> Iterator[tuple[GPTerm, TermCoding]]:
        inputs, grid = self.plan.inputs[spec.label], None
        if not inputs:
            raise DataError(f"{spec.label} has no inputs: every column is used elsewhere.")
        if spec.flinear and isinstance(curve := inputs[0], Curve):
            inputs, grid = (replace(curve, mean=curve.values(self.numbers).mean(0)),), curve.grid
        described = (row for each in inputs for row in self._describe(each, spec.label))
        names, units, scales = zip(*described, strict=True)
        check_input_count(spec.kernel, 1 if spec.flinear else len(names), spec.label)
        group = self.subjects[spec.group].grouping if spec.group else None
        term = GPTerm(spec.label, names, spec.kernel, spec.ard, units)
        term = replace(term, by=spec.by is not None, group=group, scales=scales, grid=grid)
        if spec.by is None:
            yield term, TermCoding(inputs, group=spec.group)
            return
        key = spec.by.text
        for suffix, coding in self._multipliers(key, spec.label):
            block = Block(spec.label, (key,), (Part(key, coding),), (key + suffix,))
            own = TermCoding(inputs, blocks=(block,), group=spec.group)
            yield replace(term, label=spec.label + suffix), own

    def random(self, spec: RandomSpec) -> Iterator[tuple[GPTerm, TermCoding]]:
        terms = self.plan.effects[spec.label]
        blocks = plan_blocks(
            terms, self.factors, has_constant=spec.intercept, reserved=("Intercept",)
        )
        for block in blocks:
            for name, x in zip(block.names, block.evaluate(self.values).T, strict=True):
                if is_constant(x[~np.isnan(x)]) and (spec.intercept or not np.nansum(x)):
                    raise DataError(f"In {spec.label}, {name!r} is constant. Leave it out.")
                tied_to_zero = not (spec.intercept and spec.correlated)
                if tied_to_zero and abs(np.nanmean(x)) > FAR_FROM_ZERO * np.nanstd(x) > 0:
                    warn(
                        f"As in lme4, {spec.label} depends on where {name!r} is zero, which is far "
                        f"from its values. Write center({name}), or let the slope be correlated "
                        "with an intercept."
                    )
        names = ("Intercept",) * spec.intercept + tuple(n for b in blocks for n in b.names)
        if spec.correlated and comb(len(names), 2) > MAX_INTERACTIONS:
            raise FormulaError(
                f"{spec.label} expands to {len(names):,} effects, which have over "
                f"{MAX_INTERACTIONS:,} correlations. Use fewer, or || for independent ones."
            )
        group = self.subjects[spec.group].grouping
        term = GPTerm(spec.label, names, (), True, ("",) * len(names), group=group)
        coding = TermCoding((), spec.intercept, tuple(blocks), spec.group)
        if spec.correlated or len(names) == 1:
            yield term, coding
            return
        for j, name in enumerate(names):
            label = f"{spec.label}[{name}]"
            own = replace(term, label=label, inputs=(name,), units=("",), scales=(name,))
            yield own, replace(coding, only=j)

    def _describe(self, source: str | Curve, label: str) -> list[tuple[str, str, str]]:
        """For each of an input's columns: its name, its unit and its length-scale's name."""
        if isinstance(source, str):
            expression, x = self.plan.evaluators[source].expression, self.numbers[source]
            if is_constant(x):
                raise DataError(
                    f"{expression.label!r} is constant, so it cannot be an input of {label}."
                )
            timed = expression.column and is_time(self.columns[expression.column])
            return [(expression.label, "days" if timed else "", expression.label)]
        if all(map(is_constant, source.evaluate(self.numbers).T)):
            raise DataError(f"In {label}, every row has the same curve. Leave it out.")
        names = (self.plan.evaluators[key].expression.label for key in source.keys)
        return [(name + "'" * source.deriv, "", source.label) for name in names]

    def _multipliers(self, key: str, label: str) -> list[tuple[str, Coding | None]]:
        """What each adds to the label, and for a factor the indicator of its level."""
        factor = self.factors[key]
        if factor.suffixes != ("",):
            raise FormulaError(f"In {label}, by= must be one number or factor for each row.")
        if is_constant(self.values[key]):
            raise DataError(f"In {label}, {factor.label!r} is constant. Leave by= out.")
        if not factor.levels:
            return [("", None)]
        full = factor.coding(reduced=False)
        return [(end, Coding(full.matrix[:, [k]], (end,))) for k, end in enumerate(full.suffixes)]
