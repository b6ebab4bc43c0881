"""The posterior of the linear predictor at any rows, as a mixture of Gaussians."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.posterior.components import Components
from gpreg.posterior.evaluation import Evaluation
from gpreg.problem.problem import Problem


@dataclass(frozen=True)
class Jointly:
    """In place of terms' labels: asks for each linear predictor's sum of them, on a last axis."""

    terms: Collection[str] | None


Terms = Collection[str] | Jointly | None
# A component's position among those chosen, and the rows' log densities without each and with it.
Densities = tuple[int, Floats, Floats]


def jointly(problem: Problem, terms: Collection[str] | None) -> Terms:
    """What asks a model for η as a family reads it: with a last axis, if there are several."""
    return Jointly(terms) if problem.predictors > 1 else terms


@dataclass(frozen=True)
class Mixture:
    mean: Floats  # (components, rows), or `Jointly` (components, rows, K)
    variance: Floats | None  # the same, or (components, rows, K, K)
    values: Floats  # the family's parameters in each component


class Predictor(Components):
    @property
    def fit(self) -> Predictor:
        """The predictor at complete rows, which an `Integrator` has too."""
        return self

    def shape_of(self, terms: Terms) -> tuple[int, ...]:
        """Of η at one row."""
        return (self.problem.predictors,) if isinstance(terms, Jointly) else ()

    def _evaluations(self, rows: Rows, terms: Terms, baseline: Rows | None) -> list[Evaluation]:
        if not isinstance(terms, Jointly):
            return [Evaluation(self, rows, terms, baseline)]
        whole = (each.terms for each in self.problem.design.submodels)
        chosen = (own if terms.terms is None else own & {*terms.terms} for own in whole)
        return [Evaluation(self, rows, own, baseline) for own in chosen]

    def mixture(self, rows: Rows, terms: Terms, baseline: Rows | None, variance: bool) -> Mixture:
        evaluations, own = self._evaluations(rows, terms, baseline), self.problem.family_slots
        means, variances = zip(*(each.moments(variance) for each in evaluations), strict=True)
        if not isinstance(terms, Jointly):
            return Mixture(means[0], variances[0], self.values[:, own])
        mean, covariance = np.stack(means, axis=-1), None
        if any(each is not None for each in variances):
            covariance = np.zeros((*mean.shape, len(means)))
            if self.spread:  # given the coefficients, the linear predictors are independent
                loadings = np.stack([each.loadings().T for each in evaluations], axis=1)
                covariance[0] = loadings @ loadings.transpose(0, 2, 1)
            for k, each in enumerate(variances):
                covariance[..., k, k] = 0 if each is None else each
        return Mixture(mean, covariance, self.values[:, own])

    def mean(self, rows: Rows, terms: Collection[str] | None) -> Floats:
        evaluation = Evaluation(self, rows, terms, None)
        mean = evaluation.mean_known()
        if evaluation.query:
            mean += evaluation.mean_structure()
        for outside, added, _ in evaluation.extrapolations():
            mean[outside] += added.mean(axis=0)
        return mean

    def loadings(self, rows: Rows, terms: Collection[str] | None) -> Floats:
        return Evaluation(self, rows, terms, None).loadings()

    def draws(
        self, rows: Rows, rng: np.random.Generator, size: int, terms: Terms, baseline: Rows | None
    ) -> tuple[Floats, Floats]:
        chosen = self.evenly(size)
        noise = rng.standard_normal((size, len(self.spread.basis) if self.spread else 0))
        etas = [each.draws(chosen, noise, rng) for each in self._evaluations(rows, terms, baseline)]
        eta = np.stack(etas, axis=-1) if isinstance(terms, Jointly) else etas[0]
        own = self.problem.family_slots
        if self.spread and self.problem.family.timed:  # the baseline's error goes with η's
            return eta, self.values[chosen, own] + noise @ self.spread.parameters[:, own]
        return eta, self.values[chosen, own]

    def own_densities(
        self, chosen: Integers, problems: Iterable[Problem]
    ) -> Iterator[Densities] | None:
        """Of a Gaussian response, in these components and with their imputed values.

        None where η is Gaussian given those and θ, so that its leverages give the densities.
        """
        return None

    def settles(self, rows: Rows, terms: Terms) -> bool:
        """Whether each component fixes η at these rows."""
        return not self.spread and all(x.is_settled for x in self._evaluations(rows, terms, None))
