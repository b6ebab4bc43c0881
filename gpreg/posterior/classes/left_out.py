"""A Gaussian row's density given the other rows, with its subject's class integrated out.

One row can decide a subject's class, so reweighting draws of the class would often fail. Given the
curves, 1 / p(yᵢ | the rest) = Σ P(class | all the subject's rows) / p(yᵢ | the rest, class).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, logsumexp

from gpreg._types import Floats
from gpreg.design.arrays import Rows
from gpreg.marginal.gaussian import GaussianMarginal
from gpreg.posterior.classes.assigning import class_term
from gpreg.posterior.held_out import row_densities
from gpreg.posterior.predictor import Predictor
from gpreg.problem.problem import Problem
from gpreg.solvers.conditional import Conditional
from gpreg.solvers.eligible import own_effects


class InEachClass:
    """The problem's rows under a fit's components, with the subjects' own effects integrated."""

    def __init__(self, fit: Predictor, problem: Problem) -> None:
        design, own = problem.design, {each.term for each in own_effects(problem.processes)}
        assert design.classes
        self.fit, self.problem, self.classes = fit, problem, design.classes
        self.shared = {*design.term_labels, "Intercept", "offset"} - own
        plan = replace(fit.plan, bases=(), structure=fit.plan.structure if own else None)
        plan = problem.adopt(plan).without_fixed_effects()
        self.marginal = GaussianMarginal(problem, plan, integrate=False)
        versions = [self.classes.assign(problem.rows, c) for c in range(self.classes.count)]
        self.rows = Rows.stack(versions)

    def densities(self, k: int) -> tuple[Floats, Floats]:
        """Of each row without it, and with it."""
        residuals, variances, logs = self._moments(k)
        precisions = self.fit.scales[k] * self.problem.response.weights
        without, within = row_densities(residuals, precisions * variances, precisions)
        return -logsumexp(logs - without, axis=0), logsumexp(logs + within, axis=0)

    def _moments(self, k: int) -> tuple[Floats, Floats, Floats]:
        """The residuals (classes, rows), η's variances, and log P(class | the subject's rows)."""
        fit, problem, marginal, values = self.fit, self.problem, self.marginal, self.fit.values[k]
        etas = (
            fit.take(slice(k, k + 1)).mean(self.rows, self.shared).reshape(self.classes.count, -1)
        )
        errors = problem.response.values - etas
        residuals = errors.copy()
        for eta, out in zip(etas, residuals, strict=True):
            out -= marginal.solver.mean()[0] if marginal.at(values, eta) > -np.inf else np.nan
        squares = fit.scales[k] * problem.response.weights * errors * residuals
        subjects = self.classes.subjects(problem.rows)
        logs = np.array([-np.bincount(subjects, each)[subjects] / 2 for each in squares])
        logs += np.log(class_term(problem).probabilities(values[None], problem.rows)[0].T)
        variances = Conditional(marginal.plan, marginal.solver, False).variances()
        return residuals, variances, log_softmax(logs, axis=0)
