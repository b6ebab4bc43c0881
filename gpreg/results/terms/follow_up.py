"""A curve over follow-up: the log baseline hazard, or a log hazard ratio that varies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from gpreg._memory import require_room_for_draws
from gpreg._types import Floats
from gpreg.errors import DataError, NotAvailableError
from gpreg.families import Curves
from gpreg.posterior.predictor import Mixture
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.times import read_times
from gpreg.results.terms import grids
from gpreg.results.terms.curve import TermCurve

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Posterior


def follow_up_labels(posterior: Posterior) -> list[str]:
    """Of the effects that vary over follow-up, and then of a GP baseline."""
    baseline = posterior.family.baseline
    return [*posterior.design.varying, *baseline.labels[:1]] if baseline else []


def find_follow_up(posterior: Posterior, term: str) -> str | None:
    """The one of those that this names, with any spacing, unless a term of η has that label."""
    named = (
        x for x in follow_up_labels(posterior) if x.replace(" ", "") == str(term).replace(" ", "")
    )
    return None if term in posterior.design.term_columns else next(named, None)


@dataclass(frozen=True)
class FollowUpCurve(TermCurve):
    """It joins the levels at the middles of their cells by straight lines."""

    weights: Floats  # (parameters, points)

    @classmethod
    def of(
        cls, posterior: Posterior, label: str, at: Any = None, deriv: int = 0, reference: Any = None
    ) -> Self:
        """A term with several columns has a curve for each, named by its `coefficient`."""
        if deriv:
            raise NotAvailableError(f"{label} has a level for each period, and so no derivative.")
        design, curves = posterior.design, posterior.family.baseline
        assert isinstance(curves, Curves)
        name = design.response.name

        def times_in(given: Any, option: str) -> Floats:
            return read_times(posterior, grids.read_points(given, [name], option)[name], option)

        def shares(times: Floats) -> Floats:
            cells = np.eye(curves.middles.size)
            return np.array([np.interp(times, curves.middles, cell) for cell in cells])

        times = np.linspace(curves.start, curves.end, grids.CURVE_POINTS)
        times = times if at is None else times_in(at, "at")
        of_levels = shares(times)
        if reference is not None:
            if (origin := times_in(reference, "reference")).size != 1:
                raise DataError(f"reference= takes one value of {name!r}.")
            of_levels -= shares(origin)
        columns: dict[str, int | None] = {**design.varying.get(label, {label: None})}
        slots = posterior.problem.latent_slots.reshape(len(curves.labels), -1)
        weights = np.zeros((len(posterior.parameters), len(columns), times.size))
        for k, (own, column) in enumerate(columns.items()):
            weights[slots[curves.labels.index(own)], k] = of_levels
            if column is not None and reference is None:
                weights[column, k] = 1
        points = pd.DataFrame({name: np.tile(times, len(columns))})
        if len(columns) > 1:
            names = [design.coefficients[j] for j in design.varying[label].values()]
            points["coefficient"] = np.repeat(names, times.size)
        elif isinstance(at, pd.DataFrame | pd.Series):
            points.index = at.index
        return cls(posterior, points, [], weights.reshape(len(weights), -1))

    def draws(self, rng: np.random.Generator, size: int) -> pd.DataFrame:
        require_room_for_draws(size, len(self.points))
        fit = self.posterior.fit
        values = fit.values[fit.evenly(size)]
        if fit.spread:
            values += (
                rng.standard_normal((size, len(fit.spread.parameters))) @ fit.spread.parameters
            )
        return pd.DataFrame(
            values @ self.weights, pd.RangeIndex(size, name="draw"), self.points.index
        )

    def band(self, alpha: float) -> Floats:
        fit, variance = self.posterior.fit, None
        if fit.spread:
            variance = np.square(fit.spread.parameters @ self.weights).sum(axis=0)[None]
        return mix.linear_band(Mixture(fit.values @ self.weights, variance, fit.values), alpha).T
