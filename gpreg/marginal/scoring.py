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
from gpreg.marginal.laplace import STEP, LaplaceMarginal
from gpreg.parallel import stop_if_abandoned
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import weighted

MOST_STEPS, MEMORY = 100, 8
LONGEST_STEP = 2.0  # in η's units. A gross outlier asks for one in log σ that is far too long.
Smoother = Callable[[Floats], Floats]  # from r to C r and K⁻¹ C r
# Of the squared distance, in standard errors, from one θ's mode to the next: what may be left.
SHARE_LEFT, MOST_LEFT = 1e-4, 3e-3
MOST_ROUNDS = 100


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


class ScoredMarginal(LaplaceMarginal):
    """For several linear predictors whose likelihood gives its expected information.

    At their joint mode a noise curve takes no account of what the mean has used up, and collapses
    wherever that can interpolate. So a `restricted` family's mode is that of ψ − ½ log det. For a
    normal response, that is the noise's own mode with the mean integrated out exactly.
    """

    def __init__(self, problem: Problem, plan: Plan, integrate: bool) -> None:
        super().__init__(problem, plan, integrate)
        self.restricted = problem.family.restricted
        self.units = np.repeat([each.unit for each in problem.scales], self.likelihood.size)

    def _scores(self, eta: Floats) -> tuple[float, Floats]:
        rows, first, _ = self.likelihood.derivatives(self.values[self.problem.family_slots], eta)
        return float(rows.sum()), first

    def _smooth(self, vector: Floats) -> Floats:
        moved = self.solver.covariance_times(vector)[0]
        return np.array([moved, vector - weighted(self.weights, moved)])

    def _evaluate(self, position: Floats) -> Point:
        """ψ, and the log determinant as far as it is linear."""
        f, alpha = position
        value, first = self._scores(self.offset + f)
        pull = self.tilt - alpha
        return Point(position, value + f @ (self.tilt + pull) / 2, first + pull)

    def _reach(self, change: Floats) -> float:
        """The largest, in η's units."""
        return float(np.abs(change / self.units).max()) + 1e-300

    def _fit(self) -> float:
        """Each round climbs under one factorisation, which then catches up, as does the tilt."""
        (accuracy, slack), start, last, self.eta = self._accuracies, self.eta, self.eta, None
        if start is None:
            start = self.problem.family.starting_eta(self.observed, self.offset)
            self.tilt = np.zeros(start.size)
        if not self._expand_at(start):
            return -np.inf
        mean = self.solver.mean()[0]
        position = np.array([mean, weighted(self.weights, self.response - self.offset - mean)])
        points = self._evaluate(position), self._evaluate(0 * position)
        point = points[not points[0].value > points[1].value]
        if self.restricted and last is not None:  # an error in the mode then hardly matters
            moved = self.offset + mean - last
            accuracy += min(SHARE_LEFT * float(moved @ weighted(self.weights, moved)), MOST_LEFT)
        search, gain = Search(self._smooth, self.units, slack), np.inf
        for _ in range(MOST_ROUNDS):
            point = self._refreshed(search.climb(self._evaluate, point, accuracy))
            if not np.isfinite(point.value):
                return -np.inf
            previous, gain = gain, search.gain(point)
            if self.restricted and gain > max(
                previous / 10, accuracy
            ):  # the mean nearly interpolates
                search = Search(self._smooth, self.units, slack, stale=np.inf)
                point = self._refreshed(search.climb(self._refreshed, point, accuracy))
                gain = min(search.gain(point), accuracy)
            if not gain > accuracy:
                self.eta = self.offset + point.position[0]
                return point.value + gain / 2 + self._penalty()
            point = self._evaluate(point.position)
        return -np.inf

    def _refreshed(self, position: Floats) -> Point:
        """The whole objective, with the solver and the tilt brought up to date."""
        stop_if_abandoned()
        eta = self.offset + position[0]
        if not (np.isfinite(self._scores(eta)[0]) and self._expand_at(eta)):
            return Point(position, -np.inf, self.tilt)
        if self.restricted:
            self.tilt = self._tilt(eta, Conditional(self.plan, self.solver, self.integrate))
        _, value, gradient = self._evaluate(position)
        return Point(position, value - self.tilt @ position[0] - self._penalty(), gradient)

    def _penalty(self) -> float:
        """½ log det, if the mode takes that in."""
        fixed = self.integrate * self.solver.fixed_log_determinant
        return self.restricted * (self.solver.log_determinant + fixed) / 2

    def _moving(self, conditional: Conditional) -> Floats:
        assert self.eta is not None
        if self.restricted:  # the whole of the objective is level at the mode
            return np.zeros(self.eta.size)
        eta, first = self.eta, self._scores(self.eta)[1]
        errors = np.sqrt(self.weights[: eta.size]) * self.units

        def bend(direction: Floats) -> Floats:
            step = STEP**1.5 / self._reach(direction * np.maximum(errors, 1))
            return (first - self._scores(eta + step * direction)[1]) / step

        moved, alpha = solve(self._tilt(eta, conditional), self._smooth, bend)
        return alpha + weighted(self.weights, moved)
