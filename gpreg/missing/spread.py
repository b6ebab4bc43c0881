"""How the log sd of a default model changes with the complete predictors.

The scatter of the response in incomplete rows bears on the column's slope. That would mislead if
the column's own spread were taken to be the same there as where it was seen.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats, Mask

SLOPE_SD = 0.3  # for each of up to FEW standardised predictors; more of them share that variance
FEW = 3
REACH = 3.0  # sds, to which far values of a predictor are drawn in


def _bounded(design: Floats) -> Floats:
    return REACH * np.tanh(design / REACH)


@dataclass(frozen=True, eq=False)
class Spread:
    """Its coefficients γ are in coordinates in which their posterior is about standard normal."""

    centres: Floats
    rotation: Floats
    precision: Floats  # of γ's prior

    def design(self, design: Floats) -> Floats:
        """From the standardised design, whose complete predictors follow its intercept."""
        return (_bounded(design[..., 1 : 1 + len(self.centres)]) - self.centres) @ self.rotation


def fit_spread(
    design: Floats, seen: Mask, errors: Floats, seen_weights: Floats, weights: Floats
) -> tuple[Spread, Floats]:
    """With a start for γ, by Fisher scoring on the seen units' standardised errors."""
    columns = _bounded(design[:, 1:])
    centres = np.average(columns, axis=0, weights=weights) if columns.size else np.empty(0)
    columns, precision = columns - centres, max(1, len(centres) / FEW) / SLOPE_SD**2
    information = 2 * (columns.T * weights) @ columns + precision * np.eye(len(centres))
    rotation = np.linalg.inv(np.linalg.cholesky(information)).T
    spread = Spread(centres, rotation, precision * rotation.T @ rotation)

    x = np.column_stack([np.ones(len(errors)), spread.design(design[seen])])
    prior = np.pad(spread.precision, (1, 0))
    information, gamma = 2 * (x.T * seen_weights) @ x + prior, np.zeros(len(prior))
    for _ in range(8):
        squares = np.minimum(np.square(errors * np.exp(-x @ gamma)), 9)  # outliers count less
        gamma += np.linalg.solve(information, (seen_weights * (squares - 1)) @ x - prior @ gamma)
    return spread, gamma[1:]
