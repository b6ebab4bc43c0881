"""Turn the chains' traces into draws in the data's units, and into a predictor."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from math import ceil

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.mcmc.chains import Trace, pooled, strided
from gpreg.mcmc.representatives import representatives
from gpreg.mcmc.target import TargetSpec
from gpreg.mcmc.updates.base import Records
from gpreg.posterior.components import SiteData
from gpreg.posterior.imputations import Imputations, completed_gaps
from gpreg.posterior.integration import Integrator
from gpreg.posterior.nugget import with_hidden_noise
from gpreg.posterior.predictor import Predictor
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.terms.drawn import DrawnCoefficients

# Of θ, each of which costs every prediction a factorisation: the most, and what they may cost.
MOST_THETAS, THETA_OPERATIONS = 125, 3e9
# Bases need that factorisation only at rows beyond them, which matters above so many operations.
COSTLY_BASES, MOST_REDRAWN = 1e7, 1000


def component_count(plan: Plan) -> int:
    """How many draws to predict from. With a structure each costs a factorisation and holds a
    value for every site, and without one each still costs a pass over the rows."""
    if plan.structure:
        most = min(2e7 / (plan.site_count + plan.width), 1e11 / plan.solved.operations())
        return int(np.clip(most, 24, 500))
    if plan.drawn:
        return int(np.clip(1e7 / plan.width, 100, 1000))
    return max(int(1e8 / len(plan.fixed)), 500)


class PooledDraws:
    """`draws` is (chain, draw, parameter), and `imputed` (chain, draw, missing value)."""

    def __init__(self, spec: TargetSpec, traces: list[Trace]) -> None:
        records: Records = [trace.draws for trace in traces]
        for update in spec.updates:
            records = update.aligned(records, spec.problem, spec.plan)
        traces = [replace(each, draws=dict(own)) for each, own in zip(traces, records, strict=True)]
        self.spec, self.traces, self.records = spec, traces, records
        self.unknowns = tuple(own for each in spec.updates for own in each.unknowns(records))
        problem, shape = spec.problem, (len(traces), len(traces[0].draws["thetas"]))
        self.fixed = self._fixed_effects()
        values = problem.linear.report(problem.space.values(pooled(traces, "thetas")), self.fixed)
        for update in spec.updates:
            values = update.report(self.records, values)
        self.imputations, self.imputed = None, np.zeros((*shape, 0))
        if problem.covariates:
            self.imputations = Imputations.unpack(problem, pooled(traces, "imputations"))
            listed = len(problem.covariates.parameters)
            values[:, problem.covariate_slots] = self.imputations.parameters[:, :listed]
            self.imputed = self.imputations.values.reshape(*shape, problem.missing.sum())
        self.drawn: DrawnCoefficients | None = None
        for term in problem.eta.updated_terms:
            self.drawn = term.pool(self.records, values)
            problem.linear.uncentre(values, term.centring(self.drawn.slopes))
        reported = with_hidden_noise(problem, spec.plan, values)
        self.draws = reported.reshape(*shape, values.shape[1])
        # Then σ stands in for the nugget, unless the structure is to be conditioned without noise.
        self.drops_nugget = reported is not values and "fields" not in traces[0].draws

    def _fixed_effects(self) -> Floats:
        """The bases' coefficients are many, so they stay in the traces until the last run."""
        traces, first = self.traces, self.spec.plan.basis_columns
        if regression := self.spec.regression:
            rng = deepcopy(traces[0].end.rng)
            return regression.draws(pooled(traces, "scales"), pooled(traces, "coefficients"), rng)
        return np.concatenate([each.draws["coefficients"][:, first:] for each in traces])

    def judged(self) -> tuple[Floats, Mask]:
        """The draws whose convergence counts, and which of them ought to vary.

        After the parameters come a few of the coefficients that a term drew itself.
        """
        problem = self.spec.problem
        free = np.array([each.fixed is None for each in problem.parameters], bool)
        for slot in (slot for term in problem.eta.terms for slot in term.discrete_slots):
            free[slot] = np.ptp(self.draws[..., slot]) > 0
        if self.drawn is None:
            return self.draws, free
        largest = self.drawn.draws(self.drawn.watched)
        return np.dstack([self.draws, largest]), np.append(free, np.ones(largest.shape[2], bool))

    def predictor(self, whole: Problem) -> Predictor | Integrator:
        """Of the `whole` problem, in which any drawn bases are processes like the others."""
        problem, plan = self.spec.problem, replace(self.spec.plan)  # without its matrices
        kept = strided(self.traces)
        values, stride = np.concatenate(self.draws)[kept], self.traces[0].stride
        curves = [
            each.draws["coefficients"][::stride, : plan.basis_columns] for each in self.traces
        ]
        coefficients = np.empty((kept.size, plan.width))
        np.concatenate(curves, out=coefficients[:, : plan.basis_columns])
        coefficients[:, plan.basis_columns :] = self.fixed[kept]
        operations = plan.report_operations(np.count_nonzero(coefficients) / kept.size)
        if (
            problem.unchanging
            and problem.processes
            and (plan.structure or operations > COSTLY_BASES)
        ):
            count = min(kept.size, MOST_REDRAWN)
            kept, values, coefficients = self._at_few_thetas(count, operations)
        imputations = self.imputations.take(kept) if self.imputations else None
        sites = self._sites(values, coefficients, imputations) if plan.structure else None
        basis, weights = coefficients[:, : plan.basis_columns], self.spec.surrogate.weights
        if own := [part for each in self.spec.updates for part in each.coefficients(self.records)]:
            basis = np.hstack([basis, *own])
        problem, plan = whole, plan.beside(problem.drawn)
        if imputations:
            problem = imputations.typical(problem)
        if problem.columns_move:
            plan = problem.adopt(plan)
        scales = pooled(self.traces, "scales")[kept]
        if self.drops_nugget:
            plan, scales = replace(plan, nugget=0.0), values[:, problem.family_slot("sigma")] ** -2
        slopes = self.drawn.slopes[kept] if self.drawn else None
        predictor = Predictor(problem, plan, values, basis, weights, scales, sites, slopes=slopes)
        for update in self.spec.updates:
            predictor = update.predictor(predictor, self.records, kept)
        return Integrator(predictor, imputations) if imputations else predictor

    def _at_few_thetas(self, count: int, operations: float) -> tuple[Integers, Floats, Floats]:
        """Runs of components that share a drawn θ, with fresh coefficients in opposite pairs."""
        problem, plan, thetas = self.spec.problem, self.spec.plan, pooled(self.traces, "thetas")
        distinct = int(np.clip(THETA_OPERATIONS / operations, 50, MOST_THETAS))
        chosen = representatives(thetas, min(distinct, ceil(count / 2)))
        pairs, values = ceil(count / chosen.size / 2), problem.space.values(thetas[chosen])
        runs = np.zeros((chosen.size, 2 * pairs, plan.width))
        solver, rng = self.spec.solver(), deepcopy(self.traces[0].end.rng)
        for own, scale, out in zip(
            values, pooled(self.traces, "scales")[chosen], runs, strict=True
        ):
            solver.condition(own, scale)
            noise = rng.standard_normal((pairs, plan.width))
            out[:, solver.active] = solver.coefficient_draws(np.vstack([noise, -noise]))
        coefficients = runs.reshape(chosen.size * 2 * pairs, plan.width)
        fixed = coefficients[:, plan.basis_columns :]
        values = problem.linear.report(values.repeat(2 * pairs, axis=0), fixed)
        kept = chosen.repeat(2 * pairs)
        own = problem.family_slots
        values[:, own] = np.concatenate(self.draws)[kept, own]  # σ as reported
        return kept, values, coefficients

    def _sites(
        self, values: Floats, coefficients: Floats, imputations: Imputations | None
    ) -> SiteData:
        problem, plan, surrogate = self.spec.problem, self.spec.plan, self.spec.surrogate
        if "fields" not in self.traces[0].draws:
            offsets = problem.offset[None]
            if problem.offset_varies:
                offsets = np.array(list(map(problem.compile_offset(), values)))
            responses = surrogate.response - offsets
            return SiteData.observed(problem, plan, surrogate.weights, responses, coefficients)
        inputs, structure = None, plan.structure
        if imputations and structure and structure.moving.size:
            gaps = [completed_gaps(problem, each)[structure.moving] for each in imputations.values]
            rows = problem.rows.take(np.tile(structure.moving, len(gaps)))
            rows = problem.design.complete(rows, np.concatenate(gaps))
            inputs = np.hstack([process.inputs(rows) for process in structure.processes])
            inputs = inputs.reshape(len(gaps), structure.moving.size, -1)
        return SiteData(pooled(self.traces, "fields"), None, inputs=inputs)
