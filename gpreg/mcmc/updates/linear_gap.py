"""Set up the joint moves of the missing values of a column that enters η linearly."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpreg._cython.mcmc.target import Target
from gpreg._cython.missing.column_moves import ColumnMoves, Entries
from gpreg._types import Floats, Integers
from gpreg.mcmc.surrogate import Surrogate
from gpreg.mcmc.updates.base import ChainModel, UpdateSpec
from gpreg.missing.mixture import Mixture
from gpreg.problem.problem import Problem
from gpreg.solvers.plan import Plan

SHARE = 0.5  # of the sweeps that make each move, if θ's density costs no more than imputing
MANY_MISSING = 0.4  # of the rows; fewer hold less back, and the moves are rarer in proportion
UNIT_OPERATIONS = 2500  # to impute one value
FIRST_HOLDING, FIRST_STRETCH = 0.3, 0.1


class _Slopes(NamedTuple):
    """As in `Entries`."""

    places: Integers
    units: Integers
    slopes: Floats


@dataclass(frozen=True, eq=False)
class LinearGap(UpdateSpec):
    mixture: Mixture
    in_columns: _Slopes  # of the fixed effects
    in_offset: _Slopes
    precisions: Floats | None = None  # of each unit's response, roughly
    shares: tuple[float, float] = 0, 0

    name = "linear gap"

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> Self | None:
        mixture = problem.covariates.last_mixture if problem.covariates else None
        if not (mixture and mixture.model.gap.plain and mixture.model.missing.size):
            return None
        if problem.predictors > 1:
            return None  # the imputer's own moves serve
        *others, name = (gap.name for gap in problem.design.gaps)
        if any(
            name in own and set(own) & set(others) for own in problem.design.encoder.linear_reads
        ):
            return None  # its slopes would change with those others
        size, ends = max(map(abs, mixture.limits)), []
        for value in (0, size):
            gaps = np.array(problem.rows.gaps)
            gaps[:, -1] = value
            ends.append(problem.completed(gaps).eta.split)
        offset, columns, sampled = ((b - a) / size for a, b in zip(*ends, strict=True))
        if sampled.any():
            return None
        starts, rows = mixture.model.missing_rows
        unit = np.full(len(problem.rows), -1)
        unit[rows] = np.arange(starts.size - 1).repeat(np.diff(starts))
        return cls(mixture, _slopes(columns, unit), _slopes(offset, unit))

    def under(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> Self:
        starts, rows = self.mixture.model.missing_rows
        precisions = np.add.reduceat(surrogate.weights[rows], starts[:-1])
        cost = len(problem.rows) * (plan.width**2 + 100) + plan.operations()
        share = SHARE * min(1, UNIT_OPERATIONS * precisions.size / cost)
        share *= min(1, rows.size / len(problem.rows) / MANY_MISSING)
        # A Gaussian response pins no value more than another, unless its weights differ.
        uneven = np.ptp(precisions) > 0
        return replace(self, precisions=precisions, shares=(share, share * uneven))

    def compile(self, chain: ChainModel, target: Target, adapting: bool, state: Any) -> ColumnMoves:
        assert chain.covariates
        if adapting or state is None:
            tuning = state[2:] if state else (FIRST_HOLDING, FIRST_STRETCH)
            state = *self._directions(chain.covariates.values[:, -1]), *tuning
        places, units, slopes = self.in_columns
        first = len(chain.problem.rows) * chain.plan.basis_columns
        entries = Entries(first + places, units, slopes), Entries(*self.in_offset)
        matrix = chain.plan.matrix
        return ColumnMoves(target, adapting, chain.covariates, matrix, *entries, self.shares, state)

    def _directions(self, completed: Floats) -> tuple[Floats, Floats]:
        """The grips and stretches of `ColumnMoves`, near these values."""
        assert self.precisions is not None
        model, support = self.mixture.model, self.mixture.support
        values = np.clip(model.unit_values(completed)[model.missing], *support.inner)
        slopes = np.exp(np.minimum(support.log_slope(values) + np.log(support.scale), 30))
        grips = self.precisions / slopes**2
        stretches = (values - np.nanmean(model.values)) * slopes / support.scale
        return grips / grips.mean(), stretches


def _slopes(rates: Floats, unit: Integers) -> _Slopes:
    """`rates` has a column for each of the array's. `unit` is each row's, or −1 if it was seen."""
    rates = rates.ravel(order="F")
    units = np.resize(unit, rates.size)
    places = np.flatnonzero((rates != 0) & (units >= 0))
    return _Slopes(places, units[places], rates[places])
