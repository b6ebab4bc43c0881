"""Connect the covariate models and the formula's programs to one chain's solvers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._cython.mcmc.target import Target
from gpreg._cython.missing.absorber import Absorber
from gpreg._cython.missing.covariates import Covariates
from gpreg._cython.missing.imputer import Batch, Imputer, Wiring
from gpreg._cython.missing.slope_moves import SlopeMoves
from gpreg._types import Integers
from gpreg.design.expressions.programs import gap_program
from gpreg.mcmc.updates.base import ChainModel, UpdateSpec
from gpreg.mcmc.updates.own_effects import own_effects
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

BATCH_UNITS = 128


class Imputing(UpdateSpec):
    name, takes_stacked_eta = "imputation", True

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        return cls() if problem.covariates else None

    def prepare(self, chain: ChainModel, state: Any) -> tuple[ChainModel, Covariates]:
        assert chain.problem.covariates
        covariates = chain.problem.covariates.compile(state, chain.rng)
        problem = chain.problem.completed(covariates.values)
        plan = problem.adopt(chain.plan)
        return chain._replace(problem=problem, plan=plan, covariates=covariates), covariates

    def compile(
        self, chain: ChainModel, target: Target, adapting: bool, state: Covariates
    ) -> Imputer:
        problem, plan = chain.problem, chain.plan
        gaps = sorted(range(len(problem.design.gaps)), key=lambda v: _moves_sites(problem, plan, v))
        return Imputer(
            target,
            adapting,
            state,
            [batch for v in gaps for batch in _batches(problem, plan, state, v)],
            plan.matrix,
            plan.structure.inputs if plan.structure else np.zeros((0, 0)),
            problem.missing,
        )


def _moves_sites(problem: Problem, plan: Plan, gap: int) -> bool:
    """Whether the structure reads the gap."""
    design, held = problem.design, plan.structure.processes if plan.structure else ()
    return any(design.gaps[gap].name in design.term_columns[each.term] for each in held)


def _batches(problem: Problem, plan: Plan, covariates: Covariates, gap: int) -> Iterator[Batch]:
    def likelihood_of(rows: Integers) -> Likelihood | None:
        family = problem.family
        return None if family.conjugate else family.compile(problem.response.take(rows))

    assert problem.covariates
    starts, rows = problem.covariates.units[gap]
    moves_sites = _moves_sites(problem, plan, gap)  # then the field is drawn afresh at them
    effects = None
    if problem.predictors == 1:
        effects = own_effects(plan, starts, rows, problem.covariates.widths[gap], not moves_sites)
    wiring = _wiring(problem, plan, gap, effects.absorber if effects else None)
    # The sites of a block depend on one another, so they move one unit at a time.
    size, slope_moves = BATCH_UNITS, None
    if moves_sites or (effects and effects.share_blocks):
        size = 1
    elif problem.covariates.free_slopes[gap] and rows.size:
        size, slope_moves = starts.size, SlopeMoves(covariates, gap)
    for first in range(0, starts.size - 1, size):
        own = starts[first : first + size + 1]
        yield Batch(wiring, first, own - own[0], rows[own[0] : own[-1]], likelihood_of, slope_moves)


def _wiring(problem: Problem, plan: Plan, gap: int, absorber: Absorber | None) -> Wiring:
    assert problem.covariates
    source, linear = gap_program(problem.design, gap, problem.rows, problem.ranges), problem.linear
    columns = list(source.linear)
    centres, starts = [linear.centres[columns]], {}
    layouts = {process.label: process.layout for process in problem.processes}
    for label in source.inputs:
        starts[label] = sum(map(len, centres))
        centres.append(layouts[label].centre)
    fixed = {j: k for k, j in enumerate(linear.integrated.tolist())}
    sampled = {j: k for k, j in enumerate(linear.sampled.tolist())}
    return Wiring(
        source.compile(),
        gap,
        problem.covariates.widths[gap],
        np.concatenate(centres),
        np.array([linear.scales[fixed[j]] if j in fixed else 1.0 for j in columns]),
        linear.known[columns],
        [fixed.get(j, -1) for j in columns],
        [sampled.get(j, -1) for j in columns],
        [starts.get(basis.process.label, -1) for basis in plan.bases],
        [
            starts[process.label] + q if process.label in starts else -1
            for process in (plan.structure.processes if plan.structure else ())
            for q in range(process.x.shape[1])
        ],
        linear.owners[columns],
        [basis.process.predictor for basis in plan.bases],
        absorber,
    )
