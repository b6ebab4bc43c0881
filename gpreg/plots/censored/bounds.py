"""Panels that set a fit beside values which are known only within bounds."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from gpreg._types import Floats
from gpreg.families import Response
from gpreg.plots import canvas

POINTS = 200


def bounds_against_fit(ax: Axes, response: Response, fitted: Floats) -> None:
    """A bound at one end points to where its value lies. Two are shown by their middle."""
    lower, upper = response.family.bounds(response)
    closed = np.isfinite(lower) & np.isfinite(upper)
    canvas.dots(ax, fitted[closed], response.values[closed])
    for marker, end in (("v", lower), ("^", upper)):
        rows = np.flatnonzero(np.isinf(end))[:: len(fitted) // canvas.MOST_POINTS + 1]
        style = {"color": canvas.CONTRAST, "markersize": 3, "alpha": 0.5, "markeredgewidth": 0}
        ax.plot(fitted[rows], response.values[rows], marker, **style)  # type: ignore[arg-type]
    ax.axline((fitted[0], fitted[0]), slope=1, color=canvas.FIT)
    canvas.label(ax, "fitted value", response.name, "Values and bounds against fitted")


def distribution_within_bounds(ax: Axes, response: Response, replicates: Floats) -> None:
    """The data's distribution function lies between those of its upper and lower bounds."""
    low, high = np.quantile(response.values, [0.005, 0.995])
    y = np.linspace(1.1 * low - 0.1 * high, 1.1 * high - 0.1 * low, POINTS)

    def shares(values: Floats) -> Floats:
        return np.searchsorted(np.sort(values), y, "right") / values.size

    most, least = map(shares, response.family.bounds(response))
    curves = np.transpose([shares(each) for each in replicates])
    drawn = ax.plot(y, curves, color=canvas.FIT, alpha=0.25, linewidth=0.8)
    seen = ax.fill_between(y, least, most, facecolor="0.85", edgecolor="black", zorder=0)
    canvas.legend(ax, [seen, drawn[0]], ["what the bounds allow", "replicated"])
    canvas.label(ax, response.name, "share at or below", "Posterior predictive check")
