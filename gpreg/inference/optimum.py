"""Point estimates: the posterior mode, maximum likelihood and restricted maximum likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gpreg._cython.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.inference.ascent import Peak, curvature, invert_curvature
from gpreg.inference.kinks import across, ascend_side, away_from
from gpreg.inference.marginal import marginal_for
from gpreg.inference.modes import (
    COSTLY,
    MANY_ROWS,
    OFFSET_KINDS,
    LogPosterior,
    ModeSearch,
    first_demand,
)
from gpreg.inference.nugget import with_hidden_noise
from gpreg.inference.parallel import blas_threads
from gpreg.inference.posterior import Posterior
from gpreg.inference.predictor import Predictor, SiteData, Spread
from gpreg.inference.problem import Problem
from gpreg.inference.separation import refuse_separation
from gpreg.solvers.choice import Demand, Planner
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.plan import Plan

BASIS_TOLERANCE, COARSE_TOLERANCE = 1e-7, 5e-2  # the second for large and costly models
EVALUATIONS = 60  # of a search, counting a gradient as two
HEADROOM = 1.5
NOISELESS = 1e8  # the signal-to-noise ratio above which the noise cannot replace a nugget
INERT = 1000  # times its typical value, a length-scale no longer matters
FLATTEST = 1e-2  # curvature in θ below this, as at a boundary, is reported as this


def _holds(problem: Problem, method: str) -> bool:
    inexact = bool(problem.processes) or not problem.family.log_concave
    return method != "reml" and not problem.family.gaussian and inexact


class Criterion:
    """What a method maximises, over θ and, when `held`, γ/unit after it, for fixed effects γ.

    A Laplace likelihood's determinant depends on γ, so the joint mode of γ and the processes
    is not quite its maximum. Holding γ in the outer search finds that. It also gives γ the
    true curvature where some rows' is negative, which the solver cannot take.
    """

    def __init__(self, problem: Problem, plan: Plan, method: str) -> None:
        self.plan, self.method = plan, method
        self.held = _holds(problem, method)
        inner = plan.without_fixed_effects() if self.held else plan
        self.marginal = marginal_for(problem, inner, integrate=method == "reml")
        self.posterior = LogPosterior(self.marginal, prior=method == "map", jacobian=False)
        self.size, self.unit = problem.space.free.size, problem.family.unit

    def __call__(self, theta: Floats) -> float:
        if not self.held:
            return self.posterior(theta)
        self.held_gamma = gamma = self.unit * theta[self.size :]
        self.pull = self.plan.fixed_prior[:-1, :-1] @ gamma
        value = self.posterior(theta[: self.size], self.plan.fixed @ gamma)
        return float(value - gamma @ self.pull / 2)

    def gradient(self) -> Floats:
        gradient = self.posterior.gradient()
        if not self.held:
            return gradient
        in_gamma = self.posterior.offset_gradient @ self.plan.fixed - self.pull
        return np.append(gradient, self.unit * in_gamma)

    def enlarged(self, planner: Planner) -> Criterion | None:
        """Under a larger plan, if a basis lacked columns at the last θ."""
        marginal, old = self.marginal, self.plan
        if not marginal.solver.too_small:
            return None
        plan = planner.plan(Demand(marginal.values, marginal.signal_to_noise(), HEADROOM), old)
        plan = replace(plan, fixed_prior=old.fixed_prior, nugget=old.nugget)
        return Criterion(marginal.problem, plan, self.method)

    def coefficients(self) -> Floats:
        """Of all the columns of Φ."""
        solver = self.marginal.solver
        out = np.zeros(self.plan.width)
        out[solver.active] = solver.mean()[1]
        if self.held:
            out[self.plan.basis_columns :] = self.held_gamma
        return out


@dataclass(frozen=True, eq=False)
class Optimum:
    problem: Problem
    plan: Plan
    method: str
    peak: Peak
    values: Floats
    llf: float
    linear_root: Floats  # of the coefficients' covariance given the other parameters
    original: Optimum | None = None  # whose θ this keeps, having been conditioned on more rows

    @property
    def df(self) -> int:
        return sum(each.fixed is None for each in self.problem.parameters)

    @cached_property
    @blas_threads(1)
    def _root(self) -> tuple[Floats, Floats]:
        """A root of the covariance of the parameters, and the covariance of θ."""
        problem, point = self.problem, self.peak.theta
        criterion = Criterion(problem, self.plan, self.method)
        # Sums over many rows carry more rounding, which longer steps keep out of the differences.
        share = 0.05 if len(problem.rows) > MANY_ROWS else 1e-3
        steps = np.clip(share * np.sqrt(self.peak.covariance.diagonal()), 1e-6, share)
        steps = away_from(criterion.marginal.kink, point, steps)
        flat = np.isin(np.arange(point.size), _inert(problem, self.values))
        gammas: list[Floats] = []

        def observe() -> None:
            gammas.append(criterion.coefficients()[self.plan.basis_columns :])

        bend, size = curvature(criterion, point, steps * ~flat, observe), criterion.size
        if self.original:  # θ keeps its covariance, which is the inverse of a Schur complement
            through = bend[:size, size:] @ np.linalg.solve(bend[size:, size:], bend[size:, :size])
            bend[:size, :size] = np.linalg.inv(self.original._root[1]) + through
        covariance = invert_curvature(bend, FLATTEST)
        # A Gaussian response's coefficients are asymptotically independent of its variances.
        slopes = np.zeros((point.size, gammas[0].size))
        slopes[~flat] = np.reshape(gammas[1:], (len(gammas) - 1, gammas[0].size)) - gammas[0]
        slopes /= steps[:, None]
        if problem.family.gaussian:
            slopes[~np.isin(problem.space.free, problem.offset_slots)] = 0
        changes = np.zeros((point.size, self.values.size))
        changes[: criterion.size] = problem.space.jacobian(point[: criterion.size]).T
        root = np.linalg.cholesky(covariance).T @ problem.linear.report_change(changes, slopes)
        if not criterion.held:
            root = np.vstack([root, self.linear_root])
        return root, covariance[: criterion.size, : criterion.size]

    @property
    def covariance(self) -> Floats:
        return self._root[0].T @ self._root[0]

    @property
    def errors(self) -> Floats:
        return np.linalg.norm(self._root[0], axis=0)

    def interval(self, alpha: float) -> Floats:
        """Wald intervals, taken on the unconstrained scale for a bounded parameter."""
        z = ndtri(1 - alpha / 2) * np.array([-1, 1])
        out = self.values[:, None] + self.errors[:, None] * z
        space = self.problem.space
        theta, errors = self.peak.theta[: space.free.size], np.sqrt(self._root[1].diagonal())
        ends = [space.values(theta + sign * errors) for sign in z]
        bounded = space.free[~np.isin(self.problem.kinds[space.free], ["cutpoint", *OFFSET_KINDS])]
        out[bounded] = np.sort(np.transpose(ends)[bounded], axis=1)
        return out


def refuse_saturation(problem: Problem, method: str) -> None:
    rows, columns = problem.columns.shape
    if columns > rows or (columns == rows and problem.family.gaussian):
        raise DataError(
            f"The linear terms have {columns:,} columns for {rows:,} rows, so they fit any "
            f"response exactly and method={method!r} has no maximum. Select among them with "
            "spike_slab(), or with gp(..., penalty='lasso')."
        )


def _inert(problem: Problem, values: Floats) -> Integers:
    """The coordinates of θ that are length-scales too long to have any curvature left."""
    starts = np.array([each.start for each in problem.parameters])
    inert = (problem.kinds == "lengthscale") & (values > INERT * starts)
    return np.flatnonzero(inert[problem.space.free])


def optimise(problem: Problem, method: str) -> Posterior:
    """The search starts from the posterior's modes, where the prior has kept it off plateaus."""
    problem = problem.for_optimiser(method)
    if method != "map":
        refuse_saturation(problem, method)
        refuse_separation(problem)
    planner = problem.planner(BASIS_TOLERANCE, EVALUATIONS)
    bases = replace(planner.plan(first_demand(problem)), structure=None)
    if bases.operations() * planner.evaluations > COSTLY * EVALUATIONS:
        coarse = COARSE_TOLERANCE if len(problem.rows) > MANY_ROWS else COARSE_TOLERANCE**3
        planner = problem.planner(coarse, EVALUATIONS)
    flat = np.zeros_like(planner.fixed_prior)

    def for_method(plan: Plan) -> Plan:
        return plan if method == "map" else replace(plan, fixed_prior=flat)

    direct = (
        None
        if _holds(problem, method)
        else lambda plan: Criterion(problem, for_method(plan), method)
    )
    search = ModeSearch(problem, planner, HEADROOM, direct)
    if isinstance(search.objective, Criterion):
        return posterior_at(problem, search.objective, method, search.peaks[0])
    # On the ridge ℓ, sd → ∞ a nugget grows into an effect of each site, which lures the search.
    nugget = search.plan.nugget if search.objective.marginal.signal_to_noise() > NOISELESS else 0.0
    plan = replace(for_method(search.plan), nugget=nugget)
    criterion = Criterion(problem, plan, method)
    peaks = [_with_gamma(search, peak) if criterion.held else peak for peak in search.peaks]
    kink = criterion.marginal.kink
    if kink and len({kink.side(each.theta) for each in peaks}) == 1:
        peaks.append(replace(peaks[0], theta=across(kink, peaks[0].theta)))
    tolerance = 2e-3 if plan.operations() > COSTLY else 1e-6 if problem.processes else 1e-12
    tolerance = max(tolerance, plan.tolerance) if plan.bases else tolerance
    while True:
        peak = max(
            (
                ascend_side(criterion, kink, each.theta, each.covariance, tolerance)
                for each in peaks
            ),
            key=lambda each: each.value,
        )
        criterion(peak.theta)
        if not (larger := criterion.enlarged(planner)):
            break
        criterion, peaks = larger, [peak]
    criterion, peak = nugget_as_noise(problem, criterion, method, peak)
    return posterior_at(problem, criterion, method, peak)


