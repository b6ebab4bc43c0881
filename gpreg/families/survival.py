"""The time to an event, under proportional hazards: λ(t) = exp(η) λ₀(t)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats
from gpreg.errors import DataError, FormulaError
from gpreg.families.base import Baseline, Extra, Family, Response
from gpreg.families.baselines import Constant, Curves, Weibull
from gpreg.families.shared import one_of
from gpreg.priors import Parameter


def _events(values: Floats, source: str) -> Floats:
    if (bad := values[(values != 0) & (values != 1) & ~np.isnan(values)]).size:
        raise DataError(
            f"The event of survival() must be 1 or True where it happened, and 0 or False where "
            f"the time is censored, but {source} holds {bad[0]:.15g}. For other codes, write a "
            "comparison, as in survival(time, status == 2)."
        )
    return values


def _times(values: Floats, source: str) -> Floats:
    if (bad := values[values < 0]).size:
        raise DataError(
            f"survival() counts time from 0, but {source} is negative in {bad.size} row(s), first "
            f"{bad[0]:.15g}. Correct them, or move the origin."
        )
    return values


class Survival(Family):
    """A response's `values` are the times at which its rows leave the risk set.

    Any extras beyond the formula's are the multipliers of effects that vary over follow-up.
    """

    name, links, parameter_names = "survival", ("log",), ("shape",)
    extras, options = (
        {
            "event": Extra(np.nan, _events, outcome=True),
            "entry": Extra(np.nan, _times, optional=True),
        },
        {"dist": one_of("survival", "dist", ("gp", "weibull", "exponential"))},
    )
    usage = (
        'takes a time and an event, as in survival(time, event, entry=None, dist="gp"), unlike {}.'
    )
    censored = timed = True
    mean_name, explained_format = "hazard", "concordance {:.3f}"
    baseline: Baseline

    @classmethod
    def checked(cls, response: Response) -> Response:
        times, entries = _times(response.values, repr(response.name)), response.extras["entry"]
        event = response.extras["event"]
        if (bad := np.flatnonzero(entries > times)).size:
            raise DataError(
                f"The entry is after the exit {response.name!r} in {bad.size} row(s), first at "
                f"{entries[bad[0]]:.15g} and {times[bad[0]]:.15g}. The order is "
                "survival(time, event, entry=start), with both times on one clock."
            )
        if _dist(response) == "weibull" and (count := np.sum((times == 0) & (event == 1))):
            raise DataError(
                f"A Weibull hazard is zero or infinite at time 0, where {count} event(s) are. Use "
                "dist='gp', or give them a time such as half the smallest unit."
            )
        return replace(response, values=np.where(np.isnan(event), np.nan, times))

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        events, entries = response.extras["event"] == 1, np.nan_to_num(response.extras["entry"])
        if not events.any():
            raise DataError(
                f"There are no events: all {events.size:,} times of {response.name!r} are "
                "censored. The event must be 1 or True where it happened."
            )
        times = np.unique(response.values[events & (response.values > entries)])
        if not times.size:
            raise DataError(f"No event of {response.name!r} comes after any time at risk.")
        if times.size == 1 and _dist(response) != "exponential":
            raise DataError(
                f"The events all happen at one time, {times[0]:.15g}, which says nothing of how "
                "the hazard changes. Use dist='exponential', or a binary() response."
            )

    @classmethod
    def bounds(cls, response: Response) -> tuple[Floats, Floats]:
        return response.values, np.where(response.extras["event"] == 0, np.inf, response.values)

    def __init__(self, response: Response, offset: Floats) -> None:
        self.baseline = _baseline(response, [x for x in response.extras if x not in self.extras])
        # The rate that matches the number of events, at the average offset
        starts = np.array([[each.start for each in self.baseline.parameters()]])
        centred = offset - np.average(offset, weights=response.weights)
        expected = response.weights @ self._expected_events(response, centred[None], starts)[0]
        deaths = response.weights @ response.extras["event"]
        self.level = float(np.log(deaths / expected)) if deaths > 0 else 0.0

    def parameters(self, intercept: bool) -> list[Parameter]:
        return self.baseline.parameters()

    def remark(self, response: Response) -> str:
        return f"{response.weights @ response.extras['event']:,.10g} events; {self.baseline}"

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        remedy = f"Add gp({text}, by={{}})" + ("." if self.baseline.labels else ", with dist='gp'.")
        return {"proportional_hazards": remedy}

    def compile(self, response: Response) -> Likelihood:
        return self.baseline.compile(response)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        """The hazard where the baseline is 1. The mean time would hang on what no one has seen."""
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def eta_at(self, mean: Floats) -> Floats:
        return np.log(mean)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        raise TypeError(f"A {self.name} response has no variance to go with its hazard.")

    def survival(self, rows: Response, times: Floats, eta: Floats, values: Floats) -> Floats:
        since = np.maximum(times, self.baseline.start)[None]
        out = self.baseline.cumulative(rows, since, values) * -self.mean(eta, values)[..., None]
        return np.exp(out, out=out)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        below = self.up_to(response, eta, values)
        return below, np.where(response.extras["event"] == 0, 1, below)

    def up_to(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """Given survival to the row's entry."""
        return -np.expm1(-np.maximum(self._expected_events(response, eta, values), 0))

    def residuals(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """Martingale residuals: the event, less the number expected in the time at risk."""
        return np.asarray(response.extras["event"] - self._expected_events(response, eta, values))

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        """Times of events after the rows' entries, with no censoring."""
        entries = self.baseline.entries(replace(rows, values=np.full(eta.shape[1], np.nan)))
        before = self.baseline.cumulative(rows, entries[:, None], values)[..., 0]
        further = rng.standard_exponential(eta.shape) * self.mean(-eta, values)
        return self.baseline.time_of(rows, before + further, values)

    def _expected_events(self, rows: Response, eta: Floats, values: Floats) -> Floats:
        ends = np.column_stack([self.baseline.entries(rows), rows.values])
        cumulative = self.baseline.cumulative(rows, ends, values)
        return np.asarray(self.mean(eta, values) * (cumulative[..., 1] - cumulative[..., 0]))


def _dist(response: Response) -> str:
    return str(response.options.get("dist", "gp"))


def _baseline(response: Response, varying: Sequence[str]) -> Baseline:
    if _dist(response) == "gp":
        return Curves(response, varying)
    for label in varying:
        raise FormulaError(
            f"{label} varies over follow-up, which needs a GP baseline. Leave out dist=."
        )
    return Weibull(response) if _dist(response) == "weibull" else Constant(response)
