"""Surfaces over two columns, drawn only near the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.ndimage import zoom
from scipy.spatial import KDTree

from gpreg._types import Floats, Mask
from gpreg.errors import DataError, NotAvailableError
from gpreg.plots import canvas
from gpreg.plots.predictions import Profile
from gpreg.results.arguments import check_alpha
from gpreg.results.terms import grids, roles

if TYPE_CHECKING:
    from gpreg.design import Design
    from gpreg.results.fitted import FittedModel

TOO_FAR = 0.07  # from the nearest row, as a share of the panel's side
PIXELS = 240  # along each side, so that the edge of the blank area is smooth
COLOURS = 12
LIKE_SPANS = 4  # columns whose ranges are within this factor are taken to share a unit
WIDE = 20  # the ratio of the greatest mean to the least, beyond which colours go by its log


def plot_map(
    fit: FittedModel,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    too_far: float = TOO_FAR,
    aspect: float | str = "equal",
    ax: canvas.Target = None,
) -> Figure:
    """The mean response with the data on the same colours, and the width of its interval."""
    check_alpha(alpha)
    if not too_far > 0:
        raise ValueError(f"too_far must be a positive share of the map's side, not {too_far!r}.")
    profile = Profile(fit, at)
    design, response = profile.design, profile.design.response
    grid = profile.resolved(grids.grid(design, _coordinates(profile, x, y)))
    band, name = profile.band(grid, alpha), profile.name
    observed = response.observed
    if response.family.per_level:  # the highest level stands for them all
        observed = 1.0 * (observed == len(response.levels) - 1)
        name = f"P({response.name} = {canvas.level_name(response.levels[-1])})"
    if response.link == "log":  # at the map's exposure, so that points and surface compare
        observed = observed * np.exp(design.encode(profile.row).offset - design.rows.offset)
    mean, _, lower, upper = np.moveaxis(band[:, :, -1], -1, 0)

    spans = [np.ptp(canvas.positions(axis)) for axis in grid.axes]
    shape = 1.0 if isinstance(aspect, str) and aspect == "auto" else spans[1] / spans[0]
    height = float(np.clip(3.4 * shape, 1.5, 5))
    size = (min(height / shape, 4.6) + 1.7, height + 0.9)
    count = 1 if fit.posterior.withholds_intervals else 2
    figure, axes = canvas.panels(count, ax, size=size, optional=True)
    surface = Surface(design, grid, too_far, aspect)
    logged = response.link == "log"
    filled = surface.fill(axes[0], mean, name, "viridis", logged=logged)
    surface.points(axes[0], observed, filled)
    surface.label(axes[0], "Fitted surface and observed values")
    for other in axes[1:]:
        width, text = (upper / lower, "upper limit / lower") if logged else (upper - lower, "width")
        surface.fill(other, width, text, "Purples", logged=logged)
        surface.points(other)
        surface.label(other, f"Width of the {100 - 100 * alpha:g}% interval")
    return figure


def _coordinates(profile: Profile, x: str | None, y: str | None) -> list[str]:
    """By default, those of the first GP term with two."""
    design = profile.design
    if x is None and y is None:
        inputs = (roles.of_term(design, gp.term).inputs for gp in design.gps if not gp.group)
        x, y = next((names for names in inputs if len(names) == 2), (None, None))
    if x is None or y is None:
        raise NotAvailableError(
            "plot('map') needs a term such as gp(east, north), or two columns as x= and y=."
        )
    for option, name in (("x", x), ("y", y)):
        profile.check_column(option, name)
        if x == y or grids.is_discrete(design, name):
            raise DataError(f"A map needs two different continuous columns, not {x!r} and {y!r}.")
    return [x, y]


class Surface:
    """Draws heights that are known on a grid. With no `aspect`, like ranges get equal axes."""

    def __init__(
        self,
        design: Design,
        grid: grids.Grid,
        too_far: float = TOO_FAR,
        aspect: float | str | None = None,
    ) -> None:
        self._grid = grid
        self._rows = np.column_stack([canvas.positions(design.frame[a.name]) for a in grid.axes])
        ends = np.array([canvas.positions(axis[[0, -1]]) for axis in grid.axes])
        self._sides = np.linspace(ends[:, 0], ends[:, 1], PIXELS, axis=1)
        spans = np.ptp(ends, axis=1)
        alike = spans.max() < LIKE_SPANS * spans.min()
        self._aspect: Any = aspect or ("equal" if alike else "auto")
        if self._aspect != "auto":  # distances are as they look on the page
            stretch = np.array([1, 1 if self._aspect == "equal" else self._aspect])
            spans = (spans * stretch).max() / stretch
        self._far = _far_from(self._rows / spans, self._sides / spans[:, None], too_far)

    @property
    def in_view(self) -> Mask:
        """The grid's points whose heights show: the corners of each cell that is not all blank."""
        shape, pixels = np.array(self._grid.shape), np.argwhere(~self._far)
        corners = np.zeros(shape, bool)
        cells = np.minimum(pixels * (shape - 1) // (PIXELS - 1), shape - 2)
        for step in np.ndindex(2, 2):
            corners[tuple((cells + step).T)] = True
        return corners

    def fill(
        self, ax: Axes, heights: Floats, name: str, colours: str | None, logged: bool = False
    ) -> ContourSet:
        """With no `colours`, they part at zero. `logged` allows a log scale for a wide range."""
        fine = np.ma.array(zoom(heights, PIXELS / np.array(heights.shape), order=1), mask=self._far)
        low, high = float(fine.min()), float(fine.max())
        levels: Any = MaxNLocator(COLOURS).tick_values(low, high)
        norm = Normalize(levels[0], levels[-1])
        if colours is None:
            norm = Normalize(-np.abs(levels).max(), np.abs(levels).max())
        elif logged and 0 < WIDE * low < high:
            decades = np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
            levels = np.outer(10**decades, [1, 2, 5] if decades.size < 8 else [1]).ravel()
            levels = levels[np.searchsorted(levels, low, "right") - 1 :]
            levels = levels[: np.searchsorted(levels, high) + 1]
            norm = LogNorm(levels[0], levels[-1])
        filled = ax.contourf(*self._sides, fine.T, levels, cmap=colours or "RdBu_r", norm=norm)
        # An inset stays beside its panel, however wide the legends of other panels in the column.
        bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), format="{x:g}")
        bar.ax.yaxis.set_minor_locator(NullLocator())
        if isinstance(norm, LogNorm):
            bar.set_ticks(list(levels))
        bar.set_label(name, parse_math=False)
        ax.set_aspect(self._aspect)
        return filled

    def points(self, ax: Axes, values: Floats | None = None, on: ContourSet | None = None) -> None:
        """The rows: plain, or with `values` in the colours of the surface `on` or in greys."""
        shown = canvas.shown(len(self._rows))
        area = float(np.clip(5000 / shown.size, 6, 26))
        # Ringed, to show on any colour, and whole on the panel's edges.
        style: dict[str, Any] = {"s": area, "edgecolors": canvas.DATA, "linewidths": 0.4}
        if values is None:
            style = {"s": area / 3, "color": canvas.DATA, "edgecolors": "white", "linewidths": 0.2}
        elif on is None:
            style |= {"c": np.sort(values[shown]).searchsorted(values[shown]), "cmap": "Greys"}
        else:
            within = np.clip(values[shown], on.norm.vmin, on.norm.vmax)
            style |= {"c": within, "cmap": on.cmap, "norm": on.norm}
            style |= {"edgecolors": "white"} if on.cmap.name == "viridis" else {}
        ax.scatter(*self._rows[shown].T, clip_on=False, **style)

    def label(self, ax: Axes, title: str) -> None:
        x, y = self._grid.axes
        canvas.format_dates(ax.xaxis, x)
        canvas.format_dates(ax.yaxis, y)
        canvas.label(ax, canvas.axis_name(x), canvas.axis_name(y), title)


def _far_from(rows: Floats, sides: Floats, too_far: float) -> Mask:
    """The pixels beyond `too_far` from every row, and beyond the rows' usual spacing."""
    places = np.unique(rows[np.isfinite(rows).all(axis=1)], axis=0)
    tree = KDTree(places)
    spacing = np.median(tree.query(places[canvas.shown(len(places))], 2)[0][:, 1])
    pixels = np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1)
    return np.asarray(tree.query(pixels)[0] > max(too_far, spacing))
