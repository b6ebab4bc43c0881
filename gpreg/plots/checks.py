"""Plots that check a fit against its data: residuals, calibration and replicated data."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from gpreg._types import Floats, Integers, Seed
from gpreg.families import Response
from gpreg.plots import canvas
from gpreg.plots.censored import bounds, survival
from gpreg.posterior.posterior import Mixture
from gpreg.results.arguments import check_choice
from gpreg.results.checks.autocorrelation import (
    FEWEST_PAIRS,
    autocorrelation,
    orderings,
    standard_residuals,
)
from gpreg.results.checks.observations import covariates, normal_score, sample_rows
from gpreg.results.comparing.criteria import level_limits
from gpreg.results.fitted import FittedModel
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction
from gpreg.results.terms import grids

REPLICATES = 200
REPLICATES_OUTLINED = 40
CALIBRATION_BINS = 10
ROOTOGRAM_BARS = 40
MOST_LAGS = 20
MOST_BOXES, BOX_BINS = 25, 6
RESIDUAL_POINTS = 100  # of the posterior, over which a row's distribution function is averaged


def plot_diagnostics(
    fit: FittedModel, seed: Seed = 0, by: str | None = None, ax: canvas.Target = None
) -> Figure:
    """Residuals that are standard normal if the model is right, and the data against the fit."""
    family, response, rng = (
        fit.posterior.family,
        fit.posterior.design.response,
        canvas.generator(seed),
    )
    (residuals, name), eta = _normal_residuals(fit, rng), fit.training.linear
    figure, (scatter, quantiles, order, agreement, lags, groups) = canvas.panels(6, ax)

    canvas.dots(scatter, eta, residuals)
    canvas.label(
        scatter,
        "fitted value" if response.link == "identity" else "linear predictor",
        name,
        "Residuals against the fit",
    )
    canvas.dots(order, np.arange(residuals.size), residuals)
    canvas.label(order, "row", name, "Residuals in the data's order")
    _correlogram(fit, lags)
    _boxes(_groups(fit, by), residuals, name, groups)
    for panel in (scatter, order, groups):
        panel.axhline(0, color=canvas.FIT)

    ranks = np.unique([0, *mix.evenly(residuals.size, canvas.MOST_POINTS - 2), residuals.size - 1])
    canvas.dots(quantiles, ndtri((ranks + 0.5) / residuals.size), np.sort(residuals)[ranks])
    quantiles.axline((0, 0), slope=1, color=canvas.FIT)
    canvas.label(quantiles, "normal quantile", name, "Normal Q-Q")

    if family.thresholded or family.categorical:
        _calibration(fit, agreement)
    elif family.discrete:
        _rootogram(agreement, *_replicates(fit, rng))
    elif family.timed:
        survival.within_groups(fit, pd.Series(eta, name="hazard"), 0.05, agreement)
    elif family.censored:
        bounds.bounds_against_fit(agreement, response, fit.predict().to_numpy())
    else:
        fitted = fit.predict().to_numpy()
        canvas.dots(agreement, fitted, response.values)
        agreement.axline((fitted[0], fitted[0]), slope=1, color=canvas.FIT)
        canvas.label(agreement, "fitted value", response.name, "Observed against fitted")
    return figure


def _normal_residuals(fit: FittedModel, rng: np.random.Generator) -> tuple[Floats, str]:
    posterior = fit.posterior
    response = posterior.design.response
    if posterior.family.conjugate:
        sigma = fit.estimates.values[posterior.problem.family_slot("sigma")]
        return fit.resid.to_numpy() * np.sqrt(response.weights) / sigma, "standardised residual"

    def limits(mixture: Mixture, rows: Integers) -> Floats:
        points = mix.equal_points(mix.thin(mixture, RESIDUAL_POINTS), RESIDUAL_POINTS)
        return np.mean(posterior.family.cdf(response.take(rows), *points), axis=1).T

    # Dunn and Smyth (1996): a uniform point in the step that the distribution function takes at y.
    if posterior.family.categorical:
        below, through = level_limits(fit.training.probabilities, response.values)
    else:
        below, through = fit.training.map(limits, 2).T
    uniform = below + rng.random(below.size) * (through - below)
    name = "randomised " * bool(np.any(through > below)) + "quantile residual"
    return normal_score(uniform), name


def _correlogram(fit: FittedModel, ax: Axes) -> None:
    """In the order in which neighbours are most alike, over the 95% band of independent ones."""
    residuals, found = standard_residuals(fit), autocorrelation(fit)
    if found is None:
        ax.set_axis_off()
        return
    ordering = next(each for each in orderings(fit.posterior.design) if each.name == found.where)
    pairs = (ordering.products(residuals, lag) for lag in range(1, MOST_LAGS + 1))
    # Each lag's own sd allows for residuals of unequal spread, such as a binary response's.
    table = [(x.mean(), np.linalg.norm(x) / x.size) for x in pairs if x.size >= FEWEST_PAIRS]
    (correlations, sds), lags = np.transpose(table), np.arange(len(table)) + 1
    edges, reach = np.append(lags - 0.5, lags[-1] + 0.5), 1.96 * sds
    ax.stairs(reach, edges, baseline=-reach, fill=True, color=canvas.FIT, alpha=0.15)
    ax.use_sticky_edges = False
    ax.vlines(lags, 0, correlations, color=canvas.DATA, linewidth=2)
    canvas.zero_line(ax)
    ax.locator_params("x", integer=True)
    canvas.label(ax, "lag", "correlation of residuals", f"Autocorrelation {ordering.name}")


def _groups(fit: FittedModel, by: str | None) -> pd.Series:
    """A factor, or a number in bins. By default it is the first factor, or the first column."""
    design = fit.posterior.design
    names = covariates(design)
    if by is not None:
        check_choice("column for by=", by, design.columns)
    by = by or next((name for name in names if grids.is_discrete(design, name)), None)
    by = by or next(iter(names), None)
    column = design.frame[by] if by else pd.Series(np.arange(len(design.rows)), name="row")
    if by and grids.is_discrete(design, by):
        return column
    bins = pd.qcut(column.rank(method="min"), BOX_BINS, duplicates="drop")
    middles = column.groupby(bins.array, observed=True).transform("median")
    middles = middles.rename(f"{column.name} (binned)")
    if column.dtype.kind == "f":
        return middles.round(int(2 - np.floor(np.log10(column.max() - column.min()))))
    return middles.dt.date if column.dtype.kind == "M" else middles


def _boxes(groups: pd.Series, residuals: Floats, name: str, ax: Axes) -> None:
    codes, levels = pd.factorize(groups, sort=True)
    shown = mix.evenly(len(levels), MOST_BOXES)
    style = {"color": canvas.DATA}
    ax.boxplot(
        [residuals[codes == code] for code in shown],
        positions=np.arange(shown.size),
        widths=0.6,
        medianprops={"color": canvas.CONTRAST, "linewidth": 1.5},
        flierprops={"marker": ".", "markersize": 3, "markeredgecolor": canvas.DATA},
        boxprops=style,
        whiskerprops=style,
        showcaps=False,
    )
    canvas.label_levels(ax, levels[shown])
    some = f", {shown.size} of {len(levels):,}" if shown.size < len(levels) else ""
    canvas.label(ax, groups.name, name, f"Residuals by {groups.name}{some}")


def _calibration(fit: FittedModel, ax: Axes) -> None:
    """How often each event occurred, among rows grouped by the probability that it was given."""
    response = fit.posterior.design.response
    fitted = fit.predict().to_numpy().reshape(response.values.size, -1)
    observed = response.observed[:, None]
    if per_level := fit.posterior.family.per_level:
        observed = observed == np.arange(len(response.levels))
    cases = response.weights * response.sizes
    groups = min(int(np.clip(cases.sum() // 20, 2, CALIBRATION_BINS)), cases.size)
    handles = []
    for code, colour in enumerate(canvas.colours(fitted.shape[1], not response.family.unordered)):
        pairs = np.column_stack([fitted[:, code], observed[:, code]])
        bins = np.array_split(np.argsort(pairs[:, 0]), groups)
        means = np.array([np.average(pairs[rows], 0, cases[rows]) for rows in bins])
        handles += ax.plot(*means.T, "o-", color=colour, markersize=4, linewidth=1)
    ax.axline((0, 0), slope=1, color=canvas.DATA, linestyle=":")
    if response.levels:
        canvas.legend(ax, handles, response.levels[not per_level :], response.name)
    canvas.label(ax, "fitted probability", "observed share", "Calibration")


def _rootogram(ax: Axes, response: Response, replicates: Floats) -> None:
    """Bars of the observed frequencies hang from the expected ones (Kleiber and Zeileis 2016)."""
    edges = _count_edges(response.values, replicates, ROOTOGRAM_BARS)
    observed = np.sqrt(np.histogram(response.values, edges)[0])
    expected = np.sqrt(np.histogram(replicates, edges)[0] / len(replicates))
    middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    ax.use_sticky_edges = False  # before anything fixes the limits
    bars = ax.bar(middles, observed, 0.85 * width, expected - observed, color="0.75")
    curve = ax.plot(middles, expected, "o-", color=canvas.FIT, markersize=3, linewidth=1)
    ax.axhline(0, color=canvas.DATA, linewidth=0.8)
    ax.locator_params("x", integer=True)
    canvas.legend(ax, [bars[0], *curve], ["observed", "expected"])
    canvas.label(ax, response.name, "√frequency", "Hanging rootogram")


def _count_edges(observed: Floats, replicates: Floats, most: int) -> Floats:
    """Of bins that each hold equally many whole numbers, and leave out the far tails."""
    ends = np.quantile([observed, *replicates[:REPLICATES_OUTLINED]], [0.005, 0.995], axis=1)
    low = np.floor(min(ends[0, 0], np.median(ends[0])))
    high = np.ceil(max(ends[1, 0], np.median(ends[1]))) + 1
    width = np.ceil((high - low) / most)
    return low - 0.5 + width * np.arange(np.ceil((high - low) / width) + 1)


def plot_ppc(fit: FittedModel, seed: Seed = 0, ax: canvas.Target = None) -> Figure:
    """The response's distribution beside those of data sets drawn from the fit."""
    family = fit.posterior.family
    response, replicates = _replicates(fit, canvas.generator(seed))
    figure, (panel,) = canvas.panels(1, ax, size=(5.2, 3.4))
    if family.categorical:
        _level_shares(panel, response.values, replicates, len(response.levels))
        canvas.label_levels(panel, response.levels)
        canvas.label(panel, response.name, "share of rows", "Posterior predictive check")
        return figure
    observed, outlined = response.values, replicates[:REPLICATES_OUTLINED]
    if family.censored:
        draw = survival.beside_replicates if family.timed else bounds.distribution_within_bounds
        draw(panel, response, outlined)
        return figure
    bins = int(np.clip(np.sqrt(observed.size), 6, 40))
    if family.discrete:
        edges = _count_edges(observed, outlined, 2 * bins)
        panel.locator_params("x", integer=True)
    else:
        tail = 0.001 if family.conjugate else 0.01  # heavier tails would squeeze the rest
        ends = [np.quantile(y, [tail, 1 - tail]) for y in (observed, outlined)]
        edges = np.linspace(np.min(ends), np.max(ends), bins + 1)
    _histograms(panel, observed, outlined, edges)
    canvas.label(panel, response.name, "density", "Posterior predictive check")
    return figure


