"""What a fit knows, whichever method made it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design import Design
from gpreg.design.arrays import Rows
from gpreg.families import Family
from gpreg.inference.convergence import Convergence
from gpreg.inference.marginal import GaussianMarginal
from gpreg.inference.predictor import Mixture, Predictor
from gpreg.inference.prior_draws import draw_parameters
from gpreg.inference.problem import Problem
from gpreg.priors.parameter import Parameter
from gpreg.solvers.conditional import Conditional

if TYPE_CHECKING:
    from gpreg.inference.optimum import Optimum

DEVIANCE_DRAWS = 500


@dataclass(frozen=True, eq=False)
class Posterior:
    problem: Problem
    method: str
    model: Predictor
    draws: Floats | None = None  # (chains, draws, parameters)
    convergence: Convergence | None = None
    optimum: Optimum | None = None
    remarks: tuple[str, ...] = ()

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def family(self) -> Family:
        return self.problem.family

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.problem.parameters

    @property
    def family_slots(self) -> slice:
        return self.problem.family_slots

    @property
    def reported(self) -> Integers:
        """All but the parameters that the formula itself fixes."""
        return np.flatnonzero([each.name not in self.problem.pinned for each in self.parameters])

    @property
    def prior_text(self) -> dict[str, str]:
        return self.problem.prior_text()

    @property
    def solver(self) -> str:
        return str(self.model.plan)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.problem.notes(), *self.remarks)

    @property
    def components(self) -> int:
        return len(self.model.values)

    def trouble(self) -> str | None:
        """Why the fit should not be trusted, if it did not converge."""
        if self.optimum and not self.optimum.peak.converged:
            return (
                "The optimiser stopped before it reached a maximum. The data may not determine "
                "every parameter; method='mcmc' averages over those instead."
            )
        names = [each.name for each in self.parameters]
        if self.convergence and (problems := self.convergence.problems(names)):
            return (
                f"The chains have not converged: {' and '.join(problems)}. "
                "Ask for more draws, or simplify the model."
            )
        return None

    def prior_draws(self, rng: np.random.Generator, size: int) -> Floats:
        """NaN where the prior is improper."""
        return draw_parameters(self.problem, rng, size)

    def predictor(
        self,
        rows: Rows,
        terms: Collection[str] | None = None,
        baseline: Rows | None = None,
        variance: bool = True,
    ) -> Mixture:
        """The sum of the labelled terms at each row, less its mean over the baseline's rows."""
        return self.model.mixture(rows, terms, baseline, variance)

    def mean_predictor(self, rows: Rows, terms: Collection[str] | None = None) -> Floats:
        return self.model.mean(rows, terms)

    def predictor_draws(
        self,
        rows: Rows,
        rng: np.random.Generator,
        size: int,
        terms: Collection[str] | None = None,
        baseline: Rows | None = None,
    ) -> tuple[Floats, Floats]:
        """Joint draws over the rows, and the family's parameters that go with each."""
        return self.model.draws(rows, rng, size, terms, baseline)

    @cached_property
    def _centre(self) -> Floats:
        return np.median(
            self.model.values if self.draws is None else np.concatenate(self.draws), axis=0
        )

    def edf(self) -> dict[str, float]:
        """Each process's share of the hat matrix's trace, at the parameters' estimates."""
        return self._freedom

    @cached_property
    def _freedom(self) -> dict[str, float]:
        plan, values = self.model.plan, self._centre
        solver = plan.compile()
        solver.rows.observe(self.model.weights, np.zeros_like(self.model.weights))
        labels = [basis.process.label for basis in plan.bases] + [p.label for p in plan.dense]
        if not labels or not solver.condition(values, float(self.problem.noise_precision(values))):
            return dict.fromkeys(labels, np.nan)
        conditional = Conditional(plan, solver, integrate=True)
        freedom = conditional.basis_freedom() + conditional.dense_freedom(values)
        return dict(zip(labels, freedom, strict=True))

    def marginal_deviance(self) -> tuple[float, float]:
        """With the processes integrated out: its posterior mean, and its value at the medians."""
        if not self.family.gaussian:
            raise ValueError("dic(kind='marginal') needs a Gaussian response; use 'conditional'.")
        problem, plan = self.problem, self.model.plan
        marginal = GaussianMarginal(problem, plan.without_fixed_effects(), integrate=False)
        rows = self.design.rows.take(problem.used)

        def deviance(values: Floats) -> float:
            offset = rows.offset + rows.linear @ values[: rows.linear.shape[1]]
            return -2 * marginal.at(values, offset)

        values = self.model.values
        chosen = values[:: -(-len(values) // DEVIANCE_DRAWS)]
        return float(np.mean([deviance(each) for each in chosen])), deviance(self._centre)
