"""What the search for modes asks of the likelihood of θ with η integrated out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from math import log, pi
from time import perf_counter

import numpy as np

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.marginal.one_sided import find_breakpoint
from gpreg.parallel import report_evaluation, stop_if_abandoned
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.demand import Demand
from gpreg.solvers.plan import Plan
from gpreg.solvers.process import signal_to_noise
from gpreg.solvers.stacking import weighted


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
        value -= (solver.log_determinant + self._estimated_log_determinant()[0]) / 2
        return value if np.isfinite(value) else -np.inf

    def _estimated_log_determinant(self) -> tuple[float, float]:
        structure = self.plan.structure
        return structure.estimated_log_determinant(self.solver) if structure else (0.0, 0.0)

    @property
    def error(self) -> float:
        """The standard error of the last value, if part of it was estimated."""
        return self._estimated_log_determinant()[1] / 2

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
