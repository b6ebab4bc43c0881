"""Figures of a fit. Imported on first use, because it imports matplotlib."""

from collections.abc import Callable

from matplotlib.figure import Figure

from gpreg.plots.censored.survival import plot_survival
from gpreg.plots.checks import plot_diagnostics, plot_ppc
from gpreg.plots.curves import plot_classes, plot_curves
from gpreg.plots.effects import plot_effects
from gpreg.plots.imputed import plot_imputed
from gpreg.plots.inclusion import plot_selection
from gpreg.plots.link import plot_link
from gpreg.plots.maps import plot_map
from gpreg.plots.parameters import plot_priors, plot_trace
from gpreg.plots.predictions import plot_predictions

PLOTS: dict[str, Callable[..., Figure]] = {
    "effects": plot_effects,
    "predictions": plot_predictions,
    "map": plot_map,
    "curves": plot_curves,
    "classes": plot_classes,
    "survival": plot_survival,
    "trace": plot_trace,
    "diagnostics": plot_diagnostics,
    "ppc": plot_ppc,
    "priors": plot_priors,
    "link": plot_link,
    "imputed": plot_imputed,
    "selection": plot_selection,
}
