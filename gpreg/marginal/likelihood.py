"""The likelihood of the parameters with η integrated out, exactly or by Laplace's method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from math import log, pi, sqrt
from time import perf_counter

import numpy as np
from scipy.linalg.blas import dsymv
from scipy.special import ndtri

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.marginal.one_sided import find_breakpoint
from gpreg.parallel import report_evaluation, stop_if_abandoned
from gpreg.problem.cutpoints import Cutpoints
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional, mean_coefficients
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import signal_to_noise
from gpreg.solvers.stacking import part, unweighted, weighted

STEP = 1e-4  # of the central differences taken on the rows' likelihood


class Marginal(ABC):
    """Call it with θ for the log likelihood; `gradient` and the attributes then describe that θ.

    The fixed effects are integrated out if `integrate`, and otherwise maximised.
    """

    weights: Floats  # the solver observes `response` − offset with these precisions
    response: Floats
    theta: Floats
    in_relevances: Floats  # after `gradient`: the derivative in 1/ℓ² for each of `lengthscales`
    _last: tuple[float, Floats | float] | None = None  # the value at θ and its shift

    def __init__(self, problem: Problem, plan: Plan, integrate: bool) -> None:
        self.problem, self.plan, self.integrate = problem, plan, integrate
        self.observed, self.base_offset = problem.response, problem.offset
        self.weights, self.response = self.observed.weights, self.observed.values
        self.solver = self._compile()
        self._varying_offset = problem.compile_offset()
        self.lengthscales = np.flatnonzero(problem.kinds == "lengthscale")
        self.break_point = find_breakpoint(problem.space)

    def __call__(self, theta: Floats, shift: Floats | float = 0.0) -> float:
        """`shift` adds to the offset. −∞ where a factorisation fails."""
        if self._last and np.array_equal(theta, self.theta) and np.all(shift == self._last[1]):
            return self._last[0]
        self.theta, values = theta, self.problem.space.values(theta)
        offset = self.offset_for(values)
        self._last = self.at(values, offset + shift if np.any(shift) else offset), shift
        return self._last[0]

    def offset_for(self, values: Floats) -> Floats:
        return self._varying_offset(values) if self.problem.offset_varies else self.base_offset

    def at(self, values: Floats, offset: Floats) -> float:
        stop_if_abandoned()
        self.values, self.offset, self._last = values, offset, None
        start = perf_counter()
        value = self._fit()
        report_evaluation(self.plan, perf_counter() - start)
        if not np.isfinite(value):
            return -np.inf
        solver = self.solver
        if self.integrate:
            value += (solver.fixed * log(2 * pi) - solver.fixed_log_determinant) / 2
        return value - solver.log_determinant / 2

    def gradient(self) -> tuple[Floats, Floats]:
        """In θ, and in the offset."""
        conditional = Conditional(self.plan, self.solver, self.integrate)
        in_values, in_theta, in_offset = self._derivatives(conditional)
        self.in_relevances, scales = in_values[self.lengthscales], self.values[self.lengthscales]
        in_values[self.lengthscales] *= -2 * (1 / scales) ** 3
        if self.problem.offset_slots.size:
            in_values[self.problem.offset_slots] = (
                self.problem.offset_slopes(self.values) @ in_offset
            )
        return self.problem.space.pull(self.theta, in_values) + in_theta, in_offset

    def scores(self) -> Floats:
        """The derivative of each row's log likelihood at the conditional mean of η."""
        residuals = self.response - self.offset - self.solver.mean()[0]
        return weighted(self.solver.scale * self.weights, residuals)

    def standardised_residuals(self) -> Floats:
        """About standard normal, if the model is right."""
        return self.scores() / np.sqrt(self.solver.scale * self.weights[: self.offset.size])

    def signal_to_noise(self) -> float:
        """The processes' variance times the rows' total precision."""
        totals = self.weights[: self.offset.size].reshape(self.problem.predictors, -1).sum(axis=1)
        return float(
            signal_to_noise(self.problem.processes, self.values, self.solver.scale, totals)
        )

    def demand(self, headroom: float = 1.0) -> Demand:
        pairs = zip(self.plan.bases, self.solver.expansions, strict=True)
        short = [basis.process.label for basis, expansion in pairs if expansion.too_small]
        return Demand(self.values, self.signal_to_noise(), headroom, too_small=short)

    def _compile(self) -> Solver:
        return self.plan.compile()

    @abstractmethod
    def _fit(self) -> float:
        """Condition the solver; return the log likelihood plus log prior at η's mode."""

    @abstractmethod
    def _derivatives(self, conditional: Conditional) -> tuple[Floats, Floats | float, Floats]:
        """The gradient in the values, any further part of it in θ, and that in the offset."""


