"""Each term's effect and, under a link, the probabilities or the mean along each column."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpreg._types import Floats
from gpreg.errors import NotAvailableError
from gpreg.plots import bands, canvas
from gpreg.plots import terms as special
from gpreg.plots.censored.survival import over_follow_up
from gpreg.plots.inclusion import plot_inclusion
from gpreg.plots.maps import Surface
from gpreg.plots.predictions import Profile, response_curves
from gpreg.plots.resolution import ROUGH_DRAWS, resolved
from gpreg.results.arguments import check_alpha
from gpreg.results.predictions.prediction import in_copies
from gpreg.results.terms import grids
from gpreg.results.terms.curve import TermCurve
from gpreg.results.terms.effects import Effect, effect_labels
from gpreg.results.terms.follow_up import find_follow_up, follow_up_labels
from gpreg.results.terms.inclusion import has_inclusion
from gpreg.results.terms.selected_effects import effect_of
from gpreg.results.terms.subjects import random_effects

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Posterior
    from gpreg.results.fitted import FittedModel

Panel: TypeAlias = Callable[[Axes], None]
SURFACE_DRAWS = 500  # more would change no colour, and each is costly where there are no data


def plot_effects(
    fit: FittedModel,
    terms: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    ax: canvas.Target = None,
) -> Figure:
    check_alpha(alpha)
    design = fit.posterior.design
    chosen = [terms] if isinstance(terms, str) else terms
    labels = [*effect_labels(design), *follow_up_labels(fit.posterior)]
    if chosen is not None:
        labels = [
            find_follow_up(fit.posterior, each) or each
            for t in chosen
            for each in in_copies(design, t, labels)
        ]
    if not labels and has_inclusion(fit.posterior):
        return plot_inclusion(fit, alpha, ax)
    if not labels:
        raise NotAvailableError("There is no term to plot. Try plot('ppc') or plot('trace').")
    drawings = list(islice(_panels(fit, labels, alpha), canvas.MOST_PANELS + 1))
    figure, axes = canvas.panels(min(len(drawings), canvas.MOST_PANELS), ax, optional=True)
    for draw, panel in zip(drawings, axes, strict=False):
        draw(panel)
    if ax is None and len(drawings) > len(axes):
        figure.suptitle(f"The first {len(axes)} panels")
    return figure


def _panels(fit: FittedModel, labels: Sequence[str], alpha: float) -> Iterator[Panel]:
    design = fit.posterior.design
    of_time = [label for label in labels if label in follow_up_labels(fit.posterior)]
    of_eta = [label for label in labels if label not in of_time]
    effects = [effect_of(fit.posterior, fit.estimates, label, fit.typical_row) for label in of_eta]
    for effect in effects:
        yield from (_grouped_panels if effect.subjects else _term_panels)(fit, effect, alpha)
    yield from (partial(over_follow_up, fit, label, alpha) for label in of_time)
    if design.response.link != "identity" and not design.response.family.timed:
        names = dict.fromkeys(
            name
            for effect in effects
            for name in design.term_columns[effect.label]
            if not effect.subjects and name not in effect.held
        )
        yield from _response_panels(Profile(fit), list(names)[: canvas.MOST_PANELS], alpha)


def _response_panels(profile: Profile, names: Sequence[str], alpha: float) -> Iterator[Panel]:
    shown = [profile.resolved(grids.grid(profile.design, [name])) for name in names]
    for grid, band in zip(shown, profile.bands(shown, alpha), strict=True):
        yield partial(response_curves, profile, grid, band)


def _under(posterior: Posterior, fit: FittedModel, effect: Effect) -> Effect:
    return Effect(posterior, fit.estimates, effect.label, fit.typical_row)


def _mean_effect(effect: Effect, grid: grids.Grid) -> Floats:
    return effect.uncentred(grids.fill(effect.template, grid.points()))


def _grouped_panels(fit: FittedModel, effect: Effect, alpha: float) -> Iterator[Panel]:
    design = fit.posterior.design
    assert effect.subjects
    if effect.gps[0].has_curve:
        yield from (partial(special.deviations, design, effect, name) for name in effect.inputs)
        yield from _covariate_panels(fit, effect)
        return
    for gp in effect.gps:
        for _, table in random_effects(fit.posterior, gp, alpha).groupby("effect", sort=False):
            yield partial(special.caterpillar, design, effect, table)


def _covariate_panels(fit: FittedModel, effect: Effect) -> Iterator[Panel]:
    design = fit.posterior.design
    for curve in special.curves_of(design, effect):
        yield partial(special.covariate_curves, design, effect, curve)


def _term_panels(fit: FittedModel, effect: Effect, alpha: float) -> Iterator[Panel]:
    if effect.gps and effect.gps[0].is_surface:
        band = effect.curve(None).band(alpha)
        yield from (partial(special.surface, fit.posterior.design, effect, band, k) for k in (0, 1))
        return
    if effect.gps and effect.gps[0].has_own_axis:
        yield partial(_coefficient_function, fit, effect, alpha)
        return
    yield from _covariate_panels(fit, effect)
    if not effect.inputs:
        return
    shown, cycle = effect.grids[: canvas.MOST_PANELS + 1], bands.Cycle.of(fit, effect)
    if cycle and not shown[0].discrete[0]:
        shown = [replace(shown[0], axes=(cycle.axis, *shown[0].axes[1:]))]
    else:
        cycle = None
    rough = _under(fit.posterior.sketched(ROUGH_DRAWS), fit, effect)
    shown = [resolved(grid, partial(_mean_effect, rough)) for grid in shown]
    if shown[0].discrete == (False, False):
        yield from _surface_panels(fit, effect, shown[0])
        return
    frame = pd.concat([grids.fill(effect.template, each.points()) for each in shown])
    table = TermCurve(fit.posterior, frame, effect.parts(frame)).band(alpha)
    for grid, band in zip(shown, grids.split(shown, table), strict=True):
        yield partial(_effect_curves, fit, effect, grid, band, cycle)


def _surface_panels(fit: FittedModel, effect: Effect, grid: grids.Grid) -> Iterator[Panel]:
    """The points that are left blank are not computed. They are the costliest."""
    surface = Surface(fit.posterior.design, grid)
    in_view, heights = surface.in_view, np.zeros((*grid.shape, 2))
    frame = grids.fill(effect.template, grid.points())[in_view.ravel()]
    parts = _under(fit.posterior.thinned(SURFACE_DRAWS), fit, effect).parts(frame)
    heights[in_view] = TermCurve(fit.posterior, frame, parts).moments()
    yield partial(_effect_surface, fit, effect, surface, heights[..., 0])
    if not fit.posterior.withholds_intervals:
        yield partial(_uncertainty, effect, surface, heights[..., 1])


def _coefficient_function(fit: FittedModel, effect: Effect, alpha: float, ax: Axes) -> None:
    design, beta = fit.posterior.design, effect.curve(None)
    grid = grids.Grid((pd.Index(beta.points["s"]),), (False,))
    bands.curves(ax, grid, beta.band(alpha)[:, None], ordered=False)
    canvas.zero_line(ax)
    (curve,) = special.curves_of(design, effect)
    scale = f"β: {special.effect_scale(design, effect.label)} per unit of area under the curve"
    canvas.label(ax, curve.axis, scale, effect.label)


def _effect_curves(
    fit: FittedModel,
    effect: Effect,
    grid: grids.Grid,
    band: Floats,
    cycle: bands.Cycle | None,
    ax: Axes,
) -> None:
    design, name = fit.posterior.design, canvas.axis_name(grid.axes[0])
    handles = bands.curves(ax, grid, band.reshape(len(band), -1, 4), ordered=False)
    if len(grid.axes) == 2:
        canvas.legend(ax, handles, grid.axes[1], grid.axes[1].name)
    x = bands.data_positions(fit, grid)
    if cycle:
        x, name = cycle.fold(x), f"{name} (one cycle)"
        cycle.format(ax)
    alone = len(design.term_columns[effect.label]) == 1 and not effect.coefficient
    if alone and _is_additive(fit, effect):
        residuals = fit.resid.to_numpy()
        canvas.dots_about_curve(ax, x, effect.fitted + residuals, residuals)
    else:
        canvas.rug(ax, x)
    canvas.zero_line(ax)
    held = len(effect.columns) > len(grid.axes) or effect.curve_columns
    title = f"{effect.label} along {grid.axes[0].name}" if held else effect.label
    canvas.label(ax, name, _scale(fit, effect), title)


def _effect_surface(
    fit: FittedModel, effect: Effect, surface: Surface, heights: Floats, ax: Axes
) -> None:
    """The points show partial residuals if those are on its scale, and else the response."""
    response, title = fit.posterior.design.response, effect.label
    filled = surface.fill(ax, heights, _scale(fit, effect), None)
    if effect.is_slice:
        surface.points(ax)
    elif _is_additive(fit, effect) and not effect.coefficient:
        surface.points(ax, effect.fitted + fit.resid.to_numpy(), filled)
    else:
        surface.points(ax, response.observed)
        title += f"; darker points have higher {response.name}"
    surface.label(ax, title)


def _is_additive(fit: FittedModel, effect: Effect) -> bool:
    """Whether the term adds to the response itself, so that it has partial residuals."""
    design = fit.posterior.design
    observed = design.response.link == "identity" and not design.response.family.censored
    return observed and not design.submodel_of(effect.label)


def _uncertainty(effect: Effect, surface: Surface, sd: Floats, ax: Axes) -> None:
    surface.fill(ax, sd, "sd", "Purples")
    surface.points(ax)
    surface.label(ax, f"Uncertainty of {effect.label}")


def _scale(fit: FittedModel, effect: Effect) -> str:
    per = f" per unit of {effect.coefficient}" if effect.coefficient else ""
    return special.effect_scale(fit.posterior.design, effect.label) + per
