"""Each term's effect and, under a link, the probabilities or the mean along each column."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpreg._types import Floats, Integers
from gpreg.errors import NotAvailableError
from gpreg.plots import canvas
from gpreg.plots import terms as special
from gpreg.plots.inclusion import plot_inclusion
from gpreg.plots.resolution import resolved
from gpreg.results.arguments import check_alpha
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import (
    Prediction,
    kept_terms,
)
from gpreg.results.terms import grids, roles
from gpreg.results.terms.curve import TermCurve
from gpreg.results.terms.effects import Effect, effect_labels, find_effect
from gpreg.results.terms.subjects import random_effects

if TYPE_CHECKING:
    from gpreg.results.fitted import FittedModel

Panel: TypeAlias = Callable[[Axes], None]
BAND_POINTS = 1000  # of the posterior; more would not move a band visibly


def plot_effects(
    fit: FittedModel, terms: str | Iterable[str] | None = None, alpha: float = 0.05
) -> Figure:
    check_alpha(alpha)
    design = fit.posterior.design
    chosen = [terms] if isinstance(terms, str) else terms
    labels = effect_labels(design) if chosen is None else [find_effect(design, t) for t in chosen]
    if not labels and fit.posterior.averaged:
        return plot_inclusion(fit, alpha)
    if not labels:
        raise NotAvailableError("There is no term to plot. Try plot('ppc') or plot('trace').")
    drawings = list(islice(_panels(fit, labels, alpha), canvas.MOST_PANELS + 1))
    figure, axes = canvas.panels(min(len(drawings), canvas.MOST_PANELS))
    for draw, ax in zip(drawings, axes, strict=False):
        draw(ax)
    if len(drawings) > len(axes):
        figure.suptitle(f"The first {len(axes)} panels; choose others with terms=")
    return figure


def _panels(fit: FittedModel, labels: Sequence[str], alpha: float) -> Iterator[Panel]:
    design = fit.posterior.design
    effects = [Effect(fit.posterior, fit.estimates, label, fit.typical_row) for label in labels]
    points: dict[str, int] = {}  # the most that any term's curve needs along each column
    for effect in effects:
        if effect.subjects:
            yield from _grouped_panels(fit, effect, alpha)
            continue
        shown = [
            resolved(grid, partial(_mean_effect, effect))
            for grid in effect.grids[: canvas.MOST_PANELS + 1]
        ]
        for axis in (grid.axes[0] for grid in shown):
            points[axis.name] = max(len(axis), points.get(axis.name, grids.CURVE_POINTS))
        yield from _term_panels(fit, effect, shown, alpha)
    if design.response.link != "identity":
        curves = _probability_curves if fit.posterior.family.categorical else _mean_curve
        names = dict.fromkeys(
            name
            for effect in effects
            for name in design.term_columns[effect.label]
            if not effect.subjects and name not in effect.curve_columns
        )
        if slices := [grids.grid(design, [n], points.get(n, grids.CURVE_POINTS)) for n in names]:
            for grid, band in _split(slices, _mean_bands(fit, slices, alpha)):
                yield partial(curves, fit, grid, band.reshape(len(band), -1, 4))


def _mean_effect(effect: Effect, grid: grids.Grid) -> Floats:
    frame = grids.fill(effect.template, grid.points())
    mean = np.empty(len(frame))
    for part in effect.parts(frame):
        mean[part.points] = part.combine(part.prediction.linear)
    return mean


def _grouped_panels(fit: FittedModel, effect: Effect, alpha: float) -> Iterator[Panel]:
    design = fit.posterior.design
    assert effect.subjects
    if effect.gps[0].kernel:
        yield from (partial(special.deviations, design, effect, name) for name in effect.inputs)
        yield from _covariate_panels(fit, effect)
        return
    for gp in effect.gps:
        for _, table in random_effects(fit.posterior, gp, alpha).groupby("effect", sort=False):
            yield partial(special.caterpillar, design, table, effect.subjects.name)


def _covariate_panels(fit: FittedModel, effect: Effect) -> Iterator[Panel]:
    design = fit.posterior.design
    for curve in special.curves_of(design, effect):
        yield partial(special.covariate_curves, design, effect, curve)


def _term_panels(
    fit: FittedModel, effect: Effect, shown: Sequence[grids.Grid], alpha: float
) -> Iterator[Panel]:
    label = effect.label
    if effect.gps and effect.gps[0].grid is not None:
        yield partial(_coefficient_function, fit, effect, alpha)
        return
    yield from _covariate_panels(fit, effect)
    if not effect.inputs:
        return
    frame = pd.concat([grids.fill(effect.template, each.points()) for each in shown])
    for grid, band in _split(
        shown, TermCurve(fit.posterior, frame, effect.parts(frame)).band(alpha)
    ):
        if grid.discrete == (False, False):
            yield partial(_surface, fit, grid, band[..., 0], f"effect of {label}", True)
            yield partial(_surface, fit, grid, band[..., 1], f"uncertainty (sd) of {label}", False)
        else:
            yield partial(_effect_curves, fit, effect, grid, band)


def _coefficient_function(fit: FittedModel, effect: Effect, alpha: float, ax: Axes) -> None:
    design, beta = fit.posterior.design, effect.curve(None)
    grid = grids.Grid((pd.Index(beta.points["s"]),), (False,))
    _curves(ax, grid, beta.band(alpha)[:, None], ordered=False)
    ax.axhline(0, color=canvas.DATA, linewidth=0.8)
    (curve,) = special.curves_of(design, effect)
    scale = f"β: {special.effect_scale(design)} per unit of area under the curve"
    canvas.label(ax, curve.axis, scale, effect.label)


def _split(shown: Sequence[grids.Grid], table: Floats) -> Iterator[tuple[grids.Grid, Floats]]:
    """Each grid with its own rows of the table, in the grid's shape."""
    ends = np.cumsum([np.prod(grid.shape) for grid in shown])
    for grid, part in zip(shown, np.split(table, ends[:-1]), strict=True):
        yield grid, part.reshape(*grid.shape, -1)


