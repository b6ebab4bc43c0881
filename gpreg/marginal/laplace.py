"""The likelihood of θ by Laplace's method."""

from __future__ import annotations

from math import sqrt

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats
from gpreg.families import unstacked
from gpreg.marginal.base import Marginal
from gpreg.parallel import stop_if_abandoned
from gpreg.problem.cutpoints import Cutpoints
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import part, unweighted, weighted

STEP = 1e-4  # of the central differences taken on the rows' likelihood
EXACT_TOLERANCE = 1e-4  # for the mode under a plan that has no error of its own


class LaplaceMarginal(Marginal):
    def __init__(self, problem: Problem, plan: Plan, integrate: bool) -> None:
        super().__init__(problem, plan, integrate)
        self.likelihood = problem.family.compile(self.observed)
        self.cutpoints = Cutpoints.of(problem)
        self.eta: Floats | None = None  # the last mode, from which the next search starts
        self.tilt = np.zeros(problem.offset.size)  # of the determinant, if the mode takes that in

    def _rows(self, eta: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, its derivatives, and the floored curvatures."""
        own = self.values[self.problem.family_slots]
        rows, first, second = self.likelihood.derivatives(own, eta)
        return float(rows.sum()), first, self.problem.floored(-second)

    def standardised_residuals(self) -> Floats:
        """Randomised quantile residuals (Dunn and Smyth 1996), for each predictor in turn."""
        assert self.eta is not None
        eta = unstacked(self.eta[None], self.problem.predictors)
        own = self.values[None, self.problem.family_slots]
        places = self.problem.family.places(self.observed, eta, own, np.random.default_rng(0))
        return ndtri(np.concatenate(places).clip(1e-9, 1 - 1e-9))

    def _expand_at(self, eta: Floats) -> bool:
        """Condition on the pseudo-observations of a second-order expansion."""
        _, first, self.weights = self._rows(eta)
        self.response = eta + unweighted(self.weights, first + self.tilt)
        self.solver.rows.observe(self.weights, self.response - self.offset)
        return self.solver.condition(self.values)

    @property
    def _accuracies(self) -> tuple[float, float]:
        """Of the mode, as a gain in ψ still to come, and of ψ itself.

        The basis moves a little with the weights, and ψ by the square root of its error.
        """
        tolerance = self.plan.tolerance or EXACT_TOLERANCE
        return 1e-3 * tolerance, 10 * tolerance + sqrt(tolerance)

    def _fit(self) -> float:
        """Newton's method on ψ = log p(y | offset + f) − ½ α'f, where α = K⁻¹ f."""
        start = self.eta
        if start is None:
            start = self.problem.family.starting_eta(self.observed, self.offset)
        f, alpha = np.zeros((2, start.size))
        psi, first, _ = self._rows(self.offset)
        accuracy, slack = self._accuracies
        stale, last, gain = True, False, np.inf
        for _ in range(200):
            stop_if_abandoned()
            if stale:
                if not self._expand_at(start):
                    return -np.inf
                mean = self.solver.mean()[0]
                step = mean - f
                alpha_step = weighted(self.weights, self.response - self.offset - mean) - alpha
            else:  # the old factor serves, at a fraction of the cost
                step = self.solver.covariance_times(first - alpha)[0]
                alpha_step = first - alpha - weighted(self.weights, step)
            previous, gain = gain, abs(float((first - alpha) @ step))
            # From an impossible point, which a bounded link allows, any step is taken.
            for length in 0.5 ** np.arange(40):
                trial, trial_alpha = f + length * step, alpha + length * alpha_step
                value, trial_first, _ = self._rows(self.offset + trial)
                value -= trial_alpha @ trial / 2
                if value >= psi - slack:
                    break
            else:
                return -np.inf
            f, alpha, psi, first = trial, trial_alpha, value, trial_first
            start = self.offset + f
            if last:
                self.eta = start
                return psi
            last = gain < accuracy
            stale = last or length < 1 or gain > previous / 4 or psi == -np.inf
        return -np.inf

    def _derivatives(self, conditional: Conditional) -> tuple[Floats, Floats, Floats]:
        """Besides the explicit terms, the mode moves, and with it the log determinant."""
        assert self.eta is not None
        eta, tilt = self.eta, self._moving(conditional)
        moved, moved_coefficients = self.solver.covariance_times(tilt)
        coefficients = self.solver.mean()[1]
        gradient = conditional.gradient(self.values, coefficients, (tilt, moved_coefficients))

        def terms(values: Floats) -> Floats:
            """Each row's part of the log marginal, to first order in the family's parameters."""
            rows, first, second = self.likelihood.derivatives(values[own], eta)
            spread = conditional.traces(self.problem.floored(-second))
            return rows - spread / 2 + (moved * first).reshape(-1, rows.size).sum(axis=0)

        space, own = self.problem.space, self.problem.family_slots
        for parity, slots in enumerate(self.cutpoints.beside) if self.cutpoints else ():
            assert self.cutpoints
            step, change = self.cutpoints.nudge(self.values, parity)
            slopes = (terms(self.values + change) - terms(self.values - change)) / (2 * step)
            gradient += np.bincount(slots, slopes, gradient.size)
        in_theta = np.zeros(self.theta.size)
        apart = np.isin(self.problem.kinds[space.free], ("cutpoint", "follow_up"))
        shapes = (space.free >= own.start) & ~apart
        for j in np.flatnonzero(shapes):
            centre, edge = self.theta.copy(), self.break_point
            if edge and j == edge.coordinate and abs(centre[j] - edge.at) < 2 * STEP:
                centre[j] = edge.at + 2 * STEP * edge.side(centre)
            for sign in (1, -1):
                theta = centre.copy()
                theta[j] += sign * STEP
                in_theta[j] += sign * terms(space.values(theta)).sum() / (2 * STEP)
        scores = self._rows(eta)[1] + self.tilt
        return gradient, in_theta, scores + tilt - weighted(self.weights, moved)

    def _tilt(self, eta: Floats, conditional: Conditional) -> Floats:
        """∂(−½ log det)/∂η"""
        n, tilt = self.likelihood.size, np.empty(eta.size)
        for k, scale in enumerate(self.problem.scales):
            step = STEP * min(scale.unit, 30 / sqrt(part(self.weights, k, n).max()))
            change = np.zeros(eta.size)
            part(change, k, n)[:] = step
            slopes = (self._rows(eta + change)[2] - self._rows(eta - change)[2]) / (2 * step)
            part(tilt, k, n)[:] = -conditional.traces(slopes) / 2
        return tilt

    def _moving(self, conditional: Conditional) -> Floats:
        """The tilt that acts as the mode moves."""
        assert self.eta is not None
        return self._through_true_curvature(self._tilt(self.eta, conditional))

    def _through_true_curvature(self, tilt: Floats) -> Floats:
        """The t for which C t = (C⁻¹ − D)⁻¹ tilt, where D is what the floor added to the curvature.

        The mode moves by the true curvature, but the solver's covariance C has the floored one.
        """
        assert self.eta is not None
        if self.problem.family.log_concave:
            return tilt
        own = self.values[self.problem.family_slots]
        added, out = self.weights + self.likelihood.derivatives(own, self.eta)[2], tilt
        for _ in range(50):
            last, out = out, tilt + added * self.solver.covariance_times(out)[0]
            if np.abs(out - last).max() <= 1e-6 * np.abs(tilt).max():
                return out
        return tilt  # the mode is about to split in two
