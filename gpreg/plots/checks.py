"""Plots that check a fit against its data: residuals, calibration and replicated data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from gpreg._types import Floats, Integers
from gpreg.plots import canvas
from gpreg.results import mixture as mix
from gpreg.results.criteria import frequencies, level_limits
from gpreg.results.prediction import Prediction, has_column_per_level

if TYPE_CHECKING:
    from gpreg.results.results import Results

REPLICATES = 200
REPLICATES_OUTLINED = 40
CALIBRATION_BINS = 10


def plot_diagnostics(fit: Results, seed: int | None = 0) -> Figure:
    """Residuals that are standard normal if the model is right, and the data against the fit."""
    residuals, name = _normal_residuals(fit, canvas.generator(seed))
    gaussian, eta = fit.posterior.family.gaussian, fit.training.linear
    figure, (scatter, quantiles, order, agreement) = canvas.panels(4)

    canvas.dots(scatter, eta, residuals)
    canvas.label(
        scatter,
        "fitted value" if gaussian else "linear predictor",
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

    if fit.posterior.family.categorical:
        _calibration(fit, agreement)
    else:
        response, fitted = fit.posterior.design.response, fit.predict().to_numpy()
        canvas.dots(agreement, fitted, response.values)
        agreement.axline((fitted[0], fitted[0]), slope=1, color=canvas.FIT)
        canvas.label(agreement, "fitted value", response.name, "Observed against fitted")
    return figure


def _normal_residuals(fit: Results, rng: np.random.Generator) -> tuple[Floats, str]:
    posterior = fit.posterior
    response = posterior.design.response
    if posterior.family.gaussian:
        sigma = fit.estimates.values[posterior.family_slots][0]
        return fit.resid.to_numpy() * np.sqrt(response.weights) / sigma, "standardised residual"
    # Dunn and Smyth (1996): a uniform point in the step that the distribution function takes at y.
    below, through = level_limits(fit.training.probabilities, response.values)
    uniform = below + rng.random(below.size) * (through - below)
    return ndtri(np.clip(uniform, 1e-12, 1 - 1e-12)), "randomised quantile residual"


def _calibration(fit: Results, ax: Axes) -> None:
    """How often each level occurred, among rows grouped by the probability that it was given."""
    response, probabilities = fit.posterior.design.response, fit.training.probabilities
    codes = range(len(response.levels)) if has_column_per_level(fit.posterior) else [1]
    groups = int(np.clip(fit.nobs // 20, 2, CALIBRATION_BINS))
    handles = []
    for code, colour in zip(codes, canvas.colours(len(codes), ordered=True), strict=True):
        pairs = np.column_stack([probabilities[:, code], response.values == code])
        bins = np.array_split(np.argsort(pairs[:, 0]), groups)
        means = np.array([np.average(pairs[rows], 0, response.weights[rows]) for rows in bins])
        handles += ax.plot(*means.T, "o-", color=colour, markersize=4, linewidth=1)
    ax.axline((0, 0), slope=1, color=canvas.DATA, linestyle=":")
    canvas.legend(ax, handles, [response.levels[code] for code in codes], response.name)
    canvas.label(ax, "fitted probability", "observed share", "Calibration")


def plot_ppc(fit: Results, seed: int | None = 0) -> Figure:
    """The response's distribution beside those of data sets drawn from the fit."""
    posterior, rng = fit.posterior, canvas.generator(seed)
    design = posterior.design
    rows = _shown_rows(fit, rng)
    response = design.response.take(rows)
    weights = response.weights if posterior.family.gaussian else np.ones(rows.size)
    replicates = Prediction(posterior, design.rows.take(rows), design.index[rows]).draw(
        rng, REPLICATES, lambda eta, values: posterior.family.sample(eta, values, weights, rng)
    )
    figure, (ax,) = canvas.panels(1, size=(5.2, 3.4))
    if posterior.family.categorical:
        _level_shares(ax, response.values, replicates, len(response.levels))
        canvas.label_levels(ax, response.levels)
        canvas.label(ax, response.name, "share of rows", "Posterior predictive check")
    else:
        _histograms(ax, response.values, replicates[:REPLICATES_OUTLINED])
        canvas.label(ax, response.name, "density", "Posterior predictive check")
    return figure


def _shown_rows(fit: Results, rng: np.random.Generator) -> Integers:
    """A row for each observation, or for a sample of them, since joint draws can cost n³."""
    ends = frequencies(fit.posterior, fit.posterior.design.response).cumsum()
    count = max(round(ends[-1]), fit.nobs)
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


def _histograms(ax: Axes, observed: Floats, replicates: Floats) -> None:
    low, high = np.quantile(replicates, [0.001, 0.999])
    bins = int(np.clip(np.sqrt(observed.size), 6, 40))
    edges = np.linspace(min(low, observed.min()), max(high, observed.max()), bins + 1)
    middles, area = (edges[1:] + edges[:-1]) / 2, observed.size * (edges[1] - edges[0])
    heights = np.array([np.histogram(y, edges)[0] / area for y in [observed, *replicates]])
    drawn = ax.plot(middles, heights[1:].T, color=canvas.FIT, alpha=0.25, linewidth=0.8)
    seen = ax.plot(middles, heights[0], color="black", linewidth=2)
    ax.set_ylim(bottom=0)
    canvas.legend(ax, [*seen, drawn[0]], ["observed", "replicated"])
