"""The fitted link beside the logit, and what the data say about its shape."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from gpreg._types import Floats
from gpreg.errors import NotAvailableError
from gpreg.plots import canvas
from gpreg.plots.parameters import PRIOR_DRAWS, prior_and_posterior, prior_legend
from gpreg.results.arguments import check_alpha
from gpreg.results.fitted import FittedModel
from gpreg.results.predictions import mixture as mix

GRID = np.linspace(-6, 6, 241)
CURVES = 1000


def plot_link(fit: FittedModel, alpha: float = 0.05, ax: canvas.Target = None) -> Figure:
    check_alpha(alpha)
    posterior = fit.posterior
    if not posterior.family.thresholded:
        raise NotAvailableError("plot('link') needs a binary(), binomial() or ordinal() response.")
    shapes = [
        slot
        for slot in range(len(posterior.parameters))[posterior.family_slots]
        if posterior.parameters[slot].name.startswith("link.")
        and posterior.parameters[slot].fixed is None
    ]
    figure, (first, *others) = canvas.panels(1 + len(shapes), ax, size=(5.2, 3.4))
    _curve(fit, first, alpha, banded=bool(shapes))
    for slot, other in zip(shapes, others, strict=True):
        prior = np.empty(0)
        if posterior.method in ("mcmc", "map"):
            prior = posterior.prior_draws(canvas.generator(), PRIOR_DRAWS)[:, slot]
        prior_and_posterior(fit, other, slot, prior, alpha)
        other.set_title("The link's shape", fontsize="medium")
        handles, names = prior_legend(fit, alpha)
        canvas.legend(other, handles[not prior.size :], names[not prior.size :])
    return figure


def _curve(fit: FittedModel, ax: Axes, alpha: float, banded: bool) -> None:
    posterior = fit.posterior
    response = posterior.design.response

    def curves(values: Floats) -> Floats:
        return posterior.family.link_curve(
            np.tile(GRID, (len(values), 1)), values[:, posterior.family_slots]
        )

    if posterior.draws is None:
        middle = curves(fit.estimates.values[None])[0]
        low, high = fit.estimates.interval(alpha).T
        along = curves(np.linspace(low, high, 41))
        limits = np.array([along.min(axis=0), along.max(axis=0)])
    else:
        pooled = fit.estimates.pooled
        drawn = curves(pooled[mix.evenly(len(pooled), CURVES)])
        middle, limits = np.median(drawn, axis=0), mix.interval(drawn, alpha)
    if banded:
        ax.fill_between(GRID, *limits, color=canvas.FIT, alpha=0.22, linewidth=0)
    handles = ax.plot(GRID, middle, color=canvas.FIT, linewidth=1.8)
    names = [response.link]
    if response.link != "logit":
        handles += ax.plot(GRID, expit(GRID), color=canvas.DATA, linestyle="--", linewidth=1.2)
        names.append("logit")
    canvas.legend(ax, handles, names)
    if posterior.family.per_level:
        canvas.label(ax, "linear predictor − cutpoint", "P(above the cutpoint)", "The link")
    else:
        eta = fit.training.linear
        canvas.rug(ax, eta[np.abs(eta) < GRID[-1]])
        canvas.label(ax, "linear predictor", "probability", "The link")
    ax.set_ylim(0, 1)
