"""The log posterior of θ as something to climb, and the peaks found on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gpreg._types import Floats
from gpreg.marginal.ascent import LONGEST_STEP, Objective, Peak, curvature, invert_curvature
from gpreg.marginal.base import Marginal
from gpreg.marginal.one_sided import ascend_side, away_from
from gpreg.problem.problem import Problem
from gpreg.solvers.demand import Demand

WORTH_KEEPING = 8.0  # a mode this far below the best, in log density, is dropped
TOLERANCE = 0.01


class MarginalObjective(Objective, Protocol):
    marginal: Marginal

    def log_prior(self, theta: Floats) -> float:
        """The part that the parameters' own priors make."""


class LogPosterior:
    """The objective: a marginal likelihood, with the prior and its Jacobian as options."""

    def __init__(self, marginal: Marginal, prior: bool = True, jacobian: bool = True) -> None:
        self.marginal, self.prior, self.jacobian = marginal, prior, jacobian
        self.space = marginal.problem.space
        self.joint_prior = marginal.problem.joint_prior() if marginal.problem.reference else None

    def __call__(self, theta: Floats, shift: Floats | float = 0.0) -> float:
        self.theta = theta
        value, self.prior_gradient = self._separate(theta)
        if self.prior:
            value += self._joint(theta)
        return value + self.marginal(theta, shift) if value > -np.inf else -np.inf

    def log_prior(self, theta: Floats) -> float:
        return self._separate(theta)[0]

    def _separate(self, theta: Floats) -> tuple[float, Floats]:
        if self.prior:
            return self.space.log_prior(theta, self.jacobian)
        penalties = self.marginal.problem.penalties
        return penalties.log_prior(theta, False) if penalties else (0.0, np.zeros(theta.size))

    def _joint(self, theta: Floats) -> float:
        return self.joint_prior(self.space.values(theta)) if self.joint_prior else 0.0

    def gradient(self) -> Floats:
        gradient, self.offset_gradient = self.marginal.gradient()
        if self.prior and self.joint_prior:
            for j, step in enumerate(1e-3 * np.eye(self.theta.size)):
                change = self._joint(self.theta + step) - self._joint(self.theta - step)
                gradient[j] += change / 2e-3 if np.isfinite(change) else 0
        return gradient + self.prior_gradient


def covariance_at(objective: MarginalObjective, peak: Peak) -> Floats:
    steps = np.clip(np.sqrt(peak.covariance.diagonal()) / 4, 1e-4, 0.1)
    steps = away_from(objective.marginal.break_point, peak.theta, steps)
    return invert_curvature(curvature(objective, peak.theta, steps), least=0.25)


def rough_covariance(problem: Problem) -> Floats:
    """Every row informs the family's parameters and the coefficients, but not a kernel's."""
    kinds, shifts = problem.kinds[problem.space.free], problem.shifts_eta[problem.space.free]
    cuts = kinds == "cutpoint"  # a gap between two is informed by the rows of its level
    shares = np.select([kinds == "sigma", cuts, shifts], [2.0, 1 / (cuts.sum() + 2), 4.0])
    return np.diag(1 / (4 + len(problem.rows) * shares))


def new_peak(
    objective: MarginalObjective,
    theta: Floats,
    covariance: Floats,
    known: Sequence[Peak],
    longest: float = LONGEST_STEP,
) -> Peak | None:
    """The top of a climb from θ, unless that leads to one of the known peaks."""
    break_point = objective.marginal.break_point
    tolerance = max(TOLERANCE, objective.marginal.plan.tolerance)

    def is_known(at: Floats, value: float) -> bool:
        return any(
            value < peak.value + 0.5
            and (break_point is None or break_point.side(at) == break_point.side(peak.theta))
            and (at - peak.theta) @ np.linalg.solve(peak.covariance, at - peak.theta) < 4
            for peak in known
        )

    def give_up(at: Floats, value: float) -> bool:
        """A climb that outgrows its plan goes on once there is a new one."""
        marginal = objective.marginal
        return is_known(at, value) or marginal.plan.is_outgrown(Demand(marginal.values, 1))

    new = ascend_side(objective, break_point, theta, covariance, tolerance, give_up, longest)
    return new if np.isfinite(new.value) and not is_known(new.theta, new.value) else None


def highest(peaks: Sequence[Peak | None]) -> list[Peak]:
    """Those worth keeping, best first."""
    ranked = sorted(filter(None, peaks), key=lambda peak: -peak.value)
    return [peak for peak in ranked if peak.value > ranked[0].value - WORTH_KEEPING]


def climbed(objective: MarginalObjective, starts: Sequence[tuple[Floats, Floats]]) -> list[Peak]:
    """The peaks above these starts, each of which is a θ and a covariance."""
    peaks: list[Peak] = []
    for theta, covariance in starts:
        peaks = highest([*peaks, new_peak(objective, theta, covariance, peaks)])
    return peaks
