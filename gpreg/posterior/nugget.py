"""The noise that a structure's nugget takes for its own."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import total_variance

WORTH_COUNTING = 0.1  # of σ²


def with_hidden_noise(problem: Problem, plan: Plan, values: Floats) -> Floats:
    """Without ties only σ² + nugget × sd² is identified. Where the second part counts, σ gets it.

    `values` has a row for each draw.
    """
    structure = plan.structure
    if not (structure and structure.count == len(problem.rows) and problem.family.conjugate):
        return values
    slot = problem.family_slot("sigma")
    factor = plan.nugget * problem.response.weights.mean()

    def hidden(own: Floats) -> float:
        return float(factor * total_variance(structure.processes, own))

    faintest = values[values[:, slot].argmin()]
    if hidden(faintest) < WORTH_COUNTING * faintest[slot] ** 2 or problem.parameters[slot].fixed:
        return values
    reported = values.copy()
    reported[:, slot] = np.sqrt(values[:, slot] ** 2 + list(map(hidden, values)))
    return reported
