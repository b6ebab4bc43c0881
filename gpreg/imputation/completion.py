"""Complete new rows, once under each draw of the covariate models' parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg._types import Floats
from gpreg.imputation.gap_model import GapModel
from gpreg.imputation.pilot import Pilot, choose, log_probabilities

PARTICLES = 48  # for a row whose other values, or whose being missing, inform its gaps
CHUNK = 2_000_000  # numbers in a design at a time


def complete(
    pilots: Sequence[Pilot], gaps: Floats, predictors: Sequence[Floats], parameters: Floats
) -> Floats:
    """(draws, rows, gaps), from uniforms that are stratified over the draws and shared by rows."""
    draws, thetas, first = len(parameters), [], 0
    for pilot in pilots:
        own = []
        for equation in pilot.model.equations:
            last = first + len(equation.parameters)
            own.append(equation.theta(parameters[:, first:last]))
            first = last
        thetas.append(own)
    rng = np.random.default_rng(0)
    uniforms = (np.array([rng.permutation(draws) for _ in range(len(pilots) + 1)]) + 0.5) / draws
    strata = np.array([rng.permutation(PARTICLES) for _ in pilots])
    strata[0] = np.arange(PARTICLES)

    out = np.tile(gaps, (draws, 1, 1))
    columns = max(len(e.means) + e.outcomes for pilot in pilots for e in pilot.model.equations)
    patterns, pattern_of = np.unique(np.isnan(gaps), axis=0, return_inverse=True)
    for index, absent in enumerate(patterns):
        if not absent.any():
            continue
        informed = any(
            gap.mechanism == "mnar" if absent[slot] else absent[list(gap.parents)].any()
            for slot, gap in enumerate(pilot.model.gap for pilot in pilots)
        )
        levels = uniforms[:-1, :, None]
        if informed:
            levels = (strata[:, None] + levels) / PARTICLES
        rows = np.flatnonzero(pattern_of.ravel() == index)
        size = max(CHUNK // (levels[0].size * columns), 1)
        for chunk in np.split(rows, range(size, len(rows), size)):
            given = [each[chunk] for each in predictors]
            particles, log_weights = _simulate(pilots, thetas, gaps[chunk], given, levels)
            weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
            chosen = choose(weights / weights.sum(axis=-1, keepdims=True), uniforms[-1][:, None])
            picks = chosen.astype(int)[..., None, None]
            out[:, chunk] = np.take_along_axis(particles, picks, axis=2)[:, :, 0]
    return out


def _simulate(
    pilots: Sequence[Pilot],
    thetas: Sequence[Sequence[Floats]],
    gaps: Floats,
    predictors: Sequence[Floats],
    levels: Floats,
) -> tuple[Floats, Floats]:
    """Particles (draws, rows, particles, gaps) and their log weights, for rows of one pattern."""
    _, draws, count = levels.shape
    particles = np.tile(gaps[:, None], (draws, 1, count, 1))
    log_weights = np.zeros(particles.shape[:-1])
    absent = np.isnan(gaps[0])
    for slot, pilot in enumerate(pilots):
        model, given, theta = pilot.model, predictors[slot][:, None], thetas[slot][0]
        if not (absent[slot] or absent[list(model.gap.parents)].any()):
            continue
        design = model.own_design(given, particles)
        eta = _predict(design, model.equations[0].coefficients(theta))
        if not absent[slot]:
            evidence = _log_density(model, eta, theta, gaps[:, slot, None])
        else:
            particles[..., slot] = _quantile(pilot, eta, theta, levels[slot][:, None])
            if model.gap.mechanism != "mnar":
                continue
            selection = model.equations[1]
            y = np.asarray(selection.means[selection.steady - 1])
            design = model.selection_design(given, y, particles[..., slot])
            eta = _predict(design, selection.coefficients(thetas[slot][1]))
            evidence = log_probabilities(eta)[..., 1]
        log_weights += np.nan_to_num(evidence)  # a regression that lacks a predictor says nothing
    return particles, log_weights


def _predict(design: Floats, coefficients: Floats) -> Floats:
    return design @ coefficients.transpose(0, 2, 1)[:, None]


def _lower_tail(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    """A sign that reflects (a, b) into the lower tail, where Φ is accurate, and log Φ at each."""
    from scipy.special import log_ndtr

    sign = np.where(a > -b, -1.0, 1.0)
    return sign, log_ndtr(sign * a), log_ndtr(sign * b)


def _quantile(pilot: Pilot, eta: Floats, theta: Floats, levels: Floats) -> Floats:
    from scipy.special import ndtri_exp

    model, mean = pilot.model, eta[..., :1].sum(axis=-1)
    if model.gap.levels:
        return np.where(np.isnan(mean), np.nan, choose(np.exp(log_probabilities(eta)), levels))
    sd = np.exp(theta[:, -1, None, None])
    low, high = model.standardise(np.array(pilot.limits))
    sign, at_low, at_high = _lower_tail((low - mean) / sd, (high - mean) / sd)
    with np.errstate(invalid="ignore"):
        z = sign * ndtri_exp(np.logaddexp(at_low + np.log1p(-levels), at_high + np.log(levels)))
    return np.clip(model.restore(mean + sd * z), *pilot.limits)


def _log_density(model: GapModel, eta: Floats, theta: Floats, values: Floats) -> Floats:
    """Of observed values, up to what is the same for every particle."""
    equation = model.equations[0]
    if equation.bounds is None:
        observed = values[..., None] == np.arange(len(model.gap.levels))
        return np.sum(log_probabilities(eta) * observed, axis=-1)
    mean, sd = eta[..., 0], np.exp(theta[:, -1, None, None])
    density = -0.5 * np.square((model.standardise(values) - mean) / sd)
    if not equation.conjugate:
        _, a, b = _lower_tail(*((bound - mean) / sd for bound in equation.bounds))
        density -= np.maximum(a, b) + np.log(-np.expm1(-abs(a - b)))
    return density
