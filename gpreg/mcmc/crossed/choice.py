"""Decide whether the random effects should leave the solver."""

from __future__ import annotations

from gpreg.errors import DataError
from gpreg.marginal.starts import first_demand
from gpreg.problem.problem import Problem
from gpreg.solvers.bases.crossed import Crossed
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import ROW_PASSES
from gpreg.solvers.process import Process, nests

# The operations that take as long as a sweep, for each row and term.
GAUSSIAN_SWEEP, LATENT_SWEEP = 300, 1100
ADVANTAGE = 3  # integrating the effects out mixes better, and is worth so many times the work


def cheapest_form(problem: Problem, tolerance: float) -> Problem:
    """The problem itself, or with its random effects crossed out if that is much quicker."""
    # Their shifts take the columns of Φ to keep their multipliers.
    may_cross = problem.solver == "auto" and not problem.eta.moving_processes
    free = _free_terms(problem) if may_cross else ()
    rows, columns = len(problem.rows), sum(Crossed.of(each).capacity for each in free)
    sweep = sweep_operations(problem, len(free))
    # With several predictors, the surrogate under which they would be integrated fits less well.
    advantage = ADVANTAGE if problem.predictors == 1 else min(ADVANTAGE, 1)
    if (rows + columns) * columns**2 <= advantage * sweep:  # even as dense columns they are cheap
        return problem
    rest = problem.drawing([Crossed.of(each) for each in free])
    try:
        exact = first_plan(problem, tolerance)
    except DataError:  # it would not fit in memory
        return rest
    held = exact.structure.processes if exact.structure else ()
    if (
        len({(each.group, each.predictor) for each in free}) == 1 and free[0] in held
    ):  # that is linear already
        return problem
    others = _operations(rest, first_plan(rest, tolerance))
    return rest if _operations(problem, exact) > advantage * (others + sweep) else problem


def crossed_terms(problem: Problem) -> list[Crossed]:
    return [each for each in problem.drawn if isinstance(each, Crossed)]


def sweep_operations(problem: Problem, terms: int) -> float:
    return (
        len(problem.rows) * terms * (GAUSSIAN_SWEEP if problem.family.conjugate else LATENT_SWEEP)
    )


def _free_terms(problem: Problem) -> tuple[Process, ...]:
    """Effects stay beside any grouped curves that they nest with, as each imitates the other."""
    grouped = [each for each in problem.processes if each.layout.grouped]
    staying = [each for each in grouped if not Crossed.can_hold(each)]
    return tuple(
        each
        for each in grouped
        if Crossed.can_hold(each) and not any(nests(each, k) or nests(k, each) for k in staying)
    )


def first_plan(problem: Problem, tolerance: float) -> Plan:
    return problem.planner(tolerance).plan(first_demand(problem))


def _operations(problem: Problem, plan: Plan) -> float:
    """At typical parameters, where a first plan uses few of its columns."""
    demand, passes = first_demand(problem), 0 if problem.unchanging else ROW_PASSES
    columns = sum(basis.typical_columns(demand, plan.tolerance) for basis in plan.bases)
    return plan.operations(columns) + passes * len(problem.rows) * (columns + plan.fixed.shape[1])
