"""`gp()` and `flinear()`: a Gaussian process, or one for each level of a factor `by`."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpreg._types import Floats
from gpreg.design import GPTerm
from gpreg.design.aliasing import is_constant
from gpreg.design.curves import Curve
from gpreg.design.data.columns import is_time
from gpreg.design.factors import Coding
from gpreg.design.linear import Block, Part
from gpreg.design.processes import TermCoding, TermLearner
from gpreg.errors import DataError, FormulaError
from gpreg.formula.expression import Expression, called_name
from gpreg.formula.groups import group_text, read_group
from gpreg.formula.imputed import is_number
from gpreg.formula.kernels import (
    SHAPE_OPTIONS,
    check_input_count,
    check_units,
    describe_kernel,
    read_kernel,
)
from gpreg.formula.options import read_grid, read_name, read_options
from gpreg.formula.penalty import PENALTIES, PENALTY_OPTIONS, read_penalty
from gpreg.formula.reader import Reader
from gpreg.formula.spec import Atom, CurveSpec, KernelSpec, PenaltySpec, TermSpec, Wildcard
from gpreg.kernels import KernelLayout, kernel_layout
from gpreg.kernels.parameters import gradual
from gpreg.missing.incomplete import imputed_inputs, input_extent
from gpreg.priors import Parameter
from gpreg.solvers.process import Process
from gpreg.terms.base import Term, Training

_COLUMNS = ("by", "group")  # the options of gp() that name columns


@dataclass(frozen=True, kw_only=True)
class GPSpec(TermSpec):
    """The inputs of `flinear()` are a curve, on whose grid its kernel is, and any `over`."""

    label: str
    inputs: tuple[Atom | CurveSpec, ...]
    kernel: KernelSpec
    ard: bool = True
    by: Expression | None = None
    group: tuple[str, ...] = ()
    flinear: bool = False
    penalty: PenaltySpec | None = None

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Any:
        read = {"gp": _read_gp, "flinear": _read_flinear}.get(called_name(call) or "")
        return read and read(reader, call)

    @classmethod
    def together(cls, terms: Sequence[Self]) -> Sequence[Self]:
        """Tell apart terms that share a label: by kernel, and failing that by its shapes too."""
        labels = [gp.label for gp in terms]
        for shapes in (False, True):
            counts = Counter(labels)
            labels = [
                gp_label(gp, describe_kernel(gp.kernel, shapes=shapes))
                if counts[label] > 1 and gp.label == gp_label(gp)
                else label
                for gp, label in zip(terms, labels, strict=True)
            ]
        for label, count in Counter(labels).items():
            if count > 1:
                raise FormulaError(f"Two terms are called {label}. Give each its own name=.")
        return tuple(replace(gp, label=label) for gp, label in zip(terms, labels, strict=True))

    def learn(self, learner: TermLearner) -> None:
        inputs, grid = learner.plan.inputs[self.label], None
        if not inputs:
            raise DataError(f"{self.label} has no inputs: every column is used elsewhere.")
        if self.flinear and isinstance(curve := inputs[0], Curve):
            centred = replace(curve, mean=curve.values(learner.numbers).mean(0))
            inputs, grid = (centred, *inputs[1:]), curve.grid
        described = (row for each in inputs for row in _describe(learner, each, self.label))
        names, units, scales = zip(*described, strict=True)
        check_input_count(self.kernel, 1 if self.flinear else len(names), self.label)
        check_units(self.kernel, units, self.label)
        group = learner.subjects[self.group].grouping if self.group else None
        term = GPTerm(self.label, names, self.kernel, self.ard, units)
        term = replace(term, by=self.by is not None, group=group, scales=scales, grid=grid)
        if self.by is None:
            learner.add_process(term, TermCoding(inputs, group=self.group))
            return
        key = self.by.text
        for suffix, coding in _multipliers(learner, key, self.label):
            block = Block(self.label, (key,), (Part(key, coding),), (key + suffix,))
            own = TermCoding(inputs, blocks=(block,), group=self.group)
            learner.add_process(replace(term, label=self.label + suffix), own)

    def is_readable(self) -> bool:
        if not (own := self.penalty):
            return True
        shapes = {key: getattr(own, key) for key in PENALTIES.get(own.name, ())}
        given = {"penalty": own.name, "lam": own.lams or None, "tune": own.tune, **shapes}
        given = {key: value for key, value in given.items() if value is not None}
        return bool(read_penalty(given, self.kernel, self.label))


@dataclass(frozen=True, eq=False)
class GP(Term):
    layouts: tuple[KernelLayout, ...]  # for each of its processes

    heading = "GP terms"

    @classmethod
    def of(cls, spec: Any, training: Training, first: int) -> Self:
        moving = imputed_inputs(training.design, training.used, training.missing, spec.label)[0]
        layouts: list[KernelLayout] = []
        parameters: list[Parameter] = []
        for gp in _parts(spec.label, training):
            x = training.rows.inputs[gp.label]
            # Starting values are less spread out than observed ones, so priors leave them out.
            seen = x[~moving] if moving.any() else x
            x = seen if len(seen) > 2 and np.ptp(seen[:, : len(gp.inputs)], axis=0).all() else x
            slot = first + len(parameters)
            layout, own = cls.layout(spec, gp, x, slot, training)
            layouts.append(layout)
            parameters += map(gradual, own) if training.scale.gradual else own
        return cls(spec.label, first, tuple(parameters), tuple(layouts))

    @staticmethod
    def layout(
        spec: Any, gp: GPTerm, x: Floats, first: int, training: Training
    ) -> tuple[KernelLayout, list[Parameter]]:
        """One process's kernel and parameters, for the training inputs x."""
        return kernel_layout(gp, x, first, training.amplitude)

    def processes(self, training: Training) -> Iterator[Process]:
        design, rows, missing = training.design, training.rows, training.missing
        moving, units = imputed_inputs(design, training.used, missing, self.label)
        for gp, layout in zip(_parts(self.label, training), self.layouts, strict=True):
            extent = input_extent(design, training.covariates, rows, missing, gp.label, moving)
            x = np.asfortranarray(rows.inputs[gp.label] - layout.centre)
            group = gp.group.name if gp.group else None
            yield Process(
                gp.label, gp.term, layout, x, moving, extent - layout.centre, units, group
            )


