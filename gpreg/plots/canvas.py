"""Figures, panels and labels, in one style. Layout waits until a figure is drawn."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib import colormaps, dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from gpreg._types import Floats, Integers, Seed
from gpreg.parallel import streams
from gpreg.results.predictions.mixture import evenly

FIT = "#1f5fa8"
DATA = "#444444"
CONTRAST = "#d95f02"
MOST_PANELS = 24
MOST_POINTS = 2000

Target: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None  # where the caller wants the panels


class NotebookFigure(Figure):
    """A figure that can be displayed even though pyplot has never heard of it."""

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot and call its `show`, which in a script waits for the window."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            adopt: Any = lambda **_: self  # noqa: E731
            pyplot.figure(FigureClass=adopt)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(
    count: int,
    given: Target,
    columns: int | None = None,
    size: tuple[float, float] = (4.4, 3.4),
    optional: bool = False,
) -> tuple[Figure, list[Axes]]:
    """New axes, or the caller's, of which there may be fewer if the later panels are `optional`."""
    if given is not None:
        axes = list(np.ravel(np.array(given, dtype=object)))
        if not all(isinstance(ax, Axes) for ax in axes):
            raise TypeError("ax= takes matplotlib Axes, or a list or array of them.")
        if len(axes) < (1 if optional else count):
            raise ValueError(f"This plot has {count} panels, but ax= has only {len(axes)} axes.")
        return axes[0].figure.figure, axes[:count]
    if columns is None:
        columns = 2 if count == 4 else min(count, 3)
    rows = ceil(count / columns)
    scale = 1.3 if count == 1 else 1.0
    inches = (scale * size[0] * columns, scale * size[1] * rows)
    figure = NotebookFigure(figsize=inches, layout="constrained")
    cells = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(cells[place]) for place in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params("x", nbins=5)
    return figure, axes


def generator(seed: Seed = 0) -> np.random.Generator:
    """A stream apart from `default_rng(seed)`, which may well have simulated the data."""
    return streams(seed, 1)[0]


def note_omitted(figure: Figure, count: int, total: int, things: str) -> None:
    """In the title of a figure that is not the caller's."""
    if count < total and isinstance(figure, NotebookFigure):
        figure.suptitle(f"{count} of {total:,} {things}")


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=DATA, linewidth=0.8, zorder=1)


def shown(count: int) -> Integers:
    """The rows to draw: all, or an evenly spaced sample where there are too many to see."""
    return evenly(count, MOST_POINTS)


def label(ax: Axes, x: object = "", y: object = "", title: str = "") -> None:
    """Label a panel. Users' names are never read as mathematics."""
    ax.set_xlabel(textwrap.fill(str(x), 48), parse_math=False)
    ax.set_ylabel(textwrap.fill(str(y), 36), parse_math=False)
    if title:
        ax.set_title(textwrap.fill(title, 46), parse_math=False, fontsize="medium")


def label_levels(ax: Axes, levels: Iterable[object]) -> None:
    """Name the positions 0, 1, ... along the x axis."""
    names = [level_name(level) for level in levels]
    ticks = evenly(len(names), 25)
    crowded = max(map(len, names)) * len(ticks) > 40
    style: dict[str, Any] = (
        {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    ax.set_xticks(ticks, [names[i][:24] for i in ticks], parse_math=False, **style)
    ax.set_xlim(-0.6, len(names) - 0.4)


def level_name(level: object) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def legend(
    ax: Axes, handles: Sequence[Artist], names: Iterable[object], title: object = ""
) -> None:
    """A legend beside the panel, where it hides nothing."""
    box = ax.legend(
        handles,
        [level_name(name) for name in names],
        title=textwrap.fill(str(title), 16),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=ceil(len(handles) / 12),
        frameon=False,
        fontsize="small",
        handlelength=1.2,
    )
    for text in [box.get_title(), *box.get_texts()]:
        text.set_parse_math(False)


def colours(count: int, ordered: bool) -> list[Any]:
    if count == 1:
        return [FIT]
    if ordered or count > 10:
        return list(colormaps["viridis"](np.linspace(0, 0.88, count)))
    return [f"C{place}" for place in range(count)]


def dots(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    rows = shown(len(x))
    opacity = float(np.clip(8 / np.sqrt(rows.size or 1), 0.2, 0.7))
    defaults: dict[str, Any] = {
        "marker": "o",
        "markersize": 3,
        "markeredgewidth": 0,
        "alpha": opacity,
        "color": DATA,
    }
    ax.plot(x[rows], y[rows], linestyle="", zorder=1.5, **defaults | style)


def dots_about_curve(ax: Axes, x: Floats, y: Floats, residuals: Floats) -> None:
    """The data, in a panel that has its curve. Outliers that would flatten it go to the edges."""
    first, third = np.quantile(residuals, [0.25, 0.75])
    usual = np.abs(residuals - (first + third) / 2) <= 2 * (third - first)  # Tukey's fences
    bulk = np.append(y[usual], ax.dataLim.intervaly)
    if np.ptp(np.append(bulk, y)) <= 1.5 * np.ptp(bulk):
        dots(ax, x, y)
        return
    low, high, margin = bulk.min(), bulk.max(), 0.03 * np.ptp(bulk)
    some = shown(x.size)
    for side, marker in enumerate("vo^", -1):
        rows = some[(y[some] > high).astype(int) - (y[some] < low) == side]
        if side:
            heights = np.full(rows.size, high + margin if side > 0 else low - margin)
            dots(ax, x[rows], heights, marker=marker, markersize=5, color=CONTRAST)
        else:
            dots(ax, x[rows], y[rows])
    ax.set_ylim(low - 2 * margin, high + 4 * margin)
    beyond = np.count_nonzero((y < low) | (y > high))
    note = f"triangles: {beyond:,} of {y.size:,} rows are off the scale"
    ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="top", size="small", color=CONTRAST)


def rug(ax: Axes, x: Any, top: bool = False) -> None:
    """A tick on the panel's edge for each row."""
    edge = np.full(len(x), float(top))
    marker = 3 if top else 2  # a tick that points down, or up
    dots(
        ax,
        x,
        edge,
        marker=marker,
        markersize=6,
        markeredgewidth=0.7,
        transform=ax.get_xaxis_transform(),
    )


def positions(values: pd.Index | pd.Series) -> Floats:
    """Numbers as they are, and dates (by their own clock) and durations in days."""
    if values.dtype.kind == "M":
        return dates.date2num(pd.DatetimeIndex(values).tz_localize(None).to_numpy())
    if values.dtype.kind == "m":
        return np.asarray(pd.TimedeltaIndex(values) / pd.Timedelta(days=1))
    return np.asarray(values, dtype=float)


def format_dates(axis: Axis, values: pd.Index) -> None:
    if values.dtype.kind == "M":
        axis.axis_date()
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def axis_name(values: pd.Index) -> str:
    return f"{values.name} (days)" if values.dtype.kind == "m" else str(values.name)


def log_axis(ax: Axes, side: str) -> None:
    axis = ax.xaxis if side == "x" else ax.yaxis
    low, high = axis.get_data_interval()
    ax.set(**{f"{side}scale": "log"})
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=10))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
