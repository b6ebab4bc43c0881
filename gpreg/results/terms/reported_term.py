"""A linear term with its coefficients as they are reported, the levels of curves included."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.predictor import Mixture
from gpreg.results.estimates import Estimates
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction


class ReportedTerm(Prediction):
    """It stands in for the prediction of that one term, on the scale of η."""

    def __init__(
        self,
        posterior: Posterior,
        estimates: Estimates,
        label: str,
        rows: Rows,
        baseline: Rows | None,
    ) -> None:
        super().__init__(
            posterior, rows, pd.RangeIndex(len(rows)), terms=[label], linear_scale=True
        )
        slots = list(posterior.design.linear_terms[label])
        self._x = rows.linear[:, slots]
        self._centred = self._x - (0 if baseline is None else baseline.linear[:, slots].mean(0))
        if posterior.draws is None:
            self._coefficients, self._root = estimates.values[None, slots], estimates.root[:, slots]
        else:
            self._coefficients, self._root = estimates.pooled[:, slots], np.zeros((0, len(slots)))

    @cached_property
    def linear(self) -> Floats:
        return np.asarray(self._x @ self._coefficients.mean(axis=0))

    @property
    def _cells_per_row(self) -> int:
        return len(self._coefficients) + len(self._root)

    def _mixture(self, rows: Integers) -> Mixture:
        x = self._centred[rows].T
        variance = np.square(self._root @ x).sum(axis=0)[None] if self._root.size else None
        return Mixture(self._coefficients @ x, variance, self._coefficients[:, :0])

    def draw(self, rng: np.random.Generator, size: int, function: mix.Function) -> Floats:
        drawn = self._coefficients[np.arange(size) * len(self._coefficients) // size]
        drawn = drawn + rng.standard_normal((size, len(self._root))) @ self._root
        return function(drawn @ self._centred.T, drawn[:, :0])