def nugget_as_noise(
    problem: Problem, criterion: Criterion, method: str, peak: Peak
) -> tuple[Criterion, Peak]:
    """The criterion must have been evaluated last at the peak, and so is the one returned."""
    (values,) = with_hidden_noise(problem, criterion.plan, criterion.marginal.values[None])
    if np.array_equal(values, criterion.marginal.values):
        return criterion, peak
    exact = Criterion(problem, replace(criterion.plan, nugget=0.0), method)
    theta = problem.space.theta(values)
    return exact, replace(peak, theta=theta, value=exact(theta))


def _with_gamma(search: ModeSearch, peak: Peak) -> Peak:
    """Append the fixed effects' joint mode, and their covariance there."""
    solver = search.objective.marginal.solver
    if not solver.fixed:
        return peak
    search.objective(peak.theta)
    unit = search.problem.family.unit
    root = unit * solver.root[-solver.fixed :, -solver.fixed :]
    covariance = np.zeros((peak.theta.size + solver.fixed,) * 2)
    covariance[: peak.theta.size, : peak.theta.size] = peak.covariance
    covariance[peak.theta.size :, peak.theta.size :] = np.linalg.inv(root @ root.T)
    theta = np.append(peak.theta, solver.mean()[1][-solver.fixed :] / unit)
    return replace(peak, theta=theta, covariance=covariance)


