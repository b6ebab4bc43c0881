"""Check an approximate structure against the exact one or, beyond memory, a finer one.

One exact gradient costs as much as a few of the thousands of evaluations that a fit would make.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.design.arrays import Rows
from gpreg.marginal.likelihood import marginal_for
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional, mean_coefficients
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import fits_in_memory
from gpreg.solvers.structures.base import Structure

# In posterior sds: of any parameter, and of the worst prediction.
MOST_SHIFT, MOST_PREDICTION_SHIFT = 0.07, 0.1
MOST_TAIL_ERROR = 0.25  # in log density, between the mode and a rougher θ or another mode
PROBES = 200
MOST_OPERATIONS = 1e11  # for one θ, in a variant that no exact model rivals
WORTHWHILE = 0.5  # of the exact model's cost


class _Answers(NamedTuple):
    """A plan's, at one θ."""

    gradient: Floats
    falls: Floats  # in the log likelihood, from there to a rougher θ and to each other mode
    coefficients: Floats  # of all the columns of Φ
    fixed_sds: Floats
    means: Floats  # of the structure at the probes
    sds: Floats


def verified(
    problem: Problem,
    plan: Plan,
    approximation: Structure,
    modes: Sequence[Floats],
    spread: Callable[[], Floats],
    may_be_exact: bool,
) -> tuple[Plan, float]:
    """The plan with the cheapest variant that agrees with a better model near θ, and its error in
    posterior sds. If none agrees, the exact model where allowed, and otherwise the closest.

    `modes` has the best first, and `spread` gives the posterior's covariance in θ there.
    """
    (process,), covariance, (theta, *others) = approximation.processes, spread(), modes
    sds, free = np.sqrt(covariance.diagonal()), problem.space.free
    shorter = -1.0 * (problem.kinds[free] == "lengthscale") * np.isin(free, [*process.layout.slots])
    towards = covariance @ (shorter / sds)
    rougher = theta + 2.5 * towards / np.sqrt(towards @ (shorter / sds) + 1e-300)
    probes = _probes(problem.rows, process.label)
    answers = partial(_answers, problem, theta, [rougher, *others], probes)
    dense = replace(plan, structure=approximation.exact_form())
    exact = answers(dense) if fits_in_memory(dense, holds_rows=True) else None
    variants, closest = list(approximation.variants()), (np.inf, plan)
    affordable = WORTHWHILE * dense.operations()
    if not exact:  # each trial costs more than the fit so far, so the one in use goes first
        variants.sort(key=lambda each: not each.is_like(approximation))
        affordable = MOST_OPERATIONS
    if not (exact and may_be_exact):
        affordable = max(affordable, replace(plan, structure=approximation).operations())
    for structure in variants:
        trial, finer = (replace(plan, structure=each) for each in (structure, structure.finer()))
        if trial.operations() > affordable:
            break
        better = exact or (answers(finer) if fits_in_memory(finer, holds_rows=True) else None)
        if better and (own := answers(trial, better.coefficients)):
            error = _error(own, better, covariance)
            # Two approximations each have an error of their own.
            if error <= MOST_SHIFT * (1 if exact else 2):
                return trial, error
            closest = min(closest, (error, trial), key=lambda pair: pair[0])
    return (dense, 0.0) if exact and may_be_exact else closest[::-1]


def _error(own: _Answers, better: _Answers, covariance: Floats) -> float:
    """The worst of the three kinds, each scaled so that its limit is MOST_SHIFT."""
    fixed = slice(own.coefficients.size - own.fixed_sds.size, None)
    step = covariance @ (own.gradient - better.gradient)  # Newton's, between the two modes
    shifts = np.append(
        step / np.sqrt(covariance.diagonal()),
        (own.coefficients - better.coefficients)[fixed] / better.fixed_sds,
    )
    errors = np.append(own.means - better.means, own.sds - better.sds) / np.tile(better.sds, 2)
    return MOST_SHIFT * max(
        np.abs(shifts).max(initial=0) / MOST_SHIFT,
        np.abs(errors).max() / MOST_PREDICTION_SHIFT,
        np.abs(own.falls - better.falls).max() / MOST_TAIL_ERROR,
    )


def _probes(rows: Rows, label: str) -> Rows:
    """New inputs among the old: each a little way from one row towards another."""
    rng = np.random.default_rng(0)
    probes, others = (rows.take(rng.integers(len(rows), size=PROBES)) for _ in range(2))
    x = probes.inputs[label]
    moved = x + rng.uniform(0, 0.3, (PROBES, 1)) * (others.inputs[label] - x)
    return replace(probes, inputs=probes.inputs | {label: moved})


def _answers(
    problem: Problem,
    theta: Floats,
    elsewhere: Sequence[Floats],
    probes: Rows,
    plan: Plan,
    given: Floats | None = None,
) -> _Answers | None:
    """The structure is conditioned on the `given` coefficients, or else on their own mean."""
    marginal = marginal_for(problem, plan, integrate=True)
    falls = -np.array([marginal(each) for each in elsewhere]) + marginal(theta)
    if not np.isfinite(falls).all():
        return None
    gradient, solver, values = marginal.gradient()[0], marginal.solver, marginal.values
    coefficients = mean_coefficients(solver, plan.width)
    root = Conditional(plan, solver, integrate=True).root
    fixed_sds = np.linalg.norm(root[:, solver.count - solver.fixed :], axis=0)
    used = (coefficients if given is None else given)[solver.active]
    observed, noise = solver.site_means @ np.append(-used, 1), 1 / solver.site_precisions
    del marginal, solver  # a dense query needs their memory
    assert plan.structure
    query = plan.structure.query(probes, [plan.structure.processes[0].label], plan.nugget)
    means, variances = query.condition(values, noise, observed[None], True)
    assert variances is not None
    return _Answers(
        gradient, falls, coefficients, fixed_sds, means[0], np.sqrt(variances.clip(1e-300))
    )
