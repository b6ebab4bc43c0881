"""A design with its family, kernels and priors: everything that defines the posterior."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpreg._cython.joint_prior import JointPrior
from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.errors import FormulaError
from gpreg.families import family_for
from gpreg.inference.linear import Linear, coefficient_parameters
from gpreg.kernels import kernel_layout
from gpreg.priors import ParameterSpace, apply_priors
from gpreg.priors.reference import Reference, reference_prior
from gpreg.solvers.choice import Planner
from gpreg.solvers.process import Process, distinct_rows

Priors = Mapping[str, Any] | str | None


class Problem:
    """`parameters` lists the coefficients, then each GP's parameters, then the family's."""

    def __init__(self, design: Design, priors: Priors, solver: str) -> None:
        if not (priors is None or isinstance(priors, Mapping) or priors == "reference"):
            raise FormulaError(
                f"priors must be None, 'reference' or a dict by parameter name, not {priors!r}."
            )
        self.design, self.priors, self.solver = design, priors, solver
        self.family = family_for(design.response)
        defaults = coefficient_parameters(design, self.family)
        processes = []
        for term in design.gps:
            x = design.rows.inputs[term.label]
            layout, own = kernel_layout(term, x, len(defaults), self.family.amplitude)
            processes.append(Process(term.label, layout, x - layout.centre))
            defaults += own
        self.family_slots = slice(len(defaults), None)
        defaults += self.family.parameters(design.intercept)

        given = priors if isinstance(priors, Mapping) else {}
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
            parameters = [replace(each, prior=None) for each in parameters]
        self.parameters = tuple(parameters)
        self.linear = Linear(design, self.family, parameters, self.chosen)

        self.used = self._rows_to_count(processes)
        self.response = design.response.take(self.used)
        self.offset = self.linear.offset[self.used]
        self.sampled_columns = self.linear.sampled_columns[self.used]
        self.processes = tuple(process.take(self.used) for process in processes)
        self.reference = self._reference_prior() if priors == "reference" else None
        # θ leaves out the coefficients that the solver integrates.
        for slot in self.linear.integrated:
            parameters[slot] = replace(parameters[slot], fixed=0.0)
        self.space = ParameterSpace(parameters)
        self.kinds = np.array([each.kind for each in parameters], str)

    def _rows_to_count(self, processes: list[Process]) -> Integers | slice:
        """If every tie is an exact copy, the likelihood is unbounded as σ → 0: count each once."""
        if not (self.family.gaussian and processes and self.parameters[-1].fixed is None):
            return slice(None)
        rows = self.design.rows
        tie, first = distinct_rows(*(process.x for process in processes), rows.linear)
        y = self.design.response.values - rows.offset
        return first if first.size < y.size and np.array_equal(y, y[first][tie]) else slice(None)

    def _reference_prior(self) -> Reference:
        if not self.family.gaussian or len(self.processes) != 1:
            raise FormulaError(
                "priors='reference' is defined for a Gaussian response with one plain gp() term. "
                "Leave priors out for the defaults."
            )
        (process,) = self.processes
        columns, weights = self.linear.columns[self.used], self.response.weights
        return reference_prior(process.layout, process.x, columns, weights, self.parameters)

    def without_priors(self) -> Problem:
        """With only the fixed values of the user's priors, for a method that uses no others."""
        if not self.priors:
            return self
        chosen = (each for each in self.parameters if each.name in self.chosen)
        fixed = {each.name: each.fixed for each in chosen if each.fixed is not None}
        return Problem(self.design, fixed, self.solver)

    def joint_prior(self) -> JointPrior:
        return self.reference.compile() if self.reference else JointPrior()

    def planner(self, tolerance: float) -> Planner:
        columns = self.linear.columns[self.used]
        return Planner(self.processes, columns, self.linear.prior, self.solver, tolerance)

    def noise_precision(self, values: Floats) -> Floats:
        """1/σ² for a Gaussian response, and otherwise 1: the scale of the solver's weights."""
        return values[..., -1] ** -2.0 if self.family.gaussian else np.ones(values.shape[:-1])

    def notes(self) -> list[str]:
        copies = len(self.design.rows) - self.offset.size
        if not copies:
            return []
        return [
            f"Exact copies of other rows ({copies}) are counted once, "
            "since they would drive sigma to zero."
        ]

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
        return text
