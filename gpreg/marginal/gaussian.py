"""The exact likelihood of θ for a Gaussian response."""

from __future__ import annotations

from functools import cached_property
from math import log, pi

import numpy as np
from scipy.linalg.blas import dsymv

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.marginal.base import Marginal
from gpreg.solvers.conditional import Conditional, mean_coefficients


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
