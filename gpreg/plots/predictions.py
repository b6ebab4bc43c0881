"""The mean response along one column, with the other columns held."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpreg._types import Floats, Integers
from gpreg.design import Rows
from gpreg.errors import DataError, NotAvailableError
from gpreg.plots import bands, canvas
from gpreg.plots.resolution import ROUGH_DRAWS, resolved
from gpreg.results.arguments import check_alpha, check_choice
from gpreg.results.checks.observations import covariates
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction, kept_terms
from gpreg.results.predictions.quantities import parameter_names
from gpreg.results.terms import grids
from gpreg.results.withheld import without_intervals

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Mixture, Posterior
    from gpreg.results.fitted import FittedModel

BAND_POINTS = 1000  # of the posterior; more would not move a band visibly
MOST_CURVES = 12
FEW_VALUES = 5  # of a numeric `by`; with more, these quantiles stand for it
BY_QUANTILES = (0.1, 0.5, 0.9)


class Profile:
    """Predictions for a typical row, with the values in `at`, as some of its columns vary.

    A grouped term is at zero unless its ids are among those columns.
    """

    def __init__(
        self, fit: FittedModel, at: Mapping[str, Any] | None = None, which: str = "mean"
    ) -> None:
        check_choice("which", which, ["mean", *parameter_names(fit.posterior)])
        self.which = which
        self.fit, self.design, self.at = fit, fit.posterior.design, dict(at or {})
        for name, value in self.at.items():
            self.check_column("at", name)
            if np.ndim(value):
                raise DataError(f"at= takes one value for each column, but {name!r} has several.")
        self.row = fit.typical_row.assign(**self.at)

    def check_column(self, option: str, name: str) -> None:
        encoder = self.design.encoder
        check_choice(f"column for {option}=", name, dict.fromkeys([*encoder.reads, *encoder.ids]))

    def _at_zero(self, grid: grids.Grid) -> tuple[str, ...]:
        given = {*self.at, *(axis.name for axis in grid.axes)}
        return tuple(gp.term for gp in self.design.gps if gp.group and {*gp.group.columns} - given)

    def _prediction(self, alike: Sequence[grids.Grid], posterior: Posterior) -> Prediction:
        """At the points of grids that have the same terms at zero."""
        frames = (grids.fill(self.row, grid.points()) for grid in alike)
        rows = Rows.stack(list(map(self.design.encode, frames)))
        terms = kept_terms(posterior, self._at_zero(alike[0]) or None)
        return Prediction(posterior, rows, pd.RangeIndex(len(rows)), terms=terms)

    def resolved(self, grid: grids.Grid) -> grids.Grid:
        rough = self.fit.posterior.sketched(ROUGH_DRAWS)
        return resolved(grid, lambda each: self._prediction([each], rough).linear)

    def band(self, grid: grids.Grid, alpha: float) -> Floats:
        """The mean, sd and limits of each level or of the mean: (*grid.shape, levels or 1, 4)."""
        return self.bands([grid], alpha)[0]

    def bands(self, several: Sequence[grids.Grid], alpha: float) -> list[Floats]:
        """Predicted together, since each prediction may cost every draw a factorisation."""
        out: list[Floats] = []
        posterior = self.fit.posterior.thinned(BAND_POINTS)
        for _, group in groupby(several, self._at_zero):
            alike = list(group)
            out += grids.split(alike, self._band(self._prediction(alike, posterior), alpha))
        return out

    def _band(self, prediction: Prediction, alpha: float) -> Floats:
        family = self.fit.posterior.family
        if self.which != "mean":
            return prediction.summary_frame(alpha, self.which).to_numpy()[:, None]

        def band(mixture: Mixture, rows: Integers) -> Floats:
            few = mix.thin(mixture, BAND_POINTS)
            table = prediction.band(few, rows, family.expected, alpha, BAND_POINTS)
            return np.moveaxis(table, 0, -1)

        count = len(self.design.response.levels) if family.per_level else 1
        table = prediction.map(band, 4 * count).reshape(-1, count, 4)
        return without_intervals(self.fit.posterior, table, axis=-1)

    def holds_others(self, grid: grids.Grid) -> bool:
        """Whether any column but the grid's moves the mean."""
        encoder = self.design.encoder
        return bool({*encoder.reads, *encoder.ids} - {axis.name for axis in grid.axes})

    @property
    def name(self) -> str:
        """Of what is predicted."""
        response = self.design.response
        if self.which != "mean":
            return self.which
        if response.family.per_level:
            return "probability"
        if response.levels:
            return f"P({response.name} = {canvas.level_name(response.levels[1])})"
        return f"{response.family.mean_name} of {response.name}"


