"""Checks of the GP terms: whether each can be told from the others, and suits its length-scale."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc, ndtri

from gpreg._types import Floats
from gpreg.results.checks.finding import Finding
from gpreg.results.checks.observations import DRAWS
from gpreg.results.predictions.mixture import evenly
from gpreg.results.terms.smooths import smooth_processes
from gpreg.results.terms.subjects import at_inputs
from gpreg.solvers.process import Process, distinct_rows

if TYPE_CHECKING:
    from gpreg.results.fitted import FittedModel

MOST_ROWS = 1000
MOST_TERMS = 20
LANDMARKS = 30
OWN_SHAPES, OTHER_SHAPES = 3, 8  # for each input, of the term that is mimicked and of the others
MOST_CONCURVITY = 0.8

PROBES = 30
FEWEST_VALUES = 10  # with fewer, an effect for each is a fair description of a curve
FEWEST_TOGETHER = 4.0  # distinct values that a curve's kernel ties to each one, itself included
MOST_FREEDOM = 0.25  # for each distinct value

TREND_POINTS = 60
TREND_DEGREE = 4
STEEPEST = 3.3  # sds, which one curve in a thousand exceeds
SMOOTH_DEGREE = 6


def concurvity(fit: FittedModel) -> list[Finding]:
    """The largest adjusted R² with which other terms can mimic one of a term's main shapes.

    Terms that share a column overlap by design, as a trend and a season do, and are not compared.
    """
    problem = fit.posterior.problem
    design, rows = problem.design, evenly(len(problem.rows), MOST_ROWS)
    processes = smooth_processes(fit.posterior)[:MOST_TERMS]
    shapes = [_shapes(each.take(rows), fit.estimates.values) for each in processes]
    columns = [(each.term, own) for each, own in zip(processes, shapes, strict=True)]
    linear = problem.rows.linear[rows]
    columns += [(label, linear[:, list(slots)]) for label, slots in design.linear_terms.items()]
    findings = []
    for process, own in zip(processes, shapes, strict=True):
        reads = set(design.term_columns[process.term])
        others = [
            (label, x)
            for label, x in columns
            if (theirs := design.term_columns.get(label)) and reads.isdisjoint(theirs)
            if design.submodel_of(label) == design.submodel_of(process.term)
        ]
        active = own.any(axis=1)
        own = own[active, : OWN_SHAPES * min(process.layout.dimension, 2)]
        if not others or active.sum() <= 2 * sum(x.shape[1] for _, x in others):
            continue
        own, rest = _basis(own), np.hstack([x[active] for _, x in others])
        share, mimicked = _mimicry(own, _basis(rest))
        closest = ""
        if share > MOST_CONCURVITY:
            closest = max(others, key=lambda each: _mimicry(mimicked, _basis(each[1][active]))[0])[
                0
            ]
        advice = (
            f"Other terms, above all {closest}, can mimic {share:.0%} of {process.label}, so their "
            "separate effects are poorly determined, though predictions are not. Leave one out, "
            "or put their columns in one gp()."
        )
        findings.append(Finding(share, np.nan, share > MOST_CONCURVITY, process.label, advice))
    return findings


def _shapes(process: Process, values: Floats) -> Floats:
    """The leading principal components of the term's kernel over its rows: (n, few)."""
    x, layout = process.x, process.layout
    active = x[:, layout.dimension] != 0 if layout.by else np.ones(len(x), bool)
    if active.sum() < 2:
        return np.zeros((len(x), 0))
    own = np.asfortranarray(x[active])
    landmarks = np.asfortranarray(own[np.argsort(own[:, 0])[evenly(len(own), LANDMARKS)]])
    leading = _basis(layout.covariance(values, own, landmarks), scale=False)
    shapes = np.zeros((len(x), min(leading.shape[1], OTHER_SHAPES * min(layout.dimension, 2))))
    shapes[active] = leading[:, : shapes.shape[1]]
    return shapes


