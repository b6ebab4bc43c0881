"""Where the search for modes begins: typical values, or the modes for a sample of the rows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.objective import LogPosterior, climbed, covariance_at, rough_covariance
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan

# Each start multiplies the typical length-scales and noise.
STARTS = ((1.0, 0.5), (0.25, 0.25), (3.0, 0.8))
SCREENING_ROWS = 250  # a large dense model tries its starts on this many rows
MANY_ROWS = 10_000  # above which any model with costly steps tries its starts on a sample
SHORT_STEPS = 0.1  # the share of a search that is at the shortest scales of its first plan
COSTLY = 2e7  # operations for one θ


class Screened(NamedTuple):
    """A sample's modes, with their curvatures and signal-to-noise ratio scaled to all the rows."""

    starts: list[tuple[Floats, Floats]]
    signal_to_noise: float


def first_demand(problem: Problem) -> Demand:
    """Enough for the starts, and for most data."""
    most_inputs = max((process.layout.dimension for process in problem.processes), default=1)
    headroom = {1: 8.0, 2: 4.0}.get(most_inputs, 2.0)
    values = problem.space.values(problem.space.start)
    # With few rows any plan is quick to search, and a basis is the quickest to predict from.
    moves = np.any(problem.kinds[problem.space.free] == "lengthscale")
    tail = SHORT_STEPS if moves and len(problem.rows) > SCREENING_ROWS else Demand.tail
    return Demand(values, 10.0 * len(problem.rows), headroom, tail=tail)


def typical_starts(problem: Problem) -> list[tuple[Floats, Floats]]:
    kinds, covariance = problem.kinds[problem.space.free], rough_covariance(problem)
    scales, noise = kinds == "lengthscale", kinds == "sigma"
    return [
        (problem.space.start + scales * np.log(length) + noise * np.log(sigma), covariance)
        for length, sigma in (STARTS if scales.any() else STARTS[:1])
    ]


def screened_starts(problem: Problem, plan: Plan) -> Screened | None:
    """None if all the rows are as quick as a sample, or the linear terms would fit one exactly."""
    n, structure = len(problem.rows), plan.structure
    slow = plan.operations() > COSTLY
    if many_sites := structure is not None and structure.count >= 2 * SCREENING_ROWS:
        assert structure
        rows, rate = structure.screening_rows(SCREENING_ROWS), structure.learning_rate
    elif n > MANY_ROWS and plan.bases and (slow or not problem.summarises(plan)):
        size = SCREENING_ROWS if slow else MANY_ROWS // 4
        rows, rate = np.random.default_rng(0).choice(n, size, replace=False), 0.5
    else:
        return None
    if 2 * rows.size > n or rows.size <= plan.fixed.shape[1]:
        return None
    sample = problem.sample_of(rows)
    plan = sample.adopt(plan)
    wide = plan.is_sparse and plan.width > rows.size
    prepares = structure is not None and structure.setup(0, 0, 1) > 0  # few rows do not repay it
    if not plan.has_exact_structure or wide or prepares or (slow and not many_sites):
        solver = "auto" if many_sites and not wide else "dense"  # a basis is no cheaper on few rows
        plan = replace(sample.planner(plan.tolerance), solver=solver).plan(first_demand(sample))
    objective = LogPosterior(marginal_for(sample, plan, integrate=True))
    peaks = climbed(objective, typical_starts(sample))
    if not peaks:
        return None
    shares = rough_covariance(problem).diagonal() / rough_covariance(sample).diagonal()
    growth = np.sqrt(np.minimum(shares, (rows.size / n) ** rate))
    objective(peaks[0].theta)
    ratio = objective.marginal.signal_to_noise() * n / rows.size
    starts = [(p.theta, covariance_at(objective, p) * np.outer(growth, growth)) for p in peaks]
    return Screened(starts, ratio)
