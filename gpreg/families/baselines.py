"""The baseline hazard λ₀(t), which exp(η) multiplies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from gpreg._cython.likelihoods import censored
from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.families.base import Baseline, Response
from gpreg.families.shared import contiguous, weibull_shape
from gpreg.priors import Distribution, Parameter

BASELINE = "baseline"  # the label of its curve
MOST_CELLS = 60
# A multiplier with more values is rounded to this share of its sd. That attenuates a change in
# its effect by a thousandth, and bounds the number of patterns.
FEW_VALUES, ROUNDING = 32, 1 / 8
TABLE_ENTRIES = 2_000_000  # draws × patterns × cells, held at once
# The scales of the priors on the curves' sds, the second for each sd of a multiplier
BASELINE_SCALE, VARYING_SCALE = 1.5, 0.5
FLOOR = 0.1  # of its variance: the least that an event is taken to tell of a multiplier
LONGEST_SCALE = 10.0  # times the follow-up, by which a curve is a straight line


class Constant(Baseline):
    """λ₀ = 1"""

    def __str__(self) -> str:
        return "a constant hazard"

    def parameters(self) -> list[Parameter]:
        return []

    def compile(self, rows: Response) -> censored.Hazard:
        return censored.Hazard(*_outcomes(rows), rows.values - self.entries(rows))

    def cumulative(self, rows: Response, times: Floats, values: Floats) -> Floats:
        return times[None]

    def time_of(self, rows: Response, cumulative: Floats, values: Floats) -> Floats:
        return cumulative


class Weibull(Baseline):
    """λ₀ = shape × (t/unit)^(shape − 1).

    The unit is the power of ten nearest the events, so that the intercept says little about the
    shape whether times are in seconds or years.
    """

    def __init__(self, response: Response) -> None:
        super().__init__(response)
        self.unit, self._shape = 1.0, 1.0
        if (times := response.values[response.extras["event"] == 1]).size:
            self.unit = 10.0 ** round(np.log10(np.median(times)))
            likelihood, deaths = self.compile(response), np.dot(*_outcomes(response))

            def profile(shape: float) -> float:
                rows, _, second = likelihood.derivatives(np.array([shape]), 0 * response.weights)
                return float((rows - second).sum() - deaths * np.log(-second.sum()))

            self._shape = float(max(np.geomspace(0.1, 20, 24), key=profile))

    def __str__(self) -> str:
        time = "t" if self.unit == 1 else f"(t/{self.unit:g})"
        return f"a baseline hazard of shape * {time}^(shape - 1)"

    def parameters(self) -> list[Parameter]:
        return [weibull_shape(self._shape)]

    def compile(self, rows: Response) -> censored.Hazard:
        with np.errstate(divide="ignore"):
            logs = np.log(np.array([rows.values, self.entries(rows)]) / self.unit)
        return censored.Weibull(*_outcomes(rows), logs[0], logs[1], self.unit)

    def cumulative(self, rows: Response, times: Floats, values: Floats) -> Floats:
        return np.asarray(self.unit * (times / self.unit) ** np.abs(values[:, :, None]))

    def time_of(self, rows: Response, cumulative: Floats, values: Floats) -> Floats:
        return np.asarray(self.unit * (cumulative / self.unit) ** (1 / np.abs(values)))


class Curves(Baseline):
    """log λ₀ = h(t) + Σ (z − its mean at the events) g(t), over the effects z that vary.

    Each curve is a Gaussian process that averages zero over the events, and has a level in each
    cell of follow-up. Its clock runs from 0 to 1, half by the time and half by the share of events
    so far. So it can turn quickly where events crowd together, as after an operation.
    """

    def __init__(self, response: Response, varying: Sequence[str]) -> None:
        """`varying` names the response's extras that are multipliers."""
        super().__init__(response)
        events, weights = _outcomes(response)
        if np.isnan(events).any():
            raise DataError(
                "A GP baseline is laid out over the times of the events, so the data must hold "
                "the times and events. Without them, use dist='weibull' or 'exponential'."
            )
        self.start = float(np.nan_to_num(response.extras["entry"]).min())
        times, which = np.unique(response.values[events == 1], return_inverse=True)
        deaths = np.bincount(which, weights[events == 1])
        clock = (
            deaths.cumsum() / deaths.sum() + (times - self.start) / (times[-1] - self.start)
        ) / 2
        count = min(ceil(3 * max(deaths.sum(), times.size) ** (1 / 3)), MOST_CELLS)
        # Cells end at events, so that tied times leave none of them empty.
        ends = np.searchsorted(clock, np.arange(1, count) / count)
        ends = np.unique(ends.clip(int(times[0] == self.start), times.size - 2))
        self.edges = np.r_[self.start, times[ends], self.end]
        self.middles = np.convolve(np.r_[self.start, times[ends], times[-1]], [0.5, 0.5], "valid")
        self.nodes = np.convolve(np.r_[0, clock[ends], 1], [0.5, 0.5], "valid")

        self.labels = (BASELINE, *varying)
        z = np.array([0 * weights, *(response.extras[label] for label in varying)]).T
        self._centres = np.average(z, axis=0, weights=weights * events)
        self._sds = np.sqrt(np.diag(np.atleast_2d(np.cov(z.T, aweights=weights, ddof=0))))
        # Weighted by what each cell tells of it, a curve's average says little about its shape.
        told = weights * events * (np.square(self._multipliers(response)) + FLOOR * self._sds**2).T
        cell = self._place(response.values)[0]
        self.shares = np.array([np.bincount(cell, each) / each.sum() for each in told])
        self._steps = ROUNDING * self._sds * [np.unique(each).size > FEW_VALUES for each in z.T]
        likelihood = self.compile(response)
        deaths, exposures = (
            likelihood.deaths().sum(axis=0),
            likelihood.exposures(weights).sum(axis=0),
        )
        crude = np.log((deaths + 0.5) / (exposures + 0.5 * exposures.sum() / deaths.sum()))
        self._crude = crude - self.shares[0] @ crude

    def __str__(self) -> str:
        return "a GP baseline hazard"

    def parameters(self) -> list[Parameter]:
        """The length-scale and sd of each curve, and then each one's levels."""
        own, levels = [], []
        for k, label in enumerate(self.labels):
            scale = VARYING_SCALE / float(self._sds[k] or 1) if k else BASELINE_SCALE
            length = Distribution("lognorm", (0.7,), scale=0.5)
            size = Distribution("halft", (3.0,), scale=scale)
            own += [
                Parameter(
                    f"{label}.lengthscale", "follow_up", "", 0.5, length, None, 0.0, LONGEST_SCALE
                ),
                Parameter(f"{label}.sd", "follow_up", "", scale / 3, size, lower=0.0),
            ]
            starts = (0 * self._crude if k else self._crude).tolist()
            levels += [
                Parameter(f"{label}.cell[{j}]", "latent", "", x) for j, x in enumerate(starts)
            ]
        return own + levels

    def levels(self, values: Floats) -> Floats:
        """A view of them, as (..., curves, cells)."""
        count = len(self.labels)
        return values[..., 2 * count :].reshape(*values.shape[:-1], count, self.nodes.size)

    def root(self, values: Floats) -> Floats:
        """All the levels are this times white noise, at one vector of the family's parameters."""
        scales = values[: 2 * len(self.labels)].reshape(-1, 2)
        pairs = zip(self.shares, scales, strict=True)
        roots = [censored.root_of_curve(self.nodes, shares, *each) for shares, each in pairs]
        return roots[0] if len(roots) == 1 else np.asarray(block_diag(*roots))

    def draw_curves(self, values: Floats, rng: Generator) -> None:
        for own in values:
            root = self.root(own)
            own[-len(root) :] = root @ rng.standard_normal(root.shape[1])

    def compile(self, rows: Response) -> censored.Piecewise:
        z, coarse = self._multipliers(rows), self._steps > 0
        z[:, coarse] = (z[:, coarse] / self._steps[coarse]).round() * self._steps[coarse]
        patterns, pattern = _distinct(z)
        entries = self.entries(rows)
        ends = []
        for times in (rows.values, entries if np.any(entries != self.start) else entries[:0]):
            cell, part = self._place(times)
            ends.append((pattern[: times.size] * self.nodes.size + cell, part))
        return censored.Piecewise(*_outcomes(rows), patterns, np.diff(self.edges), *ends)

    def cumulative(self, rows: Response, times: Floats, values: Floats) -> Floats:
        (patterns, pattern), (cell, part) = _distinct(self._multipliers(rows)), self._place(times)
        place = cell if len(patterns) == 1 else pattern[:, None] * self.nodes.size + cell
        tables = self._tables(patterns, values)
        return np.concatenate(
            [sums[:, place] + rates[:, place] * part for _, rates, sums in tables]
        )

    def time_of(self, rows: Response, cumulative: Floats, values: Floats) -> Floats:
        patterns, pattern = _distinct(self._multipliers(rows))
        first, times = pattern * self.nodes.size, np.empty(cumulative.shape)
        for draws, rates, sums in self._tables(patterns, values):
            cell = np.sum(
                [sums[:, first + j] < cumulative[draws] for j in range(1, self.nodes.size)], 0
            )
            rate, before = (np.take_along_axis(each, first + cell, 1) for each in (rates, sums))
            times[draws] = self.edges[cell] + (cumulative[draws] - before) / rate
        return times

    def _multipliers(self, rows: Response) -> Floats:
        z = np.array([np.ones(rows.weights.size), *(rows.extras[x] for x in self.labels[1:])]).T
        return np.asarray(z - self._centres)

    def _place(self, times: Floats) -> tuple[Integers, Floats]:
        """Each one's cell, and the time since that began. The outer cells have no end."""
        cell = np.searchsorted(self.edges[1:-1], times)
        return cell, times - self.edges[cell]

    def _tables(self, patterns: Floats, values: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """For some draws at a time: λ₀ and its integral so far, as (draws, patterns × cells)."""
        step = TABLE_ENTRIES // (len(patterns) * self.nodes.size + 1) + 1
        for draws in (slice(start, start + step) for start in range(0, len(values), step)):
            rates = np.exp(patterns @ self.levels(values[draws]))
            sums = np.zeros(rates.shape)
            np.cumsum(rates[..., :-1] * np.diff(self.edges[:-1]), axis=2, out=sums[..., 1:])
            yield draws, rates.reshape(len(rates), -1), sums.reshape(len(rates), -1)


def _outcomes(rows: Response) -> tuple[Floats, Floats]:
    return contiguous(rows.extras["event"]), contiguous(rows.weights)


def _distinct(z: Floats) -> tuple[Floats, Integers]:
    """The distinct rows of multipliers, and which of them each row has."""
    if z.shape[1] == 1:
        return np.ones((1, 1)), np.zeros(len(z), np.intp)
    patterns, pattern = np.unique(z, axis=0, return_inverse=True)
    return contiguous(patterns), pattern.ravel()