def _basis(columns: Floats, scale: bool = True) -> Floats:
    """Orthonormal columns that span the centred ones, in order of the variance they hold."""
    centred = columns - columns.mean(axis=0)
    if scale:
        varying = np.ptp(columns, axis=0) > 0
        centred = centred[:, varying] / np.linalg.norm(centred[:, varying], axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    kept = np.flatnonzero(variances > 1e-12 * variances.max(initial=0))[::-1]
    return centred @ (directions[:, kept] / np.sqrt(variances[kept]))


def _mimicry(own: Floats, others: Floats) -> tuple[float, Floats]:
    """The first squared canonical correlation of two bases, adjusted, and its shape in `own`."""
    if not (own.size and others.size):
        return 0.0, own
    left, correlations, _ = np.linalg.svd(own.T @ others, full_matrices=False)
    spare = max(len(own) - own.shape[1] - others.shape[1], 1)
    return max(1 - (1 - correlations[0] ** 2) * (len(own) - 1) / spare, 0.0), own @ left[:, :1]


def resolution(fit: FittedModel) -> list[Finding]:
    """Degrees of freedom for each distinct input, flagged where neighbours hardly move together.

    Inputs in three or more dimensions are far apart under any kernel, and are not checked.
    """
    findings, edf = [], fit.posterior.edf()
    for process in smooth_processes(fit.posterior):
        layout = process.layout
        if layout.dimension > 2 or layout.linear_points is not None:
            continue
        x = process.x[process.x[:, layout.dimension] != 0] if layout.by else process.x
        x = x[:, : layout.dimension]
        x = np.asfortranarray(x[distinct_rows(x)[1]])
        share, jagged = edf[process.label] / len(x), False
        if len(x) >= FEWEST_VALUES and share > MOST_FREEDOM:
            kernel, values = layout.plain.compile(), fit.estimates.values
            probes = [np.asfortranarray(x[[i]]) for i in evenly(len(x), PROBES)]
            together = [
                np.abs(kernel.matrix(values, x, at)).sum() / kernel.variance(values, at)[0]
                for at in probes
            ]
            jagged = bool(np.median(together) < FEWEST_TOGETHER)
        advice = (
            f"{process.label} spends {edf[process.label]:.0f} degrees of freedom on {len(x):,} "
            "distinct values, so it is nearly an effect for each. "
        ) + _smoother(fit, process, len(x))
        findings.append(Finding(share, np.nan, jagged, process.label, advice))
    return findings


def _smoother(fit: FittedModel, process: Process, distinct: int) -> str:
    """How to give the jagged part a term of its own, and leave the curve the smooth part."""
    (gp,) = (each for each in fit.posterior.design.gps if each.label == process.label)
    inputs = ", ".join(gp.inputs)
    if distinct > len(process.x) / 2:
        return f'For correlated noise, add gp({inputs}, kernel="matern12") beside it.'
    return (
        f"If rows that share a value belong together, add (1 | {':'.join(gp.inputs)}), "
        "beside the curve or in its place. If the input is skewed, take its log."
    )


def trend(fit: FittedModel) -> list[Finding]:
    """How far, as a normal deviate, a curve's slowest shapes exceed what its kernel expects.

    A length-scale that is short enough for the wiggles cannot also carry a trend. The curve then
    fits the data, but turns back to its mean as soon as they end.
    """
    posterior, findings = fit.posterior.thinned(DRAWS), []
    gps = {gp.label: gp for gp in posterior.design.gps}
    steps = np.linspace(-1, 1, TREND_POINTS)
    slow = np.linalg.qr(legvander(steps, TREND_DEGREE))[0][:, 1:]
    for process in smooth_processes(posterior):
        layout, gp = process.layout, gps[process.label]
        if layout.dimension > 1 or not layout.is_plain:
            continue
        x = np.linspace(process.x.min(), process.x.max(), TREND_POINTS)[:, None]
        prior = slow.T @ layout.compile().matrix(fit.estimates.values, x) @ slow
        sizes = at_inputs(posterior, gp, x + layout.centre).linear @ slow
        # Shapes that the kernel all but rules out are left out, since rounding would decide them.
        tails = [
            chdtrc(k, abs(sizes[:k] @ np.linalg.lstsq(prior[:k, :k], sizes[:k], rcond=1e-2)[0]))
            for k in range(1, TREND_DEGREE + 1)
        ]
        excess = float(abs(ndtri(max(min(tails), 1e-300) / 2)))
        advice = (
            f"{process.label} has a trend that its length-scale is too short to carry, so its "
            f"forecasts turn back to the mean. Add {gp.inputs[0]} as a linear term, or "
            f'gp({gp.inputs[0]}, kernel="matern12") for the wiggles.'
        )
        findings.append(Finding(excess, np.nan, excess > STEEPEST, process.label, advice))
    return findings


def without_wiggles(fit: FittedModel, labels: Collection[str]) -> Floats:
    """The mean η, with each of these processes replaced by a polynomial in its inputs' ranks.

    A curve that has taken up extra or correlated noise hides it from the residuals.
    """
    posterior, eta = fit.posterior, fit.training.eta.copy()
    for gp in (each for each in posterior.design.gps if each.label in labels):
        inputs, width = posterior.design.rows.inputs[gp.label], len(gp.inputs)
        number, first = distinct_rows(inputs)
        curve = at_inputs(posterior, gp, inputs[first]).linear[number]
        powers = np.ones((len(inputs), 1)) * (inputs[:, width:] if gp.by else 1)
        for x in inputs[:, :width].T:
            shapes = legvander(2 * np.sort(x).searchsorted(x) / x.size - 1, SMOOTH_DEGREE // width)
            powers = (powers[:, :, None] * shapes[:, None]).reshape(x.size, -1)
        own = eta.reshape(len(eta), -1)[:, posterior.design.submodel_of(gp.term)]
        own -= curve - powers @ np.linalg.lstsq(powers, curve)[0]
    return eta
