"""The levels of `gp(x, by=)` curves, which the data cannot tell from the multiplier's coefficient.

In β z + z f(x), only β + f̄ is determined, where f̄ is the average of f over the data. So that is
what is reported as the coefficient, and f − f̄ as the curve. For a factor, z is a level's indicator,
and f̄ goes to whichever coefficients make up that indicator.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.design.arrays import GPTerm, Rows
from gpreg.parallel import blas_threads
from gpreg.posterior.posterior import Posterior
from gpreg.results.predictions.prediction import Prediction

BASELINE_ROWS = 200  # that stand for all the rows, in how a curve's average varies
JOINT_ROWS, FEWEST_ROWS = 400, 40  # for all the curves together, and for each
MOST_DRAWS, FEWEST_DRAWS, SITE_DRAWS = 10_000, 500, 2e8  # a draw may pass over all the sites
ROUNDING = 1e-7


def representatives(rows: Integers, inputs: Floats, weights: Floats, most: int) -> Integers:
    """Of these rows, those at evenly spaced quantiles of the first input."""
    order = rows[np.lexsort(inputs[rows].T[::-1])]
    cumulative = weights[order].cumsum()
    count = int(np.clip(cumulative[-1], min(order.size, most), most))
    return order[np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])]


def observed_rows(design: Design, label: str) -> Integers:
    """Those with no gap in the term's columns, or all if there are none such."""
    complete = design.frame[list(design.term_columns[label])].notna().all(axis=1).to_numpy()
    return np.flatnonzero(complete | ~complete.any())


@dataclass(frozen=True)
class Level:
    """One curve's average over the data: its average at `rows`, plus `remainder`."""

    rows: Rows
    remainder: float
    mean: float


