"""What a fit drew for the missing values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.problem.problem import Problem


@dataclass(frozen=True)
class Imputations:
    """A row for each draw."""

    parameters: Floats  # of the covariate models, those that the fit lists first
    values: Floats  # the missing ones, gap by gap
    eta: Floats  # at the incomplete rows, stacked

    @classmethod
    def unpack(cls, problem: Problem, records: Floats) -> Imputations:
        assert problem.covariates
        count = problem.covariates.size
        return cls(*np.split(records, [count, count + problem.missing.sum()], axis=1))

    def typical(self, problem: Problem) -> Problem:
        """Completed with the medians, for what needs only one completion."""
        medians = np.quantile(self.values, 0.5, axis=0, method="lower")
        return problem.completed(completed_gaps(problem, medians))

    def take(self, draws: Integers | slice) -> Imputations:
        return Imputations(self.parameters[draws], self.values[draws], self.eta[draws])


def completed_gaps(problem: Problem, values: Floats) -> Floats:
    """The gaps' columns, (rows, gaps), with one draw of the missing values in place."""
    gaps = problem.rows.gaps.T.copy()
    gaps[problem.missing.T] = values
    return gaps.T
