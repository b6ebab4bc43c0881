"""The difference between two predictions, whose errors are seldom independent."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpreg._memory import require_room_for_draws
from gpreg._types import Floats, Integers, Mask
from gpreg.design import Rows
from gpreg.errors import DataError
from gpreg.posterior.integration import Integrator
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.predictor import jointly
from gpreg.results.arguments import check_alpha
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction, band_frame, fill_unused
from gpreg.results.predictions.quantities import quantity

DRAWS = 4000  # from an optimum
PAIRS = 128  # drawn jointly, at a cost that can be cubic in their number
EXACT_PAIRS = 20  # each takes a query of its own


def contrast(
    posterior: Posterior,
    new_a: Any,
    new_b: Any,
    which: str,
    alpha: float,
    rng: np.random.Generator,
    simultaneous: bool,
    terms: Collection[str] | None,
) -> pd.DataFrame:
    check_alpha(alpha)
    quantity(posterior, which)
    design = posterior.design
    if new_a is None or new_b is None:
        a, b = (design.rows if new is None else design.encode(new) for new in (new_a, new_b))
    else:  # so that two unseen subjects get different codes
        a, b = design.encode_together(new_a, new_b)
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise DataError(
            f"contrast() pairs rows by position, but got {len(a):,} and {len(b):,}. "
            "Give as many of each, or a single row on one side."
        )
    if terms is not None:
        a, b = (fill_unused(posterior, rows, terms) for rows in (a, b))
    longer = new_b if len(a) == 1 and len(b) != 1 else new_a
    index = design.index if longer is None else design.index_of(longer)
    table = _Contrast(posterior, terms, which, alpha, rng).table(a, b, simultaneous)
    return band_frame(posterior, table, index, which=which)


@dataclass(frozen=True)
class _Contrast:
    """Bands are (pairs, 4), and draws are (draws, pairs), with a last axis for any levels."""

    posterior: Posterior
    terms: Collection[str] | None
    which: str
    alpha: float
    rng: np.random.Generator

    def table(self, a: Rows, b: Rows, simultaneous: bool) -> Floats:
        first, second = (self._prediction(rows).predicted(self.which) for rows in (a, b))
        mean = first.to_numpy() - second.to_numpy()
        table = np.full((len(mean), 4, *mean.shape[1:]), np.nan)
        known = np.flatnonzero(np.isfinite(mean).all(axis=tuple(range(1, mean.ndim))))
        lacking = (self._has_gaps(a) | self._has_gaps(b))[known]
        closed, gappy = known[~lacking], known[lacking]

        design = self.posterior.design
        linear = self.which == "linear" or (self.which, design.response.link) == (
            "mean",
            "identity",
        )
        linear &= len(design.submodels) == 1 and mean.ndim == 1
        cheap = min(len(a), len(b)) == 1 or len(a) <= EXACT_PAIRS
        if closed.size and self.posterior.draws is None and linear and cheap:
            table[closed] = self._exact(_side(a, closed), _side(b, closed))
            closed = closed[:0]
        for pairs in (closed, gappy):
            for start in range(0, pairs.size, PAIRS):
                change = self._draws(a, b, own := pairs[start : start + PAIRS])
                limits = mix.interval(change, self.alpha)
                table[own] = np.stack([change.mean(axis=0), change.std(axis=0), *limits], axis=1)
        # Each side's own prediction gives a shared gap a distribution of its own.
        both = np.isnan(a.gaps[gappy % len(a)]) & np.isnan(b.gaps[gappy % len(b)])
        shared = gappy[both.any(axis=1)]
        mean[shared] = table[shared, 0]
        table[:, 0] = mean
        if simultaneous and known.size:
            require_room_for_draws(DRAWS, len(a) + len(b))
            errors = self._draws(a, b, known)
            errors -= errors.mean(axis=0)
            table[known, 2:] = mix.simultaneous_limits(table[known], errors, self.alpha)
        return table

    def _prediction(self, rows: Rows, baseline: Rows | None = None) -> Prediction:
        index, linear = pd.RangeIndex(len(rows)), baseline is not None
        return Prediction(
            self.posterior, rows, index, terms=self.terms, baseline=baseline, linear_scale=linear
        )

    def _has_gaps(self, rows: Rows) -> Mask:
        if isinstance(self.posterior.model, Integrator):
            return self.posterior.model.open_rows(rows, self.terms)
        return np.zeros(len(rows), bool)

    def _exact(self, a: Rows, b: Rows) -> Floats:
        """At an optimum, a difference of linear predictors is Gaussian."""
        if len(b) == 1:
            prediction = self._prediction(a, b)
            return prediction.map(lambda part, _: mix.linear_band(part, self.alpha).T, 4)
        if len(a) == 1:
            return self._exact(b, a)[:, [0, 1, 3, 2]] * [-1, 1, -1, -1]
        pairs = (slice(i, i + 1) for i in range(len(a)))
        return np.vstack([self._exact(a.take(pair), b.take(pair)) for pair in pairs])

    def _draws(self, a: Rows, b: Rows, pairs: Integers) -> Floats:
        """Of the differences in these pairs, jointly."""
        posterior, sides = self.posterior, [_side(rows, pairs) for rows in (a, b)]
        if any(self._has_gaps(rows).any() for rows in sides):
            assert isinstance(posterior.model, Integrator)
            sides = [rows.take(pairs % len(rows)) for rows in (a, b)]
            asked = jointly(posterior.problem, self.terms)
            draws, own = posterior.model.paired_draws(sides[0], sides[1], self.rng, asked)
        else:
            size = DRAWS if posterior.draws is None else posterior.components
            source = posterior if self.which == "linear" else posterior.for_responses
            draws, own = source.joint_draws(Rows.stack(sides), self.rng, size, self.terms)
        draws = quantity(posterior, self.which).function(draws, own)
        return draws[:, : len(sides[0])] - draws[:, len(sides[0]) :]


def _side(rows: Rows, pairs: Integers) -> Rows:
    return rows if len(rows) == 1 else rows.take(pairs)
