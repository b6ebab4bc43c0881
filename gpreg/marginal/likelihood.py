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
from gpreg.families import unstacked
from gpreg.marginal import scoring
from gpreg.marginal.hazard import CurveExpansion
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
# Of the squared distance, in standard errors, from one θ's mode to the next: what may be left.
SHARE_LEFT, MOST_LEFT = 1e-4, 3e-3
MOST_ROUNDS = 100
EXACT_TOLERANCE = 1e-4  # for the mode under a plan that has no error of its own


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
        demand = Demand(self.values, self.signal_to_noise(), headroom, too_small=short)
        return demand.among(self.problem.processes)

    def latent_root(self, solver: Solver) -> Floats:
        """A root (r, parameters) of the covariance of any latent values that the family has.

        `solver` is conditioned as its own is, and holds all that is to be integrated out.
        """
        return np.zeros((0, self.values.size))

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

    def _evaluate(self, position: Floats) -> scoring.Point:
        """ψ, and the log determinant as far as it is linear."""
        f, alpha = position
        value, first = self._scores(self.offset + f)
        pull = self.tilt - alpha
        return scoring.Point(position, value + f @ (self.tilt + pull) / 2, first + pull)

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
        search, gain = scoring.Search(self._smooth, self.units, slack), np.inf
        for _ in range(MOST_ROUNDS):
            point = self._refreshed(search.climb(self._evaluate, point, accuracy))
            if not np.isfinite(point.value):
                return -np.inf
            previous, gain = gain, search.gain(point)
            if self.restricted and gain > max(
                previous / 10, accuracy
            ):  # the mean nearly interpolates
                search = scoring.Search(self._smooth, self.units, slack, stale=np.inf)
                point = self._refreshed(search.climb(self._refreshed, point, accuracy))
                gain = min(search.gain(point), accuracy)
            if not gain > accuracy:
                self.eta = self.offset + point.position[0]
                return point.value + gain / 2 + self._penalty()
            point = self._evaluate(point.position)
        return -np.inf

    def _refreshed(self, position: Floats) -> scoring.Point:
        """The whole objective, with the solver and the tilt brought up to date."""
        stop_if_abandoned()
        eta = self.offset + position[0]
        if not (np.isfinite(self._scores(eta)[0]) and self._expand_at(eta)):
            return scoring.Point(position, -np.inf, self.tilt)
        if self.restricted:
            self.tilt = self._tilt(eta, Conditional(self.plan, self.solver, self.integrate))
        _, value, gradient = self._evaluate(position)
        return scoring.Point(position, value - self.tilt @ position[0] - self._penalty(), gradient)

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

        moved, alpha = scoring.solve(self._tilt(eta, conditional), self._smooth, bend)
        return alpha + weighted(self.weights, moved)


class HazardMarginal(LaplaceMarginal):
    """With a baseline's curves integrated out too, as in hazard.py. `values` has their mode."""

    def __init__(self, problem: Problem, plan: Plan, integrate: bool) -> None:
        super().__init__(problem, plan, integrate)
        self.curves = CurveExpansion(problem)
        self.levels = problem.space.values(problem.space.start)[problem.latent_slots]

    def _fit(self) -> float:
        """Newton's method on ψ = log p(y | offset + f, L a) − ½ α'f − ½ a'a."""
        curves, problem, self.values = self.curves, self.problem, self.values.copy()
        own = self.values[problem.family_slots]
        if (white := curves.start(own, self.levels)) is None:
            return -np.inf

        def log_posterior(f: Floats, alpha: Floats, white: Floats) -> float:
            self.values[problem.latent_slots] = curves.root @ white
            return (
                self.likelihood.total(own, self.offset + f) - float(alpha @ f + white @ white) / 2
            )

        start = self.offset if self.eta is None else self.eta
        point, last = [*np.zeros((2, start.size)), white], False
        psi, slack = log_posterior(*point), 10 * self.plan.tolerance + sqrt(self.plan.tolerance)
        for _ in range(200):
            stop_if_abandoned()
            if not self._expand_at(start):
                return -np.inf
            goal, gain = self._newton(start, point[2])
            for length in 0.5 ** np.arange(40):
                trial = [old + length * (new - old) for old, new in zip(point, goal, strict=True)]
                if (value := log_posterior(*trial)) >= psi - slack:
                    break
            else:
                return -np.inf
            point, psi, start = trial, value, self.offset + trial[0]
            if last:
                self.eta, self.white, self.levels = (
                    start,
                    point[2],
                    self.values[problem.latent_slots],
                )
                return psi - curves.log_determinant(curves.root) / 2
            last = gain < 1e-3 * self.plan.tolerance
        return -np.inf

    def _newton(self, eta: Floats, white: Floats) -> tuple[list[Floats], float]:
        """The f, α and a at the top of the expansion about η and a, and twice the gain there."""
        curves, f = self.curves, self.solver.mean()[0]
        curves.expand(eta, white)
        slope = curves.slope - curves.to_levels(self.offset + f - eta)
        step, moved = curves.solve(slope @ curves.root - white, self.solver)
        f -= moved
        alpha = self.weights * (self.response - self.offset - f) - curves.to_rows(step)
        gain = self.weights @ (self.offset + f - eta) ** 2 + step @ curves.given_eta @ step
        return [f, alpha, white + step], float(gain)

    def _through_true_curvature(self, tilt: Floats) -> Floats:
        """The curves' mode moves with η's, and the rows' weights depend on both."""
        curves = self.curves
        in_levels = curves.to_levels(tilt / self.weights - self.solver.covariance_times(tilt)[0])
        self.white_tilt, moved = curves.solve(in_levels @ curves.root, self.solver)
        self.level_tilt = in_levels + curves.to_levels(moved)
        self.level_tilt -= curves.bend @ (curves.root @ self.white_tilt)
        return tilt - curves.to_rows(self.white_tilt)

    def _derivatives(self, conditional: Conditional) -> tuple[Floats, Floats, Floats]:
        in_values, in_theta, in_offset = super()._derivatives(conditional)
        curves, problem = self.curves, self.problem

        def through_root(theta: Floats) -> float:
            """The log marginal, to first order in L."""
            root = curves.baseline.root(problem.space.values(theta)[problem.family_slots])
            moved = (curves.slope + self.level_tilt) @ root @ self.white
            moved += curves.slope @ root @ self.white_tilt
            return float(moved) - curves.log_determinant(root) / 2

        for j in np.flatnonzero(problem.kinds[problem.space.free] == "follow_up"):
            step = STEP * (np.arange(self.theta.size) == j)
            above, below = through_root(self.theta + step), through_root(self.theta - step)
            in_theta[j] = (above - below) / (2 * STEP)
        return in_values, in_theta, in_offset

    def latent_root(self, solver: Solver) -> Floats:
        root = np.zeros((self.white.size, self.values.size))
        root[:, self.problem.latent_slots] = self.curves.spread(solver)
        return root


def marginal_for(problem: Problem, plan: Plan, integrate: bool) -> Marginal:
    if problem.summarises(plan):
        return SummarisedMarginal(problem, plan, integrate)
    if problem.predictors > 1 and not problem.family.log_concave:
        return ScoredMarginal(problem, plan, integrate)
    if problem.latent_slots.size:
        return HazardMarginal(problem, plan, integrate)
    kind = GaussianMarginal if problem.family.conjugate else LaplaceMarginal
    return kind(problem, plan, integrate)
