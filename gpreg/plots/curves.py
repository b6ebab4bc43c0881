"""The subjects' data, beside their own curves or those of their latent classes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gpreg._types import Floats, Integers
from gpreg.errors import DataError, NotAvailableError, check_count
from gpreg.plots import canvas
from gpreg.plots.resolution import resolved
from gpreg.results.arguments import check_alpha, check_choice
from gpreg.results.fitted import FittedModel
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction, kept_terms
from gpreg.results.terms import grids, roles
from gpreg.results.terms.classes import require_classes
from gpreg.results.terms.subjects import SubjectIndex
from gpreg.results.withheld import without_intervals

POINTS = 50
MOST_LINES = 150


def plot_curves(
    fit: FittedModel,
    subjects: Any = None,
    count: int = 11,
    along: str | None = None,
    group: str | None = None,
    alpha: float = 0.05,
    ax: canvas.Target = None,
) -> Figure:
    check_alpha(alpha)
    check_count("count", count, 1)
    design = fit.posterior.design
    if design.response.family.unordered:
        raise NotAvailableError(
            "plot('curves') needs a response with an order. For one subject's probabilities, use "
            "plot('predictions', at={id: ...})."
        )
    everyone = SubjectIndex.of(design, "plot('curves')", group)
    shown = _chosen(everyone, subjects, count)
    codes = everyone.codes(design.rows)

    def subjects_on(axis: pd.Index) -> pd.DataFrame:
        return pd.concat([_on_axis(fit, design.frame[codes == code], axis) for code in shown])

    def etas(grid: grids.Grid) -> Floats:
        eta = fit.predict(subjects_on(grid.axes[0]), which="linear")
        return np.asarray(eta).reshape(shown.size, -1).T

    (axis,) = resolved(grids.grid(design, [_axis_column(everyone, along)], POINTS), etas).axes
    x = canvas.positions(axis)

    typical = grids.fill(fit.typical_row, {axis.name: axis})  # with no id, so its subject is unseen
    own = subjects_on(axis)
    grouped = roles.grouped_terms(design)
    both = pd.concat([typical, own[typical.columns]])
    population = _bands(fit, both, grouped, alpha).reshape(-1, x.size, 4)
    curves = _bands(fit, own, None, alpha).reshape(-1, x.size, 4)

    figure, axes = canvas.panels(shown.size + 1, ax, min(shown.size + 1, 4), (3.1, 2.6))
    lines = _lines(fit, axis, codes)
    _spaghetti(fit, axes[0], lines)
    _band(axes[0], x, _bands(fit, typical, None, alpha), canvas.FIT, line=False)
    _band(axes[0], x, population[0], canvas.CONTRAST)
    _label(fit, axes[0], axis, "population" + ", typical covariates" * (typical.shape[1] > 1))
    for panel, code, curve, mean in zip(axes[1:], shown, curves, population[1:], strict=True):
        panel.sharey(axes[0])
        panel.plot(x, mean[:, 0], color=canvas.CONTRAST, linestyle="--", linewidth=1.2)
        _band(panel, x, curve, canvas.FIT)
        canvas.dots(panel, *lines[code].T, markersize=4)
        _label(fit, panel, axis, f"{everyone.name} {canvas.level_name(everyone.levels[code])}")
    figure.legend(
        [Line2D([], [], color=colour) for colour in (canvas.CONTRAST, canvas.FIT)],
        ["population (subject terms at zero)", "subject (first panel: an unseen one's band)"],
        loc="outside lower center",
        ncols=2 if shown.size > 1 else 1,
        frameon=False,
    )
    if subjects is None:
        canvas.note_omitted(figure, shown.size, len(lines), "subjects")
    return figure


def plot_classes(
    fit: FittedModel, along: str | None = None, alpha: float = 0.05, ax: canvas.Target = None
) -> Figure:
    check_alpha(alpha)
    design, (classes, membership) = (
        fit.posterior.design,
        require_classes(fit.posterior, "plot('classes')"),
    )
    inputs = roles.of_term(design, classes.term).inputs
    check_choice("column for along=", along := along or inputs[0], inputs)
    grouped, levels = roles.grouped_terms(design), pd.Index(classes.levels, name=classes.column)

    def typical(grid: grids.Grid) -> pd.DataFrame:
        return grids.fill(fit.typical_row, grids.Grid((*grid.axes, levels), (False, True)).points())

    def etas(grid: grids.Grid) -> Floats:
        return np.asarray(fit.predict(typical(grid), "linear", grouped)).reshape(-1, levels.size)

    grid = resolved(grids.grid(design, [along]), etas)
    (axis,), count = grid.axes, min(levels.size, canvas.MOST_PANELS - 1)
    x, curves = canvas.positions(axis), _bands(fit, typical(grid), grouped, alpha)
    curves, lines = curves.reshape(x.size, -1, 4), _lines(fit, axis, classes.subjects(design.rows))
    figure, axes = canvas.panels(count + 1, ax, size=(3.8, 3.0))
    for c, (panel, colour) in enumerate(zip(axes[1:], canvas.colours(count, False), strict=True)):
        members = [lines[s] for s in np.flatnonzero(membership.likeliest == c)]
        panel.sharey(axes[0])
        if members:  # an empty class's curve is only its prior
            _spaghetti(fit, panel, members)
            for each in (axes[0], panel):
                _band(each, x, curves[:, c], colour)
        panel.sharex(axes[0])
        _label(fit, panel, axis, f"class {c + 1}: likeliest for {len(members):,} of {len(lines):,}")
    others = len(set(design.encoder.reads)) > 1
    _label(fit, axes[0], axis, "all classes" + ", typical covariates" * others)
    canvas.note_omitted(figure, count, levels.size, "classes")
    return figure


def _lines(fit: FittedModel, axis: pd.Index, codes: Integers) -> list[Floats]:
    """Each subject's positions and responses, in order."""
    design = fit.posterior.design
    at = canvas.positions(design.frame[axis.name])
    points = np.column_stack([at, design.response.observed])[np.lexsort((at, codes))]
    return np.split(points, np.bincount(codes).cumsum()[:-1])


