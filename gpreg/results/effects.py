"""One term's contribution to the linear predictor, centred over the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.results import grids
from gpreg.results import mixture as mix
from gpreg.results.checks import check_alpha, find_label
from gpreg.results.criteria import frequencies
from gpreg.results.prediction import Prediction

if TYPE_CHECKING:
    from gpreg.design import Design
    from gpreg.inference.posterior import Posterior

BASELINE_ROWS = 200
STATISTICS = ["mean", "se", "lower", "upper"]


def effect_labels(design: Design) -> list[str]:
    """The terms that vary with some column, GPs first."""
    labels = [*(gp.label for gp in design.gps), *design.linear_terms]
    labels += [term.label for term in design.nonlinear]
    return [label for label in labels if design.term_columns.get(label)]


def find_effect(design: Design, term: str) -> str:
    """The term with this label, or the only one that reads the column of this name."""
    labels = effect_labels(design)
    readers = [label for label in labels if term in design.term_columns[label]]
    return readers[0] if term not in labels and len(readers) == 1 else find_label(term, labels)


class Effect:
    def __init__(self, posterior: Posterior, label: str, template: pd.DataFrame) -> None:
        self._posterior = posterior
        self._design = posterior.design
        self._weights = frequencies(posterior, self._design.response)
        self.label = label
        self.columns = list(self._design.term_columns[label])
        # Other columns are left missing, so that no other term is evaluated outside its domain.
        self.template = template[self.columns].reindex(columns=template.columns)

    @cached_property
    def grids(self) -> list[grids.Grid]:
        """One grid for a term of one or two columns; otherwise a slice along each column."""
        groups = [self.columns] if len(self.columns) <= 2 else [[name] for name in self.columns]
        return [grids.grid(self._design, names) for names in groups]

    def table(self, at: Any, alpha: float) -> pd.DataFrame:
        check_alpha(alpha)
        points, rows = self._points(at)
        band = pd.DataFrame(self.band(rows, alpha), points.index, STATISTICS)
        points = points.rename(columns={name: f"{name}_input" for name in STATISTICS})
        return pd.concat([points, band], axis=1)

    def draws(self, at: Any, rng: np.random.Generator, size: int) -> pd.DataFrame:
        points, rows = self._points(at)
        draws = self._prediction(rows).draw(rng, size, lambda eta, _: eta) - self._remainder
        return pd.DataFrame(draws, pd.RangeIndex(size, name="draw"), points.index)

    def band(self, rows: Rows, alpha: float) -> Floats:
        """The mean, standard deviation and limits at each row, as (n, 4)."""
        band = self._prediction(rows).map(lambda part, _: mix.linear_band(part, alpha).T, 4)
        band[:, [0, 2, 3]] -= self._remainder
        return band

    @cached_property
    def fitted(self) -> Floats:
        """The centred effect's posterior mean at each training row."""
        design = self._design
        eta = Prediction(self._posterior, design.rows, design.index, terms=[self.label]).linear
        return eta - np.average(eta, weights=self._weights)

    def _points(self, at: Any) -> tuple[pd.DataFrame, Rows]:
        if at is None:
            frame, rows = grids.encode_grids(self._design, self.template, self.grids)
            if len(self.grids) > 1:
                varied = np.repeat(self.columns, [each.shape[0] for each in self.grids])
                frame.index = pd.MultiIndex.from_arrays(
                    [varied, frame.index], names=["along", None]
                )
        else:
            frame = grids.fill(self.template, grids.read_points(at, self.columns))
            rows = self._design.encode(frame)
            if isinstance(at, pd.DataFrame | pd.Series):
                frame.index = at.index
        return frame[self.columns], rows

    def _prediction(self, rows: Rows) -> Prediction:
        index = pd.RangeIndex(len(rows))
        return Prediction(self._posterior, rows, index, terms=[self.label], baseline=self._baseline)

    @cached_property
    def _observed(self) -> Integers:
        """The training rows with no gap in the term's columns, or all if each has one."""
        complete = self._design.frame[self.columns].notna().all(axis=1).to_numpy()
        return np.flatnonzero(complete if complete.any() else ~complete)

    @cached_property
    def _representatives(self) -> Integers:
        """The baseline's rows. For a curve, those at evenly spaced quantiles of its first input."""
        order = self._observed
        if self.label in self._design.linear_terms:
            return order
        inputs = self._design.rows.inputs.get(self.label, self.fitted[:, None])
        order = order[np.lexsort(inputs[order].T[::-1])]
        cumulative = self._weights[order].cumsum()
        count = int(np.clip(cumulative[-1], min(order.size, BASELINE_ROWS), BASELINE_ROWS))
        return order[np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])]

    @cached_property
    def _baseline(self) -> Rows:
        rows = self._design.rows.take(self._representatives)
        if self.label not in self._design.linear_terms:
            return rows
        average = np.average(rows.linear, axis=0, weights=self._weights[self._representatives])
        return replace(rows.take(slice(1)), linear=average[None])

    @cached_property
    def _remainder(self) -> float:
        """The effect's average over all the training rows, less its average over the baseline."""
        rows = self._representatives
        if self.label not in self._design.linear_terms:
            return -float(self.fitted[rows].mean())
        if rows.size == len(self._design.rows):
            return 0.0
        return -float(np.average(self.fitted[rows], weights=self._weights[rows]))
