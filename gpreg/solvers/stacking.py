"""Vectors over K linear predictors at n rows, and the precisions that go with them.

A vector is stacked: K n long, one predictor after another. Precisions W start with their diagonal,
stacked likewise. Where a row's predictors are coupled, n entries follow for each pair of them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg._cython.solvers.stacked import multiplied, solved
from gpreg._types import Floats, Integers


def pairs(count: int, coupled: bool) -> list[tuple[int, int]]:
    """The two predictors of each n entries of W."""
    crossing = [(j, k) for k in range(count if coupled else 0) for j in range(k)]
    return [(k, k) for k in range(count)] + crossing


def part(vector: Floats, predictor: int, rows: int) -> Floats:
    """A view of one predictor's entries, along the last axis. Of W, that is its diagonal."""
    return vector[..., predictor * rows : (predictor + 1) * rows]


def weighted(weights: Floats, vector: Floats) -> Floats:
    """W × vector"""
    return weights * vector if weights.size == vector.size else multiplied(weights, vector)


def unweighted(weights: Floats, vectors: Floats) -> Floats:
    """W⁻¹ × vector, along the last axis."""
    if weights.size == vectors.shape[-1]:
        return vectors / weights
    return solved(weights, np.atleast_2d(vectors)).reshape(vectors.shape)


def stacked_columns(columns: Floats, owners: Integers | Sequence[int], count: int) -> Floats:
    """(K n, columns), in which each column is zero but for its own predictor."""
    if count == 1:
        return columns
    return np.vstack([columns * np.equal(owners, k) for k in range(count)])
