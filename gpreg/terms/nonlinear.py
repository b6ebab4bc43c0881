"""`nl()`: an expression in the data's columns and in parameters of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpreg._types import Floats, Matrix
from gpreg.design import Design, Rows
from gpreg.design.expressions.programs import Ranges, nonlinear_program
from gpreg.formula.spec import NonlinearSpec
from gpreg.priors import Distribution, Parameter
from gpreg.terms.base import Term, Training, Value

PRIOR_SCALE = 5.0  # in multiples of a parameter's starting value


@dataclass(frozen=True, eq=False)
class Nonlinear(Term):
    design: Design
    ranges: Ranges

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
        program = nonlinear_program(self.design, rows, self.ranges, [self.label]).compile()
        own = np.ascontiguousarray(values[:, self.slots])
        return Value(program.evaluate(own, np.asfortranarray(rows.gaps))[..., 0])