def _mean_bands(fit: FittedModel, slices: Sequence[grids.Grid], alpha: float) -> Floats:
    posterior = fit.posterior
    frame, rows = grids.encode_grids(posterior.design, fit.typical_row, slices)
    function = posterior.family.expected
    curves = len(posterior.design.response.levels) if posterior.family.per_level else 1

    population = kept_terms(posterior, roles.grouped_terms(posterior.design) or None)
    prediction = Prediction(posterior, rows, frame.index, terms=population)

    def band(mixture: Any, at: Integers) -> Floats:
        few = mix.thin(mixture, BAND_POINTS)
        return np.moveaxis(prediction.band(few, at, function, alpha, BAND_POINTS), 0, -1)

    return prediction.map(band, 4 * curves)


def _effect_curves(
    fit: FittedModel, effect: Effect, grid: grids.Grid, band: Floats, ax: Axes
) -> None:
    handles = _curves(ax, grid, band.reshape(len(band), -1, 4), ordered=False)
    if len(grid.axes) == 2:
        canvas.legend(ax, handles, grid.axes[1], grid.axes[1].name)
    x = _data_positions(fit, grid)
    response = fit.posterior.design.response
    alone = len(fit.posterior.design.term_columns[effect.label]) == 1 and not effect.coefficient
    if alone and response.link == "identity":
        residuals = fit.resid.to_numpy()
        canvas.dots_about_curve(ax, x, effect.fitted + residuals, residuals)
    else:
        canvas.rug(ax, x)
    scale = special.effect_scale(fit.posterior.design)
    if effect.coefficient:
        ax.axhline(0, color=canvas.DATA, linewidth=0.8)
        scale += f" per unit of {effect.coefficient}"
    held = len(effect.columns) > len(grid.axes) or effect.curve_columns
    title = effect.label + (", others at typical values" if held else "")
    canvas.label(ax, canvas.axis_name(grid.axes[0]), scale, title)


def _probability_curves(fit: FittedModel, grid: grids.Grid, band: Floats, ax: Axes) -> None:
    design = fit.posterior.design
    response, x = design.response, _data_positions(fit, grid)
    handles = _curves(ax, grid, band, ordered=True)
    if fit.posterior.family.per_level:
        canvas.legend(ax, handles, response.levels, response.name)
        canvas.rug(ax, x)
        name = "probability"
        ax.set_ylim(bottom=0)
    else:
        canvas.rug(ax, x[response.values == 0])
        canvas.rug(ax, x[response.values == 1], top=True)
        name = f"P({response.name} = {canvas.level_name(response.levels[1])})"
        ax.set_ylim(0, 1)
    columns = {column for label in effect_labels(design) for column in design.term_columns[label]}
    others = len(columns) > 1 or design.encoder.ids
    title = "probability" + (", others at typical values" if others else "")
    canvas.label(ax, canvas.axis_name(grid.axes[0]), name, title)


def _mean_curve(fit: FittedModel, grid: grids.Grid, band: Floats, ax: Axes) -> None:
    """With the data, if no other column moves the mean."""
    design = fit.posterior.design
    response, x = design.response, _data_positions(fit, grid)
    alone = len(design.encoder.reads) == 1 and not design.encoder.ids
    _curves(ax, grid, band, ordered=True)
    if alone:
        observed = response.observed
        canvas.dots_about_curve(ax, x, observed, observed - fit.fittedvalues.to_numpy())
    else:
        canvas.rug(ax, x)
    name = response.family.mean_name
    title = name + ("" if alone else ", others at typical values")
    canvas.label(ax, canvas.axis_name(grid.axes[0]), f"{name} of {response.name}", title)


def _curves(ax: Axes, grid: grids.Grid, band: Floats, ordered: bool) -> list[Artist]:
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


def _surface(
    fit: FittedModel, grid: grids.Grid, heights: Floats, title: str, signed: bool, ax: Axes
) -> None:
    x, y = grid.axes
    reach = float(np.nanmax(np.abs(heights)))
    style: dict[str, Any] = (
        {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if signed else {"cmap": "YlGn"}
    )
    filled = ax.contourf(canvas.positions(x), canvas.positions(y), heights.T, levels=12, **style)
    # An inset stays beside its panel, however wide the legends of other panels in the column.
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(special.effect_scale(fit.posterior.design), parse_math=False)
    rows = (canvas.positions(fit.posterior.design.frame[axis.name]) for axis in grid.axes)
    # Ringed, to show on dark colours, and whole on the panel's edges.
    canvas.dots(ax, *rows, markeredgecolor="white", markeredgewidth=0.4, clip_on=False)
    canvas.format_dates(ax.xaxis, x)
    canvas.format_dates(ax.yaxis, y)
    canvas.label(ax, canvas.axis_name(x), canvas.axis_name(y), title)


def _data_positions(fit: FittedModel, grid: grids.Grid) -> Floats:
    """Where the training rows lie along the first axis, spread out within a level; NaN at gaps."""
    column = fit.posterior.design.frame[grid.axes[0].name]
    if not grid.discrete[0]:
        return canvas.positions(column)
    jitter = canvas.generator().uniform(-0.25, 0.25, len(column))
    return np.where(column.isna(), np.nan, grid.axes[0].get_indexer(pd.Index(column)) + jitter)
