"""Predict at rows that have gaps, by pairing a fit's components with completions of the rows.

Tails need a completion for each component, or several where the components are few. A mean of the
linear predictor needs far fewer, as do the terms at training rows, so there components share them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Rows
from gpreg.families import unstacked
from gpreg.parallel import blas_threads
from gpreg.posterior.completing import Completer
from gpreg.posterior.imputations import Imputations
from gpreg.posterior.predictor import Jointly, Mixture, Predictor, Terms

COMPLETIONS = 100  # that components share
POINTS = 2000  # at least so many pairs of a component and a completion stand for a new row
# Versions of the rows are evaluated together, each under the components of all. That saves calls
# but wastes work, the more so where the rows are conditioned on a structure or drawn jointly.
MOST_VERSIONS, PLAIN_ROWS = 64, 20_000
MOST_VALUES = 20_000_000  # of gaps, drawn at once


@dataclass(frozen=True, eq=False)
class Integrator:
    """Has the methods of the `Predictor` that it wraps."""

    fit: Predictor
    imputations: Imputations  # of each component
    coarse: bool = False  # as in format 1: new rows share completions, within the training range

    @property
    def repeats(self) -> int:
        return 1 if self.coarse else -(-POINTS // len(self.fit.values))

    @cached_property
    def points(self) -> Integers:
        """The component of each point in the mixture for new rows with gaps."""
        return np.arange(len(self.fit.values)).repeat(self.repeats)

    def open_rows(self, rows: Rows, terms: Terms) -> Mask:
        """The rows with a gap that the terms read."""
        design = self.fit.problem.design
        reads = set(design.encoder.reads if rows.source is None else design.encoder.codings)
        labels = terms.terms if isinstance(terms, Jointly) else terms
        if labels is not None and not any(each.offset_label in labels for each in design.submodels):
            reads = {name for label in labels for name in design.term_columns.get(label, ())}
        return np.asarray(np.isnan(rows.gaps[:, [x.name in reads for x in design.gaps]]).any(1))

    def mixture(self, rows: Rows, terms: Terms, baseline: Rows | None, variance: bool) -> Mixture:
        """If any new row is open, the mixture has a component for each of `points`."""
        fit, open_rows = self.fit, self.open_rows(rows, terms)
        if not open_rows.any():
            return fit.mixture(rows, terms, baseline, variance)
        components = self.points if rows.source is None else np.arange(len(fit.values))
        each = fit.shape_of(terms)
        means = np.zeros((components.size, len(rows), *each))
        variances = np.zeros((*means.shape, *each))

        def put(at: slice, where: Mask, part: Mixture, own: tuple | Integers | slice) -> None:
            for whole, piece in ((means, part.mean), (variances, part.variance)):
                if piece is not None:
                    shape = -1, where.sum(), *piece.shape[2:]
                    whole[at, where] = piece.reshape(len(piece), *shape)[own].reshape(shape)

        if not open_rows.all():
            closed = fit.mixture(rows.take(~open_rows), terms, baseline, variance)
            put(slice(None), ~open_rows, closed, components)
        gappy = rows.take(open_rows)
        if rows.source is None and not self.coarse:
            values = self._completer.evenly(gappy, components)
            for at, versions in self._versions(gappy, values, self.repeats):
                own, place = np.unique(components[at], return_inverse=True)
                part = fit.take(own).mixture(versions, terms, baseline, variance)
                put(at, open_rows, part, (place, np.arange(place.size)))
        elif (recorded := self._recorded(gappy, terms, baseline)) is not None:
            means[:, open_rows] = recorded
        else:
            for group, filled in self._groups(gappy):
                part = fit.take(group).mixture(filled, terms, baseline, variance)
                put(group, open_rows, part, slice(None))
        family = fit.values[components, fit.problem.family_slots]
        return Mixture(means, variances if variances.any() else None, family)

    def mean(self, rows: Rows, terms: Collection[str] | None) -> Floats:
        open_rows, mean = self.open_rows(rows, terms), np.zeros(len(rows))
        if not open_rows.all():
            mean[~open_rows] = self.fit.mean(rows.take(~open_rows), terms)
        if rows.source is None and not self.coarse:
            # A known subject's effects go with each component's own value.
            tied = np.flatnonzero(open_rows & (self._completer.cells(rows) >= 0).any(axis=1))
            for start in range(0, tied.size, step := MOST_VALUES // 10 // self.points.size + 1):
                own = tied[start : start + step]
                mean[own] = self.mixture(rows.take(own), terms, None, False).mean.mean(axis=0)
            open_rows[tied] = False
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
        fit, open_rows = self.fit, self.open_rows(rows, terms)
        if not open_rows.any():
            return fit.draws(rows, rng, size, terms, baseline)
        chosen, gappy = fit.evenly(size), rows.take(open_rows)
        if (recorded := self._recorded(gappy, terms, baseline)) is not None:
            eta, own = fit.draws(rows, rng, size, terms, baseline)
            eta[:, open_rows] = recorded[chosen]
            return eta, own
        eta = np.empty((size, len(rows), *fit.shape_of(terms)))
        step = MOST_VALUES // gappy.gaps.size + 1
        for start in range(0, size, step):
            at = slice(start, start + step)
            values = self._completer.jointly(gappy, chosen[at], rng)
            eta[at] = self._draws_given(rows, open_rows, values, chosen[at], rng, terms, baseline)
        return eta, fit.values[chosen, fit.problem.family_slots]

    @blas_threads(1)
    def paired_draws(
        self, a: Rows, b: Rows, rng: np.random.Generator, terms: Terms
    ) -> tuple[Floats, Floats]:
        """Joint draws at the rows of a and then of b, whose pairs share what both lack."""
        rows, values = Rows.stack([a, b]), self._completer.in_pairs(a, b, self.points)
        everywhere = np.ones(len(rows), bool)
        eta = self._draws_given(rows, everywhere, values, self.points, rng, terms, None)
        return eta, self.fit.values[self.points, self.fit.problem.family_slots]

    def scenario_draws(
        self,
        actual: Rows,
        rows: Rows,
        shifts: Floats,
        components: Integers,
        rng: np.random.Generator,
        terms: Terms,
    ) -> Floats:
        """η at changed copies of the actual rows, end to end.

        What a copy lacks is drawn for the actual row, whatever was changed, and then shifted.
        """
        lacking, copies = np.isnan(actual.gaps).sum(axis=1) > 0, len(rows) // len(actual)
        drawn = self._completer.jointly(actual.take(lacking), components, rng)
        open_rows = np.tile(lacking, copies)
        own, shifted = rows.gaps[open_rows], np.tile(drawn, (1, copies, 1)) + shifts[open_rows]
        values = np.where(np.isnan(own), shifted, own)
        return self._draws_given(rows, open_rows, values, components, rng, terms, None)

    def completions(self, rows: Rows, count: int | None = None) -> Iterator[Rows]:
        """A few equally likely versions of the rows. New ones use the covariate models alone."""
        problem, count = self.fit.problem, min(count or self._count, self._count)
        assert problem.covariates
        if rows.source is None:
            parameters = self.imputations.parameters[self.fit.evenly(count)]
            gaps = problem.covariates.complete(
                rows.gaps, rows.predictors, parameters, confined=self.coarse
            )
        else:
            gaps = self._completer.known(rows, self.fit.evenly(count))
        return (problem.design.complete(rows, each) for each in gaps)

    @cached_property
    def _completer(self) -> Completer:
        return Completer(self.fit.problem, self.imputations)

    @property
    def _count(self) -> int:
        return min(COMPLETIONS, len(self.fit.values))

    def _groups(self, rows: Rows) -> Iterator[tuple[slice, Rows]]:
        for q, filled in enumerate(self.completions(rows)):
            yield slice(q, None, self._count), filled

    def _versions(
        self, rows: Rows, values: Floats, multiple: int = 1, others: Rows | None = None
    ) -> Iterator[tuple[slice, Rows]]:
        """Runs of `values`, each with the rows under all of its completions, then any `others`."""
        design, plan, last = self.fit.problem.design, self.fit.plan, [others] if others else []

        def stacked(own: Floats) -> Rows:
            repeated = rows.take(np.tile(np.arange(len(rows)), len(own)))
            return Rows.stack([design.complete(repeated, np.concatenate(own)), *last])

        trial = stacked(values[:2])
        plain = not plan.structure and not any(
            self.fit.beyond(basis, basis.process.inputs(trial)).any() for basis in plan.bases
        )
        room = max(PLAIN_ROWS, len(trial)) if plain else MOST_VERSIONS
        step = multiple * max(min(room // len(rows), MOST_VERSIONS) // multiple, 1)
        for start in range(0, len(values), step):
            yield slice(start, start + step), stacked(values[start : start + step])

    def _draws_given(
        self,
        rows: Rows,
        open_rows: Mask,
        values: Floats,
        components: Integers,
        rng: np.random.Generator,
        terms: Terms,
        baseline: Rows | None,
    ) -> Floats:
        """A joint draw under each component, with its own `values` in the open rows."""
        each = self.fit.shape_of(terms)
        eta, rows = np.empty((components.size, len(rows), *each)), replace(rows, source=None)
        gappy, joined = rows.take(open_rows), ~open_rows
        if joined.any() and baseline is None and self.fit.settles(rows.take(joined), terms):
            fit = self.fit.take(components)  # so the complete rows need be evaluated only once
            eta[:, joined] = fit.draws(rows.take(joined), rng, components.size, terms, None)[0]
            joined = np.zeros_like(joined)
        for at, versions in self._versions(gappy, values, others=rows.take(joined)):
            count = components[at].size
            drawn = self.fit.take(components[at]).draws(versions, rng, count, terms, baseline)[0]
            own, eta[at, joined] = np.split(drawn, [count * len(gappy)], axis=1)
            eta[at, open_rows] = own.reshape(count, count, -1, *each)[np.diag_indices(count)]
        return eta

    def _recorded(self, rows: Rows, terms: Terms, baseline: Rows | None) -> Floats | None:
        """η at incomplete training rows, where each draw has its own imputed values."""
        if rows.source is None or terms not in (None, Jointly(None)) or baseline is not None:
            return None
        incomplete = (self._completer.training_cells >= 0).any(axis=1)
        eta = unstacked(self.imputations.eta, self.fit.problem.predictors)
        eta = eta[:, (np.cumsum(incomplete) - 1)[rows.source]]
        return eta[..., 0] if terms is None and eta.ndim > 2 else eta
