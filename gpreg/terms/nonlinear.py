"""`nl()`: an expression in the data's columns and in parameters of its own."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpreg._types import Floats, Matrix
from gpreg.design import Design, Rows
from gpreg.design.data.columns import to_numbers
from gpreg.design.expressions.programs import Ranges, computed_program
from gpreg.design.factors import Variable, single_column, training_rows
from gpreg.design.processes import TermLearner
from gpreg.errors import FormulaError
from gpreg.formula.expression import Expression, called_name
from gpreg.formula.imputed import is_number
from gpreg.formula.options import read_constant, read_name
from gpreg.formula.reader import Reader
from gpreg.formula.spec import TermSpec
from gpreg.formula.tokens import tokenize, without_marks
from gpreg.priors import Distribution, Parameter
from gpreg.terms.base import Term, Training, Value

PRIOR_SCALE = 5.0  # in multiples of a parameter's starting value


@dataclass(frozen=True, kw_only=True)
class NonlinearSpec(TermSpec):
    label: str
    expression: Expression
    parameters: tuple[str, ...]
    starts: tuple[float, ...]

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Self | None:
        if called_name(call) != "nl":
            return None
        example = 'as in nl("a * exp(-b * x)", a=1, b=0.1)'
        match reader.only_argument(call):
            case ast.Constant(str() as text):
                pass
            case ast.Name(name) if isinstance(reader.context.get(name), str):
                text = reader.context[name]
            case _:
                raise FormulaError(f"nl() takes its expression in quotes, {example}.")
        inner = Reader(tokenize(text), reader.context, reader.marks)
        expression = inner.expression(inner.tree)
        starts = {str(key.arg): read_constant(key.value, reader.context) for key in call.keywords}
        label = read_name({"name": starts.pop("name", None)}, f"nl({without_marks(text)})")
        if not starts:
            raise FormulaError(
                f"{label} has no parameters. Give starting values, {example}, or use offset()."
            )
        for name, start in starts.items():
            if name not in expression.names:
                raise FormulaError(f"{label} does not use its parameter {name!r}.")
            if not is_number(start):
                raise FormulaError(f"In {label}, {name}= must be a finite number, not {start!r}.")
        if set(expression.names) <= starts.keys():
            raise FormulaError(f"{label} uses no column of the data.")
        return cls(
            label=label,
            expression=expression,
            parameters=tuple(starts),
            starts=tuple(map(float, starts.values())),
        )

    @classmethod
    def together(cls, terms: Sequence[Self]) -> Sequence[Self]:
        for name, count in Counter(name for term in terms for name in term.parameters).items():
            if count > 1:
                raise FormulaError(
                    f"Two nl() terms have a parameter called {name!r}. Rename one, or to share it "
                    "write their sum as one nl()."
                )
        return terms

    def learn(self, learner: TermLearner) -> None:
        for name in self.parameters:
            if name in learner.reserved or name in learner.coefficients:
                raise FormulaError(
                    f"In {self.label}, the parameter {name!r} has the name of another parameter "
                    "of the model. Rename it."
                )
        evaluator = learner.plan.computed[self.label]
        own, _ = training_rows(evaluator, learner.columns)
        values = to_numbers(single_column(evaluator(own), evaluator, "in nl()"), self.label)
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            where = ", ".join(f"{name} = {column[bad[0]]}" for name, column in own.items())
            raise FormulaError(
                f"{self.label} is not finite at its starting values in {bad.size} row(s), first "
                f"where {where}. Choose other starting values, or correct the data."
            )
        learner.computed[self.label] = Variable(evaluator)


@dataclass(frozen=True, eq=False)
class Nonlinear(Term):
    design: Design
    ranges: Ranges

    heading = "Nonlinear terms"
    in_offset = True

    @classmethod
    def of(cls, spec: NonlinearSpec, training: Training, first: int) -> Self:
        """A flat prior could leave the posterior improper, so the starting values set the scale."""
        parameters = []
        for name, start in zip(spec.parameters, spec.starts, strict=True):
            scale = abs(start) or 1
            prior = Distribution("t", (3,), loc=start, scale=PRIOR_SCALE * scale)
            parameters.append(Parameter(name, "nonlinear", spec.label, start, prior, scale=scale))
        return cls(spec.label, first, tuple(parameters), training.design, training.ranges)

    def on(self, training: Training) -> Self:
        return replace(self, design=training.design, ranges=training.ranges)

    def value(self, values: Floats, rows: Rows, slopes: Matrix | None = None) -> Value:
        program = computed_program(self.design, rows, self.ranges, [self.label]).compile()
        own = np.ascontiguousarray(values[:, self.slots])
        return Value(program.evaluate(own, np.asfortranarray(rows.gaps))[..., 0])
