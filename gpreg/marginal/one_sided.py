"""Optimise on each side of a breakpoint: a value at which the likelihood has no derivative."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpreg._types import Floats
from gpreg.marginal.ascent import LONGEST_STEP, Objective, Peak, ascend
from gpreg.priors import ParameterSpace

MARGIN = 1e-9  # kept from the breakpoint, so that every point has a side
NEAREST_START = 0.3


@dataclass(frozen=True)
class Breakpoint:
    coordinate: int
    at: float  # in θ

    def side(self, theta: Floats) -> float:
        return 1.0 if theta[self.coordinate] > self.at else -1.0

    def across(self, theta: Floats) -> Floats:
        """A start just on the other side."""
        other = theta.copy()
        other[self.coordinate] = self.at - self.side(theta) * NEAREST_START**2
        return other


def find_breakpoint(space: ParameterSpace) -> Breakpoint | None:
    """A model has at most one, in its link."""
    for coordinate, slot in enumerate(space.free):
        parameter = space.parameters[slot]
        at = parameter.break_point
        if at is not None and parameter.lower < at < parameter.upper:
            values = space.values(space.start)
            values[slot] = at
            return Breakpoint(coordinate, float(space.theta(values)[coordinate]))
    return None


def away_from(break_point: Breakpoint | None, theta: Floats, steps: Floats) -> Floats:
    """Steps from θ, for differences that do not cross the breakpoint."""
    if break_point is None:
        return steps
    crossing = np.arange(steps.size) == break_point.coordinate
    return np.where(crossing, break_point.side(theta), 1) * steps


class _Side:
    """With θ = breakpoint ± u², a maximum at the breakpoint is a smooth one at u = 0."""

    def __init__(self, objective: Objective, break_point: Breakpoint, sign: float) -> None:
        self.objective, self.break_point, self.sign = objective, break_point, sign

    def theta(self, point: Floats) -> Floats:
        theta, j = point.copy(), self.break_point.coordinate
        theta[j] = self.break_point.at + self.sign * (MARGIN + point[j] ** 2)
        return theta

    def slopes(self, size: int, u: float) -> Floats:
        return np.where(np.arange(size) == self.break_point.coordinate, 2 * self.sign * u, 1)

    def __call__(self, theta: Floats) -> float:
        self.u = theta[self.break_point.coordinate]
        return self.objective(self.theta(theta))

    def gradient(self) -> Floats:
        gradient = self.objective.gradient()
        return gradient * self.slopes(gradient.size, self.u)


def ascend_side(
    objective: Objective,
    break_point: Breakpoint | None,
    theta: Floats,
    covariance: Floats,
    tolerance: float,
    give_up: Callable[[Floats, float], bool] = lambda theta, value: False,
    longest: float = LONGEST_STEP,
) -> Peak:
    """`ascend`, on θ's own side of any breakpoint."""
    if break_point is None:
        return ascend(objective, theta, covariance, tolerance, give_up, longest)
    side = _Side(objective, break_point, break_point.side(theta))
    j, start = break_point.coordinate, theta.copy()
    start[j] = max(np.sqrt(abs(theta[j] - break_point.at)), NEAREST_START)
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
