"""A linear model's coefficients under every noise level, from one factorisation.

With rows of precision s × weights, the coefficients have precision s X'WX + F. Some T makes both
T'X'WXT and T'FT diagonal, and then they are Tc for independent c.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from gpreg._types import Floats
from gpreg.solvers.statistics import Statistics


@dataclass(frozen=True)
class Regression:
    """The pairs are of the data, to be multiplied by s, and then of the prior."""

    transform: Floats  # T
    precisions: Floats  # (2, p), of c
    pulls: Floats  # (2, p): those times c's means
    squares: float  # z'Wz

    @classmethod
    def of(cls, summary: Statistics, prior: Floats, root: Floats, scale: float) -> Regression:
        """`root` is a solver's at s = `scale`, which should be of the size of those to come."""
        transform, shares = dtrtri(root, lower=1)[0].T, np.zeros(len(root))
        if prior.any():
            shares, rotation = np.linalg.eigh(transform.T @ prior[:-1, :-1] @ transform)
            transform, shares = transform @ rotation, shares.clip(0, 1)
        pulls = np.stack([summary.gram[-1, :-1], prior[-1, :-1]]) @ transform
        return cls(transform, np.stack([(1 - shares) / scale, shares]), pulls, summary.gram[-1, -1])

    def draws(self, scales: Floats, rng: np.random.Generator) -> Floats:
        """A draw of the coefficients for each s."""
        both = np.column_stack([scales, np.ones(scales.size)])
        precisions, out = (
            both @ self.precisions,
            rng.standard_normal((scales.size, len(self.transform))),
        )
        out *= np.sqrt(precisions)
        out += both @ self.pulls
        out /= precisions
        return out @ self.transform.T
