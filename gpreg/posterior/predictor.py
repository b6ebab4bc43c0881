"""The posterior of the linear predictor at any rows, as a mixture of Gaussians."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats
from gpreg.design.arrays import Rows
from gpreg.posterior.components import Components
from gpreg.posterior.evaluation import Evaluation


@dataclass(frozen=True)
class Mixture:
    mean: Floats  # (components, rows)
    variance: Floats | None
    values: Floats  # the family's parameters in each component


class Predictor(Components):
    @property
    def fit(self) -> Predictor:
        """The predictor at complete rows, which an `Integrator` has too."""
        return self

    def mixture(
        self, rows: Rows, terms: Collection[str] | None, baseline: Rows | None, variance: bool
    ) -> Mixture:
        means, variances = Evaluation(self, rows, terms, baseline).moments(variance)
        return Mixture(means, variances, self.values[:, self.problem.family_slots])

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
        self,
        rows: Rows,
        rng: np.random.Generator,
        size: int,
        terms: Collection[str] | None,
        baseline: Rows | None,
    ) -> tuple[Floats, Floats]:
        chosen = self.evenly(size)
        eta = Evaluation(self, rows, terms, baseline).draws(chosen, rng)
        return eta, self.values[chosen, self.problem.family_slots]

    def settles(self, rows: Rows, terms: Collection[str] | None) -> bool:
        """Whether each component fixes η at these rows."""
        return not self.spread and Evaluation(self, rows, terms, None).is_settled