def plot_predictions(
    fit: FittedModel,
    x: str | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    ax: canvas.Target = None,
    which: str = "mean",
) -> Figure:
    check_alpha(alpha)
    profile = Profile(fit, at, which)
    x = x or next((name for name in covariates(profile.design) if name != by), None)
    if x is None:
        raise NotAvailableError("plot('predictions') needs a column to draw along, as x=.")
    profile.check_column("x", x)
    grid = grids.grid(profile.design, [x])
    if by is not None:
        profile.check_column("by", by)
        if by == x:
            raise DataError(f"x= and by= both name {x!r}.")
        grid = grids.Grid((*grid.axes, _values_of(profile, by)), (*grid.discrete, True))
    grid = profile.resolved(grid)
    band = profile.band(grid, alpha)
    if by is None or band.shape[2] == 1:
        figure, (only,) = canvas.panels(1, ax)
        response_curves(profile, grid, band, only)
        return figure
    # The colours tell the response's levels apart, so each value of `by` has a panel.
    figure, axes = canvas.panels(grid.shape[1], ax)
    for place, (value, panel) in enumerate(zip(grid.axes[1], axes, strict=True)):
        along = grids.Grid(grid.axes[:1], grid.discrete[:1])
        response_curves(profile, along, band[:, place], panel, f"{by} = {canvas.level_name(value)}")
        panel.set_ylim(0, 1.05 * np.nanmax(band[..., [0, 3]]))
        if panel is not axes[-1] and (legend := panel.get_legend()):
            legend.remove()
    return figure


def _values_of(profile: Profile, by: str) -> pd.Index:
    column = profile.design.frame[by].dropna().sort_values()
    if not grids.is_discrete(profile.design, by) and column.nunique() > FEW_VALUES:
        column = column.iloc[(np.array(BY_QUANTILES) * (len(column) - 1)).round().astype(int)]
        if column.dtype.kind == "f":  # to about a hundredth of their range
            column = column.round(int(2 - np.floor(np.log10(np.ptp(column) or 1))))
    values = pd.Index(column.drop_duplicates(), name=by)
    if len(values) > MOST_CURVES:
        raise DataError(
            f"{by!r} has {len(values)} levels, and at most {MOST_CURVES} curves can be told apart. "
            f"Draw one with at={{{by!r}: ...}}, or subjects with plot('curves')."
        )
    return values


def response_curves(
    profile: Profile, grid: grids.Grid, band: Floats, ax: Axes, title: str = ""
) -> None:
    """With the data if no other column moves the mean, and otherwise with a rug."""
    fit, response, split = profile.fit, profile.design.response, len(grid.axes) == 2
    ordered = not (split and grids.is_factor(profile.design, grid.axes[1].name))
    ordered &= not response.family.unordered
    handles = bands.curves(ax, grid, band.reshape(len(band), -1, 4), ordered)
    x, held = bands.data_positions(fit, grid), profile.holds_others(grid)
    if split:
        canvas.legend(ax, handles, grid.axes[1], grid.axes[1].name)
    if profile.which != "mean":
        canvas.rug(ax, x)
    elif response.family.per_level:
        canvas.legend(ax, handles, response.levels, response.name)
        canvas.rug(ax, x)
        ax.set_ylim(bottom=0)
    elif response.levels:
        canvas.rug(ax, x[response.values == 0])
        canvas.rug(ax, x[response.values == 1], top=True)
        ax.margins(y=0.08)
    elif held or (split and ordered) or response.family.censored:
        canvas.rug(ax, x)
    elif split:
        codes = grid.axes[1].get_indexer(pd.Index(profile.design.frame[grid.axes[1].name]))
        for code, colour in enumerate(canvas.colours(len(handles), ordered)):
            canvas.dots(ax, x[codes == code], response.observed[codes == code], color=colour)
    else:
        residuals = response.observed - fit.fittedvalues.to_numpy()
        canvas.dots_about_curve(ax, x, response.observed, residuals)
    kind = "probability" if response.levels else response.family.mean_name
    kind = kind if profile.which == "mean" else profile.which
    title = title or f"{kind.capitalize()} by {' and '.join(str(a.name) for a in grid.axes)}"
    canvas.label(ax, canvas.axis_name(grid.axes[0]), profile.name, title)
