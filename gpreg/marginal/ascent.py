"""BFGS for marginal likelihoods.

An evaluation can cost a large factorisation, so this takes a starting curvature, asks for a
gradient only at the points it keeps, and stops on the gain it predicts. Steps are capped, since
a long one lands on the plateaus of very short or very long length-scales.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpreg._types import Floats

LONGEST_STEP = 1.5
MOST_STEPS = 300


class Objective(Protocol):
    def __call__(self, theta: Floats) -> float: ...

    def gradient(self) -> Floats:
        """At the θ of the last call."""


@dataclass(frozen=True)
class Peak:
    theta: Floats
    value: float
    covariance: Floats  # approximates the inverse of the negative Hessian
    converged: bool


def ascend(
    objective: Objective,
    theta: Floats,
    covariance: Floats,
    tolerance: float,
    give_up: Callable[[Floats, float], bool] = lambda theta, value: False,
    longest: float = LONGEST_STEP,
) -> Peak:
    """Climb until the predicted gain is below `tolerance`, or `give_up(θ, value)`."""
    value = objective(theta)
    if not np.isfinite(value) or not theta.size:
        return Peak(theta, value, covariance, bool(np.isfinite(value)))
    gradient, gained, predicted = objective.gradient(), np.inf, np.inf
    for _ in range(MOST_STEPS):
        step = covariance @ gradient
        predicted = float(gradient @ step) / 2
        settled = predicted < tolerance and (gained < 30 * tolerance or predicted < tolerance / 100)
        if settled or not np.isfinite(predicted) or give_up(theta, value):
            break
        step *= min(1, longest / np.abs(step).max())
        for _ in range(10):
            slope, gained = float(gradient @ step), objective(theta + step) - value
            if gained > 1e-4 * slope:
                break
            if slope < tolerance:  # what is left to gain is lost in the objective's own error
                break
            step *= max(0.1, slope / (2 * (slope - gained)))  # the top of the fitted parabola
        if not gained > 1e-4 * slope:
            break
        theta, value = theta + step, value + gained
        new_gradient = objective.gradient()
        change, gradient = gradient - new_gradient, new_gradient
        curvature = step @ change
        if curvature > 0.05 * slope:
            left = np.eye(theta.size) - np.outer(step, change) / curvature
            covariance = left @ covariance @ left.T + np.outer(step, step) / curvature
        else:  # nearly straight, or convex: be bolder along this direction
            covariance = covariance + 2 * np.outer(step, step) / slope
    if np.isfinite(predicted):
        # Along a ridge that levels off, as when a curve becomes a line, the covariance grows
        # without bound and magnifies rounding error. Only what one step could gain counts.
        variances, directions = np.linalg.eigh(covariance)
        predicted = min(
            predicted, variances.clip(max=longest**2) @ (gradient @ directions) ** 2 / 2
        )
    return Peak(theta, value, covariance, bool(predicted < max(0.05, 10 * tolerance)))


def curvature(
    objective: Objective,
    theta: Floats,
    steps: Floats,
    observe: Callable[[bool], None] = lambda finite: None,
) -> Floats:
    """The negative Hessian, by differences of the gradient. `observe` runs at θ and each step.

    A coordinate whose step is zero gets no curvature.
    """

    def gradient(at: Floats) -> Floats:
        finite = bool(np.isfinite(objective(at)))
        observe(finite)
        return objective.gradient() if finite else np.full(at.size, np.nan)

    centre, moved = gradient(theta), np.flatnonzero(steps)
    rows = np.zeros((theta.size, theta.size))
    for j in moved:
        change = centre - gradient(theta + steps[j] * (np.arange(theta.size) == j))
        rows[j, moved] = change[moved] / steps[j]
    return (rows + rows.T) / 2


def invert_curvature(hessian: Floats, least: float) -> Floats:
    """The inverse, treating no direction as flatter than `least`."""
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian))
    return (vectors / np.maximum(np.abs(values), least)) @ vectors.T
