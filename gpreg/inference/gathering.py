"""Turn the chains' traces into draws in the data's units, and into a predictor."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpreg._types import Floats
from gpreg.inference.chains import Trace
from gpreg.inference.imputing import Imputations, completed_gaps
from gpreg.inference.integration import Integrator
from gpreg.inference.predictor import Predictor, SiteData
from gpreg.inference.surrogate import TargetRecipe


class Gathered:
    """`draws` is (chain, draw, parameter), and `imputed` (chain, draw, missing value)."""

    def __init__(self, recipe: TargetRecipe, traces: list[Trace], field_stride: int) -> None:
        self.recipe, self.traces, self.field_stride = recipe, traces, field_stride
        problem, shape = recipe.problem, (len(traces), len(traces[0].thetas))
        self.coefficients = _join(trace.coefficients for trace in traces)
        values = problem.space.values(_join(trace.thetas for trace in traces))
        values = problem.linear.report(values, self.coefficients[:, recipe.plan.basis_columns :])
        self.imputations, self.imputed = None, np.zeros((*shape, 0))
        if problem.covariates:
            self.imputations = Imputations.unpack(problem, _join(t.imputations for t in traces))
            values[:, problem.covariate_slots] = self.imputations.parameters
            self.imputed = self.imputations.values.reshape(*shape, problem.missing.sum())
        self.draws = values.reshape(*shape, values.shape[1])

    def predictor(self) -> Predictor | Integrator:
        problem, plan = self.recipe.problem, replace(self.recipe.plan)  # without its matrices
        kept: slice | np.ndarray = slice(None)
        if plan.dense:
            chains, draws, _ = self.draws.shape
            kept = np.flatnonzero(np.tile(np.arange(draws) % self.field_stride == 0, chains))
        values, coefficients = np.concatenate(self.draws)[kept], self.coefficients[kept]
        imputations = self.imputations.take(kept) if self.imputations else None
        sites = self._sites(values, coefficients, imputations) if plan.dense else None
        if imputations:  # a typical completion, for what needs only one
            typical = np.quantile(imputations.values, 0.5, axis=0, method="lower")
            problem = problem.completed(completed_gaps(problem, typical))
            plan = problem.adopt(plan)
        basis, weights = coefficients[:, : plan.basis_columns], self.recipe.surrogate.weights
        predictor = Predictor(problem, plan, values, basis, weights, sites)
        return Integrator(predictor, imputations) if imputations else predictor

    def _sites(
        self, values: Floats, coefficients: Floats, imputations: Imputations | None
    ) -> SiteData:
        problem, plan, surrogate = self.recipe.problem, self.recipe.plan, self.recipe.surrogate
        if self.traces[0].fields is None:
            offsets = problem.offset[None]
            if problem.offset_varies:
                offsets = np.array(list(map(problem.compile_offset(), values)))
            responses = surrogate.response - offsets
            return SiteData.observed(plan, surrogate.weights, responses, coefficients)
        inputs = None
        if imputations and plan.moving.size:
            gaps = [completed_gaps(problem, each)[plan.moving] for each in imputations.values]
            rows = problem.rows.take(np.tile(plan.moving, len(gaps)))
            rows = problem.design.complete(rows, np.concatenate(gaps))
            inputs = np.hstack([process.inputs(rows) for process in plan.dense])
            inputs = inputs.reshape(len(gaps), plan.moving.size, -1)
        return SiteData(_join(trace.fields for trace in self.traces), None, inputs=inputs)


def _join(parts: Iterable[Floats | None]) -> Floats:
    return np.concatenate([part for part in parts if part is not None])
