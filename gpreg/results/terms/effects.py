"""One term's contribution to the linear predictor: its curve, derivatives, bands and draws."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.arrays import Rows
from gpreg.errors import DataError, NotAvailableError
from gpreg.results.arguments import check_choice, find_label
from gpreg.results.estimates import Estimates
from gpreg.results.levels import BASELINE_ROWS, Level, observed_rows, representatives
from gpreg.results.predictions.prediction import Prediction
from gpreg.results.terms import derivatives, grids, relevance, roles
from gpreg.results.terms.curve import CurvePart, TermCurve
from gpreg.results.terms.grids import Grid
from gpreg.results.terms.reported_term import ReportedTerm
from gpreg.results.terms.subjects import SubjectIndex, at_inputs

if TYPE_CHECKING:
    from gpreg.design import Design
    from gpreg.posterior.posterior import Posterior

SUBJECT_POINTS = 25  # along each subject's curve
SURFACE_POINTS = 40  # along each side of β(s, t)


def effect_labels(design: Design) -> list[str]:
    """The terms that vary with some column, GPs first."""
    labels = dict.fromkeys([*(gp.term for gp in design.gps), *design.term_labels])
    grouped = roles.grouped_terms(design)
    return [label for label in labels if label in grouped or design.term_columns.get(label)]


def find_effect(design: Design, term: str) -> str:
    """The term with this label, or the only one that reads the column of this name."""
    labels = effect_labels(design)
    readers = [label for label in labels if term in design.term_columns[label]]
    return readers[0] if term not in labels and len(readers) == 1 else find_label(term, labels)


class Effect:
    """Subjects' deviations and varying coefficients have a zero of their own. The rest are centred.

    Where linear terms hold the levels of the curves of a `by`, each of those curves is centred on
    its own average over all the rows, so that the terms still add up.
    """

    is_slice = False  # whether inputs that are not shown have effects too

    def __init__(
        self, posterior: Posterior, estimates: Estimates, label: str, template: pd.DataFrame
    ) -> None:
        self._posterior, self._estimates = posterior, estimates
        self._design = design = posterior.design
        self._weights = design.response.frequencies
        self.label = label
        self.gps = [gp for gp in design.gps if gp.term == label]
        self.subjects = next((SubjectIndex(design, gp) for gp in self.gps if gp.group), None)
        inputs, self.splits, self.curve_columns, self.coefficient = roles.of_term(design, label)
        self.all_inputs = list(inputs)
        self.inputs = relevance.columns_in_use(posterior, label, self.all_inputs)  # those shown
        self.columns = list(dict.fromkeys([*self.inputs, *self.splits]))
        # Other columns are left missing, so that no other term is evaluated outside its domain.
        self.template = template[list(design.term_columns[label])].reindex(columns=template.columns)

    @cached_property
    def held(self) -> set[str]:
        """The columns that stay at their typical values."""
        return {*self.all_inputs}.difference(self.inputs).union(self.curve_columns)

    @cached_property
    def grids(self) -> list[grids.Grid]:
        """One grid for up to two columns, or else a slice along each; for every level."""
        inputs, splits = self.inputs, self.splits
        groups = [inputs] if len(inputs) <= 2 - bool(splits) else [[name] for name in inputs]
        points = SUBJECT_POINTS if self.subjects else grids.CURVE_POINTS
        every = (list(dict.fromkeys([*names, *splits])) for names in groups)
        return [grids.grid(self._design, names, points) for names in every if names]

    def curve(
        self, at: Any, deriv: int = 0, along: str | None = None, reference: Any = None
    ) -> TermCurve:
        if isinstance(deriv, bool) or deriv not in (0, 1, 2):
            raise ValueError(f"deriv must be 0, 1 or 2, not {deriv!r}.")
        if deriv and reference is not None:
            raise ValueError("A derivative is the same whatever the reference=. Leave one out.")
        for gp in self.gps if deriv else ():
            derivatives.require_smooth(gp, deriv)
        if self.gps and self.gps[0].has_own_axis:
            return self._coefficient_function(at, int(deriv), along, reference)
        frame = self._frame(at)
        if reference is not None:
            return TermCurve(self._posterior, frame[self.columns], self._against(frame, reference))
        if not deriv:
            return TermCurve(self._posterior, frame[self.columns], self.parts(frame))
        rows, weights = derivatives.stencil(
            self._design, self.gps, frame, self._along(along), int(deriv)
        )
        whole = CurvePart(np.arange(len(frame)), self._prediction(rows), weights=weights)
        return TermCurve(self._posterior, frame[self.columns], [whole])

    def _coefficient_function(
        self, at: Any, deriv: int, along: str | None, reference: Any
    ) -> TermCurve:
        """β(s) or β(s, t) of `flinear`, which is linear between the points of its grid."""
        gp = self.gps[0]
        assert gp.grid is not None
        if reference is not None:
            raise NotAvailableError(
                f"{gp.term} is a coefficient function, and takes no reference=."
            )
        check_choice("column for along=", along or gp.own_axis, [gp.own_axis])
        order = np.argsort(gp.grid)
        grid, inputs, names = gp.grid[order], np.eye(order.size)[order], [gp.own_axis, *self.inputs]
        points = self.coefficient_grid().points() if at is None else grids.read_points(at, names)
        s = np.asarray(points[gp.own_axis], float)
        if not ((s >= grid[0]) & (s <= grid[-1])).all():
            raise DataError(f"at= must lie within {gp.term}'s grid, {grid[0]:g} to {grid[-1]:g}.")
        for _ in range(deriv):
            inputs = np.gradient(inputs, grid, axis=0, edge_order=2 if grid.size > 2 else 1)
        inputs = np.column_stack([np.interp(s, grid, column) for column in inputs.T])
        frame = pd.DataFrame({gp.own_axis: s})
        if gp.is_surface:
            over = grids.fill(self.template, {name: points[name] for name in self.inputs})
            inputs = np.column_stack([inputs, self._design.encode(over).inputs[gp.label][:, -1]])
            frame = frame.join(over[self.inputs])
        whole = CurvePart(np.arange(s.size), at_inputs(self._posterior, gp, inputs))
        return TermCurve(self._posterior, frame, [whole])

    def coefficient_grid(self) -> Grid:
        """The curve's own grid or, for a surface, even steps along that and the column `over`."""
        gp = self.gps[0]
        assert gp.grid is not None
        s, others = np.sort(gp.grid), grids.grid(self._design, self.inputs, SURFACE_POINTS)
        own = np.linspace(s[0], s[-1], SURFACE_POINTS) if gp.is_surface else s
        return grids.Grid(
            (pd.Index(own, name=gp.own_axis), *others.axes), (False, *others.discrete)
        )

    def parts(self, frame: pd.DataFrame) -> list[CurvePart]:
        rows = self._design.encode(frame)
        every = np.arange(len(rows))
        if levels := self._levels:
            curve, parts = self._multipliers(rows).argmax(axis=1), []
            for k in np.unique(curve):
                own, level = every[curve == k], levels[k]
                prediction = self._prediction(rows.take(own), level.rows)
                parts.append(CurvePart(own, prediction, level.remainder))
            return parts
        if self.subjects or self.coefficient:
            return [CurvePart(every, self._prediction(rows))]
        baseline, remainder = self._baseline()
        return [CurvePart(every, self._prediction(rows, baseline), remainder)]

    def uncentred(self, frame: pd.DataFrame) -> Floats:
        """The posterior mean, up to a constant for each curve."""
        return self._prediction(self._design.encode(frame)).linear

    def _against(self, frame: pd.DataFrame, reference: Any) -> list[CurvePart]:
        """Each point less the one that differs from it only in the reference's columns."""
        if isinstance(reference, Mapping) and reference:
            for name in reference:
                check_choice("column for reference=", name, self.columns)
            names = list(reference)
        else:
            names = self.inputs or self.columns
        point = grids.read_points(reference, names, "reference")
        if any(
            len(values) != 1 or pd.isna(values).any() for values in map(pd.Series, point.values())
        ):
            raise DataError(f"reference= takes one value of {', '.join(map(repr, names))}.")
        origins = frame.copy()
        for name, values in point.items():
            origins[name] = next(iter(values))
        rows, baselines = self._design.encode_together(frame, origins)
        keys = [*self.columns, *self.curve_columns]
        groups = origins.reset_index(drop=True).groupby(keys, observed=True, dropna=False)
        return [
            CurvePart(own, self._prediction(rows.take(own), baselines.take(own[:1])))
            for own in map(np.asarray, groups.indices.values())
        ]

    @cached_property
    def fitted(self) -> Floats:
        """The centred effect's posterior mean at each training row."""
        rows = self._design.rows
        eta = self._term(rows).linear
        if self._levels:
            return eta - self._multipliers(rows) @ [level.mean for level in self._levels]
        return eta - np.average(eta, weights=self._weights)

    @property
    def _levels(self) -> list[Level]:
        """Of the term's curves, if linear terms hold them."""
        levels = self._estimates.levels
        return [levels.of[gp.label] for gp in self.gps if gp in levels.gps]

    def _multipliers(self, rows: Rows) -> Floats:
        return np.column_stack([rows.inputs[gp.label][:, len(gp.inputs)] for gp in self.gps])

    def _frame(self, at: Any) -> pd.DataFrame:
        if at is None and self.curve_columns and not self.inputs:
            return self._design.frame
        if at is None:
            frames = [self._existing(grids.fill(self.template, g.points())) for g in self.grids]
            frame = pd.concat(frames, ignore_index=True)
            if len(frames) > 1:
                varied = np.repeat(self.inputs, [len(each) for each in frames])
                frame.index = pd.MultiIndex.from_arrays(
                    [varied, frame.index], names=["along", None]
                )
            return frame
        given = grids.names_in(at)
        curves = self.curve_columns if given & {*self.curve_columns} or not self.inputs else ()
        lacking = [name for name in self.splits if name not in given and name not in self.inputs]
        if not (self.inputs or curves):
            lacking = []
        names = [name for name in [*self.columns, *curves] if name not in lacking]
        frame = grids.fill(self.template, grids.read_points(at, names))
        if lacking:  # so every level gets these points
            levels = grids.columns(self._design, lacking).dropna()
            levels = levels.drop_duplicates().sort_values(lacking)
            return levels.merge(frame[frame.columns.difference(lacking)], how="cross")
        if isinstance(at, pd.DataFrame | pd.Series):
            frame.index = at.index
        return frame

    def _existing(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Without the combinations of ids and levels that no training subject has."""
        if self.subjects is None:
            return frame
        return frame.merge(self._design.frame[list(self.splits)].drop_duplicates())

    def _along(self, along: str | None) -> str:
        names = [name for name in self.inputs if not grids.is_factor(self._design, name)]
        if not names:
            raise NotAvailableError(f"{self.label} has no numeric column to differentiate along.")
        if along is None and len(names) > 1:
            raise DataError(
                f"{self.label} reads {', '.join(names)}. Say which one to differentiate along, "
                f"as in along={names[0]!r}."
            )
        check_choice("column for along=", along or names[0], names)
        return along or names[0]

    def _prediction(self, rows: Rows, baseline: Rows | None = None) -> Prediction:
        if self.coefficient:
            rows, baseline = self._per_unit(rows), baseline and self._per_unit(baseline)
        return self._term(rows, baseline)

    def _per_unit(self, rows: Rows) -> Rows:
        """With a numeric `by` of 1, so that the term is its coefficient."""
        gp = self.gps[0]
        inputs = rows.inputs[gp.label].copy()
        inputs[:, len(gp.inputs)] = 1
        return replace(rows, inputs=rows.inputs | {gp.label: inputs})

    def _term(self, rows: Rows, baseline: Rows | None = None) -> Prediction:
        posterior, label = self._posterior, self.label
        if np.isin(self._design.linear_terms.get(label, ()), self._estimates.levels.slots).any():
            return ReportedTerm(posterior, self._estimates, label, rows, baseline)
        index = pd.RangeIndex(len(rows))
        return Prediction(
            posterior, rows, index, terms=[label], baseline=baseline, linear_scale=True
        )

    def _baseline(self) -> tuple[Rows, float]:
        """Rows that stand for the training rows, and how much less the effect averages there."""
        design = self._design
        order = observed_rows(design, self.label)
        if self.label in design.linear_terms:
            weights = self._weights[order]
            average = np.average(design.rows.linear[order], axis=0, weights=weights)
            baseline = replace(design.rows.take(order[:1]), linear=average[None])
            if order.size == len(design.rows):
                return baseline, 0.0
            return baseline, -float(np.average(self.fitted[order], weights=weights))
        inputs = design.rows.inputs[self.gps[0].label] if self.gps else self.fitted[:, None]
        rows = representatives(order, inputs, self._weights, BASELINE_ROWS)
        return design.rows.take(rows), -float(self.fitted[rows].mean())
