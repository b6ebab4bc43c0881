"""Compile the sampler of the subjects' classes for a plan."""

from __future__ import annotations

import numpy as np

from gpreg._cython.classes.allocation import Allocation, Shares
from gpreg._types import Floats, Integers
from gpreg.posterior.classes.assigning import class_term
from gpreg.problem.problem import Problem
from gpreg.solvers.eligible import own_effects
from gpreg.solvers.plan import Plan
from gpreg.terms.classes import OWN_SLOPE_SD


def class_bases(plan: Plan) -> list[int]:
    """The places of the classes' bases, which are alike and follow one another."""
    return [j for j, basis in enumerate(plan.bases) if basis.process.multiplier_moves]


def class_columns(plan: Plan) -> slice:
    places = class_bases(plan)
    return slice(plan.spans[places[0]].start, plan.spans[places[-1]].stop)


def class_basis(plan: Plan) -> Floats:
    """The columns that any one class would have, if every row were in it."""
    basis, *others = (plan.bases[j] for j in class_bases(plan))
    assert all((each.kind, each.capacity) == (basis.kind, basis.capacity) for each in others)
    x = basis.process.x.copy(order="F")
    x[:, -1] = 1
    return basis.columns(x)


def compile_allocation(
    problem: Problem,
    plan: Plan,
    classes: Integers,
    coefficients: Floats | None,
    rng: np.random.Generator,
) -> Allocation:
    """From these classes, and these coefficients of their shares or else equal shares."""
    term = class_term(problem)
    given = (term.classes.of_subjects(problem.design.rows) - term.centres) / term.scales
    covariates = np.ascontiguousarray(np.column_stack([np.ones(len(given)), given]))
    if coefficients is None:
        coefficients = np.zeros((term.classes.count, covariates.shape[1]))
    return Allocation(
        classes,
        Shares(covariates, coefficients, OWN_SLOPE_SD),
        class_basis(plan),
        class_bases(plan)[0],
        term.classes.subjects(problem.rows),
        plan.site if own_effects(problem.processes) else None,
        rng.bit_generator,
    )
