"""The posterior that a point estimate stands for: Gaussian, given the parameters at a peak."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg.marginal.ascent import Peak
from gpreg.marginal.criterion import Criterion
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.spread import coefficient_root, predictor_at
from gpreg.problem.problem import Problem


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
    root, values = coefficient_root(plan, solver), linear.report(marginal.values, gamma)
    reported_root = linear.report_change(np.zeros((len(root), values.size)), root[:, split:])
    optimum = Optimum(
        problem, replace(plan), method, peak, values, float(llf), reported_root, original
    )
    predictor = predictor_at(
        optimum, plan, solver, marginal.weights, response, values, coefficients, root
    )
    return Posterior(problem, method, predictor, optimum=optimum)
