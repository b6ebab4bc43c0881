"""The imputed values beside the observed data: two panels for each column."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d

from gpreg._types import Floats, Integers
from gpreg.plots import canvas
from gpreg.results.arguments import check_alpha
from gpreg.results.fitted import FittedModel
from gpreg.results.predictions.mixture import evenly
from gpreg.results.terms.imputed import ImputedColumn, find_column, require_imputed

MOST_COLUMNS = 6
MOST_REGIONS = 80
MOST_ROWS = 16  # that are drawn one by one, with their labels
BINS = 300
CORE = 0.5  # the probability of the region that is drawn thick


def plot_imputed(
    fit: FittedModel,
    columns: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    ax: canvas.Target = None,
) -> Figure:
    check_alpha(alpha)
    chosen = everything = require_imputed(fit.imputed_columns)
    if columns is not None:
        names = [columns] if isinstance(columns, str) else columns
        chosen = [find_column(everything, name) for name in names]
    shown = chosen[:MOST_COLUMNS] if columns is None else chosen
    if not shown:
        raise ValueError("columns= is empty: name at least one imputed column.")
    figure, axes = canvas.panels(2 * len(shown), ax, columns=2, size=(5.6, 3.9))
    for column, left, right in zip(shown, axes[::2], axes[1::2], strict=True):
        if column.gap.levels:
            _level_shares(left, column)
            _level_probabilities(right, column)
        else:
            _against_response(left, column, alpha)
            _ridges(right, column)
    canvas.note_omitted(figure, len(shown), len(chosen), "columns")
    return figure


def _against_response(ax: Axes, column: ImputedColumn, alpha: float) -> None:
    """Each value's highest-density region, which has a piece for each mode."""
    response = column.design.response
    y = response.values
    if response.levels:
        y = y + canvas.generator().uniform(-0.35, 0.35, y.size)
        names = [canvas.level_name(level) for level in response.levels]
        ax.set_yticks(range(len(names)), names, parse_math=False)
    observed = ~np.isnan(column.gap.values)
    canvas.dots(ax, canvas.positions(column.design.frame[column.gap.name])[observed], y[observed])

    shown = _spread(y[column.rows], MOST_REGIONS)
    edges, densities = _densities(column, shown)
    heights = y[column.rows[shown]]
    for share, width, opacity in ((1 - alpha, 0.7, 0.45), (CORE, 2.0, 0.9)):
        value, start, end = _regions(densities, share)
        ax.hlines(
            heights[value], edges[start], edges[end], canvas.CONTRAST, lw=width, alpha=opacity
        )
    handles = [ax.lines[0], *(Line2D([], [], color=canvas.CONTRAST, lw=w) for w in (2.0, 0.7))]
    regions = [f"imputed, {share:.0%}" for share in (CORE, 1 - alpha)]
    canvas.legend(ax, handles, ["observed", *regions])
    title = f"Likeliest regions of {_count(shown, column)}"
    canvas.label(ax, _numeric_axis(ax, column), response.name, title)


def _ridges(ax: Axes, column: ImputedColumn) -> None:
    shown = _spread(column.pooled.mean(axis=0), MOST_ROWS)
    edges, densities = _densities(column, shown)
    middles = (edges[1:] + edges[:-1]) / 2
    for place, density in enumerate(densities):
        top = place + 0.95 * density / density.max()
        ax.fill_between(middles, place, top, color=canvas.CONTRAST, alpha=0.55, linewidth=0.6)
    canvas.rug(ax, canvas.positions(column.design.frame[column.gap.name].dropna()))
    _label_rows(ax, column, shown)
    ax.set_ylim(-1, shown.size + 0.1)
    title = f"Posterior densities of {_count(shown, column)}"
    canvas.label(ax, _numeric_axis(ax, column), "row", title)


