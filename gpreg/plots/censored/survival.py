"""Survival curves beside Kaplan and Meier's, and curves over follow-up."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpreg._types import Floats, Integers
from gpreg.errors import DataError, NotAvailableError
from gpreg.families import Response
from gpreg.plots import bands, canvas
from gpreg.plots.predictions import BY_QUANTILES, FEW_VALUES, MOST_CURVES
from gpreg.results.predictions.population import Population
from gpreg.results.terms import grids
from gpreg.results.terms.follow_up import FollowUpCurve

if TYPE_CHECKING:
    from gpreg.results.fitted import FittedModel

TIMES = 40
THIRDS = ("lowest third", "middle third", "highest third")


def plot_survival(
    fit: FittedModel,
    by: Any = None,
    standardise: bool = False,
    alpha: float = 0.05,
    ax: canvas.Target = None,
) -> Figure:
    if not fit.posterior.family.timed:
        raise NotAvailableError("plot('survival') needs a survival() response.")
    if standardise and not isinstance(by, str):
        raise DataError("standardise=True needs by=, the name of the column to set for everyone.")
    figure, (panel,) = canvas.panels(1, ax, size=(5.2, 3.4))
    if standardise:
        _standardised(fit, by, alpha, panel)
    else:
        groups = Population.of(fit.posterior, None, by, None).by
        if groups.shape[1] > 1:
            raise DataError("plot('survival') takes one column for by=.")
        within_groups(fit, None if by is None else groups.iloc[:, 0], alpha, panel)
    return figure


def within_groups(fit: FittedModel, groups: pd.Series | None, alpha: float, ax: Axes) -> None:
    """The average of each group's own curves. A column of many numbers is cut into thirds."""
    response, times = fit.posterior.design.response, _times(fit)
    if groups is not None and groups.dtype.kind in "iuf" and groups.nunique() > FEW_VALUES:
        thirds = (3 * groups.rank(pct=True) - 1e-9).fillna(-1) // 1
        groups = pd.Series(pd.Categorical.from_codes(thirds.astype(int), THIRDS), name=groups.name)
    codes, levels = np.zeros(response.values.size, int), pd.Index(["all"])
    if groups is not None:
        codes, levels = pd.factorize(groups, sort=True)
        _require_few(levels, groups.name)
    weights = _representatives(fit, codes)
    table = fit.avg_predictions(by=codes, weights=weights, times=times, alpha=alpha)
    handles = _curves(table, times, ax)
    for code, handle in enumerate(handles):
        steps = kaplan_meier(response.take(codes == code))
        ax.step(*steps, where="post", color=handle.get_color(), linewidth=0.8)
    if groups is not None:
        canvas.legend(ax, handles, levels, groups.name)
    _label(response, ax, "Fitted survival, with Kaplan-Meier steps")


def _standardised(fit: FittedModel, by: str, alpha: float, ax: Axes) -> None:
    design, times = fit.posterior.design, _times(fit)
    Population.of(fit.posterior, None, None, None).require_covariate(by)
    column = design.frame[by].dropna()
    if grids.is_discrete(design, by) or column.nunique() <= FEW_VALUES:
        values = pd.Index(column.drop_duplicates().sort_values())
    else:
        values = pd.Index(column.quantile(BY_QUANTILES, interpolation="nearest")).unique()
    _require_few(values, by)
    weights = _representatives(fit, np.zeros(len(design.rows), int))
    table = fit.avg_predictions(at={by: values}, weights=weights, times=times, alpha=alpha)
    canvas.legend(ax, _curves(table, times, ax), values, by)
    _label(design.response, ax, f"Standardised survival by {by}")