def _parts(label: str, training: Training) -> list[GPTerm]:
    return [gp for gp in training.design.gps if gp.term == label]


def _read_gp(reader: Reader, call: ast.Call) -> GPSpec:
    inputs = tuple(_gp_input(reader, node) for node in call.args)
    by: Expression | None = None
    group: tuple[str, ...] = ()
    for keyword in call.keywords:
        match keyword.arg, keyword.value:
            case "by", node:
                by = _column(reader, node)
            case "group", ast.Constant(None):
                pass
            case "group", node:
                group = read_group(node, "gp()")
    term = GPSpec(label="", inputs=inputs, kernel=(), by=by, group=group)
    if not inputs or len({each.text for each in inputs}) < len(inputs):
        raise FormulaError(
            f"{gp_label(term)} needs one or more different inputs, as in gp(x1, x2)."
        )
    constants = ast.Call(call.func, [], [k for k in call.keywords if k.arg not in _COLUMNS])
    valid = ("kernel", "ard", "name", "select", *_COLUMNS, *SHAPE_OPTIONS, *PENALTY_OPTIONS)
    return _with_options(term, read_options(constants, valid, reader.context))


def _read_flinear(reader: Reader, call: ast.Call) -> GPSpec:
    constants = ast.Call(call.func, [], [k for k in call.keywords if k.arg != "over"])
    valid = ("grid", "kernel", "name", "over", *SHAPE_OPTIONS)
    options = read_options(constants, valid, reader.context)
    over = next((_column(reader, k.value) for k in call.keywords if k.arg == "over"), None)
    curve = _curve(reader, call, options)
    inputs = (curve, over) if over else (curve,)
    term = _with_options(GPSpec(label="", inputs=inputs, kernel=(), flinear=True), options)
    if over and len(set(over.names).difference(reader.context)) != 1:
        raise FormulaError(f"In {term.label}, over= takes one column, the response curve's time.")
    if over and (len(term.kernel) > 1 or any(each.name == "linear" for each in term.kernel[0])):
        raise FormulaError(
            f"In {term.label}, the kernel acts along both axes of the surface, so it cannot be a "
            "sum or 'linear'."
        )
    return term


