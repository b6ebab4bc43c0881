"""`gp(x, shape=...)`: a monotone, convex or concave curve. kernels/shaped.py has its prior."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design import GPTerm
from gpreg.design.processes import TermLearner
from gpreg.errors import FormulaError, NotAvailableError, suggest
from gpreg.formula.expression import called_name
from gpreg.formula.options import read_constant
from gpreg.formula.reader import Reader
from gpreg.formula.spec import Action, CurveSpec, KernelFactor
from gpreg.kernels import KernelLayout, kernel_layout
from gpreg.kernels.parameters import lengthscale_prior
from gpreg.kernels.shaped import SHAPES, Axis, ShapedLayout
from gpreg.priors import Parameter
from gpreg.terms.base import Training
from gpreg.terms.gp import GP, GPSpec

FREE_SD = 2.5  # of what the shape leaves free, in multiples of the scale of the sd's prior
# A jagged slope still gives a fairly smooth curve, so data hardly rule out a short length-scale.
# Its prior must, with a tail that falls twice as fast as a free curve's.
SHORT_TAIL = 5.0
# The search for modes holds the length-scale at its start. A curve that is too stiff there would
# pass its bends off as noise, so it starts this many times shorter than the prior's median.
SHORTER = 2.5
# Curvature tends to gather at a bend, and data say little about how smoothly it varies.
CURVATURE_KERNEL = ((KernelFactor("matern32"),),)
REFUSALS: dict[Action, tuple[type[Exception], str]] = {
    "optimise": (
        FormulaError,
        "{} has a shape=, so its curve is not Gaussian and no optimiser can integrate it out. Use "
        "method='mcmc', which is the default, and no penalty.",
    ),
    "condition": (
        NotAvailableError,
        "condition() cannot update {}, since a curve with a shape= is not Gaussian. Refit with "
        "the new rows instead.",
    ),
    "marginal_dic": (
        NotAvailableError,
        "dic(kind='marginal') cannot integrate out {}, which has a shape=; use 'conditional', or "
        "loo().",
    ),
}


@dataclass(frozen=True, kw_only=True)
class ShapedSpec(GPSpec):
    shape: tuple[str, ...]

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Any:
        given = [keyword for keyword in call.keywords if keyword.arg == "shape"]
        if called_name(call) != "gp" or not given:
            return None
        if any(each.arg == "select" for each in call.keywords):
            raise FormulaError("gp() takes shape= for one input, or select= for many, not both.")
        others = [keyword for keyword in call.keywords if keyword not in given]
        plain = GPSpec.read(reader, ast.Call(call.func, call.args, others))
        if (shape := read_constant(given[0].value, reader.context)) is None:
            return plain
        term = cls(**vars(plain), shape=_read_shape(shape, plain.label))
        if SHAPES[term.shape[-1]][0] == 2 and not any(each.arg == "kernel" for each in others):
            term = replace(term, kernel=CURVATURE_KERNEL)
        return term._checked()

    def _checked(self) -> Self:
        if len(self.inputs) > 1 or isinstance(self.inputs[0], CurveSpec):
            raise _several_inputs(self.label)
        if self.group:
            raise FormulaError(
                f"In {self.label}, shape= cannot go with group=. Give the shape to the shared "
                "curve, as in gp(t, shape='increasing') + gp(t, group=id), or use by= for a few "
                "groups."
            )
        names = [factor.name for product in self.kernel for factor in product]
        if len(names) > 1 or names[0] in ("periodic", "linear"):
            raise FormulaError(
                f"With shape=, {self.label} takes a single kernel that is neither 'periodic' nor "
                "'linear'. Put the other parts in a gp() of their own."
            )
        return self

    def learn(self, learner: TermLearner) -> None:
        first = len(learner.gps)
        super().learn(learner)
        if len(learner.gps[first].inputs) > 1:
            raise _several_inputs(self.label)
        learner.gps[first:] = [replace(gp, shape=self.shape) for gp in learner.gps[first:]]

    def require(self, action: Action) -> None:
        if action in REFUSALS:
            error, message = REFUSALS[action]
            raise error(message.format(self.label))

    def is_readable(self) -> bool:
        return self._checked().shape == _read_shape(self.shape, self.label) and not self.flinear


class Shaped(GP):
    @property
    def updated_slots(self) -> Integers:
        return np.arange(self.slots.start, self.slots.stop)

    @staticmethod
    def layout(
        spec: ShapedSpec, gp: GPTerm, x: Floats, first: int, training: Training
    ) -> tuple[KernelLayout, list[Parameter]]:
        axis = Axis.of(x[:, 0])
        evened = np.column_stack([np.interp(x[:, 0], axis.points, axis.evened), x[:, 1:]])
        layout, (lengthscale, sd, *others) = kernel_layout(gp, evened, first, training.amplitude)
        assert sd.prior
        level = gp.by or not training.design.submodels[training.predictor].has_constant
        shaped = ShapedLayout.of(layout, spec.shape, x, FREE_SD * sd.prior.scale, level)
        prior, start = lengthscale_prior(lengthscale.start, SHORT_TAIL), lengthscale.start / SHORTER
        return shaped, [replace(lengthscale, prior=prior, start=start), sd, *others]


def _read_shape(given: Any, label: str) -> tuple[str, ...]:
    names = list(given) if isinstance(given, tuple | list) and given else [given]
    for name in names:
        if not isinstance(name, str) or name not in SHAPES:
            raise FormulaError(
                f"In {label}, there is no shape {name!r}. {suggest(str(name), SHAPES)}"
            )
    shape = tuple(name for name in SHAPES if name in names)
    if len({SHAPES[name][0] for name in shape}) < len(shape):
        raise FormulaError(
            f"{label} cannot be {' and '.join(shape)} at once. shape= takes a direction, a "
            "curvature or one of each, as in shape=['increasing', 'concave']."
        )
    return shape


def _several_inputs(label: str) -> FormulaError:
    return FormulaError(
        f"shape= is for a curve in one input, and {label} has several. Give each input a term of "
        "its own, as in gp(x1, shape='increasing') + gp(x2)."
    )
