"""Generalised cross-validation for a Gaussian response."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg._types import Floats
from gpreg.errors import FormulaError
from gpreg.marginal.base import Marginal
from gpreg.marginal.criterion import Criterion
from gpreg.optimise.estimate import Estimate
from gpreg.optimise.maximum import optimise
from gpreg.optimise.variances import is_scalable, with_variances_times
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional

REACH = 5.0  # in θ from the REML estimate: GCV has spurious minima where the fit interpolates
MOST_PARAMETERS = 50


def gcv_score(marginal: Marginal) -> tuple[float, float]:
    """n RSS / (n − edf)² and RSS / (n − edf), where the marginal was last evaluated."""
    solver, n = marginal.solver, marginal.weights.size
    squares = np.sum(marginal.scores() ** 2 / marginal.weights) / solver.scale**2
    left = n - Conditional(marginal.plan, solver, integrate=True).freedom()
    left = max(left - marginal.problem.offset_slots.size, 1e-6)
    return float(n * squares / left**2), float(squares / left)


def minimise_gcv(problem: Problem) -> Posterior:
    """The minimum of GCV that lies downhill from the REML estimate.

    GCV sees only the ratios of the sds to σ, so σ² is then set to RSS / (n − edf).
    """
    from scipy.optimize import Bounds, minimize

    if not problem.family.conjugate:
        raise FormulaError(
            "method='gcv' needs a Gaussian response with one sigma. Use method='reml'."
        )
    problem = problem.for_optimiser("gcv")
    if problem.space.free.size > MOST_PARAMETERS:
        raise FormulaError(
            f"GCV cannot choose {problem.space.free.size:,} parameters. Use ard=False, "
            "method='reml', or a penalty with tune='gcv'."
        )
    first = optimise(problem, "reml").optimum
    assert first
    problem, plan, theta = first.problem, first.plan, first.peak.theta
    space, planner = problem.space, problem.planner(plan.tolerance, draws=False)
    scalable = is_scalable(problem)
    reach = np.full(theta.size, REACH)
    reach[-1:] *= not scalable  # σ stays put
    bounds = Bounds(theta - reach, theta + reach)

    def descend(start: Estimate) -> Estimate:
        marginal = start.criterion.marginal

        def loss(at: Floats) -> float:
            return float(np.log(gcv_score(marginal)[0] + 1e-300)) if marginal(at) > -np.inf else 1e3

        if not reach.any():
            return start
        options = {"eps": 1e-4, "ftol": 1e-10, "gtol": 1e-6}
        end = minimize(loss, start.peak.theta, method="L-BFGS-B", bounds=bounds, options=options)
        return replace(start, peak=replace(start.peak, theta=end.x))

    best = descend(Estimate(Criterion(problem, plan, "gcv"), first.peak)).refined(planner, descend)
    marginal = best.marginal()
    score, variance = gcv_score(marginal)
    if scalable:
        values, sigma = marginal.values, problem.family_slot("sigma")
        variance = max(variance, (2 * problem.parameters[sigma].lower) ** 2)
        values = with_variances_times(problem, values, variance / values[sigma] ** 2)
        best = replace(best, peak=replace(best.peak, theta=space.theta(values)))
    remark = f"GCV score {score:.5g}. Standard errors come from the likelihood's curvature."
    return best.revalued().posterior((remark,))
