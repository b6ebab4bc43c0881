"""Check Vecchia's approximation against the exact model, wherever that fits in memory.

One exact gradient costs as much as a few of the thousands of evaluations that a fit would make.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.design.arrays import Rows
from gpreg.inference.marginal import marginal_for
from gpreg.inference.problem import Problem
from gpreg.solvers.blocks import Blocks
from gpreg.solvers.choice import fits_in_memory
from gpreg.solvers.conditional import Conditional, mean_coefficients
from gpreg.solvers.nearest import Nearest
from gpreg.solvers.plan import Plan

# In posterior sds: of any parameter, and of the worst prediction.
MOST_SHIFT, MOST_PREDICTION_SHIFT = 0.07, 0.1
MOST_TAIL_ERROR = 0.25  # in log density, between the mode and a rougher θ
PROBES = 200
WORTHWHILE = 0.5  # of the exact model's cost


class _Answers(NamedTuple):
    """A plan's, at one θ."""

    gradient: Floats
    fall: float  # in the log likelihood, from there to a rougher θ
    coefficients: Floats  # of all the columns of Φ
    fixed_sds: Floats
    means: Floats  # of the structure at the probes
    sds: Floats


def verified(
    problem: Problem, plan: Plan, nearest: Nearest, theta: Floats, spread: Callable[[], Floats]
) -> Plan | None:
    """The plan with the cheapest variant that agrees with the exact model near θ, or else with
    that model. None if that cannot be evaluated. `spread` gives the posterior's covariance in θ.
    """
    dense = replace(plan, structure=Blocks(nearest.processes))
    if not fits_in_memory(dense, holds_rows=True):
        return None
    (process,), covariance = nearest.processes, spread()
    sds, free = np.sqrt(covariance.diagonal()), problem.space.free
    shorter = -1.0 * (problem.kinds[free] == "lengthscale") * np.isin(free, [*process.layout.slots])
    towards = covariance @ (shorter / sds)
    rougher = theta + 2.5 * towards / np.sqrt(towards @ (shorter / sds) + 1e-300)
    answers = partial(_answers, problem, theta, rougher, _probes(problem.rows, process.label))
    if (exact := answers(dense)) is None:
        return None
    for structure in nearest.variants():
        trial = replace(plan, structure=structure)
        if trial.operations() > WORTHWHILE * dense.operations():
            break
        if own := answers(trial, exact.coefficients):
            shifts = np.append(
                covariance @ (own.gradient - exact.gradient) / sds,  # a Newton step between modes
                (own.coefficients - exact.coefficients)[plan.basis_columns :] / exact.fixed_sds,
            )
            errors = np.append(own.means - exact.means, own.sds - exact.sds) / np.tile(exact.sds, 2)
            if (
                np.abs(shifts).max(initial=0) <= MOST_SHIFT
                and np.abs(errors).max() <= MOST_PREDICTION_SHIFT
                and abs(own.fall - exact.fall) <= MOST_TAIL_ERROR
            ):
                return trial
    return dense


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
    rougher: Floats,
    probes: Rows,
    plan: Plan,
    given: Floats | None = None,
) -> _Answers | None:
    """The structure is conditioned on the `given` coefficients, or else on their own mean."""
    marginal = marginal_for(problem, plan, integrate=True)
    fall = -marginal(rougher) + marginal(theta)
    if not np.isfinite(fall):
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
        gradient, fall, coefficients, fixed_sds, means[0], np.sqrt(variances.clip(1e-300))
    )