class GaussianMarginal(Marginal):
    def _compile(self) -> Solver:
        centred, solver = self.response - self.base_offset, self.plan.compile()
        self.summary = self.plan.summarise(self.weights, centred)
        solver.rows.observe(self.weights, centred, self.summary)
        return solver

    @cached_property
    def _constant(self) -> float:
        return float(np.log(self.weights / (2 * pi)).sum()) / 2

    def _fit(self) -> float:
        if self.offset is not self.base_offset:
            self.solver.rows.observe(self.weights, self.response - self.offset)
        sigma = self.values[self.problem.family_slot("sigma")]
        if not self.solver.condition(self.values, sigma**-2):
            return -np.inf
        return self._constant - self.weights.size * log(sigma) - self.solver.quadratic / 2

    def _derivatives(self, conditional: Conditional) -> tuple[Floats, float, Floats]:
        coefficients, squares, in_offset = self._residuals()
        gradient = conditional.gradient(self.values, coefficients)
        sigma = self.problem.family_slot("sigma")
        unexplained = self.weights.size - conditional.freedom()
        gradient[sigma] = (squares - unexplained) / self.values[sigma]
        return gradient, 0.0, in_offset

    def _residuals(self) -> tuple[Floats, float, Floats]:
        """The mean coefficients in use, Σ precision × residual², and the scores."""
        fitted, coefficients = self.solver.mean()
        residuals = self.response - self.offset - fitted
        scores = self.solver.scale * self.weights * residuals
        return coefficients, float(scores @ residuals), scores


class SummarisedMarginal(GaussianMarginal):
    """For an offset that never changes, where the summary says all that the rows do."""

    def _compile(self) -> Solver:
        self.summary = self.plan.stream(self.weights, self.problem.centred)
        return self.plan.compile_summarised(self.weights, self.problem.centred)

    def scores(self) -> Floats:
        coefficients = mean_coefficients(self.solver, self.plan.width)
        residuals = self.problem.centred - self.plan.times(coefficients)
        if self.plan.structure:
            residuals -= self.solver.site_values[self.plan.site]
        return self.solver.scale * self.weights * residuals

    def _residuals(self) -> tuple[Floats, float, Floats]:
        solver = self.solver
        contrast = np.append(mean_coefficients(solver, self.plan.width), -1)
        within = contrast @ dsymv(solver.scale, self.summary.gram, contrast, lower=1)
        between = self.summary.means @ contrast + solver.site_values
        return contrast[solver.active], within + solver.site_precisions @ between**2, np.zeros(0)


