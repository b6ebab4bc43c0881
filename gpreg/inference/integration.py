"""Predict at rows that have gaps, by giving each group of components its own completion.

A training row's completions come from the posterior, and a new row's from the covariate models.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Rows
from gpreg.inference.imputing import Imputations
from gpreg.inference.predictor import Mixture, Predictor

COMPLETIONS = 100
Terms = Collection[str] | None


@dataclass(frozen=True, eq=False)
class Integrator:
    """Has the methods of the `Predictor` that it wraps."""

    fit: Predictor
    imputations: Imputations  # of each component

    def mixture(self, rows: Rows, terms: Terms, baseline: Rows | None, variance: bool) -> Mixture:
        fit, size = self.fit, len(self.fit.values)
        open_rows = self._open(rows, terms)
        if not open_rows.any():
            return fit.mixture(rows, terms, baseline, variance)
        means, variances = np.zeros((2, size, len(rows)))

        def put(components: slice, where: Mask, part: Mixture) -> None:
            means[components, where] = part.mean
            variances[components, where] = 0 if part.variance is None else part.variance

        if not open_rows.all():
            put(
                slice(None),
                ~open_rows,
                fit.mixture(rows.take(~open_rows), terms, baseline, variance),
            )
        if (recorded := self._recorded(rows.take(open_rows), terms, baseline)) is not None:
            means[:, open_rows] = recorded
        else:
            for group, filled in self._groups(rows.take(open_rows)):
                put(group, open_rows, fit.take(group).mixture(filled, terms, baseline, variance))
        own = fit.values[:, fit.problem.family_slots]
        return Mixture(means, variances if variances.any() else None, own)

    def mean(self, rows: Rows, terms: Terms) -> Floats:
        open_rows, mean = self._open(rows, terms), np.zeros(len(rows))
        if not open_rows.all():
            mean[~open_rows] = self.fit.mean(rows.take(~open_rows), terms)
        if not open_rows.any():
            return mean
        if (recorded := self._recorded(rows.take(open_rows), terms, None)) is not None:
            mean[open_rows] = recorded.mean(axis=0)
            return mean
        for group, filled in self._groups(rows.take(open_rows)):
            part = self.fit.take(group)
            mean[open_rows] += part.mean(filled, terms) * len(part.values) / len(self.fit.values)
        return mean

    def draws(
        self, rows: Rows, rng: np.random.Generator, size: int, terms: Terms, baseline: Rows | None
    ) -> tuple[Floats, Floats]:
        fit, open_rows = self.fit, self._open(rows, terms)
        if not open_rows.any():
            return fit.draws(rows, rng, size, terms, baseline)
        chosen = fit.evenly(size)
        if (recorded := self._recorded(rows.take(open_rows), terms, baseline)) is not None:
            eta, own = fit.draws(rows, rng, size, terms, baseline)
            eta[:, open_rows] = recorded[chosen]
            return eta, own
        eta, group_of = np.empty((size, len(rows))), rng.integers(self._count, size=size)
        for q, filled in enumerate(self.completions(rows)):
            if (at := np.flatnonzero(group_of == q)).size:
                eta[at] = fit.take(chosen[at]).draws(filled, rng, at.size, terms, baseline)[0]
        return eta, fit.values[chosen, fit.problem.family_slots]

    def completions(self, rows: Rows, count: int | None = None) -> Iterator[Rows]:
        """Equally likely versions of the rows."""
        problem, count = self.fit.problem, min(count or self._count, self._count)
        assert problem.covariates
        if rows.source is None:
            parameters = self.imputations.parameters[self.fit.evenly(count)]
            gaps = problem.covariates.complete(rows.gaps, rows.predictors, parameters)
        else:
            cells = self._cells[rows.source]
            drawn = self.imputations.values[self.fit.evenly(count)]
            gaps = np.where(cells >= 0, drawn[:, cells], rows.gaps)
        return (problem.design.complete(rows, each) for each in gaps)

    @property
    def _count(self) -> int:
        return min(COMPLETIONS, len(self.fit.values))

    def _groups(self, rows: Rows) -> Iterator[tuple[slice, Rows]]:
        for q, filled in enumerate(self.completions(rows)):
            yield slice(q, None, self._count), filled

    def _open(self, rows: Rows, terms: Terms) -> Mask:
        """The rows with a gap that the terms read."""
        design = self.fit.problem.design
        unknown = np.isnan(rows.gaps)
        if terms is not None and "offset" not in terms:
            reads = {name for label in terms for name in design.term_columns.get(label, ())}
            unknown &= [gap.name in reads for gap in design.gaps]
        return np.asarray(unknown.any(axis=1))

    def _recorded(self, rows: Rows, terms: Terms, baseline: Rows | None) -> Floats | None:
        """η at incomplete training rows, where each draw has its own imputed values."""
        if rows.source is None or terms is not None or baseline is not None:
            return None
        incomplete = (self._cells >= 0).any(axis=1)
        return self.imputations.eta[:, (np.cumsum(incomplete) - 1)[rows.source]]

    @cached_property
    def _cells(self) -> Integers:
        """For each training row and gap, its column among the imputed values, or −1."""
        missing = np.isnan(self.fit.problem.design.rows.gaps).T
        return np.where(missing, np.cumsum(missing).reshape(missing.shape) - 1, -1).T
