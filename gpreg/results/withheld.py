"""A penalised fit gives no interval that would take its choice of inputs as given."""

import numpy as np

from gpreg._types import Floats
from gpreg.optimise.penalised.problem import SparseProblem
from gpreg.posterior.posterior import Posterior


def without_intervals(posterior: Posterior, table: Floats, axis: int = 1) -> Floats:
    """Along `axis` lie an estimate, its sd and limits, and then any limits for a new row."""
    problem = posterior.problem
    if not posterior.withholds_intervals:
        return table
    assert isinstance(problem, SparseProblem)
    table = table.copy()
    np.moveaxis(table, axis, 0)[1 : 4 if problem.covers_new_rows else None] = np.nan
    return table