def _replicates(fit: FittedModel, rng: np.random.Generator) -> tuple[Response, Floats]:
    """Observations, and data sets drawn from the fit at their rows."""
    posterior, design = fit.posterior, fit.posterior.design
    rows = sample_rows(design.response, canvas.MOST_POINTS, rng)  # joint draws can cost n³
    response = design.response.take(rows)

    sample = partial(posterior.family.sample, response, rng=rng)
    prediction = Prediction(posterior, design.rows.take(rows), design.index[rows])
    return response, prediction.draw(rng, REPLICATES, sample)


def _level_shares(ax: Axes, observed: Floats, replicates: Floats, count: int) -> None:
    codes = np.arange(count)
    bars = ax.bar(codes, (observed[:, None] == codes).mean(axis=0), color="0.8")
    shares = (replicates[:, :, None] == codes).mean(axis=1)
    lower, middle, upper = np.quantile(shares, [0.025, 0.5, 0.975], axis=0)
    ax.vlines(codes, lower, upper, color=canvas.FIT, linewidth=2)
    points = ax.plot(codes, middle, "o", color=canvas.FIT)
    canvas.legend(ax, [bars[0], *points], ["observed", "replicated,\n95% interval"])


def _histograms(ax: Axes, observed: Floats, replicates: Floats, edges: Floats) -> None:
    middles, area = (edges[1:] + edges[:-1]) / 2, observed.size * (edges[1] - edges[0])
    heights = np.array([np.histogram(y, edges)[0] / area for y in [observed, *replicates]])
    drawn = ax.plot(middles, heights[1:].T, color=canvas.FIT, alpha=0.25, linewidth=0.8)
    seen = ax.plot(middles, heights[0], color="black", linewidth=2)
    ax.set_ylim(bottom=0)
    canvas.legend(ax, [*seen, drawn[0]], ["observed", "replicated"])
