"""What the optimisers maximise: the posterior, the likelihood or the restricted likelihood."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.objective import LogPosterior
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import mean_coefficients
from gpreg.solvers.plan import Plan


def holds_fixed_effects(problem: Problem, method: str) -> bool:
    inexact = bool(problem.processes) or not problem.family.log_concave
    return method != "reml" and not problem.family.conjugate and inexact


class Criterion:
    """What a method maximises, over θ and, when `held`, γ/unit after it, for fixed effects γ.

    A Laplace likelihood's determinant depends on γ, so the joint mode of γ and the processes
    is not quite its maximum. Holding γ in the outer search finds that. It also gives γ the
    true curvature where some rows' is negative, which the solver cannot take.
    """

    def __init__(self, problem: Problem, plan: Plan, method: str) -> None:
        self.problem, self.plan, self.method = problem, plan, method
        self.held = holds_fixed_effects(problem, method)
        inner = plan.without_fixed_effects() if self.held else plan
        self.marginal = marginal_for(problem, inner, integrate=method == "reml")
        self.posterior = LogPosterior(self.marginal, prior=method == "map", jacobian=False)
        self.size, self.unit = problem.space.free.size, problem.units

    def __call__(self, theta: Floats) -> float:
        if not self.held:
            return self.posterior(theta)
        self.held_gamma = gamma = self.unit * theta[self.size :]
        self.pull = self.plan.fixed_prior[:-1, :-1] @ gamma
        value = self.posterior(theta[: self.size], self.plan.stacked_fixed @ gamma)
        return float(value - gamma @ self.pull / 2)

    def log_prior(self, theta: Floats) -> float:
        return self.posterior.log_prior(theta[: self.size])

    def gradient(self) -> Floats:
        gradient = self.posterior.gradient()
        if not self.held:
            return gradient
        in_gamma = self.posterior.offset_gradient @ self.plan.stacked_fixed - self.pull
        return np.append(gradient, self.unit * in_gamma)

    def coefficients(self) -> Floats:
        """Of all the columns of Φ."""
        out = mean_coefficients(self.marginal.solver, self.plan.width)
        if self.held:
            out[self.plan.basis_columns :] = self.held_gamma
        return out
