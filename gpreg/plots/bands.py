"""Curves with their bands along one column, which for a periodic term is one cycle of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gpreg._types import Floats
from gpreg.formula.tokens import quote
from gpreg.plots import canvas
from gpreg.results.terms.grids import CURVE_POINTS, Grid

if TYPE_CHECKING:
    from gpreg.results.fitted import FittedModel
    from gpreg.results.terms.effects import Effect

# Periods in days: the pandas period with which each starts, its ticks and their format
CALENDAR = {
    365.25: ("Y", lambda: dates.MonthLocator(range(1, 13, 2)), "%b"),
    7.0: ("W", dates.DayLocator, "%a"),
    1.0: ("D", lambda: dates.HourLocator(range(0, 24, 6)), "%H:%M"),
}


def curves(ax: Axes, grid: Grid, band: Floats, ordered: bool) -> list[Artist]:
    """Curves with bands from (points, curves, 4); points with bars along a discrete column."""
    count = band.shape[1]
    handles: list[Artist] = []
    for place, colour in enumerate(canvas.colours(count, ordered)):
        mean, _, lower, upper = band[:, place].T
        if grid.discrete[0]:
            x = np.arange(mean.size) + 0.6 * ((place + 0.5) / count - 0.5)
            ax.vlines(x, lower, upper, color=colour, linewidth=2)
            handles += ax.plot(x, mean, "o", color=colour, markersize=5)
        else:
            x = canvas.positions(grid.axes[0])
            ax.fill_between(x, lower, upper, color=colour, alpha=0.22, linewidth=0)
            handles += ax.plot(x, mean, color=colour, linewidth=1.8)
    if grid.discrete[0]:
        canvas.label_levels(ax, grid.axes[0])
    else:
        canvas.format_dates(ax.xaxis, grid.axes[0])
    return handles


def data_positions(fit: FittedModel, grid: Grid) -> Floats:
    """Where the training rows lie along the first axis, spread out within a level; NaN at gaps."""
    column = fit.posterior.design.frame[grid.axes[0].name]
    if not grid.discrete[0]:
        return canvas.positions(column)
    jitter = canvas.generator().uniform(-0.25, 0.25, len(column))
    return np.where(column.isna(), np.nan, grid.axes[0].get_indexer(pd.Index(column)) + jitter)


class Cycle(NamedTuple):
    """The first period of a column, from the start of a year, week or day if it is one."""

    axis: pd.Index
    calendar: tuple[Any, ...] | None

    @classmethod
    def of(cls, fit: FittedModel, effect: Effect) -> Cycle | None:
        """If the term's curves all repeat with one period, which the data outlast."""
        layouts = [p.layout for p in fit.posterior.problem.processes if p.term == effect.label]
        slots = [layout.period_slot for layout in layouts]
        periods = {None if slot is None else fit.estimates.values[slot] for slot in slots}
        if len(periods) != 1 or (period := periods.pop()) is None or len(effect.inputs) != 1:
            return None
        (name,) = effect.inputs
        column = fit.posterior.design.frame[name].dropna()
        untransformed = effect.gps[0].inputs[0] in (name, quote(name))
        if not untransformed or np.ptp(canvas.positions(column)) <= period:
            return None
        steps, first = np.linspace(0, period, CURVE_POINTS), column.min()
        if column.dtype.kind not in "mM":
            return cls(pd.Index(first // period * period + steps, name=name), None)
        calendar = None
        if column.dtype.kind == "M":
            near = (each for days, each in CALENDAR.items() if abs(period / days - 1) < 0.002)
            if calendar := next(near, None):
                clock = first.tz_localize(None)
                first -= clock - clock.to_period(calendar[0]).start_time
        return cls(pd.Index(first + pd.to_timedelta(steps, "D"), name=name), calendar)

    def fold(self, positions: Floats) -> Floats:
        start, end = canvas.positions(self.axis[[0, -1]])
        return np.asarray(start + (positions - start) % (end - start))

    def format(self, ax: Axes) -> None:
        if self.calendar:
            ax.xaxis.set_major_locator(self.calendar[1]())
            ax.xaxis.set_major_formatter(dates.DateFormatter(self.calendar[2]))
