"""How many points a curve or a surface needs, so that joining them does not change its shape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.interpolate import interpn

from gpreg._types import Floats
from gpreg.plots import canvas
from gpreg.results.terms.grids import Grid

TOLERANCE = 0.02  # of the widest range of any one curve or surface
ROUGH_DRAWS = 64  # whose mean shows how fine a curve is
MOST_POINTS = {1: 800, 2: 50}  # along a curve, which is about two to a pixel, and a surface's side


def resolved(grid: Grid, heights: Callable[[Grid], Floats]) -> Grid:
    """The grid, with its points doubled until they predict the heights between them.

    `heights` gives one or more values for each of a grid's points, in their order.
    """
    sides = grid.discrete.count(False)
    if not sides:
        return grid

    def at(each: Grid) -> Floats:
        return heights(each).reshape(*each.shape[:sides], -1)

    # Evenly spaced probes could keep step with a periodic curve.
    probes = canvas.generator().random(len(grid.axes[0]) // 2)
    truth, between = at(_with_points(grid, probes)), np.meshgrid(*[probes] * sides, indexing="ij")
    while 2 * (count := len(grid.axes[0])) <= MOST_POINTS[sides]:
        joined = interpn([np.linspace(0, 1, count)] * sides, at(grid), tuple(between))
        span = np.ptp(truth, axis=tuple(range(sides))).max()
        if not np.abs(joined - truth).max() > TOLERANCE * span:
            break
        grid = _with_points(grid, np.linspace(0, 1, 2 * count))
    return grid


def _with_points(grid: Grid, shares: Floats) -> Grid:
    """With each continuous axis at these shares of its range."""

    def along(axis: pd.Index) -> pd.Index:
        points = axis[0] + pd.Index((axis[-1] - axis[0]) * shares)
        return points.where(points < axis[-1], axis[-1]).rename(axis.name)  # despite rounding

    pairs = zip(grid.axes, grid.discrete, strict=True)
    return replace(grid, axes=tuple(axis if discrete else along(axis) for axis, discrete in pairs))
