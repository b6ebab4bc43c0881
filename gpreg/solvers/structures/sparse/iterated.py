"""The reduced system by conjugate gradients, where its factor would fill in.

Solves are exact to a tolerance. The log determinant and the inverse's entries are estimated from
fixed random probes, so they are smooth in the parameters. Let B be S scaled to a unit diagonal.
Most of the probes' error would come from a few slow directions Q, such as raising every level of
one term and lowering every level of another. So those are eliminated exactly. With V = BQ and
E = Q'V, that leaves B̃ = B − V E⁻¹V' + QQ', which is near I, and log det B = log det E + log det B̃.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from gpreg._cython.crossed.products import row_products
from gpreg._types import Floats, Integers, Matrix
from gpreg.solvers.structures.sparse.reduced import Reduced

PROBES, MOST_BATCHES, MOST_CELLS = 32, 16, 1e7  # in a batch; and in all the probes together
# The standard errors that a report aims at: of the log determinant, which is twice that of the log
# likelihood; and of the worst of the inverse's diagonal, as a share of it.
CLOSE_DETERMINANT, CLOSE_VARIANCE = 0.2, 0.04
PROBED = 1e-5  # the residual that a probe leaves, relative to its own size
MOST_STEPS = 5000
AT_ONCE = 32  # right sides


class Solution(NamedTuple):
    vectors: Floats
    steps: Floats  # (iterations, columns): the α of each, which is zero once it has converged
    turns: Floats  # and the β


def conjugate_gradients(
    times: Callable[[Floats], Floats], right: Floats, tolerance: float
) -> Solution:
    """For each column apart. One that does not converge is NaN."""
    vectors, residuals = np.zeros(right.shape), np.array(right, order="C")
    directions, squares = residuals.copy(), np.einsum("ij,ij->j", right, right)
    least, steps, turns = tolerance**2 * squares, list[Floats](), list[Floats]()
    while (going := squares > least).any() and len(steps) < MOST_STEPS:
        products = times(directions)
        bends, last = np.einsum("ij,ij->j", directions, products), squares
        steps.append(going * squares / np.where(going, bends, 1))
        vectors += steps[-1] * directions
        products *= steps[-1]
        residuals -= products
        squares = np.einsum("ij,ij->j", residuals, residuals)
        turns.append(going * squares / np.where(going, last, 1))
        directions *= turns[-1]
        directions += residuals
    vectors[:, ~(squares <= least)] = np.nan
    return Solution(vectors, np.array(steps), np.array(turns))


def _excess_log(steps: Floats, turns: Floats) -> float:
    """z'(log B − B + I) z / z'z by Lanczos's quadrature, from the steps that solved Bx = z."""
    steps, turns = steps[steps > 0], turns[steps > 0][:-1]
    diagonal = 1 / steps + np.append(0, turns / steps[:-1])
    nodes, vectors = eigh_tridiagonal(diagonal, np.sqrt(turns) / steps[:-1])
    return float(vectors[0] ** 2 @ (np.log(nodes) - nodes + 1))


class _Slow(NamedTuple):
    basis: Floats  # Q
    products: Floats  # V
    solved: Floats  # Q E⁻¹
    sides: tuple[Floats, Floats]  # B̃ − B is the first times the second's transpose
    log_determinant: float  # of E, plus tr(B̃ − I), which is the first term of log det B̃


class _Batch(NamedTuple):
    """With R = I − Q E⁻¹V', B⁻¹ = Q E⁻¹Q' + RR' + R (B̃⁻¹ − I) R'. The last part is probed."""

    probes: Floats  # Rz, on the scale of S
    excess: Floats  # R (B̃⁻¹ − I) z, likewise
    logs: Floats  # each probe's estimate of the later terms of log det B̃
    roughness: float  # the variance of one probe's relative error in the worst diagonal entry


