"""Plots that check a fit against its data: residuals, calibration and replicated data."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from gpreg._types import Floats, Integers, Seed
from gpreg.families import Response
from gpreg.plots import canvas
from gpreg.posterior.posterior import Mixture
from gpreg.results.comparing.criteria import level_limits
from gpreg.results.fitted import FittedModel
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction

REPLICATES = 200
REPLICATES_OUTLINED = 40
CALIBRATION_BINS = 10
ROOTOGRAM_BARS = 40
RESIDUAL_POINTS = 100  # of the posterior, over which a row's distribution function is averaged


def plot_diagnostics(fit: FittedModel, seed: Seed = 0) -> Figure:
    """Residuals that are standard normal if the model is right, and the data against the fit."""
    family, response, rng = (
        fit.posterior.family,
        fit.posterior.design.response,
        canvas.generator(seed),
    )
    (residuals, name), eta = _normal_residuals(fit, rng), fit.training.linear
    figure, (scatter, quantiles, order, agreement) = canvas.panels(4)

    canvas.dots(scatter, eta, residuals)
    canvas.label(
        scatter,
        "fitted value" if response.link == "identity" else "linear predictor",
        name,
        "Residuals against the fit",
    )
    canvas.dots(order, np.arange(residuals.size), residuals)
    canvas.label(order, "row", name, "Residuals in the data's order")
    for ax in (scatter, order):
        ax.axhline(0, color=canvas.FIT)

    ranks = np.unique([0, *mix.evenly(residuals.size, canvas.MOST_POINTS - 2), residuals.size - 1])
    canvas.dots(quantiles, ndtri((ranks + 0.5) / residuals.size), np.sort(residuals)[ranks])
    quantiles.axline((0, 0), slope=1, color=canvas.FIT)
    canvas.label(quantiles, "normal quantile", name, "Normal Q-Q")

    if family.thresholded:
        _calibration(fit, agreement)
    elif family.discrete:
        _rootogram(agreement, *_replicates(fit, rng))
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
    name = "randomised " * posterior.family.discrete + "quantile residual"
    return ndtri(np.clip(uniform, 1e-12, 1 - 1e-12)), name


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
    for code, colour in enumerate(canvas.colours(fitted.shape[1], ordered=True)):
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


def plot_ppc(fit: FittedModel, seed: Seed = 0) -> Figure:
    """The response's distribution beside those of data sets drawn from the fit."""
    family = fit.posterior.family
    response, replicates = _replicates(fit, canvas.generator(seed))
    figure, (ax,) = canvas.panels(1, size=(5.2, 3.4))
    if family.categorical:
        _level_shares(ax, response.values, replicates, len(response.levels))
        canvas.label_levels(ax, response.levels)
        canvas.label(ax, response.name, "share of rows", "Posterior predictive check")
        return figure
    observed, outlined = response.values, replicates[:REPLICATES_OUTLINED]
    bins = int(np.clip(np.sqrt(observed.size), 6, 40))
    if family.discrete:
        edges = _count_edges(observed, outlined, 2 * bins)
        ax.locator_params("x", integer=True)
    else:
        tail = 0.001 if family.conjugate else 0.01  # heavier tails would squeeze the rest
        ends = [np.quantile(y, [tail, 1 - tail]) for y in (observed, outlined)]
        edges = np.linspace(np.min(ends), np.max(ends), bins + 1)
    _histograms(ax, observed, outlined, edges)
    canvas.label(ax, response.name, "density", "Posterior predictive check")
    return figure


def _replicates(fit: FittedModel, rng: np.random.Generator) -> tuple[Response, Floats]:
    """Observations, and data sets drawn from the fit at their rows."""
    posterior, rows = fit.posterior, _shown_rows(fit, rng)
    design = posterior.design
    response = design.response.take(rows)

    sample = partial(posterior.family.sample, response, rng=rng)
    prediction = Prediction(posterior, design.rows.take(rows), design.index[rows])
    return response, prediction.draw(rng, REPLICATES, sample)


def _shown_rows(fit: FittedModel, rng: np.random.Generator) -> Integers:
    """A row for each observation, or for a sample of them, since joint draws can cost n³."""
    ends = fit.posterior.design.response.frequencies.cumsum()
    count = max(round(ends[-1]), ends.size)
    places = np.sort(rng.choice(count, min(count, canvas.MOST_POINTS), replace=False))
    return np.searchsorted(ends, (places + 0.5) / count * ends[-1])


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
