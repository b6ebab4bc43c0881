"""A penalty's path, beside the curve that tuned it."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from gpreg.plots import canvas
from gpreg.results.fitted import FittedModel
from gpreg.results.terms.relevance import CRITERIA, require_path

MOST_NAMED = 10
MOST_LINES = 200


def plot_path(fit: FittedModel, ax: canvas.Target = None) -> Figure:
    problem, path = require_path(fit.posterior, "plot('selection')")
    figure, (left, right) = canvas.panels(2, ax, size=(5.6, 3.8))
    lams, w = path.lams, np.where(path.relevances > 0, path.relevances, np.nan)
    order = np.lexsort((-path.relevances.max(axis=0), -path.relevances[path.chosen]))
    count = int(np.count_nonzero(path.relevances[path.chosen]))
    named, others = np.split(order[:MOST_LINES], [min(count, MOST_NAMED)])
    left.plot(lams, w[:, others], ".-", color="0.75", linewidth=0.7, markersize=2)
    lines = [left.plot(lams, w[:, q], ".-", color=f"C{k}")[0] for k, q in enumerate(named)]
    if lines:
        title = "selected" if count <= MOST_NAMED else f"top {MOST_NAMED} of {count:,}"
        canvas.legend(left, lines, [problem.names[q][:24] for q in named], title)
    if path.relevances.any():
        left.set_yscale("log")
    title = f"{path.penalty.spec.name}: {count:,} of {order.size:,} inputs"
    canvas.label(left, "lam", "relevance (sd / length-scale)²", title)

    right.plot(lams, path.scores, ".-", color=canvas.FIT)
    low, high = path.scores - path.errors, path.scores + path.errors
    right.fill_between(lams, low, high, color=canvas.FIT, alpha=0.2, linewidth=0)
    name = CRITERIA[path.tune]
    if path.tune == "cv":
        name = f"cross-validated {'MSE' if problem.family.conjugate else 'log loss'}"
    if path.tune != "bic" and 0 < 20 * path.scores.min() < path.scores.max():
        canvas.log_axis(right, "y")
    canvas.label(right, "lam", name, "Choice of the penalty")
    for panel in (left, right):
        panel.axvline(lams[path.chosen], color=canvas.CONTRAST, linestyle="--", linewidth=1)
        if lams[0] > 0:
            panel.set_xscale("log")
        elif lams.size > 1:
            panel.set_xscale("symlog", linthresh=lams[1])
    left.set_xlim(right.get_xlim())
    top, shown = right.secondary_xaxis("top"), slice(None, None, -(-lams.size // 10))
    top.set_xticks(lams[shown], np.count_nonzero(path.relevances, axis=1)[shown].astype(str))
    top.set_xlabel("inputs in use")
    top.minorticks_off()
    return figure
