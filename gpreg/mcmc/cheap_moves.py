"""Which parameters can move without a new factor of the structure, and how often they should.

Beside a costly structure the other terms are cheap, yet theirs are often the skewed or many-peaked
posteriors. So they get several moves of their own after each move of the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpreg._types import Integers
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

GROWTH = 1.8  # of the work for each costly move, that the cheap ones may bring
COVERED = 1.5  # times the typical columns, that several cheap moves use between them
MOVE_OPERATIONS = 2e5  # beside the solver's
FEWEST, MOST = 0.8, 3  # moves for each cheap term


class CheapMoves(NamedTuple):
    coordinates: Integers  # of θ
    each: float  # moves after each costly move

    @classmethod
    def of(cls, problem: Problem, plan: Plan, columns: float) -> CheapMoves | None:
        """For a plan whose bases typically use so many columns. None unless they would pay."""
        if not (problem.unchanging and plan.structure):
            return None
        free = problem.space.free
        terms = [own for each in plan.bases if (own := each.process.layout.slots & {*free})]
        cheap = np.isin(free, [*set().union(*terms).difference(plan.structure.kernel_slots)])
        if cheap.all() or not cheap.any():
            return None
        whole = plan.operations(columns)
        each = whole - plan.structure.operations(columns + plan.fixed.shape[1]) + MOVE_OPERATIONS
        covered = min(COVERED * columns, plan.basis_columns) + plan.fixed.shape[1]
        count = (GROWTH * whole - plan.structure.operations(covered)) / each
        if count < max(FEWEST * len(terms), 2):
            return None
        return cls(np.flatnonzero(cheap), min(count, MOST * len(terms)))