def posterior_at(
    problem: Problem, criterion: Criterion, method: str, peak: Peak, original: Optimum | None = None
) -> Posterior:
    """The criterion must have been evaluated last at the peak."""
    plan, marginal, linear = criterion.plan, criterion.marginal, problem.linear
    coefficients, split = criterion.coefficients(), plan.basis_columns
    gamma = coefficients[split:]
    llf = peak.value
    if method == "map":
        augmented = np.append(gamma, -1)
        llf = marginal.at(marginal.values, marginal.offset)
        llf += 0 if criterion.held else augmented @ plan.fixed_prior @ augmented / 2
    elif method == "reml":
        llf -= np.log(linear.scales).sum()  # the flat prior is on β, not γ

    response = marginal.response - marginal.offset + (plan.fixed @ gamma if criterion.held else 0)
    solver = marginal.solver
    if criterion.held and gamma.size:
        solver = plan.compile()
        solver.rows.observe(marginal.weights, response)
        solver.condition(marginal.values)
    root = np.zeros((solver.count, coefficients.size))
    root[:, solver.active] = Conditional(plan, solver, integrate=True).root
    values = linear.report(marginal.values, gamma)
    reported_root = linear.report_change(np.zeros((len(root), values.size)), root[:, split:])
    optimum = Optimum(
        problem, replace(plan), method, peak, values, float(llf), reported_root, original
    )

    changes, moves, shifts = _sampled_spread(optimum, solver, marginal.weights)
    root = np.vstack([moves, root])
    changes = np.vstack([linear.report_change(changes, moves[:, split:]), reported_root])
    sites = None
    if plan.structure:
        sites = SiteData.observed(
            problem, plan, marginal.weights, response[None], coefficients[None], root
        )
        assert sites.root is not None and sites.weights is not None
        for row, shift in zip(sites.root, shifts, strict=False):
            row -= np.bincount(plan.site, marginal.weights * shift) / sites.weights
    spread = Spread(changes, root[:, :split])
    predictor = Predictor(
        problem,
        optimum.plan,
        values[None],
        coefficients[None, :split],
        marginal.weights,
        np.array([solver.scale]),
        sites,
        spread,
    )
    return Posterior(problem, method, predictor, optimum=optimum)


def _sampled_spread(
    optimum: Optimum, solver: Solver, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The uncertainty of the parameters that act through the offset.

    A row for each, of what a unit of white noise does to the parameters, to the coefficients of Φ
    and to the offset.
    """
    problem, sampled = optimum.problem, optimum.problem.offset_slots
    changes = np.zeros((sampled.size, optimum.values.size))
    if sampled.size:
        root = optimum._root[0][:, sampled]
        changes[:, sampled] = np.linalg.cholesky(root.T @ root).T
    shifts = changes[:, sampled] @ problem.offset_slopes(optimum.values)
    moves = np.zeros((sampled.size, optimum.plan.basis_columns + solver.fixed))
    for move, shift in zip(moves, shifts, strict=True):
        move[solver.active] = -solver.covariance_times(solver.scale * weights * shift)[1]
    return changes, moves, shifts