def _level_shares(ax: Axes, column: ImputedColumn) -> None:
    gap = column.gap
    codes = np.arange(len(gap.levels))
    observed = (gap.values[~np.isnan(gap.values), None] == codes).mean(axis=0)
    bars = [
        ax.bar(codes - 0.2, observed, 0.4, color="0.6")[0],
        ax.bar(codes + 0.2, column.probabilities.mean(axis=0), 0.4, color=canvas.CONTRAST)[0],
    ]
    canvas.label_levels(ax, gap.levels)
    canvas.legend(ax, bars, ["observed", "imputed"])
    canvas.label(ax, gap.name, "share of rows", f"Observed and imputed levels of {gap.name}")


def _level_probabilities(ax: Axes, column: ImputedColumn) -> None:
    shown = _spread(column.pooled.mean(axis=0), MOST_ROWS)
    widths = column.probabilities[shown].T
    starts, colours = widths.cumsum(axis=0) - widths, canvas.colours(len(widths), ordered=False)
    bars = [
        ax.barh(np.arange(shown.size), width, left=start, color=colour)[0]
        for width, start, colour in zip(widths, starts, colours, strict=True)
    ]
    _label_rows(ax, column, shown)
    ax.set_xlim(0, 1)
    canvas.legend(ax, bars, column.gap.levels, column.gap.name)
    canvas.label(ax, "probability", "row", f"Level probabilities of {_count(shown, column)}")


def _densities(column: ImputedColumn, shown: Integers) -> tuple[Floats, Floats]:
    """Shared bin edges on the plot's scale, and each value's smoothed share of draws by bin."""
    draws = np.sort(column.pooled[:, shown], axis=0).T
    if column.gap.logged:
        draws = np.log(draws)
    tail, quarter = draws.shape[1] // 200, draws.shape[1] // 4
    edges = np.histogram_bin_edges([draws[:, tail].min(), draws[:, -1 - tail].max()], BINS)
    densities = []
    for values in draws:
        # The shortest span that holds a quarter of the draws measures one mode, not their spread.
        span = np.min(values[quarter:] - values[: values.size - quarter])
        bandwidth = max(2 * span * values.size**-0.2 / (edges[1] - edges[0]), 0.5)
        densities.append(gaussian_filter1d(np.histogram(values, edges)[0] / values.size, bandwidth))
    edges = np.exp(edges) if column.gap.logged else edges
    return canvas.positions(column.typed(edges)), np.array(densities)


def _regions(densities: Floats, share: float) -> tuple[Integers, Integers, Integers]:
    """The densest runs of bins that hold this share: each one's row, first edge and last edge."""
    ordered = -np.sort(-densities, axis=1)
    last = (ordered.cumsum(axis=1) < share * ordered.sum(axis=1, keepdims=True)).sum(axis=1)
    inside = densities >= ordered[np.arange(last.size), last, None]
    rows, edges = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
    return rows[::2], edges[::2], edges[1::2]


def _spread(keys: Floats, most: int) -> Integers:
    """Positions at evenly spaced quantiles of the keys, in their order."""
    return np.argsort(keys)[evenly(keys.size, most)]


def _count(shown: Integers, column: ImputedColumn) -> str:
    total = column.rows.size
    some = f"{shown.size} of " if shown.size < total else ""
    return f"{some}{total:,} missing value{'s' * (total > 1)}"


def _label_rows(ax: Axes, column: ImputedColumn, shown: Integers) -> None:
    labels = column.design.index[column.rows[shown]].to_flat_index().astype(str)
    names = [str(label)[:24] for label in labels]
    ax.set_yticks(range(shown.size), names, parse_math=False, fontsize="small")


def _numeric_axis(ax: Axes, column: ImputedColumn) -> str:
    """Set the x axis to the column's type and its model's scale, and return its name."""
    values = pd.Index(column.design.frame[column.gap.name])
    canvas.format_dates(ax.xaxis, values)
    if column.gap.logged:
        canvas.log_axis(ax, "x")
    return canvas.axis_name(values)
