"""The Gaussian observations that chains condition on: the data, or stand-ins for them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._cython.covariates import Covariates
from gpreg._cython.imputer import Imputer
from gpreg._cython.latent import LatentTarget
from gpreg._cython.state import Shift
from gpreg._cython.target import GaussianTarget, Target
from gpreg._types import Floats
from gpreg.inference.imputing import compile_imputer
from gpreg.inference.marginal import LEAST_CURVATURE, STEP
from gpreg.inference.problem import Problem
from gpreg.solvers.plan import Plan


@dataclass(frozen=True)
class Surrogate:
    """η is observed as response + slopes (φ − centre), for the family's free parameters φ."""

    weights: Floats
    response: Floats
    slopes: Floats
    centre: Floats  # a whole parameter vector

    @classmethod
    def exact(cls, problem: Problem) -> Surrogate:
        response = problem.response
        slopes = np.zeros((response.values.size, 0))
        return cls(response.weights, response.values, slopes, np.zeros(len(problem.parameters)))

    @classmethod
    def matching(
        cls, problem: Problem, values: Floats, eta: Floats, first: Floats, second: Floats
    ) -> Surrogate:
        """The quadratic whose derivatives at η are the given ones.

        With their posterior averages, that is the best Gaussian in the variational sense.
        """
        weights = np.maximum(-second, LEAST_CURVATURE)
        likelihood = problem.family.compile(problem.response)
        slots = _following_slots(problem)
        slopes = np.empty((eta.size, slots.size))
        own = values[problem.family_slots]
        _, here, curvature = likelihood.derivatives(own, eta)
        for column, slot in enumerate(slots - problem.family_slots.start):
            # The score stays zero at a point that moves by ∂²ℓ/∂η∂φ over the curvature.
            moved = own.copy()
            moved[slot] += STEP / 100
            change = (likelihood.derivatives(moved, eta)[1] - here) / (STEP / 100)
            slopes[:, column] = change / np.maximum(-curvature, LEAST_CURVATURE)
        return cls(weights, eta + first / weights, np.nan_to_num(slopes), values)


def _following_slots(problem: Problem) -> np.ndarray:
    free = problem.space.free
    return free[(free >= problem.family_slots.start) & (not problem.family.gaussian)]


class TargetRecipe:
    """What a chain needs to compile its target, in any thread or process."""

    def __init__(self, problem: Problem, plan: Plan, surrogate: Surrogate) -> None:
        self.problem, self.plan, self.surrogate = problem, plan, surrogate
        self.centred = surrogate.response - problem.offset
        self.summary = (
            None if problem.covariates else plan.summarise(surrogate.weights, self.centred)
        )

    def scaling(self) -> Floats | None:
        """The direction of θ that multiplies a latent η: the logs of sds and of cutpoints' gaps."""
        free = [self.problem.parameters[slot] for slot in self.problem.space.free]
        direction = np.array([each.kind == "sd" or each.ordered for each in free], float)
        return direction if self.problem.family.categorical else None

    def compile(self, covariates: Covariates | None) -> tuple[Target, Imputer | None]:
        """A chain that imputes has its own copy of the rows, at its covariates' values."""
        problem, plan, surrogate = self.problem, self.plan, self.surrogate
        if covariates:
            problem = problem.completed(covariates.values)
            plan = problem.adopt(plan)
        solvers = [plan.compile() for _ in range(2)]
        for solver in solvers:
            solver.rows.observe(surrogate.weights, self.centred, self.summary)
        imputer = compile_imputer(problem, plan, covariates, solvers) if covariates else None
        shared = (
            solvers,
            problem.space.compile(),
            problem.joint_prior(),
            problem.compile_offset(covariates.values if covariates else None),
            surrogate.response,
            imputer,
            problem.family_slots.start,
        )
        if problem.family.gaussian:
            return GaussianTarget(self.centred.size, *shared), imputer
        slots = _following_slots(problem)
        following = Shift(surrogate.slopes, slots, surrogate.centre[slots])
        return LatentTarget(problem.family.compile(problem.response), following, *shared), imputer
