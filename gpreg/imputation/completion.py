"""Complete new rows, once under each draw of the covariate models' parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg._types import Floats
from gpreg.imputation.mixture import Mixture
from gpreg.imputation.pilot import Pilot, choose, linear_predictors, log_probabilities

PARTICLES = 48  # for a row whose other values, or whose being missing, inform its gaps
CHUNK = 2_000_000  # numbers in a design at a time

OwnModel = Pilot | Mixture


def complete(
    pilots: Sequence[OwnModel],
    thetas: Sequence[Sequence[Floats]],
    gaps: Floats,
    predictors: Sequence[Floats],
) -> Floats:
    """(draws, rows, gaps), from uniforms that are stratified over the draws and shared by rows."""
    draws, rng = len(thetas[0][0]), np.random.default_rng(0)
    uniforms = (np.array([rng.permutation(draws) for _ in range(len(pilots) + 1)]) + 0.5) / draws
    strata = np.array([rng.permutation(PARTICLES) for _ in pilots])
    strata[0] = np.arange(PARTICLES)

    out = np.tile(gaps, (draws, 1, 1))
    columns = max(theta.shape[1] for own in thetas for theta in own)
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
    pilots: Sequence[OwnModel],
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
        model, theta = pilot.model, thetas[slot][0]
        if not (absent[slot] or absent[list(model.gap.parents)].any()):
            continue
        given, bounds = model.split(predictors[slot])
        given, bounds = given[:, None], bounds[..., None]
        design = model.own_design(given, particles)
        if not absent[slot]:
            evidence = pilot.log_density(design, theta, gaps[:, slot, None])
        else:
            particles[..., slot] = pilot.quantile(design, theta, levels[slot][:, None], bounds)
            if model.gap.mechanism != "mnar":
                continue
            selection = model.equations[1]
            y = np.asarray(selection.means[selection.steady - 1])
            design = model.selection_design(given, y, particles[..., slot])
            eta = linear_predictors(design, selection.coefficients(thetas[slot][1]))
            evidence = log_probabilities(eta)[..., 1]
        log_weights += np.nan_to_num(evidence)  # a regression that lacks a predictor says nothing
    return particles, log_weights