class Iterated(Reduced):
    def __init__(
        self,
        links: Matrix,
        couplings: Matrix,
        slow: Callable[[], Floats],
        batches: int,
        tolerance: float,
    ) -> None:
        """`slow` gives vectors that roughly span the directions in which S is smallest."""
        from scipy.sparse import csr_array

        diagonal = 1 - np.bincount(links.indices, links.data**2, links.shape[1])
        self.scales, self.slow, self.count = diagonal[:, None] ** -0.5, slow, batches
        self.tolerance = tolerance  # of a solve
        self.log_determinant = float(np.log(diagonal).sum())
        scaled = links.data * self.scales[links.indices, 0]
        self.links = csr_array((scaled, links.indices, links.indptr), links.shape)
        self.transposed = self.links.T
        self.couplings = (couplings * self.scales * self.scales.T).tocsr()

    def _times(self, vectors: Floats) -> Floats:
        """By B."""
        out = self.scales**2 * vectors
        out -= self.transposed @ (self.links @ vectors)
        return out + self.couplings @ vectors if self.couplings.nnz else out

    def solve(self, vectors: Floats) -> Floats:
        parts = np.array_split(self.scales * vectors, vectors.shape[1] // (AT_ONCE + 1) + 1, axis=1)
        solved = [conjugate_gradients(self._times, each, self.tolerance).vectors for each in parts]
        return self.scales * np.hstack(solved)

    @cached_property
    def _slow(self) -> _Slow:
        basis = np.ascontiguousarray(np.linalg.qr(self.slow() / self.scales)[0])
        products = self._times(basis)
        inverse = np.linalg.inv(basis.T @ products)
        sides = np.hstack([basis, -products @ inverse]), np.hstack([basis, products])
        total = np.vdot(*sides) - np.linalg.slogdet(inverse)[1]
        return _Slow(basis, products, basis @ inverse, sides, float(total))

    def _batch(self, seed: int) -> _Batch:
        _, products, solved, (left, right), _ = self._slow
        probes = np.random.default_rng(seed).choice([-1.0, 1.0], (len(left), PROBES))
        answers, steps, turns = conjugate_gradients(
            lambda vectors: self._times(vectors) + left @ (right.T @ vectors), probes, PROBED
        )
        logs, diagonals = np.full(PROBES, np.nan), probes * answers
        if np.isfinite(answers).all():
            logs = len(probes) * np.array(list(map(_excess_log, steps.T, turns.T)))
        roughness = np.max(diagonals.var(axis=1) / diagonals.mean(axis=1).clip(1) ** 2)
        pair = (each - solved @ (products.T @ each) for each in (probes, answers - probes))
        return _Batch(self.scales * next(pair), self.scales * next(pair), logs, float(roughness))

    @cached_property
    def batches(self) -> list[_Batch]:
        return list(map(self._batch, range(self.count)))

    def batches_wanted(self) -> int:
        first = self.batches[0]
        probes = max(first.logs.var() / CLOSE_DETERMINANT**2, first.roughness / CLOSE_VARIANCE**2)
        return max(ceil(min(MOST_BATCHES, MOST_CELLS / first.probes.size, probes / PROBES)), 1)

    def estimated_log_determinant(self) -> tuple[float, float]:
        logs = np.concatenate([each.logs for each in self.batches])
        error = np.sqrt(logs.var(ddof=1) / logs.size)
        return self._slow.log_determinant + float(logs.mean()), float(error)

    def times_inverse(self, matrix: Matrix, rows: Integers, places: Integers) -> Floats:
        def both_ways(left: Floats, right: Floats) -> Floats:
            """For left right' + right left' in place of S⁻¹."""
            one = row_products(matrix @ left, right, rows, places)
            return one + row_products(matrix @ right, left, rows, places)

        basis, products, solved, *_ = self._slow
        beside = (basis + solved @ (products.T @ products)) / 2 - products
        known = matrix[rows, places] * self.scales[places, 0] ** 2
        known += both_ways(self.scales * solved, self.scales * beside)  # Q E⁻¹Q' + RR' − I
        probed = sum(both_ways(each.excess, each.probes) for each in self.batches)
        return np.asarray(known + probed / (2 * PROBES * len(self.batches)))