def _spaghetti(fit: FittedModel, ax: Axes, lines: list[Floats]) -> None:
    if levels := fit.posterior.design.response.levels:
        at, y = np.concatenate(lines).T
        jitter = canvas.generator().uniform(-0.06, 0.06, y.size) * (len(levels) - 1)
        canvas.dots(ax, at, y + jitter, markersize=2)
    else:
        some = [lines[k] for k in mix.evenly(len(lines), MOST_LINES)]
        ax.add_collection(LineCollection(some, colors=canvas.DATA, alpha=0.25, linewidths=0.5))


def _chosen(everyone: SubjectIndex, subjects: Any, count: int) -> Integers:
    if subjects is None:
        return mix.evenly(len(everyone.levels), count)
    several = isinstance(subjects, Iterable) and not isinstance(subjects, str)
    codes = everyone.find(subjects if several else [subjects])
    if not codes.size:
        raise DataError("subjects= names no subject.")
    return codes


def _axis_column(everyone: SubjectIndex, along: str | None) -> str:
    """By default a number that varies within subjects, and that the most terms read."""
    design = everyone.design
    terms = [everyone.gp.term, *design.term_columns]
    read = [name for term in terms for name in roles.of_term(design, term).inputs]
    names = [name for name in dict.fromkeys(read) if design.frame[name].dtype.kind in "fmM"]
    within = design.frame[names].groupby(everyone.codes(design.rows)).nunique().max()
    names = [name for name in names if within[name] > 1]
    if not names:
        raise NotAvailableError(
            f"plot('curves') needs a numeric column that varies within {everyone.name}. "
            "plot('effects') shows random effects."
        )
    if along is not None:
        check_choice("column for along=", along, names)
    return along or max(names, key=read.count)


def _on_axis(fit: FittedModel, rows: pd.DataFrame, axis: pd.Index) -> pd.DataFrame:
    """A subject's columns along the axis: its numbers interpolated, and the rest carried on."""
    rows = rows.reset_index(drop=True).sort_values(axis.name).ffill().bfill()
    rows = rows.fillna(fit.typical_row.iloc[0].to_dict())
    at, x = canvas.positions(rows[axis.name]), canvas.positions(axis)
    frame = rows.iloc[np.maximum(np.searchsorted(at, x, "right") - 1, 0)].reset_index(drop=True)
    for name in fit.typical_row.columns:
        if rows[name].dtype.kind == "f" and not grids.is_discrete(fit.posterior.design, name):
            frame[name] = np.interp(x, at, rows[name])
    return frame.assign(**{str(axis.name): axis})


def _bands(
    fit: FittedModel, frame: pd.DataFrame, exclude: list[str] | None, alpha: float
) -> Floats:
    """Of the mean response, or of an ordinal one's level: (rows, 4)."""
    posterior, design = fit.posterior, fit.posterior.design
    mean = posterior.family.mean
    terms = kept_terms(posterior, exclude)
    prediction = Prediction(posterior, design.encode(frame), frame.index, terms=terms)
    band = prediction.map(lambda part, at: prediction.band(part, at, mean, alpha).T, 4)
    return without_intervals(posterior, band)


def _band(ax: Axes, x: Floats, band: Floats, colour: str, line: bool = True) -> None:
    ax.fill_between(x, band[:, 2], band[:, 3], color=colour, alpha=0.25, linewidth=0)
    if line:
        ax.plot(x, band[:, 0], color=colour, linewidth=1.8)


def _label(fit: FittedModel, ax: Axes, axis: pd.Index, title: str) -> None:
    response = fit.posterior.design.response
    name = f"{response.family.mean_name} of {response.name}" if response.extras else response.name
    if fit.posterior.family.per_level:
        names = [canvas.level_name(level) for level in response.levels]
        ax.set_yticks(range(len(names)), names, parse_math=False)
        name = f"{name} (mean level)"
    elif response.levels:
        name = f"P({name} = {canvas.level_name(response.levels[1])})"
    canvas.format_dates(ax.xaxis, axis)
    canvas.label(ax, canvas.axis_name(axis), name, title)
