"""Optimise on each side of a value at which the likelihood has no derivative."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpreg._types import Floats
from gpreg.marginal.ascent import LONGEST_STEP, Objective, Peak, ascend
from gpreg.priors import ParameterSpace

MARGIN = 1e-9  # kept from the kink, so that every point has a side
NEAREST_START = 0.3


@dataclass(frozen=True)
class Kink:
    coordinate: int
    at: float  # in θ

    def side(self, theta: Floats) -> float:
        return 1.0 if theta[self.coordinate] > self.at else -1.0


def find_kink(space: ParameterSpace) -> Kink | None:
    """A model has at most one, in its link."""
    for coordinate, slot in enumerate(space.free):
        parameter = space.parameters[slot]
        if parameter.kink is not None and parameter.lower < parameter.kink < parameter.upper:
            values = space.values(space.start)
            values[slot] = parameter.kink
            return Kink(coordinate, float(space.theta(values)[coordinate]))
    return None


def away_from(kink: Kink | None, theta: Floats, steps: Floats) -> Floats:
    """Steps from θ, for differences that do not cross the kink."""
    if kink is None:
        return steps
    return np.where(np.arange(steps.size) == kink.coordinate, kink.side(theta), 1) * steps


class _Side:
    """The objective with θ = kink ± u², in which a maximum at the kink is a smooth one at u = 0."""

    def __init__(self, objective: Objective, kink: Kink, sign: float) -> None:
        self.objective, self.kink, self.sign = objective, kink, sign

    def theta(self, point: Floats) -> Floats:
        theta, j = point.copy(), self.kink.coordinate
        theta[j] = self.kink.at + self.sign * (MARGIN + point[j] ** 2)
        return theta

    def slopes(self, size: int, u: float) -> Floats:
        return np.where(np.arange(size) == self.kink.coordinate, 2 * self.sign * u, 1)

    def __call__(self, theta: Floats) -> float:
        self.u = theta[self.kink.coordinate]
        return self.objective(self.theta(theta))

    def gradient(self) -> Floats:
        gradient = self.objective.gradient()
        return gradient * self.slopes(gradient.size, self.u)


def ascend_side(
    objective: Objective,
    kink: Kink | None,
    theta: Floats,
    covariance: Floats,
    tolerance: float,
    give_up: Callable[[Floats, float], bool] = lambda theta, value: False,
    longest: float = LONGEST_STEP,
) -> Peak:
    """`ascend`, on θ's own side of any kink."""
    if kink is None:
        return ascend(objective, theta, covariance, tolerance, give_up, longest)
    side, j, start = _Side(objective, kink, kink.side(theta)), kink.coordinate, theta.copy()
    start[j] = max(np.sqrt(abs(theta[j] - kink.at)), NEAREST_START)
    slopes = side.slopes(theta.size, start[j])
    peak = ascend(
        side,
        start,
        covariance / np.outer(slopes, slopes),
        tolerance,
        lambda point, value: give_up(side.theta(point), value),
        longest,
    )
    u = peak.theta[j]
    slopes = side.slopes(theta.size, np.copysign(max(abs(u), NEAREST_START), u))
    covariance = peak.covariance * np.outer(slopes, slopes)
    return replace(peak, theta=side.theta(peak.theta), covariance=covariance)


def across(kink: Kink, theta: Floats) -> Floats:
    """A start just on the other side."""
    other = theta.copy()
    other[kink.coordinate] = kink.at - kink.side(theta) * NEAREST_START**2
    return other
