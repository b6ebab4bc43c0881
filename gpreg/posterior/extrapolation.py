"""What a basis leaves of its process beyond the data, drawn jointly at any number of points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpreg._cython.kernels.kernel import Kernel
from gpreg._memory import require_memory
from gpreg._types import Floats, Integers
from gpreg.solvers.process import distinct_rows
from gpreg.solvers.singular import pivoted_root

PIECE_POINTS = 64  # of small groups that are factored together
FIRST_PIVOTS, MOST_PIVOTS = 16, 512  # tried at once
# A root may leave out this share of the largest residual variance, or this of the prior's.
TOLERANCE, ROUNDING = 1e-6, 1e-12


class Piece(NamedTuple):
    rows: Integers
    x: Floats  # their distinct inputs
    tie: Integers  # each row's place among those


def independent_pieces(x: Floats, grouped: bool) -> list[Piece]:
    """The rows, split only between groups, whose codes are the last column."""
    parts = [np.arange(len(x))]
    if grouped:
        group = distinct_rows(x[:, -1:])[0]
        piece = (np.bincount(group[distinct_rows(x)[1]]).cumsum() // PIECE_POINTS)[group]
        order = np.argsort(piece, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(piece[order])) + 1)
    ties = (distinct_rows(x[rows]) for rows in parts)
    return [
        Piece(rows, np.asfortranarray(x[rows[first]]), tie)
        for rows, (tie, first) in zip(parts, ties, strict=True)
    ]


def residual_root(kernel: Kernel, values: Floats, x: Floats, explained: Floats) -> Floats:
    """R with R'R = K − explained explained', by a Cholesky factorisation with blocks of pivots.

    It never forms K for many points, and a smooth process needs few rows of R.
    """
    if len(x) <= MOST_PIVOTS // 4:
        return pivoted_root(kernel.matrix(values, x) - explained @ explained.T)[0]
    prior, root = kernel.variance(values, x), np.zeros((0, len(x)))
    left = prior - np.einsum("ij,ij->i", explained, explained)
    least = max(TOLERANCE * left.max(), ROUNDING * prior.max())
    while (waiting := np.flatnonzero(left > least)).size:
        count = min(max(FIRST_PIVOTS, len(root)), MOST_PIVOTS, waiting.size)
        what, advice = f"Joint draws at {len(x):,} new inputs", "Ask for fewer rows at a time."
        require_memory(float(len(root) + count) * len(x), what, advice)
        # The point with most variance left, and others that are spread over the rest.
        block = np.union1d(waiting[np.arange(count) * waiting.size // count], [left.argmax()])
        cross = kernel.matrix(values, np.asfortranarray(x[block]), x)
        cross = cross - explained[block] @ explained.T - root[:, block].T @ root
        factor, pivots = pivoted_root(cross[:, block], least)
        rows = np.linalg.inv(factor[:, pivots].T) @ cross[pivots]
        root, left = np.vstack([root, rows]), left - np.einsum("ij,ij->j", rows, rows)
        left[block] = 0
    return root
