"""Set up the default model of a column: its basis, latent scale, priors, start and range."""

from __future__ import annotations

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats, Mask
from gpreg.missing.basis import EVIDENT, LINEAR, Basis, choose_basis, evidence
from gpreg.missing.components import Components, Sample, choose_components
from gpreg.missing.equation import Equation
from gpreg.missing.gap_model import LOGIT_SPREAD, GapModel, moments, slope_sds
from gpreg.missing.mixture import Mixture, Prior, gate_design
from gpreg.missing.pilot import Pilot, choose, find_mode, log_mass
from gpreg.missing.spread import fit_spread
from gpreg.missing.support import Support, supports
from gpreg.priors import Distribution, Parameter

BEND_SCALE, OFFSET_SD = 0.07, 1.5  # in units of the residual noise
VARIANCE_SHAPE = 1.5  # of each component's inverse gamma prior, whose scale is its estimate
# Without strays, a missing value far beyond those seen would be mistaken for a steeper slope.
STRAY_CHANCE, STRAY_WIDTH = 0.01, 4.0
PENALTIES = 10.0 ** np.arange(-2, 4)  # on the bends, tried in the quick fit
# A logit's prior sds, by whether a bend is evident and whether it is a product or has a knot.
LOGIT_BEND_SDS = np.array([[0.15, 0.3], [0.6, 1.0]])
EM_STEPS = 25
TAIL, HEAVY_TAIL = 4.5, 30.0  # sds


def default_model(model: GapModel, completed: Floats) -> Pilot | Mixture:
    """`completed` holds draws of the parents."""
    design, seen = model.unit_design(completed), ~np.isnan(model.values)
    values = model.values[seen]
    if not model.gap.levels:
        return _mixture(model, design)
    basis = choose_basis(design, seen, model.features(values), model.sources)
    equation = _logit(model, basis, len(model.gap.levels))
    data = basis.expand(design[seen]), values, model.weights[seen]
    theta = find_mode(equation, data, equation.start)[0]
    return Pilot(model, equation, theta, (0.0, len(model.gap.levels) - 1.0))


def _equation(model: GapModel, basis: Basis, sds: Floats, outcomes: int) -> Equation:
    """On the standardised design. With no `outcomes` it is a normal regression."""
    priors = [None, *(Distribution("norm", scale=sd) if sd < inf else None for sd in sds.tolist())]
    parameters = [Parameter("", "covariate", model.term, 0.0, prior) for prior in priors]
    parameters = parameters * outcomes or [*parameters, replace(parameters[0], start=1.0)]
    # Where few values are missing and many are seen, these parameters matter little and cost most.
    width = len(priors)
    rate = 2.5 * len(model.missing) / model.own_weights.sum() + 5 * width / model.observed
    rate = float(np.clip(rate, 0.1, 1))
    return Equation(
        tuple(parameters), np.zeros(width), np.ones(width), min(model.equations[0].steady, width),
        bounds=None if outcomes else (-inf, inf), basis=basis, named=False, rate=rate,
    )  # fmt: skip


def _logit(model: GapModel, basis: Basis, classes: int) -> Equation:
    slopes = slope_sds(len(model.sources) - 1, model.observed, LOGIT_SPREAD)
    bends = LOGIT_BEND_SDS[basis.evident.astype(int), np.isnan(basis.knots).astype(int)]
    return _equation(model, basis, np.append(slopes, bends), classes - 1)


class _Fit(NamedTuple):
    """A normal ridge regression on one latent scale."""

    score: float
    support: Support
    beta: Floats
    sd: float
    precisions: Floats  # of β's prior
    df: float  # the residual degrees of freedom


