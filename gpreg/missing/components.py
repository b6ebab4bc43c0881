"""Choose how many normal components a column's errors need, by fitting each number with EM.

The parameters of a component that the observed values do not call for are unidentified. They add
nothing to the imputations, and a chain takes very long to cross their range.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.missing.pilot import log_probabilities

MOST_COMPONENTS = 3
MOST_STEPS, TOLERANCE = 40, 0.02  # of EM, and in its log posterior
# As if each component had a few more errors of this size, which keeps it from collapsing on ties.
EXTRA_ERRORS, EXTRA_SIZE = 3, 0.4


class Components(NamedTuple):
    score: float  # approximately the log marginal likelihood
    beta: Floats
    offsets: Floats
    sds: Floats
    memberships: Floats  # (units, components)


@dataclass(frozen=True, eq=False)
class Sample:
    """In component k, z is normal with mean `design` β + aₖ and sd sₖ times `spreads`.

    The units' chances of each are a multinomial logit in `gate`. Coefficients have normal priors.
    """

    z: Floats
    weights: Floats
    spreads: Floats
    design: Floats
    precisions: Floats
    gate: Floats
    gate_precisions: Floats
    offset_sd: float
    noise: float  # the size of a typical error


def choose_components(sample: Sample, errors: Floats) -> Components | None:
    """The best mixture, unless a single normal, which leaves these `errors`, is better."""
    best = _fit(sample, np.ones((len(errors), 1)))
    for count in range(2, MOST_COMPONENTS + 1):
        # One start looks for modes and skew, and the other for heavy tails.
        fits = [_fit(sample, _split(each, count)) for each in (errors, np.abs(errors))]
        if (fit := max(fits, key=lambda each: each.score)).score <= best.score:
            break
        best = fit
    return best if len(best.sds) > 1 else None


def _split(values: Floats, count: int) -> Floats:
    """Equal shares of the units, in the order of their values."""
    return np.eye(count)[values.argsort(kind="stable").argsort() * count // len(values)]


def _fit(sample: Sample, memberships: Floats) -> Components:
    z, weights, x, gate = sample.z, sample.weights, sample.design, sample.gate
    count, sharpness = memberships.shape[1], sample.spreads[:, None] ** -2.0
    ridge = np.append(sample.precisions, np.full(count, sample.offset_sd**-2))
    extra = EXTRA_ERRORS * (EXTRA_SIZE * sample.noise) ** 2
    # Böhning's bound on the logit's curvature lets one inverse serve every step.
    curvature = (count - 1) / 4 * (gate.T * weights) @ gate + np.diag(sample.gate_precisions)
    inverse, logits = np.linalg.inv(curvature), np.zeros((gate.shape[1], count - 1))
    log_chances = log_probabilities(gate @ logits)
    variances, height = np.full(count, sample.noise**2), -np.inf
    for _ in range(MOST_STEPS):
        shares = weights[:, None] * memberships
        own = shares * sharpness / variances
        total, cross = own.sum(axis=1), x.T @ own
        gram = np.block([[(x.T * total) @ x, cross], [cross.T, np.diag(own.sum(axis=0))]])
        theta = np.linalg.solve(gram + np.diag(ridge), np.append(total * z @ x, z @ own))
        beta, offsets = theta[:-count], theta[-count:]
        squares = np.square((z - x @ beta)[:, None] - offsets) * sharpness
        variances = (np.sum(shares * squares, axis=0) + extra) / (shares.sum(axis=0) + EXTRA_ERRORS)
        slopes = gate.T @ (shares - weights[:, None] * np.exp(log_chances))[:, 1:]
        logits += inverse @ (slopes - sample.gate_precisions[:, None] * logits)

        log_chances = log_probabilities(gate @ logits)
        joint = log_chances - 0.5 * (np.log(variances) + squares / variances)
        densities = np.logaddexp.reduce(joint, axis=1)
        memberships = np.exp(joint - densities[:, None])
        penalty = ridge @ theta**2 + sample.gate_precisions @ np.square(logits).sum(axis=1)
        before, height = height, weights @ densities - penalty / 2
        if abs(height - before) < TOLERANCE:
            break
    # A further component pays BIC's price for its mean and sd, and Laplace's for its logit.
    shrinkage = np.linalg.slogdet(curvature / sample.gate_precisions)[1] / 2
    score = height - (count - 1) * (np.log(weights.sum()) + shrinkage)
    return Components(score, beta, offsets, np.sqrt(variances), memberships)
