"""Compile the sampler of the subjects' classes for a plan."""

from __future__ import annotations

import numpy as np

from gpreg._cython.classes.allocation import Allocation, Shares
from gpreg._types import Floats, Integers
from gpreg.problem.problem import Problem
from gpreg.solvers.classes import own_effects
from gpreg.solvers.plan import Plan
from gpreg.terms.classes import OWN_SLOPE_SD, ClassCurves


def class_term(problem: Problem) -> ClassCurves | None:
    return next((term for term in problem.eta.terms if isinstance(term, ClassCurves)), None)


def compile_allocation(
    problem: Problem,
    plan: Plan,
    classes: Integers,
    coefficients: Floats | None,
    rng: np.random.Generator,
) -> Allocation:
    """From these classes, and these coefficients of their shares or else equal shares."""
    term = class_term(problem)
    assert term
    given = (term.classes.of_subjects(problem.design.rows) - term.centres) / term.scales
    covariates = np.ascontiguousarray(np.column_stack([np.ones(len(given)), given]))
    if coefficients is None:
        coefficients = np.zeros((term.classes.count, covariates.shape[1]))
    return Allocation(
        classes,
        Shares(covariates, coefficients, OWN_SLOPE_SD),
        plan.class_basis(),
        plan.class_bases[0],
        term.classes.subjects(problem.rows),
        plan.site if own_effects(problem.processes) else None,
        rng.bit_generator,
    )
