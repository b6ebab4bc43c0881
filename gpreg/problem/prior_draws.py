"""Draws from the prior, and of responses given the parameters."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg._types import Floats
from gpreg.families import unstacked
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import part

SIMULATION_TOLERANCE = 1e-9


def draw_parameters(
    problem: Problem, rng: np.random.Generator, size: int, stand_ins: bool = False
) -> Floats:
    """(size, parameters), with NaN where the prior is improper.

    With `stand_ins`, a coefficient whose prior is flat is drawn from a normal on the data's scale.
    """
    parameters, linear = problem.parameters, problem.linear
    flat = np.array([each.prior is None and each.fixed is None for each in parameters], bool)
    proper = [
        replace(each, fixed=each.start) if improper or each.kind == "covariate" else each
        for each, improper in zip(parameters, flat, strict=True)
    ]
    values = ParameterSpace(proper).sample(rng, size)
    coefficients = values[:, : linear.centres.size]
    for slot in np.flatnonzero(flat[: linear.centres.size] & stand_ins):
        coefficients[:, slot] += parameters[slot].scale * rng.standard_normal(size)
    # Default priors describe the level at the covariates' means.
    shifts = [linear.centring(values, k) for k in range(problem.predictors)]
    values[:, linear.moved_cutpoints] += shifts[0][:, None]
    for k, slot in linear.intercepts.items():
        if level := linear.level_priors.get(slot):
            values[:, slot] = rng.normal(level.loc, level.scale, size)
        if flat[slot]:
            values[:, slot] -= shifts[k]
            if not level:  # the stand-in is centred on the response's level
                values[:, slot] -= _known_level(problem, k)
            flat[slot] = not level
    flat[: linear.centres.size] &= not stand_ins
    values[:, flat] = np.nan
    for term in problem.eta.terms:
        term.draw_parameters(values, rng)
    if baseline := problem.family.baseline:
        baseline.draw_curves(values[:, problem.family_slots], rng)
    if problem.covariates:
        values[:, problem.covariate_slots] = problem.covariates.draw_parameters(rng, size)
    return values


def _known_level(problem: Problem, predictor: int) -> float:
    """The average of the offset and of the linear terms whose coefficients are fixed."""
    rows, span = problem.design.rows, problem.linear.spans[predictor]
    fixed = [each.fixed or 0.0 for each in problem.parameters[span]]
    known = (predictor == 0) * rows.offset + rows.linear[:, span] @ fixed
    return float(np.average(known, weights=problem.design.response.weights))


def draw_responses(problem: Problem, values: Floats, rng: np.random.Generator) -> Floats:
    """A response for every row, and fresh processes, under each parameter vector."""
    rows, response = problem.design.rows, problem.design.response
    eta = problem.eta.total(values, rows, rng)
    multipliers: dict[str, Floats] = {}
    for term in problem.eta.terms:
        multipliers |= term.draw_multipliers(values, rows, rng)
    for own in problem.processes:
        process = replace(own, x=own.inputs(rows), moving=np.zeros(len(rows), bool))
        planner = replace(
            problem.planner(SIMULATION_TOLERANCE), processes=(process,), fixed=rows.linear[:, :0]
        )
        planner = replace(planner, solver="auto", fixed_counts=())
        drawn = np.zeros((len(values), len(rows)))
        for each, out in zip(values, drawn, strict=True):
            plan = planner.plan(Demand(each, 1.0, headroom=2))
            for basis in plan.bases:
                out += plan.matrix @ basis.prior_draw(plan.tolerance, each, rng)
            if plan.structure:
                # A plan for tied rows leans on their noise for a nugget, and a prior draw has none.
                sites = plan.structure.compile(Plan.nugget)
                out += sites.prior_draw(each, rng.standard_normal(sites.prior_size))[plan.site]
        part(eta, own.predictor, len(rows))[:] += drawn * multipliers.get(own.label, 1)
    own_values = values[:, problem.family_slots]
    return problem.family.sample(response, unstacked(eta, problem.predictors), own_values, rng)
