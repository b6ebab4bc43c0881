"""`gp(t, by=latent(id, k=3))`: a curve for each of k unknown classes of subjects.

The curves are processes with one kernel between them, so nothing in θ depends on the labels. Each
has a multiplier, as under a factor `by`, which a chain sets from its present classes.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from gpreg._types import Floats, Integers
from gpreg.design import Design, Rows
from gpreg.design.aliasing import is_constant
from gpreg.design.arrays import Classes
from gpreg.design.linear import plan_blocks
from gpreg.design.processes import TermCoding, TermLearner
from gpreg.errors import DataError, FormulaError, NotAvailableError
from gpreg.formula.expression import called_name
from gpreg.formula.groups import group_text, read_group
from gpreg.formula.imputed import is_number
from gpreg.formula.kernels import SHAPE_OPTIONS
from gpreg.formula.options import read_options
from gpreg.formula.parser import parse_given
from gpreg.formula.reader import Reader
from gpreg.formula.spec import Action, Atom, CurveSpec, KernelSpec, Summand, TermSpec
from gpreg.formula.tokens import join
from gpreg.kernels import kernel_layout
from gpreg.priors import Distribution, Parameter
from gpreg.solvers.process import Process
from gpreg.terms.base import Training
from gpreg.terms.gp import GP, GPSpec, gp_label
from gpreg.terms.linear import SLOPE_SD

OPTIONS = ("by", "kernel", "ard", "name", *SHAPE_OPTIONS)
MOST_CLASSES = 100
# Of each class's own slope on a standardised column. The difference of two then has SLOPE_SD.
OWN_SLOPE_SD = SLOPE_SD / sqrt(2)
REFUSALS = {
    "optimise": "needs method='mcmc' and no penalty. An optimum would treat each subject's class "
    "as known",
    "marginal_dic": "has no marginal DIC. Compare such models by loo_subjects()",
}


@dataclass(frozen=True, kw_only=True)
class ClassCurvesSpec(TermSpec):
    label: str
    inputs: tuple[Atom | CurveSpec, ...]
    kernel: KernelSpec
    ard: bool
    group: tuple[str, ...]
    count: int
    summands: tuple[Summand, ...] = ()  # of given=

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Self | None:
        by = next((each.value for each in call.keywords if each.arg == "by"), None)
        if called_name(call) != "gp" or not isinstance(by, ast.Call) or called_name(by) != "latent":
            return None
        text, others = join(reader.tokens), [each for each in call.keywords if each.arg != "by"]
        if refused := [each.arg for each in others if each.arg not in OPTIONS]:
            advice = " Add the subjects' own curves as gp(t, group=id)." * (refused[0] == "group")
            raise FormulaError(
                f"With by=latent(), gp() takes a kernel and name=, but not {refused[0]}=, unlike "
                f"{text}.{advice}"
            )
        if len(by.args) != 1:
            raise FormulaError(
                f"latent() takes the subjects' id, and options by name, as in "
                f"gp(t, by=latent(id, k=3)), unlike {text}."
            )
        group = read_group(by.args[0], "latent()")
        options = read_options(by, ("k", "given"), reader.context)
        curve = GPSpec.read(reader, ast.Call(call.func, call.args, others))
        if any(isinstance(each, CurveSpec) for each in curve.inputs):
            raise FormulaError(f"With by=latent(), gp() takes no curve() input, unlike {text}.")
        named = curve.label != gp_label(curve)
        label = curve.label if named else gp_label(curve, f"by=latent({group_text(group)})")
        count, given = options.get("k", 3), options.get("given", "1")
        if not (is_number(count) and count in range(1, MOST_CLASSES + 1)):
            raise FormulaError(
                f"In {label}, k= must be a whole number from 1 to {MOST_CLASSES}, not {count!r}."
            )
        return cls(
            label=label,
            inputs=curve.inputs,
            kernel=curve.kernel,
            ard=curve.ard,
            group=group,
            count=int(count),
            summands=parse_given(label, given, reader.context),
        )

    @classmethod
    def together(cls, terms: Sequence[Self]) -> Sequence[Self]:
        if len(terms) > 1:
            raise FormulaError(
                f"A formula can have one latent(), but this has {terms[0].label} and "
                f"{terms[1].label}. Give one gp() all the inputs along which the classes differ."
            )
        return terms

    def is_readable(self) -> bool:
        return bool(self.group and self.inputs) and 1 <= self.count <= MOST_CLASSES

    def require(self, action: Action) -> None:
        if action in REFUSALS:
            error = FormulaError if action == "optimise" else NotAvailableError
            raise error(f"A model with {self.label} {REFUSALS[action]}.")

    def learn(self, learner: TermLearner) -> None:
        subjects = learner.subjects[self.group]
        if self.count > len(subjects.ids):
            raise DataError(
                f"{self.label} asks for {self.count} classes, but {subjects.name!r} has only "
                f"{len(subjects.ids)} subjects. Choose a smaller k."
            )
        if gaps := [name for name in learner.plan.term_reads(self.label) if name in learner.gaps]:
            raise DataError(
                f"{self.label} cannot impute the missing values of {gaps[0]!r}. Fill them in, or "
                'pass missing="drop" to leave those rows out.'
            )
        terms = learner.plan.effects.get(self.label, [])
        blocks = plan_blocks(terms, learner.factors, has_constant=True, reserved=("share",))
        for block in blocks:
            for name, x in zip(block.names, block.evaluate(learner.values).T, strict=True):
                if is_constant(x):
                    raise DataError(f"In {self.label}, {name!r} is constant. Leave it out.")
        given = tuple(name for block in blocks for name in block.names)
        classes = Classes(self.label, self.count, self.group, given)
        GPSpec(label=self.label, inputs=self.inputs, kernel=self.kernel, ard=self.ard).learn(
            learner
        )
        gp, coding = learner.gps.pop(), replace(learner.inputs[self.label], intercept=True)
        for label in classes.curves:
            learner.add_process(replace(gp, label=label, by=True, classes=classes), coding)
        learner.inputs[self.label] = TermCoding(blocks=tuple(blocks), group=self.group)


@dataclass(frozen=True, eq=False)
class ClassCurves(GP):
    """After the kernel's parameters come the shares, at the means of the covariates of given=.
    Then come each covariate's effects on the log odds of the later classes against the first."""

    classes: Classes
    centres: Floats  # of those covariates, over the subjects
    scales: Floats

    heading = "Latent classes"

    @classmethod
    def of(cls, spec: Any, training: Training, first: int) -> Self:
        if len(training.design.submodels) > 1:
            raise FormulaError(
                "latent() cannot be in a model with several linear predictors. Use one formula, "
                "and binary() or ordinal() in place of nominal()."
            )
        gp = next(gp for gp in training.design.gps if gp.term == spec.label)
        assert gp.classes
        classes, x = gp.classes, training.rows.inputs[gp.label]
        layout, parameters = kernel_layout(replace(gp, label=gp.term), x, first, training.amplitude)
        given, k = classes.of_subjects(training.design.rows), classes.count
        share = Parameter("", "share", gp.term, 1 / k, lower=0.0, upper=1.0)
        marginal = Distribution("beta", (1.0, k - 1.0)) if k > 1 else None
        share = replace(share, prior=marginal, fixed=None if marginal else 1.0)
        parameters += [replace(share, name=f"{gp.term}.share[{c + 1}]") for c in range(k)]
        for name, scale in zip(classes.given, given.std(axis=0).tolist(), strict=True):
            prior = Distribution("norm", scale=SLOPE_SD / scale)
            slope = Parameter("", "log odds", gp.term, 0.0, prior, scale=1 / scale)
            parameters += [replace(slope, name=f"{gp.term}.{name}[{c + 1}]") for c in range(1, k)]
        moments = given.mean(axis=0), given.std(axis=0)
        return cls(gp.term, first, tuple(parameters), (layout,) * k, classes, *moments)

    def on(self, training: Training) -> Self:
        self.classes.of_subjects(training.design.rows)  # which refuses covariates that vary
        return self

    def processes(self, training: Training) -> Iterator[Process]:
        subjects = self.classes.subjects(training.rows)
        return (replace(each, multiplier_units=subjects) for each in super().processes(training))

    @property
    def updated_slots(self) -> Integers:
        k = self.classes.count
        return np.arange(self.slots.stop - k - (k - 1) * self.scales.size, self.slots.stop)

    def reported(self, coefficients: Floats) -> Floats:
        """Values for `updated_slots`, from (draws, classes, 1 + standardised covariates)."""
        slopes = (coefficients[:, 1:, 1:] - coefficients[:, :1, 1:]) / self.scales
        shares = softmax(coefficients[..., 0], axis=1)
        return np.hstack([shares, slopes.transpose(0, 2, 1).reshape(len(slopes), -1)])

    def probabilities(self, values: Floats, rows: Rows) -> Floats:
        """Before any data: (draws, rows or 1, classes)."""
        k, own = self.classes.count, values[:, self.updated_slots]
        logs = np.log(own[:, None, :k])
        if self.scales.size:
            slopes = own[:, k:].reshape(len(own), self.scales.size, k - 1)
            odds = (self.classes.covariates(rows) - self.centres) @ slopes
            logs = logs + np.pad(odds, ((0, 0), (0, 0), (1, 0)))
        return np.asarray(softmax(logs, axis=2))

    def pick(self, values: Floats, rows: Rows, uniforms: Floats) -> Integers:
        """(draws, rows): the class in whose prior probability each uniform falls."""
        bounds = self.probabilities(values, rows).cumsum(axis=2)[..., :-1]
        classes = (bounds < uniforms[..., None]).sum(axis=2)
        return np.broadcast_to(classes, (len(values), len(rows)))

    def draw_multipliers(
        self, values: Floats, rows: Rows, rng: np.random.Generator
    ) -> dict[str, Floats]:
        subjects = self.classes.subjects(rows)
        picked = self.pick(values, rows, rng.random((len(values), subjects.max() + 1))[:, subjects])
        return {label: 1.0 * (picked == c) for c, label in enumerate(self.classes.curves)}

    def require_slope(self, name: str, design: Design, rows: Rows) -> None:
        unseen = self.classes.subjects(rows) > self.classes.subjects(design.rows).max()
        factors, blocks = design.encoder.factors, design.encoder.inputs[self.label].blocks
        given = (factors[key].evaluator.reads for block in blocks for key in block.factors)
        if unseen.any() and any(name in reads for reads in given):
            raise NotAvailableError(
                f"{name!r} moves an unseen subject from one class to another, in steps. "
                f"Use avg_comparisons({name!r})."
            )

    def footnotes(self) -> list[str]:
        note = "Shares are at the means of given=, whose coefficients are log odds against class 1."
        return [note] if self.classes.given else []

    def draw_parameters(self, values: Floats, rng: np.random.Generator) -> None:
        shape = len(values), self.classes.count, 1 + self.scales.size
        coefficients = OWN_SLOPE_SD * rng.standard_normal(shape)
        coefficients[..., 0] = np.log(rng.standard_exponential(shape[:2]))
        values[:, self.updated_slots] = self.reported(coefficients)