def _column(reader: Reader, node: ast.expr) -> Expression | None:
    """The value of an option that is a column, its name in quotes, or None."""
    match node:
        case ast.Constant(None):
            return None
        case ast.Constant(str() as name):
            return Expression.of_column(name)
    return reader.expression(node)


def _curve(reader: Reader, call: ast.Call, options: Mapping[str, Any]) -> CurveSpec:
    name, columns = called_name(call), tuple(map(reader.atom, call.args))
    if not columns or Wildcard() in columns:
        raise FormulaError(f'{name}() needs the columns of a curve, as in {name}(cols("x_*")).')
    deriv = options.get("deriv", 0)
    if not is_number(deriv) or deriv not in range(5):
        raise FormulaError(f"In curve(), deriv= must be 0, 1, 2, 3 or 4, not {deriv!r}.")
    grid = read_grid(options.get("grid"), f"{name}()")
    node = next((keyword.value for keyword in call.keywords if keyword.arg == "grid"), None)
    return CurveSpec(columns, grid, int(deriv), node.id if isinstance(node, ast.Name) else "")


def _gp_input(reader: Reader, node: ast.expr) -> Atom | CurveSpec:
    if called_name(node) == "curve" and isinstance(node, ast.Call):
        return _curve(reader, node, read_options(node, ("grid", "deriv"), reader.context))
    atom = reader.atom(node)
    if isinstance(node, ast.BinOp) and isinstance(atom, Expression):
        columns = [name for name in atom.names if name not in reader.context]
        if len(columns) > 1:
            raise FormulaError(
                f"gp({atom.text}) is ambiguous. Write gp({', '.join(columns)}) for several "
                f"inputs, or gp(I({atom.text})) for one computed input."
            )
    return atom


def _with_options(term: GPSpec, options: Mapping[str, Any]) -> GPSpec:
    label = gp_label(term)
    kernel = read_kernel(options, label)
    check_input_count(kernel, len(term.inputs), label)
    ard, name = options.get("ard", True), read_name(options, label)
    if not isinstance(ard, bool):
        raise FormulaError(f"In {label}, ard= must be True or False, not {ard!r}.")
    penalty = read_penalty(options, kernel, label)
    return replace(term, label=name, kernel=kernel, ard=ard, penalty=penalty)


def gp_label(gp: GPSpec, *options: str) -> str:
    parts = [each.text for each in (gp.mentions() if gp.flinear else gp.inputs)]
    if gp.flinear and len(gp.inputs) > 1:
        parts[-1] = f"over={parts[-1]}"
    parts += [f"by={gp.by.text}"] if gp.by else []
    parts += [f"group={group_text(gp.group)}"] if gp.group else []
    return f"{'flinear' if gp.flinear else 'gp'}({', '.join([*parts, *options])})"


def _describe(learner: TermLearner, source: str | Curve, label: str) -> list[tuple[str, str, str]]:
    """For each of an input's columns: its name, its unit and its length-scale's name."""
    if isinstance(source, str):
        expression, x = learner.plan.evaluators[source].expression, learner.numbers[source]
        if is_constant(x):
            raise DataError(
                f"{expression.label!r} is constant, so it cannot be an input of {label}."
            )
        timed = expression.column and is_time(learner.columns[expression.column])
        return [(expression.label, "days" if timed else "", expression.label)]
    if all(map(is_constant, source.evaluate(learner.numbers).T)):
        raise DataError(f"In {label}, every row has the same curve. Leave it out.")
    names = (learner.plan.evaluators[key].expression.label for key in source.keys)
    return [(name + "'" * source.deriv, "", source.label) for name in names]


def _multipliers(learner: TermLearner, key: str, label: str) -> list[tuple[str, Coding | None]]:
    """What each adds to the label, and for a factor the indicator of its level."""
    factor = learner.factors[key]
    if factor.suffixes != ("",):
        raise FormulaError(f"In {label}, by= must be one number or factor for each row.")
    if is_constant(learner.values[key]):
        raise DataError(f"In {label}, {factor.label!r} is constant. Leave by= out.")
    if not factor.levels:
        return [("", None)]
    full = factor.coding(reduced=False)
    return [(end, Coding(full.matrix[:, [k]], (end,))) for k, end in enumerate(full.suffixes)]
