"""Plots of the parameters: their chains, and their priors beside their posteriors."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gpreg._types import Floats
from gpreg.errors import NotAvailableError
from gpreg.plots import canvas
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_choice
from gpreg.results.estimates import require_draws
from gpreg.results.fitted import FittedModel
from gpreg.results.predictions.mixture import evenly

MOST_TRACES = 12
PRIOR_DRAWS = 20_000


def plot_trace(
    fit: FittedModel, parameters: str | Iterable[str] | None = None, ax: canvas.Target = None
) -> Figure:
    """For each parameter, every chain's distribution and its draws in order."""
    posterior = fit.posterior
    require_draws(posterior, "plot('trace')")
    draws = fit.estimates.draws
    slots = _slots(posterior, parameters)
    shown = slots[:MOST_TRACES] if parameters is None else slots
    figure, axes = canvas.panels(2 * len(shown), ax, columns=2, size=(5.0, 1.7))
    steps = evenly(draws.shape[1], canvas.MOST_POINTS)
    for slot, left, right in zip(shown, axes[::2], axes[1::2], strict=True):
        chains = draws[:, :, slot]
        logged = _wants_log_axis(posterior, slot, chains)
        edges = _edges(chains, logged, tail=0.001)
        for chain in chains:
            left.stairs(np.histogram(chain, edges)[0], edges)
            right.plot(steps, chain[steps], linewidth=0.4, alpha=0.7)
        if logged:
            canvas.log_axis(left, "x")
            canvas.log_axis(right, "y")
        name = posterior.parameters[slot].name
        canvas.label(left, "value", "draws", f"{name}: distribution")
        canvas.label(right, "draw", "value", f"{name}: chains")
    canvas.note_omitted(figure, len(shown), len(slots), "parameters")
    return figure


def plot_priors(
    fit: FittedModel, parameters: str | Iterable[str] | None = None, ax: canvas.Target = None
) -> Figure:
    """Each parameter's prior and posterior, both scaled to the same height."""
    posterior = fit.posterior
    if not posterior.uses_priors:
        raise NotAvailableError(
            f"method={posterior.method!r} uses no priors. Refit with method='mcmc' or 'map'."
        )
    slots = _slots(posterior, parameters)
    shown = slots[: canvas.MOST_PANELS] if parameters is None else slots
    priors = fit.estimates.origins.at_zero(posterior.prior_draws(canvas.generator(), PRIOR_DRAWS))
    figure, axes = canvas.panels(len(shown), ax, size=(3.8, 2.6))
    for slot, panel in zip(shown, axes, strict=True):
        prior_and_posterior(fit, panel, slot, priors[:, slot], 0.05)
    figure.legend(*prior_legend(fit, 0.05), loc="outside lower center", ncols=2, frameon=False)
    canvas.note_omitted(figure, len(shown), len(slots), "parameters")
    return figure


def prior_and_posterior(fit: FittedModel, ax: Axes, slot: int, prior: Floats, alpha: float) -> None:
    posterior, prior = fit.posterior, prior[np.isfinite(prior)]
    estimate = fit.estimates.values[slot]
    sample = np.array([estimate]) if posterior.draws is None else fit.estimates.pooled[:, slot]
    logged = _wants_log_axis(posterior, slot, np.concatenate([sample, prior]))
    if posterior.draws is None:
        ax.plot(fit.estimates.interval(alpha)[slot], [0.5, 0.5], color=canvas.FIT, linewidth=2)
        ax.plot(estimate, 0.5, "o", color=canvas.FIT)
    else:
        _outline(ax, sample, _edges(sample, logged, 0.001), canvas.FIT)
    if prior.size:
        # The prior's middle, widened to reach the posterior.
        reach = np.concatenate(
            [np.quantile(prior, [0.02, 0.98]), np.quantile(sample, [0.001, 0.999])]
        )
        _outline(ax, prior, _edges(reach, logged, 0), canvas.CONTRAST)
    if logged:
        canvas.log_axis(ax, "x")
    name = posterior.parameters[slot].name
    canvas.label(ax, name, "relative density", name if prior.size else f"{name}: improper prior")
    ax.set(yticks=[], ylim=(0, 1.05))


def prior_legend(fit: FittedModel, alpha: float) -> tuple[list[Patch], list[str]]:
    handles = [Patch(color=canvas.CONTRAST, alpha=0.5), Patch(color=canvas.FIT, alpha=0.5)]
    optimum = f"mode and {100 - 100 * alpha:g}% interval"
    return handles, ["prior", optimum if fit.posterior.draws is None else "posterior"]


def _slots(posterior: Posterior, names: str | Iterable[str] | None) -> list[int]:
    """The positions of the named parameters, or of all that are not fixed."""
    reported = ((slot, posterior.parameters[slot]) for slot in posterior.reported)
    free = {parameter.name: slot for slot, parameter in reported if parameter.fixed is None}
    chosen = list(free if names is None else [names] if isinstance(names, str) else names)
    if not free or not chosen:
        raise NotAvailableError("There is no free parameter to plot.")
    for name in chosen:
        check_choice("free parameter", name, free)
    return [free[name] for name in chosen]


def _wants_log_axis(posterior: Posterior, slot: int, values: Floats) -> bool:
    """Whether a positive parameter spans more than an order of magnitude."""
    positive = posterior.parameters[slot].lower >= 0 and values.min() > 0
    return bool(positive and values.max() > 10 * values.min())


def _edges(values: Floats, logged: bool, tail: float) -> Floats:
    scaled = np.log(values) if logged else values
    low, high = np.quantile(scaled, [tail, 1 - tail])
    edges = np.linspace(low, high, 41)
    return np.exp(edges) if logged else edges


def _outline(ax: Axes, values: Floats, edges: Floats, colour: str) -> None:
    counts = np.histogram(values, edges)[0]
    ax.stairs(
        counts / counts.max(),
        edges,
        fill=True,
        facecolor=(colour, 0.35),
        edgecolor=colour,
        linewidth=1,
    )
