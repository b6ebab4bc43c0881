"""Complete new rows, once under each draw of the covariate models' parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg._types import Floats
from gpreg.missing.mixture import Mixture
from gpreg.missing.pilot import Pilot, choose, linear_predictors, log_probabilities

PARTICLES = 48  # for a row whose other values, or whose being missing, inform its gaps
MOST_SETS = 250  # of particles, for one row
CHUNK = 2_000_000  # numbers in a design at a time

OwnModel = Pilot | Mixture


def complete(
    pilots: Sequence[OwnModel],
    thetas: Sequence[Sequence[Floats]],
    gaps: Floats,
    predictors: Sequence[Floats],
    uniforms: Floats | None,
    confined: bool,
) -> Floats:
    """(draws, rows, gaps). `gaps` is (rows, gaps), or has its known values for each draw.

    `uniforms` is (gaps + 1, draws, rows or 1). By default it is stratified over the draws.
    """
    draws, rng = len(thetas[0][0]), np.random.default_rng(0)
    places = np.array([rng.permutation(draws) for _ in range(len(pilots) + 1)])
    uniforms = (places[..., None] + 0.5) / draws if uniforms is None else uniforms
    strata = np.array([rng.permutation(PARTICLES) for _ in pilots])
    strata[0] = np.arange(PARTICLES)

    gaps = gaps if gaps.ndim == 3 else gaps[None]
    out = np.broadcast_to(gaps, (draws, *gaps.shape[1:])).copy()
    uniforms = np.broadcast_to(uniforms, (len(uniforms), *out.shape[:2]))
    columns = max(theta.shape[1] for own in thetas for theta in own)
    # Rows are alike if they lack the same columns, and their other values do or do not vary.
    varies = (np.ptp(gaps, axis=0) > 0).any(axis=1)
    kinds = np.column_stack([np.isnan(gaps[0]), varies])
    patterns, pattern_of = np.unique(kinds, axis=0, return_inverse=True)
    for index, (absent, varying) in enumerate(zip(patterns[:, :-1], patterns[:, -1], strict=True)):
        if not absent.any():
            continue
        informed = any(
            gap.mechanism == "mnar" if absent[slot] else absent[list(gap.parents)].any()
            for slot, gap in enumerate(pilot.model.gap for pilot in pilots)
        )
        # Particles are costly, so neighbouring draws choose from one set of them.
        stride = -(-draws // MOST_SETS) if informed and not varying else 1
        few, own = [[x[::stride] for x in each] for each in thetas], np.arange(draws) // stride
        rows = np.flatnonzero(pattern_of.ravel() == index)
        cells = max(len(few[0][0]) * columns, draws) * (PARTICLES if informed else 1)
        size = max(CHUNK // cells, 1)
        for chunk in np.split(rows, range(size, len(rows), size)):
            given = [each[chunk] for each in predictors]
            levels = uniforms[:-1, ::stride, chunk, None]
            if informed:
                levels = (strata[:, None, None] + levels) / PARTICLES
            particles, log_weights = _simulate(
                pilots, few, out[::stride, chunk], given, levels, confined
            )
            weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
            weights /= weights.sum(axis=-1, keepdims=True)
            chosen = choose(weights[own], uniforms[-1][:, chunk]).astype(int)
            out[:, chunk] = particles[own[:, None], np.arange(chunk.size), chosen]
    return out


def _simulate(
    pilots: Sequence[OwnModel],
    thetas: Sequence[Sequence[Floats]],
    gaps: Floats,
    predictors: Sequence[Floats],
    levels: Floats,
    confined: bool,
) -> tuple[Floats, Floats]:
    """Particles (draws, rows, particles, gaps) and their log weights, for rows of one pattern."""
    particles = gaps[:, :, None].repeat(levels.shape[-1], axis=2)
    log_weights = np.zeros(particles.shape[:-1])
    absent = np.isnan(gaps[0, 0])
    for slot, pilot in enumerate(pilots):
        model, theta = pilot.model, thetas[slot][0]
        if not (absent[slot] or absent[list(model.gap.parents)].any()):
            continue
        given, bounds = model.split(predictors[slot])
        given, bounds = given[:, None], bounds[..., None]
        design = model.own_design(given, particles)
        if not absent[slot]:
            evidence = pilot.log_density(design, theta, gaps[..., slot, None])
        else:
            particles[..., slot] = pilot.quantile(design, theta, levels[slot], bounds, confined)
            if model.gap.mechanism != "mnar":
                continue
            selection = model.equations[1]
            y = np.asarray(selection.means[selection.steady - 1])
            design = model.selection_design(given, y, particles[..., slot])
            eta = linear_predictors(design, selection.coefficients(thetas[slot][1]))
            evidence = log_probabilities(eta)[..., 1]
        log_weights += np.nan_to_num(evidence)  # a regression that lacks a predictor says nothing
    return particles, log_weights