class LaplaceMarginal(Marginal):
    def __init__(self, problem: Problem, plan: Plan, integrate: bool) -> None:
        super().__init__(problem, plan, integrate)
        self.likelihood = problem.family.compile(self.observed)
        self.cutpoints = Cutpoints.of(problem)
        self.eta: Floats | None = None  # the last mode, from which the next search starts

    def _rows(self, eta: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, its derivatives, and the floored curvatures."""
        own = self.values[self.problem.family_slots]
        rows, first, second = self.likelihood.derivatives(own, eta)
        return float(rows.sum()), first, self.problem.floored(-second)

    def standardised_residuals(self) -> Floats:
        """Randomised quantile residuals (Dunn and Smyth 1996), or each predictor's own scores."""
        if self.problem.predictors > 1:
            return super().standardised_residuals()
        assert self.eta is not None
        own = self.values[None, self.problem.family_slots]
        (below,), (up_to,) = self.problem.family.cdf(self.observed, self.eta[None], own)
        levels = below + (up_to - below) * np.random.default_rng(0).random(below.size)
        return ndtri(levels.clip(1e-9, 1 - 1e-9))

    def _expand_at(self, eta: Floats) -> bool:
        """Condition on the pseudo-observations of a second-order expansion."""
        _, first, self.weights = self._rows(eta)
        self.response = eta + unweighted(self.weights, first)
        self.solver.rows.observe(self.weights, self.response - self.offset)
        return self.solver.condition(self.values)

    def _fit(self) -> float:
        """Newton's method on ψ = log p(y | offset + f) − ½ α'f, where α = K⁻¹ f."""
        start = self.eta
        if start is None:
            start = self.problem.family.starting_eta(self.observed, self.offset)
        f, alpha = np.zeros((2, start.size))
        psi, first, _ = self._rows(self.offset)
        # The basis moves a little with the weights, and ψ by the square root of its error.
        slack = 10 * self.plan.tolerance + sqrt(self.plan.tolerance)
        accuracy = 1e-3 * self.plan.tolerance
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
        eta, n = self.eta, self.likelihood.size
        covariances = conditional.covariances(self.likelihood.coupled)
        covariances[eta.size :] *= 2  # each pair stands for two entries

        def by_row(entries: Floats) -> Floats:
            return entries.reshape(-1, n).sum(axis=0)

        tilt = np.empty(eta.size)  # ∂(−½ log det)/∂η
        for k, scale in enumerate(self.problem.scales):
            step = STEP * min(scale.unit, 30 / sqrt(part(self.weights, k, n).max()))
            change = np.zeros(eta.size)
            part(change, k, n)[:] = step
            slopes = (self._rows(eta + change)[2] - self._rows(eta - change)[2]) / (2 * step)
            part(tilt, k, n)[:] = by_row(-covariances * slopes / 2)
        tilt = self._through_true_curvature(tilt)
        moved, moved_coefficients = self.solver.covariance_times(tilt)
        coefficients = self.solver.mean()[1]
        gradient = conditional.gradient(self.values, coefficients, (tilt, moved_coefficients))

        def terms(values: Floats) -> Floats:
            """Each row's part of the log marginal, to first order in the family's parameters."""
            rows, first, second = self.likelihood.derivatives(values[own], eta)
            weights = self.problem.floored(-second)
            return rows - by_row(covariances * weights / 2) + by_row(moved * first)

        space, own = self.problem.space, self.problem.family_slots
        for parity, slots in enumerate(self.cutpoints.beside) if self.cutpoints else ():
            assert self.cutpoints
            step, change = self.cutpoints.nudge(self.values, parity)
            slopes = (terms(self.values + change) - terms(self.values - change)) / (2 * step)
            gradient += np.bincount(slots, slopes, gradient.size)
        in_theta = np.zeros(self.theta.size)
        shapes = (space.free >= own.start) & (self.problem.kinds[space.free] != "cutpoint")
        for j in np.flatnonzero(shapes):
            centre, edge = self.theta.copy(), self.break_point
            if edge and j == edge.coordinate and abs(centre[j] - edge.at) < 2 * STEP:
                centre[j] = edge.at + 2 * STEP * edge.side(centre)
            for sign in (1, -1):
                theta = centre.copy()
                theta[j] += sign * STEP
                in_theta[j] += sign * terms(space.values(theta)).sum() / (2 * STEP)
        return gradient, in_theta, self._rows(eta)[1] + tilt - weighted(self.weights, moved)

    def _through_true_curvature(self, tilt: Floats) -> Floats:
        """The t for which C t = (C⁻¹ − D)⁻¹ tilt, where D is what the floor added to the curvature.

        The mode moves by the true curvature, but the solver's covariance C has the floored one.
        """
        assert self.eta is not None
        if self.problem.family.log_concave:
            return tilt
        if self.problem.predictors > 1:
            return self._conjugate_gradients(self.eta, tilt, 1e-12)
        own = self.values[self.problem.family_slots]
        added, out = self.weights + self.likelihood.derivatives(own, self.eta)[2], tilt
        for _ in range(50):
            last, out = out, tilt + added * self.solver.covariance_times(out)[0]
            if np.abs(out - last).max() <= 1e-6 * np.abs(tilt).max():
                return out
        return tilt  # the mode is about to split in two

    def _conjugate_gradients(self, eta: Floats, right: Floats, share: float) -> Floats:
        """The same t, where the solver has a row's expected information and not its true curvature.

        They may differ many times over. It stops with this `share` of the squared error left.
        """
        own, solver = self.values[self.problem.family_slots], self.solver
        first, sizes = self.likelihood.derivatives(own, eta)[1], np.sqrt(self.weights[: eta.size])
        out, residual, dual = np.zeros(eta.size), right, right
        direction = solver.covariance_times(right)[0]  # it is always C × dual
        error = initial = float(residual @ direction)
        for _ in range(50):
            if not error > share * initial:
                break
            step = 1e-6 / np.abs(sizes * direction).max().clip(
                np.abs(direction / self._units).max()
            )
            bend = (first - self.likelihood.derivatives(own, eta + step * direction)[1]) / step
            product = dual - weighted(self.weights, direction) + bend
            if not (curvature := float(direction @ product)) > 0:  # the mode is about to split
                return out if out.any() else right
            out += error / curvature * dual
            residual = residual - error / curvature * product
            smoothed = solver.covariance_times(residual)[0]
            last, error = error, float(residual @ smoothed)
            dual, direction = residual + error / last * dual, smoothed + error / last * direction
        return out

    @cached_property
    def _units(self) -> Floats:
        return np.repeat([each.unit for each in self.problem.scales], self.likelihood.size)


def marginal_for(problem: Problem, plan: Plan, integrate: bool) -> Marginal:
    if problem.summarises(plan):
        return SummarisedMarginal(problem, plan, integrate)
    kind = GaussianMarginal if problem.family.conjugate else LaplaceMarginal
    return kind(problem, plan, integrate)