def _representatives(fit: FittedModel, codes: Integers) -> Floats:
    """Weights on the rows. In a large group, a few at evenly spaced risks stand for all."""
    counts, order = fit.posterior.design.response.weights, np.argsort(fit.training.linear)
    weights = np.zeros(counts.size)
    for code in range(codes.max() + 1):
        rows = order[codes[order] == code]
        for run in np.array_split(rows, min(rows.size, canvas.MOST_POINTS)):
            weights[run[run.size // 2]] = counts[run].sum()
    return weights


def _require_few(levels: pd.Index, name: object) -> None:
    if len(levels) > MOST_CURVES:
        raise DataError(f"{name!r} has {len(levels):,} levels, and a plot holds {MOST_CURVES}.")


def _times(fit: FittedModel) -> Floats:
    """Half are evenly spaced, and the rest follow the events."""
    baseline, response = fit.posterior.family.baseline, fit.posterior.design.response
    assert baseline
    events, shares = response.values[response.extras["event"] == 1], np.linspace(0, 1, TIMES // 2)
    even = np.linspace(baseline.start, baseline.end, shares.size)
    return np.union1d(even, np.quantile(events, shares).clip(baseline.start, baseline.end))


def _curves(table: pd.DataFrame, times: Floats, ax: Axes) -> list[Any]:
    band = table[["mean", "se", "lower", "upper"]].to_numpy().reshape(-1, times.size, 4)
    return bands.curves(ax, grids.Grid((pd.Index(times),), (False,)), band.swapaxes(0, 1), False)


def _label(response: Response, ax: Axes, title: str) -> None:
    ax.set_ylim(0, 1.02)
    canvas.label(ax, response.name, "probability of no event yet", title)


def kaplan_meier(response: Response) -> tuple[Floats, Floats]:
    """The times at which the estimate steps, and its height from each on."""
    exits, weights = response.values, response.weights
    entries = np.nan_to_num(response.extras["entry"], nan=-1)
    times, which = np.unique(exits, return_inverse=True)
    deaths = np.bincount(which, weights * response.extras["event"])
    waiting = np.bincount(np.searchsorted(times, entries, "right"), weights, times.size + 1)[1:]
    at_risk = (np.bincount(which, weights) - waiting)[::-1].cumsum()[::-1]
    heights = np.cumprod(1 - deaths / np.maximum(at_risk, np.maximum(deaths, 1e-300)))
    return np.append(max(entries.min(), 0), times), np.append(1, heights)


def beside_replicates(ax: Axes, response: Response, replicates: Floats) -> None:
    """The replicates have no censoring, which Kaplan and Meier's estimate allows for."""
    end, extras = response.values.max(), {**response.extras, "event": np.ones(replicates.shape[1])}
    for times in replicates:
        steps = kaplan_meier(replace(response, values=times, extras=extras))
        drawn = ax.step(*steps, where="post", color=canvas.FIT, alpha=0.25, linewidth=0.8)
    steps = kaplan_meier(response)
    seen = ax.step(*steps, where="post", color="black", linewidth=2)
    ax.set_xlim(steps[0][0], end)
    canvas.legend(ax, [*seen, *drawn], ["observed", "replicated"])
    _label(response, ax, "Posterior predictive check")


def over_follow_up(fit: FittedModel, label: str, alpha: float, ax: Axes) -> None:
    curve, design = FollowUpCurve.of(fit.posterior, label), fit.posterior.design
    band, response = curve.band(alpha).reshape(-1, grids.CURVE_POINTS, 4), design.response
    grid = grids.Grid((pd.Index(curve.points.iloc[: grids.CURVE_POINTS, 0]),), (False,))
    handles = bands.curves(ax, grid, band.swapaxes(0, 1), ordered=False)
    names = [design.coefficients[j] for j in design.varying.get(label, {}).values()]
    if len(names) > 1:
        canvas.legend(ax, handles, names)
    canvas.rug(ax, response.values[response.extras["event"] == 1])
    canvas.zero_line(ax)
    scale = "log hazard ratio" + (f" for {names[0]}" if len(names) == 1 else "")
    canvas.label(ax, response.name, scale if names else "log hazard, less its average", label)
