"""The mode of η where the solver has the rows' expected information and not their true curvature.

The two can differ many times over, and Fisher's scoring then crawls or circles. So the solver's
covariance C = (K⁻¹ + W)⁻¹ only preconditions the search. K⁻¹ is never applied: each value f of
the processes is carried with α = K⁻¹ f, as the two rows of one array.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import sqrt
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats

MOST_STEPS, MEMORY = 100, 8
LONGEST_STEP = 2.0  # in η's units. A gross outlier asks for one in log σ that is far too long.
Smoother = Callable[[Floats], Floats]  # from r to C r and K⁻¹ C r


class Point(NamedTuple):
    position: Floats  # f and α
    value: float
    gradient: Floats  # in f


@dataclass
class Search:
    """Limited-memory BFGS (Nocedal 1980). It keeps what it has learned from climb to climb."""

    smooth: Smoother
    units: Floats
    slack: float  # by which the values may be in error
    stale: float = 0.7  # the change in η, in its units, after which C is out of date
    # Steps and the falls in the gradient along them, scaled so that their product is 1.
    history: deque[tuple[Floats, Floats]] = field(default_factory=lambda: deque(maxlen=MEMORY))

    def gain(self, point: Point) -> float:
        """About twice what is left to climb."""
        return float(point.gradient @ self._direction(point.gradient)[0])

    def climb(self, evaluate: Callable[[Floats], Point], point: Point, accuracy: float) -> Floats:
        """The position at which little is left to gain, or C has gone stale."""
        origin = point.position[0]
        for _ in range(MOST_STEPS):
            step = self._direction(point.gradient)
            gain = float(point.gradient @ step[0])
            if not gain > accuracy / 4:
                break
            step *= min(1, LONGEST_STEP / np.abs(step[0] / self.units).max())
            for _ in range(30):
                new = evaluate(point.position + step)
                if new.value >= point.value - min(self.slack, gain) - self.slack / 100:
                    break
                step /= 3
            else:
                break
            fall = point.gradient - new.gradient
            if (curvature := float(fall @ step[0])) > 0:
                self.history.append((step / sqrt(curvature), fall / sqrt(curvature)))
            point = new
            if np.abs((point.position[0] - origin) / self.units).max() > self.stale:
                self.history.clear()
                break
        return point.position

    def _direction(self, gradient: Floats) -> Floats:
        shares = []
        for step, fall in reversed(self.history):
            shares.append(step[0] @ gradient)
            gradient = gradient - shares[-1] * fall
        direction = self.smooth(gradient)
        for step, fall in self.history:
            direction += (shares.pop() - fall @ direction[0]) * step
        return direction


def solve(right: Floats, smooth: Smoother, bend: Callable[[Floats], Floats]) -> Floats:
    """f and α for which (K⁻¹ + H) f = right, by conjugate gradients. `bend` multiplies by H."""
    direction = first = smooth(right)
    out, residual = np.zeros_like(direction), right
    error = initial = float(residual @ direction[0])
    for _ in range(MOST_STEPS):
        if not error > 1e-12 * initial:
            break
        product = direction[1] + bend(direction[0])
        if not (curvature := float(direction[0] @ product)) > 0:  # the mode is about to split
            return first
        out += error / curvature * direction
        residual = residual - error / curvature * product
        smoothed = smooth(residual)
        last, error = error, float(residual @ smoothed[0])
        direction = smoothed + error / last * direction
    return out