class Levels:
    """`gps` are the curves whose level is reported in the parameters at `slots`."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self.gps, shifts = _absorbed(posterior)
        self.slots = np.flatnonzero(shifts.any(axis=0) & (not posterior.plain_reports))
        self._shifts = shifts[:, self.slots]
        self._terms = {gp.term for gp in self.gps}

    @cached_property
    def of(self) -> dict[str, Level]:
        """By the curve's label."""
        posterior, design = self._posterior, self._posterior.design
        weights = design.response.frequencies
        most = int(np.clip(JOINT_ROWS // len(self.gps), FEWEST_ROWS, BASELINE_ROWS))
        levels = {}
        for gp in self.gps:
            seen = observed_rows(design, gp.term)
            inputs = design.rows.inputs[gp.label][:, : len(gp.inputs)]
            some = np.searchsorted(seen, representatives(seen, inputs, weights, most))
            rows = self._alone(gp, design.rows.take(seen))
            index = pd.RangeIndex(seen.size)
            curve = Prediction(posterior, rows, index, terms=[gp.term], linear_scale=True).linear
            mean = float(np.average(curve, weights=weights[seen]))
            levels[gp.label] = Level(rows.take(some), mean - curve[some].mean(), mean)
        return levels

    def _alone(self, gp: GPTerm, rows: Rows) -> Rows:
        """With a multiplier of 1 for this curve, and of 0 for the others."""
        inputs = {each.label: rows.inputs[each.label].copy() for each in self.gps}
        for each in self.gps:
            inputs[each.label][:, len(each.inputs)] = each is gp
        gaps = np.nan_to_num(rows.gaps)
        return replace(rows, inputs=rows.inputs | inputs, gaps=gaps, source=None)

    @cached_property
    def _rows(self) -> Rows:
        return Rows.stack([level.rows for level in self.of.values()])

    def _shift(self, eta: Floats) -> Floats:
        """What curves with these values at `_rows` add to the parameters at `slots`."""
        ends = np.cumsum([len(level.rows) for level in self.of.values()])[:-1]
        averages = [part.mean(axis=1) for part in np.split(eta, ends, axis=1)]
        return np.column_stack(averages) @ self._shifts

    def _draw_count(self, wanted: int) -> int:
        fit = self._posterior.fit
        affordable = max(SITE_DRAWS / (fit.plan.site_count + 1), FEWEST_DRAWS, len(fit.values))
        return int(min(wanted, affordable))

    def _others(self, *kinds: str) -> Integers:
        own = np.isin(self._posterior.problem.kinds, kinds)
        return np.setdiff1d(np.flatnonzero(own), self.slots)

    @blas_threads(1)
    def in_draws(self, pooled: Floats) -> Floats:
        """The draws (draws, P), with the levels added.

        A fit may keep its curves for only some of the draws. The others then borrow the sums of a
        neighbour, moved by their regression on the remaining coefficients.
        """
        fit, count = self._posterior.fit, self._draw_count(len(pooled))
        eta, _ = fit.draws(self._rows, np.random.default_rng(0), count, self._terms, None)
        kept, others = fit.values[fit.evenly(count)], self._others("coefficient", "cutpoint")
        remainders = np.array([level.remainder for level in self.of.values()])
        sums = kept[:, self.slots] + self._shift(eta) + remainders @ self._shifts
        neighbour, out = np.arange(len(pooled)) * count // len(pooled), pooled.copy()
        out[:, self.slots] = sums[neighbour]
        if len(fit.values) > 10 * others.size:
            given = kept[:, others]
            slopes = _regression(given - given.mean(axis=0), sums - sums.mean(axis=0))
            out[:, self.slots] += (pooled[:, others] - given[neighbour]) @ slopes
        return out

    def in_estimates(self, values: Floats) -> Floats:
        out = values.copy()
        out[self.slots] += np.array([level.mean for level in self.of.values()]) @ self._shifts
        return out

    @blas_threads(1)
    def in_root(self, root: Floats) -> Floats:
        """A root of an optimum's covariance, with the levels added.

        The sums vary with the other coefficients as they do given θ, and with any cutpoints as
        their own coefficients did. What is left gets rows of its own.
        """
        fit, others = self._posterior.fit, self._others("coefficient")
        assert fit.spread
        given = fit.spread.parameters[:, others]
        sums = fit.spread.parameters[:, self.slots]
        sums = sums + self._shift(fit.loadings(self._rows, self._terms))
        slopes = _regression(given, sums)
        own = np.vstack([sums - given @ slopes, self._root_given_coefficients()])
        cutpoints = root[:, self._others("cutpoint")]
        shared = cutpoints @ _regression(cutpoints, root)
        out = np.vstack([root, np.zeros((len(own), root.shape[1]))])
        out[: len(root), self.slots] = (root - shared)[:, others] @ slopes + shared[:, self.slots]
        out[len(root) :, self.slots] = own
        return out

    def _root_given_coefficients(self) -> Floats:
        """Of what the solver's structure adds to the sums' covariance, from draws of it."""
        fit, count = replace(self._posterior.fit, spread=None), self._draw_count(MOST_DRAWS)
        if fit.sites:
            fit = replace(fit, sites=replace(fit.sites, root=None))
        eta, _ = fit.draws(self._rows, np.random.default_rng(0), count, self._terms, None)
        shifts = self._shift(eta)
        return np.asarray(np.linalg.qr(shifts - shifts.mean(axis=0), mode="r")) / np.sqrt(count)


def _regression(x: Floats, y: Floats) -> Floats:
    """Least squares, whatever the columns' units."""
    scales = np.linalg.norm(x, axis=0)
    scales[scales == 0] = 1
    return np.asarray(np.linalg.lstsq(x / scales, y)[0] / scales[:, None])


def _absorbed(posterior: Posterior) -> tuple[list[GPTerm], Floats]:
    """The curves of each term whose multipliers are all combinations of the free linear columns,
    and those combinations: (curves, P).
    """
    design, rows = posterior.design, posterior.problem.rows
    moving = {each.label for each in posterior.problem.eta.moving_processes}
    gps = [gp for gp in design.gps if gp.by and not gp.group and gp.label not in moving]
    shifts = np.zeros((len(gps), len(posterior.parameters)))
    spanned = np.zeros(len(gps), bool)
    for k, submodel in enumerate(design.submodels):
        own = [j for j, gp in enumerate(gps) if design.submodel_of(gp.term) == k]
        free = [j for j in np.r_[submodel.columns] if posterior.parameters[j].fixed is None]
        if not (own and free):
            continue
        x = rows.linear[:, free]
        if not k and posterior.problem.linear.moved_cutpoints:  # which stand for an intercept
            x = np.column_stack([x, np.ones(len(x))])
        multipliers = np.array([rows.inputs[gps[j].label][:, len(gps[j].inputs)] for j in own]).T
        weights, least = _regression(x, multipliers), ROUNDING * np.linalg.norm(multipliers, axis=0)
        spanned[own] = np.linalg.norm(multipliers - x @ weights, axis=0) < least
        weights[np.abs(weights) * np.linalg.norm(x, axis=0)[:, None] < least] = 0
        shifts[np.ix_(own, free)] = weights[: len(free)].T
    beyond = {gp.term for gp, inside in zip(gps, spanned, strict=True) if not inside}
    kept = [k for k, gp in enumerate(gps) if gp.term not in beyond]
    return [gps[k] for k in kept], shifts[kept]