def _mixture(model: GapModel, design: Floats) -> Mixture:
    seen = ~np.isnan(model.values)
    values = model.values[seen]
    choices = list(supports(model.gap, values, model.bounds))
    ranks = sum(np.searchsorted(np.sort(values), values, side) for side in ("left", "right"))
    outcomes = [ndtri(ranks / (2 * len(values))), *(values == x for x in choices[0][0].lumps)]
    basis = choose_basis(design, seen, np.column_stack(outcomes), model.sources)
    slopes = slope_sds(len(model.sources) - 1, model.observed, 1.0)
    curve = _equation(model, basis, np.append(slopes, np.full(len(basis), inf)), 0)
    curved = basis.expand(design)
    # A ceiling that some values reach makes lumps of them, and likelihoods of other data.
    choices = [each for each in choices if len(each[0].lumps) == len(choices[-1][0].lumps)]
    fit = _best_fit(model, curve, curved, choices)

    support, lump = fit.support, fit.support.lump_of(values)
    z, own = support.latent(support.inside(_jittered(values, support))), lump < 0
    errors, weights = z - curved[seen] @ fit.beta, model.weights[seen]
    spread, gamma = fit_spread(
        design[:, : curve.steady], seen, errors / fit.sd, weights * own, model.own_weights
    )
    spreads = np.exp(spread.design(design) @ gamma)
    errors = errors / spreads[seen]
    noise = 1.48 * np.median(np.abs(errors[own])) * np.sqrt(own.sum() / fit.df)
    noise = float(np.clip(noise, 0.1 * fit.sd, 1.5 * fit.sd))

    shapes = _shapes(errors, own)
    gate_basis, mixed = _gate_basis(model, design, errors[own], shapes, own), None
    # Where the gaps hide one end of the distribution, only a single normal can tell what is there.
    if not model.hides_a_tail:
        logit, rows = _gate(model, gate_basis, 2), np.flatnonzero(seen)[own]
        sample = Sample(
            z[own], weights[own], spreads[rows], curved[rows], fit.precisions,
            gate_design(logit, design[rows]), np.diag(logit.precision), OFFSET_SD * fit.sd, noise,
        )  # fmt: skip
        mixed = choose_components(sample, errors[own])
    parts = mixed or Components(
        fit.score, fit.beta, np.zeros(1), np.array([fit.sd]), np.ones((own.sum(), 1))
    )
    count, gate, mode = len(parts.sds), None, None
    if len(support.lumps):
        varying = shapes if mixed and gate_basis is not None else None
        gate = _gate_with_lumps(model, design, lump, count, varying)
    elif mixed:
        gate = _gate(model, gate_basis, count)
    if gate:
        classes = count + lump
        classes[own] = choose(parts.memberships, _scattered(own.sum()))
        mode = find_mode(gate, (gate_design(gate, design[seen]), classes, weights), gate.start)

    strays = 0.0 if model.hides_a_tail else STRAY_CHANCE, STRAY_WIDTH
    prior = Prior(BEND_SCALE * noise, OFFSET_SD * fit.sd, VARIANCE_SHAPE, parts.sds**2, *strays)
    theta = np.concatenate([parts.beta, parts.offsets, np.log(parts.sds), gamma])
    widest = spreads[~seen].max(initial=1) * errors[own]
    limits = _limits(model, fit, curved[~seen] @ fit.beta, widest)
    return Mixture(model, support, curve, spread, gate, count, prior, theta, fit.sd, mode, limits)


def _scattered(count: int) -> Floats:
    """Points spread evenly over (0, 1), in no order."""
    return (np.arange(count) * 0.618034 + 0.5) % 1


def _jittered(values: Floats, support: Support) -> Floats:
    """Values on a grid, spread evenly over the intervals that round to them."""
    below, above = support.grid.halves(values)
    return values + (above - below) / 2 + (below + above) * 0.98 * (_scattered(len(values)) - 0.5)


def _shapes(errors: Floats, own: Mask) -> Floats:
    """Bounded, centred measures of each error's spread and skew. They are zero in a lump."""
    e = (errors[own] - errors[own].mean()) / (errors[own].std() or 1)
    shapes = np.zeros((len(errors), 2))
    shapes[own] = np.column_stack([np.minimum(np.abs(e), 3), np.sin(2 * e)])
    shapes[own] -= shapes[own].mean(axis=0)
    return shapes


def _gate_basis(
    model: GapModel, design: Floats, errors: Floats, shapes: Floats, own: Mask
) -> Basis | None:
    """For the chances of the components; None if nothing suggests that those change."""
    seen = ~np.isnan(model.values)
    x, e = design[seen][own, 1:], (errors - errors.mean()) / (errors.std() or 1)
    # Short tails suggest modes. Fixed weights on those would keep the mean from following the data.
    short_tailed = (np.mean(e**4) - 3) * np.sqrt(len(e) / 24) < -2
    if short_tailed or evidence(x - x.mean(axis=0), shapes[own]) > EVIDENT:
        return LINEAR
    return choose_basis(design, seen, shapes, model.sources, usual=0) or None


def _gate(model: GapModel, basis: Basis | None, classes: int) -> Equation:
    if basis is None:
        return _equation(model, LINEAR, np.empty(0), classes - 1)
    return _logit(model, basis, classes)


def _gate_with_lumps(
    model: GapModel, design: Floats, lump: Floats, components: int, shapes: Floats | None
) -> Equation:
    """Without `shapes`, the components' chances keep the same ratios."""
    members = lump[:, None] == np.arange(lump.max() + 1)
    outcomes = np.hstack([members] if shapes is None else [members, shapes]).astype(float)
    basis = choose_basis(design, ~np.isnan(model.values), outcomes, model.sources)
    gate = _logit(model, basis, components + members.shape[1])
    width, held = len(gate.means), components - 1 if shapes is None else 0
    parameters = [
        replace(each, prior=None, fixed=0.0) if slot < held * width and slot % width else each
        for slot, each in enumerate(gate.parameters)
    ]
    return replace(gate, parameters=tuple(parameters))


