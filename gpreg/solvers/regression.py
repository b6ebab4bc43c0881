"""The fixed effects under every noise level, from one factorisation.

With rows of precision s × weights, and given the bases' curves, the fixed effects have precision
s X'WX + F. Some T makes both T'X'WXT and T'FT diagonal, and then they are Tc for independent c. So
a sampler integrates them out at a cost linear in their number, and draws them all afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from gpreg._cython.solvers.absorbed import Absorbed
from gpreg._cython.solvers.observations import Observations
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats
from gpreg.solvers.plan import Plan
from gpreg.solvers.statistics import Statistics

ROUNDING = 2e-14  # of the diagonal, which is added to it as a solver does


@dataclass(frozen=True)
class Regression:
    """Φ stands for the bases' columns alone, and z for the response."""

    transform: Floats  # T
    of_data: Floats  # c's precisions, to be multiplied by s
    of_prior: Floats  # the rest of them
    pulls: Floats  # those last, times c's prior means
    products: Floats  # T'X'W[Φ, z]
    gram: Floats  # [Φ, z]'W[Φ, z]; the lower triangle counts

    @classmethod
    def of(cls, summary: Statistics, prior: Floats, scale: float) -> Regression | None:
        """`scale` is an s of the size of those to come. None if the columns are too alike."""
        whole, fixed = summary.gram, slice(-len(prior), -1)
        precision = scale * whole[fixed, fixed]
        precision[np.diag_indices_from(precision)] *= 1 + ROUNDING
        root, failed = dpotrf(precision + prior[:-1, :-1], lower=1)
        if failed:
            return None
        transform, shares = dtrtri(root, lower=1)[0].T, np.zeros(len(root))
        if prior.any():
            shares, rotation = np.linalg.eigh(transform.T @ prior[:-1, :-1] @ transform)
            transform, shares = transform @ rotation, shares.clip(0, 1)
        others = np.delete(np.arange(len(whole)), fixed)
        products = np.vstack([whole[fixed, : fixed.start].T, whole[-1, fixed]]) @ transform
        pulls, gram = prior[-1, :-1] @ transform, np.asfortranarray(whole[np.ix_(others, others)])
        return cls(transform, (1 - shares) / scale, shares, pulls, products.T, gram)

    def solver(self, plan: Plan, total_weight: float) -> Solver:
        """For the plan's bases alone."""
        plan = replace(plan.without_fixed_effects(), memo=[])
        rows = Observations(np.zeros((0, plan.width), order="F"), plan.site, len(self.transform))
        rows.observe_summary((self.products, self.gram), self.of_data, total_weight)
        return plan.compile(rows, Absorbed(self))

    def draws(self, scales: Floats, curves: Floats, rng: np.random.Generator) -> Floats:
        """A draw of the fixed effects for each s and row of the bases' coefficients."""
        precisions = np.outer(scales, self.of_data) + self.of_prior
        out = rng.standard_normal(precisions.shape)
        out *= np.sqrt(precisions)
        out += self.pulls
        out += (
            np.column_stack([-curves, np.ones(scales.size)]) * scales[:, None]
        ) @ self.products.T
        out /= precisions
        return out @ self.transform.T
