"""Inclusion probabilities along the columns, and the likeliest columns' coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpreg.plots import canvas
from gpreg.plots.path import plot_path
from gpreg.results.arguments import check_alpha
from gpreg.results.fitted import FittedModel
from gpreg.results.terms.inclusion import require_averaged
from gpreg.results.terms.relevance import is_sparse
from gpreg.terms.spike_slab.selection import MOST_SHOWN, SELECTED_ABOVE

MOST_NAMED = 25  # along the axis


def plot_selection(fit: FittedModel, **options: Any) -> Figure:
    return (plot_path if is_sparse(fit.posterior) else plot_inclusion)(fit, **options)


def plot_inclusion(fit: FittedModel, alpha: float = 0.05, ax: canvas.Target = None) -> Figure:
    check_alpha(alpha)
    averaged = require_averaged(fit.posterior, "plot('selection')")
    chances, spec = averaged.inclusion, averaged.prior.units.spec
    figure, (along, beside) = canvas.panels(2, ax, size=(5.5, 4.4))
    positions, axis = np.arange(chances.size, dtype=float), "position among the columns"
    if spec.coordinates and len(spec.coordinates[0]) == 1:
        positions, axis = np.ravel(spec.coordinates), "coordinate"
    elif chances.size <= MOST_NAMED:
        canvas.label_levels(along, averaged.prior.units.names)
        axis = ""
    colours = np.where(chances > SELECTED_ABOVE, canvas.CONTRAST, canvas.FIT)
    # Dots on hundreds of unlikely columns would hide their stems.
    least = np.clip(np.sort(chances)[-MOST_NAMED:][0], 0.02, SELECTED_ABOVE)
    seen = (chances >= least) | (chances.size <= MOST_NAMED)
    along.vlines(positions, 0, chances, colors=colours.tolist(), linewidth=0.8)
    along.scatter(positions[seen], chances[seen], s=12, c=colours[seen].tolist(), zorder=3)
    along.axhline(SELECTED_ABOVE, color=canvas.DATA, linewidth=0.6, linestyle="--")
    along.set_ylim(0, 1.03)
    canvas.label(along, axis, "inclusion probability", spec.label)

    columns, units = (each[:MOST_SHOWN] for each in averaged.leading())
    draws, rows = averaged.comparable(columns), np.arange(columns.size)
    lower, upper = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0)
    beside.hlines(rows, lower, upper, colors=colours[units].tolist())
    beside.scatter(draws.mean(axis=0), rows, s=16, c=colours[units].tolist(), zorder=3)
    beside.axvline(0, color=canvas.DATA, linewidth=0.6)
    names = [averaged.names[column][:24] for column in columns]
    beside.set_yticks(rows, names, parse_math=False, fontsize="small")
    beside.invert_yaxis()
    title = f"The likeliest: means and {100 * (1 - alpha):g}% intervals"
    canvas.label(beside, averaged.quantity, title=title)
    return figure