def _best_fit(
    model: GapModel, curve: Equation, design: Floats, choices: list[tuple[Support, float]]
) -> _Fit:
    """The latent scale and penalty with the highest marginal likelihood, by EM if censored."""
    first = choices[0][0]
    used = ~np.isnan(model.values) & (first.lump_of(model.values) < 0)
    values, weights = _jittered(model.values[used], first), model.weights[used]
    censored = np.isfinite(model.bounds).any(axis=0)
    scaled, scores, latent, ends = [], [], [], []
    for support, score in choices:
        x = support.inside(values)
        centre, scale = moments(support.latent(x)[:, None], weights)
        scaled.append(support := replace(support, centre=centre.item(), scale=scale.item()))
        scores.append(score + weights @ support.log_slope(x))
        latent.append(support.latent(x))
        ends.append(np.clip(support.interval(*model.bounds[:, censored]), -1e3, 1e3))
    z, (low, high) = np.transpose(latent), np.transpose(ends, (1, 2, 0))
    high = np.maximum(high, low + 1e-6)

    x, hidden = design[used], design[model.missing[censored]]
    gram, total = (x.T * weights) @ x + hidden.T @ hidden, weights.sum() + len(hidden)
    bends = np.arange(curve.count) >= curve.count - len(curve.basis)
    fits = []
    for penalty in PENALTIES if bends.any() else [1.0]:
        ridge = np.where(bends, penalty, np.diag(curve.precision))
        inverse = np.linalg.inv(gram + np.diag(ridge))
        filled, variance = np.clip(0, low, high), np.zeros_like(low)
        for _ in range(EM_STEPS if len(hidden) else 1):
            beta = inverse @ ((x.T * weights) @ z + hidden.T @ filled)
            squares = weights @ np.square(z - x @ beta) + ridge @ np.square(beta)
            means = hidden @ beta
            sd = np.sqrt((squares + np.sum(np.square(filled - means) + variance, axis=0)) / total)
            sd = sd if sd.all() else np.ones_like(sd)
            a, b = (low - means) / sd, (high - means) / sd
            masses = log_mass(a, b)
            at_a, at_b = (np.exp(-0.5 * t**2 - masses) / np.sqrt(2 * np.pi) for t in (a, b))
            filled = np.clip(means + sd * (at_a - at_b), low, high)
            variance = sd**2 * np.clip(1 + a * at_a - b * at_b - np.square(at_a - at_b), 0, 1)
        score = scores + masses.sum(axis=0) - weights.sum() * np.log(sd) - 0.5 * squares / sd**2
        score += 0.5 * (np.linalg.slogdet(inverse)[1] + np.log(ridge).sum())
        best, df = score.argmax(), max(total - np.sum(inverse * gram), 1.0)
        precisions = ridge / sd[best] ** 2
        fits.append(_Fit(score[best], scaled[best], beta[:, best], sd[best], precisions, df))
    return max(fits, key=lambda fit: fit.score)


def _limits(model: GapModel, fit: _Fit, means: Floats, errors: Floats) -> tuple[float, float]:
    """The range of the latent values. A wide one costs nothing if the column enters linearly."""
    gap, support = model.gap, fit.support
    least, most = np.nanmin(model.values), np.nanmax(model.values)
    seen = support.latent(support.inside(model.values[support.lump_of(model.values) < 0]))
    low, high = support.interval(*model.bounds)
    means = np.where(low < high, np.clip(means, low, high), 0)
    means = np.append(means, 0)  # new rows may be missing too
    sd = fit.sd * (1.5 if gap.mechanism == "mnar" or model.hides_a_tail else 1)
    tails = np.maximum(TAIL * sd, 1.2 * np.array([-errors.min(), errors.max()]))
    ends = np.array([means.min() - tails[0], means.max() + tails[1]])

    # On a log scale a few sds are a long way, so the values' own span has a say as well.
    reach = (5 if gap.plain else 1) * (most - least)
    far = support.latent([least - reach, most + reach])
    if gap.plain:
        heavy = ends + HEAVY_TAIL * sd * np.array([-1, 1])
        ends = np.append(ends, np.clip(heavy, *far))
    elif not (gap.logged or model.hides_a_tail):
        ends = np.clip(ends, *far)
    ends = np.append(ends, [np.nanmin(seen), np.nanmax(seen)])
    return float(ends.min()), float(ends.max())
