"""Values for the gaps of any rows, each under one component of a fit.

A value that the fit imputed, of a training row or of a known subject, is that component's own, on
which its other effects depend. The rest come from the component's covariate models.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.posterior.imputations import Imputations
from gpreg.problem.problem import Problem
from gpreg.solvers.process import distinct_rows


@dataclass(frozen=True, eq=False)
class Completer:
    """Its methods give (components, rows, gaps), for components that may repeat."""

    problem: Problem
    imputations: Imputations

    def evenly(self, rows: Rows, components: Integers) -> Floats:
        """Spread evenly over each row's own distribution, in the same way for every row."""
        uniforms = _even_uniforms(components.size, self._uniforms_needed)
        return self._filled(self.known(rows, components), rows, components, uniforms)

    def jointly(self, rows: Rows, components: Integers, rng: np.random.Generator) -> Floats:
        """At random. Rows are independent, but a subject's covariate has one value."""

        def filled(values: Floats, own: Rows) -> Floats:
            uniforms = rng.random((self._uniforms_needed, components.size, len(own)))
            return self._filled(values, own, components, uniforms)

        values = self.known(rows, components)
        for v, units in self._subjects(rows).items():
            if (waiting := np.flatnonzero(np.isnan(values[0, :, v]))).size:
                unit, first = distinct_rows(units[waiting, None])
                drawn = filled(values[:, waiting[first]], rows.take(waiting[first]))
                values[:, waiting, v] = drawn[:, unit, v]
        return filled(values, rows)

    def in_pairs(self, a: Rows, b: Rows, components: Integers) -> Floats:
        """For a and then b. A column that both rows of a pair lack has one value in both.

        That value is as likely to come from its distribution given either row, so that swapping
        the sides only changes the sign of their difference.
        """
        shared, needed = np.isnan(a.gaps) & np.isnan(b.gaps), self._uniforms_needed

        def sharing(own: Floats, other: Floats) -> Floats:
            return np.where(shared & np.isnan(own), other, own)

        sides, known = (a, b), [self.known(rows, components) for rows in (a, b)]
        values = [sharing(*known), sharing(*known[::-1])]
        for first, second in ((0, 1), (1, 0)):
            half = slice(first, None, 2)
            own = components[half]
            uniforms = _even_uniforms(own.size, 2 * needed)
            led = self._filled(values[first][half], sides[first], own, uniforms[:needed])
            following = sharing(values[second][half], led)
            values[first][half] = led
            values[second][half] = self._filled(following, sides[second], own, uniforms[needed:])
        return np.hstack(values)

    def cells(self, rows: Rows) -> Integers:
        """For each row and gap, its column among the imputed values, or −1."""
        if rows.source is not None:
            return self.training_cells[rows.source]
        cells = np.full(rows.gaps.shape, -1)
        for v, units in self._subjects(rows).items():
            fitted = self.problem.design.gaps[v].unit
            of_unit = np.full(max(units.max(initial=0), fitted.max()) + 1, -1)
            of_unit[fitted] = self.training_cells[:, v]
            cells[:, v] = np.where(np.isnan(rows.gaps[:, v]), of_unit[units], -1)
        return cells

    @cached_property
    def training_cells(self) -> Integers:
        missing = np.isnan(self.problem.design.rows.gaps).T
        return np.where(missing, np.cumsum(missing).reshape(missing.shape) - 1, -1).T

    @property
    def _uniforms_needed(self) -> int:
        return len(self.problem.design.gaps) + 1

    def _subjects(self, rows: Rows) -> dict[int, Integers]:
        """For each gap that is constant within subjects, the rows' subjects."""
        encoder, gaps = self.problem.design.encoder, enumerate(self.problem.design.gaps)
        return {v: encoder.units(x.name, rows) for v, x in gaps if x.name in encoder.subject_level}

    def known(self, rows: Rows, components: Integers) -> Floats:
        """With NaN for the values that the fit did not impute."""
        values, cells = np.tile(rows.gaps, (components.size, 1, 1)), self.cells(rows)
        values[:, cells >= 0] = self.imputations.values[np.ix_(components, cells[cells >= 0])]
        return values

    def _filled(self, values: Floats, rows: Rows, components: Integers, uniforms: Floats) -> Floats:
        assert self.problem.covariates
        parameters = self.imputations.parameters[components]
        return self.problem.covariates.complete(values, rows.predictors, parameters, uniforms)


@lru_cache(maxsize=4)
def _even_uniforms(count: int, dimension: int) -> Floats:
    """(dimension, count, 1): Halton's points, at the middles of equal strata along each axis.

    They are shuffled, so that any regular subset of them is a fair sample too.
    """
    from scipy.stats import qmc

    ranks = qmc.Halton(dimension, seed=0).random(count).argsort(axis=0).argsort(axis=0)
    return (np.random.default_rng(0).permutation(ranks).T[..., None] + 0.5) / count
