"""A term or its derivative at some points: joint draws, and pointwise or simultaneous bands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpreg._memory import require_room_for_draws
from gpreg._types import Floats, Integers
from gpreg.posterior.posterior import Mixture, Posterior
from gpreg.results.arguments import check_alpha
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction, joint_draws
from gpreg.results.withheld import without_intervals

BAND_DRAWS = (1000, 10_000)  # from MCMC, where each may cost a factorisation, and from an optimum


@dataclass(frozen=True)
class CurvePart:
    """The curve at some of its points: a prediction less a constant, or differences of one."""

    points: Integers
    prediction: Prediction
    constant: float = 0.0
    weights: Floats | None = None  # (k, points), on a prediction at k × points rows

    def combine(self, eta: Floats) -> Floats:
        if self.weights is None:
            return eta - self.constant
        return np.asarray(
            (eta.reshape(*eta.shape[:-1], *self.weights.shape) * self.weights).sum(-2)
        )


@dataclass(frozen=True)
class TermCurve:
    posterior: Posterior
    points: pd.DataFrame
    parts: list[CurvePart]

    def draws(self, rng: np.random.Generator, size: int) -> pd.DataFrame:
        require_room_for_draws(size, len(self.points))
        draws = np.empty((size, len(self.points)))
        etas = joint_draws([part.prediction for part in self.parts], rng, size)
        for part, eta in zip(self.parts, etas, strict=True):
            draws[:, part.points] = part.combine(eta)
        return pd.DataFrame(draws, pd.RangeIndex(size, name="draw"), self.points.index)

    def band(self, alpha: float) -> Floats:
        """The mean, standard deviation and limits of a curve that is not differenced, as (n, 4)."""
        band = self._described(partial(mix.linear_band, alpha=alpha), np.array([1, 0, 1, 1]))
        return without_intervals(self.posterior, band)

    def moments(self) -> Floats:
        """The first two of those, which are far quicker to find than the limits."""
        return self._described(mix.linear_moments, np.array([1, 0]))

    def _described(self, statistics: Callable[[Mixture], Floats], shifts: Floats) -> Floats:
        """`shifts` says how much each statistic moves with the curve."""
        table = np.empty((len(self.points), shifts.size))
        for part in self.parts:
            own = part.prediction.map(lambda mixture, _: statistics(mixture).T, shifts.size)
            table[part.points] = own - part.constant * shifts
        return table

    def table(
        self,
        alpha: float,
        simultaneous: bool,
        rng: np.random.Generator,
        size: int | None,
        exp: bool = False,
    ) -> pd.DataFrame:
        check_alpha(alpha)
        differenced = any(part.weights is not None for part in self.parts)
        if differenced or simultaneous:
            draws = self.draws(rng, size or BAND_DRAWS[self.posterior.draws is None]).to_numpy()
            errors = draws - draws.mean(axis=0)
        band = self._band_from(draws, alpha) if differenced else self.band(alpha)
        if simultaneous:
            band[:, 2:] = mix.simultaneous_limits(band, errors, alpha)
        if exp:
            band[:, [0, 2, 3]] = np.exp(band[:, [0, 2, 3]])
            band[:, 1] *= band[:, 0]  # by the delta method
        band = without_intervals(self.posterior, band)
        points = self.points.rename(columns={name: f"{name}_input" for name in mix.STATISTICS})
        return pd.concat([points, pd.DataFrame(band, points.index, mix.STATISTICS)], axis=1)

    def _band_from(self, draws: Floats, alpha: float) -> Floats:
        (part,) = self.parts
        mean, se = part.combine(part.prediction.linear), draws.std(axis=0)
        if self.posterior.draws is None:
            return np.column_stack(
                [mean, se, *mean + np.outer(ndtri([alpha / 2, 1 - alpha / 2]), se)]
            )
        return np.column_stack([mean, se, *mix.interval(draws, alpha)])
