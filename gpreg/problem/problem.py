"""A design with its family, kernels and priors: everything that defines the posterior."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.mcmc.state import Shift
from gpreg._cython.priors.joint_prior import JointPrior
from gpreg._types import Floats, Integers, Mask
from gpreg.design import Design, Rows
from gpreg.design.expressions.programs import nonlinear_program
from gpreg.errors import DataError, FormulaError
from gpreg.families import family_for
from gpreg.kernels import kernel_layout
from gpreg.kernels.reference import Reference, reference_prior
from gpreg.missing.incomplete import covariate_models, imputed_inputs, input_extent
from gpreg.priors import Parameter, ParameterSpace, apply_priors
from gpreg.problem.ties import rows_to_count
from gpreg.selection import SpikeSlab
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner
from gpreg.solvers.process import Process
from gpreg.terms.amplitude import process_amplitude
from gpreg.terms.coefficients import Linear, coefficient_parameters, nonlinear_parameters

Priors = Mapping[str, Any] | str | None
FEWEST_COMPLETE = 8  # rows, for the modes to be sought on the complete ones alone


class Problem:
    """`parameters` lists the coefficients, the nl() terms', each GP's, the covariate models',
    spike_slab()'s and the family's, in that order.

    `rows` are those that count, with a starting value in each gap, and `missing` marks the gaps.
    """

    def __init__(self, design: Design, priors: Priors, solver: str, impute: bool = True) -> None:
        if not (priors is None or isinstance(priors, Mapping) or priors == "reference"):
            raise FormulaError(
                f"priors must be None, 'reference' or a dict by parameter name, not {priors!r}."
            )
        self.design, self.priors, self.solver = design, priors, solver
        self.family = family_for(design.response, design.rows.offset)
        given = priors if isinstance(priors, Mapping) else {}
        fixed_noise = isinstance(given.get("sigma"), int | float)
        self.used = rows_to_count(design, self.family, fixed_noise)
        rows, self.response = design.rows.take(self.used), design.response.take(self.used)
        self.missing = np.isnan(rows.gaps)
        self.covariates = None
        if design.gaps and impute:
            self.covariates = covariate_models(design, self.used, rows, self.family, given)
            rows = design.complete(rows, self.covariates.initial)

        defaults = self._default_parameters(rows, given)
        parameters = apply_priors(defaults, given) if given else defaults
        self.pinned = {
            old.name
            for old, new in zip(defaults, parameters, strict=True)
            if old.fixed is not None and old.fixed == new.fixed
        }
        self.chosen = {
            each.name
            for each in parameters
            if any(each.name == key or each.name.startswith(f"{key}[") for key in given)
        }
        if priors == "reference":
            kept = ("covariate", "nonlinear")
            parameters = [p if p.kind in kept else replace(p, prior=None) for p in parameters]
        self.parameters = tuple(parameters)
        self.kinds = np.array([each.kind for each in parameters], str)
        if self.covariates:
            own = parameters[self.covariate_slots]
            self.covariates = self.covariates.with_priors(own, self.chosen)

        self.linear = Linear(design, rows, self.response, self.family, parameters, self.chosen)
        self.fixed_prior = self.linear.prior
        self._set_rows(rows)
        if self.spike_slab:
            free_level = self.linear.has_intercept and "Intercept" not in self.chosen
            centred = free_level or bool(self.linear.moved_cutpoints)
            self.spike_slab.settle(parameters[self.selection_slots], self.chosen, centred)
        self.reference = self._reference_prior() if priors == "reference" else None
        # θ leaves out what the solver integrates and what has a sampler of its own.
        for slot in np.r_[self.linear.integrated, self.covariate_slots, self.selection_slots]:
            parameters[slot] = replace(parameters[slot], fixed=parameters[slot].start)
        self.space = ParameterSpace(parameters)

    def _default_parameters(self, rows: Rows, given: Collection[str]) -> list[Parameter]:
        design = self.design
        amplitude = process_amplitude(design, rows, self.response, self.family)
        parameters = coefficient_parameters(design, self.family)
        self.nonlinear_slots = _extend(parameters, nonlinear_parameters(design))
        processes = []
        for term in design.gps:
            x = rows.inputs[term.label]
            moving, units, extent = self._reach(rows, term.term, term.label)
            # Starting values are less spread out than observed ones, so priors leave them out.
            seen = x[~moving] if moving.any() else x
            seen = (
                seen if len(seen) > 2 and np.ptp(seen[:, : len(term.inputs)], axis=0).all() else x
            )
            layout, own = kernel_layout(term, seen, len(parameters), amplitude, given)
            group = term.group.name if term.group else None
            placed = x - layout.centre, moving, extent - layout.centre, units, group
            processes.append(Process(term.label, term.term, layout, *placed))
            parameters += own
        self.processes = tuple(processes)
        covariates = self.covariates.parameters if self.covariates else []
        self.covariate_slots = _extend(parameters, covariates)
        self.spike_slab = None
        if design.candidates:
            self.spike_slab = SpikeSlab(design, rows, self.response, self.family, amplitude)
        selection = self.spike_slab.parameters if self.spike_slab else []
        self.selection_slots = _extend(parameters, list(selection))
        self.family_slots = _extend(parameters, self.family.parameters(design.intercept))
        return parameters

    def _set_rows(self, rows: Rows) -> None:
        self.rows = rows
        self.offset, self.columns, self.sampled_columns = self.linear.split(rows)
        self.centred = self.response.values - self.offset
        self.processes = tuple(replace(each, x=each.inputs(rows)) for each in self.processes)

    def _reference_prior(self) -> Reference:
        """From the complete rows, so that it does not move with the imputed values."""
        plain = len(self.processes) == 1 and self.processes[0].layout.is_plain
        if not self.family.gaussian or not plain or self.design.nonlinear or self.spike_slab:
            raise FormulaError(
                "priors='reference' is defined for a Gaussian response with one plain gp() term. "
                "Leave priors out for the defaults."
            )
        (process,), complete = self.processes, ~self.missing.any(axis=1)
        columns, weights = self.columns[complete], self.response.weights[complete]
        if np.linalg.matrix_rank(columns) < columns.shape[1]:
            raise DataError(
                "priors='reference' needs the complete rows to determine every coefficient."
            )
        return reference_prior(
            process.layout, process.x[complete], columns, weights, self.parameters
        )

    def completed(self, gaps: Floats) -> Problem:
        """With these values in the gaps."""
        other = copy(self)
        other._set_rows(self.design.complete(self.rows, gaps))
        return other

    def shifted(self, effect: Floats) -> Problem:
        """With this added to the offset."""
        other = copy(self)
        other._set_rows(replace(self.rows, offset=self.rows.offset + effect))
        return other

    def extended(self, design: Design) -> Problem:
        """On a design that has further rows, with the same parameters, priors and scales."""
        other = copy(self)
        other.design = design
        if not isinstance(self.used, slice):
            other.used = rows_to_count(design, self.family, fixed_noise=False)
        rows, other.response = design.rows.take(other.used), design.response.take(other.used)
        other.missing = np.isnan(rows.gaps)
        if self.covariates:
            own = self.parameters[self.covariate_slots]
            models = covariate_models(design, other.used, rows, self.family, self.chosen)
            other.covariates = models.with_priors(own, self.chosen)
            rows = design.complete(rows, other.covariates.initial)
        other.processes = tuple(other._placed(process, rows) for process in self.processes)
        other._set_rows(rows)
        return other

    def _placed(self, process: Process, rows: Rows) -> Process:
        moving, units, extent = self._reach(rows, process.term, process.label)
        return replace(process, moving=moving, extent=extent - process.layout.centre, units=units)

    def _reach(
        self, rows: Rows, term: str, label: str
    ) -> tuple[Mask, tuple[Integers, ...], Floats]:
        """A process's moving rows, their units, and its extent before centring."""
        moving, units = imputed_inputs(self.design, self.used, self.missing, term)
        extent = input_extent(self.design, self.covariates, rows, self.missing, label, moving)
        return moving, units, extent

    def sample_of(self, rows: Integers) -> Problem:
        """On some of the rows, with a weak prior in case those lack a factor's level."""
        other = copy(self)
        other.response, other.missing = self.response.take(rows), self.missing[rows]
        other.processes = tuple(process.take(rows) for process in self.processes)
        other._set_rows(self.rows.take(rows))
        ridge = np.append(np.ones(self.columns.shape[1]), 0) / (100 * self.family.amplitude) ** 2
        other.fixed_prior = self.fixed_prior + np.diag(ridge)
        return other

    def discounting(self, rows: Mask) -> Problem:
        """With these rows telling next to nothing, as a gap's starting value may be far out."""
        other, weights = copy(self), self.response.weights
        other.response = replace(self.response, weights=np.where(rows, 1e-4 * weights, weights))
        return other

    def complete_cases(self) -> Problem:
        """Without the incomplete rows, unless too few would be left."""
        complete = np.flatnonzero(~self.missing.any(axis=1))
        enough = FEWEST_COMPLETE + self.columns.shape[1] <= complete.size < len(self.rows)
        return self.sample_of(complete) if enough else self

    def for_optimiser(self, method: str) -> Problem:
        """Without covariate models and, unless for "map", with no priors but the fixed values."""
        if self.missing.any():
            names = [gap.name for gap in self.design.gaps if np.isnan(gap.values).any()]
            raise DataError(
                f"method={method!r} cannot impute the missing values of {', '.join(names)}. Use "
                "method='mcmc', or missing='drop' to leave out the "
                f"{self.missing.any(axis=1).sum():,} incomplete rows."
            )
        priors = self.priors
        if method != "map":
            chosen = (each for each in self.parameters if each.name in self.chosen)
            priors = {each.name: each.fixed for each in chosen if each.fixed is not None}
        if isinstance(priors, Mapping):
            priors = {key: prior for key, prior in priors.items() if not key.startswith("mi(")}
        if not (self.priors or self.covariates):
            return self
        return Problem(self.design, priors, self.solver, impute=False)

    def joint_prior(self) -> JointPrior:
        return self.reference.compile() if self.reference else JointPrior()

    def compile_offset(self, completed: Floats | None = None) -> Offset:
        sampled, design = self.linear.sampled, self.design
        program = nonlinear_program(design, self.rows, self.ranges) if design.nonlinear else None
        return Offset(
            self.offset,
            Shift(self.sampled_columns, sampled, np.zeros(sampled.size)),
            program.compile() if program else None,
            self.nonlinear_slots.start,
            np.asfortranarray(self.rows.gaps) if completed is None else completed,
        )

    @property
    def least_curvature(self) -> float:
        """Pseudo-observations' precisions stay above this, though a likelihood may be convex."""
        return 1e-6 / self.family.amplitude**2

    @property
    def unchanging(self) -> bool:
        """Whether solvers observe one response, with one set of weights, throughout a fit."""
        return self.family.gaussian and not (
            self.offset_varies or self.covariates or self.spike_slab
        )

    def summarises(self, plan: Plan) -> bool:
        return self.unchanging and plan.condenses

    @property
    def offset_varies(self) -> bool:
        return bool(self.linear.sampled.size or self.design.nonlinear)

    @cached_property
    def offset_slots(self) -> Integers:
        """The parameters of θ that act through the offset."""
        nonlinear = np.intersect1d(self.space.free, np.r_[self.nonlinear_slots])
        return np.append(self.linear.sampled, nonlinear)

    def offset_slopes(self, values: Floats) -> Floats:
        """The offset's derivatives in each of those: (slots, rows)."""
        slots = self.offset_slots[self.linear.sampled.size :]
        return np.vstack([self.sampled_columns.T, self.nonlinear_slopes(values, slots, self.rows)])

    def nonlinear_values(
        self, values: Floats, rows: Rows, labels: Collection[str] | None = None
    ) -> Floats:
        """The sum of the nl() terms for each parameter vector: (vectors, rows)."""
        program = nonlinear_program(self.design, rows, self.ranges, labels).compile()
        own = np.ascontiguousarray(values[:, self.nonlinear_slots])
        return program.evaluate(own, np.asfortranarray(rows.gaps))[..., 0]

    def nonlinear_slopes(
        self, values: Floats, slots: Integers, rows: Rows, labels: Collection[str] | None = None
    ) -> Floats:
        if not slots.size:
            return np.zeros((0, len(rows)))
        sizes = 1e-6 * (np.abs(values[slots]) + [1e-3 * self.parameters[j].scale for j in slots])
        steps = np.zeros((slots.size, values.size))
        steps[np.arange(slots.size), slots] = sizes
        above, below = np.split(
            self.nonlinear_values(values + np.vstack([steps, -steps]), rows, labels), 2
        )
        return (above - below) / (2 * sizes[:, None])

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """Of each gap's values."""
        if self.covariates:
            return self.covariates.ranges
        return [(gap.values.min(), gap.values.max()) for gap in self.design.gaps]

    def planner(self, tolerance: float, evaluations: int = 1) -> Planner:
        """For a fit that will try about so many θ."""
        evaluations = evaluations if self.space.free.size else 1
        weights = self.response.weights if self.unchanging else None
        options = self.solver, tolerance, evaluations, self.unchanging
        return Planner(self.processes, self.columns, self.fixed_prior, *options, weights=weights)

    def adopt(self, plan: Plan) -> Plan:
        """The same representation, on this problem's rows."""
        return plan.on(self.processes, self.columns, self.fixed_prior)

    def notes(self) -> list[str]:
        notes = self.covariates.notes() if self.covariates else []
        if copies := len(self.design.rows) - len(self.rows):
            notes.append(
                f"Exact copies of other rows ({copies}) are counted once, "
                "since they would drive sigma to zero."
            )
        return notes

    def prior_text(self) -> dict[str, str]:
        text = {}
        for slot, each in enumerate(self.parameters):
            if each.fixed is not None:
                text[each.name] = f"fixed at {each.fixed:.4g}"
            elif self.reference and each.kind != "coefficient":
                text[each.name] = "reference"
            elif slot == 0 and self.linear.level_prior:
                text[each.name] = f"{self.linear.level_prior} at the covariates' means"
            else:
                text[each.name] = str(each.prior or "flat")
        text |= self.spike_slab.prior_text() if self.spike_slab else {}
        return text | (self.covariates.prior_text() if self.covariates else {})


def _extend(parameters: list[Parameter], more: list[Parameter]) -> slice:
    parameters += more
    return slice(len(parameters) - len(more), len(parameters))
