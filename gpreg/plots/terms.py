"""Panels for the terms that are not one curve: subjects' deviations, and curves as covariates."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from gpreg._types import Floats
from gpreg.design import Design
from gpreg.design.curves import Curve
from gpreg.plots import canvas
from gpreg.plots.maps import COLOURS
from gpreg.plots.resolution import resolved
from gpreg.results.predictions.mixture import evenly
from gpreg.results.terms import grids
from gpreg.results.terms.effects import Effect

MOST_LINES = 60
MOST_NAMED = 30
DERIVATIVES = ("first", "second", "third", "fourth")


def effect_scale(design: Design, label: str) -> str:
    response, name = design.response, design.submodels[design.submodel_of(label)].name
    if name in response.modelled:
        return f"effect on {response.family.link_of(name)} {name}"
    if name:
        return f"effect on log odds of {name}"
    return f"effect on {response.name if response.link == 'identity' else response.link + ' scale'}"


def caterpillar(design: Design, effect: Effect, table: pd.DataFrame, ax: Axes) -> None:
    """One column's random effects with their intervals, from least to greatest."""
    assert effect.subjects
    table = table.sort_values("mean")
    table = table.iloc[np.unique([0, *evenly(len(table), 400), len(table) - 1])]
    y, named = np.arange(len(table)), len(table) <= MOST_NAMED
    ax.axvline(0, color=canvas.DATA, linewidth=0.8)
    ax.hlines(y, table["lower"], table["upper"], color=canvas.FIT, alpha=0.5, linewidth=1)
    ax.plot(table["mean"], y, "o", color=canvas.FIT, markersize=4 if named else 2)
    names = [canvas.level_name(level)[:24] for level in table["level"]] if named else []
    ax.set_yticks(y[: len(names)], names, parse_math=False, fontsize="x-small")
    ax.set_ylim(-0.6 - len(table) / 50, len(table) * 1.02 - 0.4)
    title, group = f"{table['term'].iloc[0]}: {table['effect'].iloc[0]}", effect.subjects.name
    canvas.label(ax, effect_scale(design, effect.label), group + ", in order" * (not named), title)


def deviations(design: Design, effect: Effect, name: str, ax: Axes) -> None:
    """Each subject's mean deviation from the population, along one input."""
    assert effect.subjects
    first = effect.subjects.first_rows
    rows = first[evenly(first.size, MOST_LINES)]

    def curves(grid: grids.Grid) -> Floats:
        (axis,) = grid.axes
        points = {key: design.columns[key][np.tile(rows, len(axis))] for key in effect.splits}
        points[name] = axis.repeat(rows.size)
        (part,) = effect.parts(grids.fill(effect.template, points))
        return part.prediction.linear.reshape(-1, rows.size)

    grid = resolved(grids.grid(design, [name], 50), curves)
    (axis,) = grid.axes
    ax.plot(canvas.positions(axis), curves(grid), color=canvas.FIT, alpha=0.4, linewidth=0.8)
    canvas.zero_line(ax)
    canvas.format_dates(ax.xaxis, axis)
    title = (
        effect.label
        + f" along {name}" * (len(effect.inputs) > 1)
        + (f", {rows.size} of {first.size:,}" if rows.size < first.size else "")
    )
    per = f" per unit of {effect.coefficient}" if effect.coefficient else ""
    canvas.label(ax, canvas.axis_name(axis), effect_scale(design, effect.label) + per, title)


def curves_of(design: Design, effect: Effect) -> list[Curve]:
    inputs = design.encoder.inputs[effect.gps[0].label].inputs if effect.gps else ()
    return [each for each in inputs if isinstance(each, Curve)]


def surface(design: Design, effect: Effect, band: Floats, statistic: int, ax: Axes) -> None:
    """The mean (0) or sd (1) of β(s, t). A line goes round where its interval excludes zero."""
    grid, (curve,) = effect.coefficient_grid(), curves_of(design, effect)
    sides, band = [canvas.positions(axis) for axis in grid.axes], band.reshape(*grid.shape, 4).T
    levels = np.asarray(MaxNLocator(COLOURS).tick_values(*np.quantile(band[statistic], [0, 1])))
    if statistic:
        filled = ax.contourf(*sides, band[1], levels, cmap="Purples")
    else:
        filled = ax.contourf(
            *sides, band[0], levels, cmap="RdBu_r", norm=CenteredNorm(0, np.abs(levels).max())
        )
        if (clear := np.maximum(band[2], -band[3])).max() > 0 > clear.min():
            ax.contour(*sides, clear, [0], colors=canvas.DATA, linewidths=0.6)
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), format="{x:g}")
    bar.set_label(
        "sd" if statistic else f"β: {effect_scale(design, effect.label)}", parse_math=False
    )
    canvas.format_dates(ax.yaxis, grid.axes[1])
    title = f"Uncertainty of {effect.label}" if statistic else effect.label
    canvas.label(ax, curve.axis, canvas.axis_name(grid.axes[1]), title)


def covariate_curves(design: Design, effect: Effect, curve: Curve, ax: Axes) -> None:
    """The training curves as the kernel sees them, coloured by the term's value at their rows."""
    rows = np.argsort(effect.fitted)[evenly(len(design.rows), 150)]
    numbers = design.encoder.numbers
    values = curve.values({key: numbers[key].evaluate(design.columns) for key in curve.keys})[rows]
    for _ in range(curve.deriv):
        values = np.gradient(values, curve.grid, axis=1, edge_order=2)
    segments = [np.column_stack([curve.grid, each]) for each in values]
    lines = LineCollection(segments, array=effect.fitted[rows], linewidths=0.6, alpha=0.8)
    ax.add_collection(lines)
    ax.autoscale_view()
    bar = ax.figure.colorbar(lines, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(effect_scale(design, effect.label), parse_math=False)
    name = f"{curve.keys[0]} … {curve.keys[-1]}"
    if curve.deriv:
        name = f"{DERIVATIVES[curve.deriv - 1]} derivative of {name}"
    alone = not effect.inputs and len(curves_of(design, effect)) == 1
    canvas.label(ax, curve.axis, name, effect.label if alone else f"{effect.label}: {name}")
