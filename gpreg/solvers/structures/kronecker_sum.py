"""The inverse of Σ = A ⊗ K + I ⊗ D + 11' ⊗ M, on a table of curves × times.

The contrasts between the curves, which Π projects on, are free of M. Write K = Y Y' with
Y'D⁻¹Y = diag(μ), Z = D⁻¹Y and ΠAΠ = U diag(λ) U'. Given the contrasts, the curves' mean (along
e = 1/√n) has a residual T y, whose covariance S is over the times alone. By Woodbury's identity,

    Σ⁻¹ = Π ⊗ D⁻¹ − (U ⊗ Z) diag(λ/(1 + λμ)) (U ⊗ Z)' + T'S⁻¹T,
    T = e' ⊗ I − Σₖ Yₖ (gₖ ⊗ Zₖ)',   gₖ = U diag(1/(1 + λμₖ)) U'ΠAe.

Leaving out the cells E turns that into P = Σ⁻¹ − Σ⁻¹E (E'Σ⁻¹E)⁻¹ E'Σ⁻¹, which is zero there.
A vector over the cells is a (curves, times) table, and several are stacked along a first axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotri

from gpreg._types import Floats, Integers, Mask

ROUNDING = 1e-13  # of a table's largest entry, within which it counts as a product


class Pairs(NamedTuple):
    """Each row's place among some curves, and among some times."""

    curve: Integers
    time: Integers

    def products(self, across: Floats, along: Floats) -> Floats:
        """Of each row's vector for its curve and its vector for its time."""
        if len(across) * len(along) <= 16 * self.curve.size:  # then a whole table is quicker
            return (across @ along.T)[self.curve, self.time]
        return np.einsum("ij,ij->i", across[self.curve], along[self.time])


class Tables(NamedTuple):
    """Most columns of a model are a function of the curve times one of time. Those are held as the
    two factors, and only the others in full."""

    is_product: Mask
    across: Floats  # (tables, curves)
    along: Floats  # (tables, times)
    full: Floats  # (tables, curves, times)

    @classmethod
    def of(cls, tables: Floats, seen: Mask) -> Tables:
        """What they hold at cells that are not `seen` does not matter."""
        across, along = np.zeros(tables.shape[:2]), np.zeros(tables.shape[::2])
        is_product = np.zeros(len(tables), bool)
        # A curve and a time that lack no cell show the two factors.
        whole = np.outer(seen.all(axis=1), seen.all(axis=0))
        for j, table in enumerate(tables):
            sizes = np.abs(table)
            curve, time = np.unravel_index((sizes * whole).argmax(), seen.shape)
            if table[curve, time]:
                across[j], along[j] = table[:, time] / table[curve, time], table[curve]
                errors = np.abs(table - np.outer(across[j], along[j])) * seen
                is_product[j] = errors.max() <= ROUNDING * sizes.max()
        return cls(is_product, across, along, tables)


class _Root:
    """R, for a covariance R R' over the times. It acts on vectors along a last axis."""

    def __init__(self, covariance: Floats) -> None:
        self.lower, failed = dpotrf(covariance, lower=1, clean=0, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        self.log_determinant = 2 * np.log(self.lower.diagonal()).sum()

    def whiten(self, vectors: Floats, transposed: bool = False) -> Floats:
        if not vectors.size:
            return vectors
        flat = vectors.reshape(-1, len(self.lower)).T
        return np.reshape(dtrsm(1, self.lower, flat, lower=1, trans_a=transposed).T, vectors.shape)

    def solve(self, vectors: Floats) -> Floats:
        return self.whiten(self.whiten(vectors), transposed=True)

    @cached_property
    def inverse(self) -> Floats:
        lower = np.tril(dpotri(self.lower, lower=1)[0])
        return lower + np.tril(lower, -1).T


def _contrasts(across: Floats, axis: int) -> Floats:
    return np.asarray(across - across.mean(axis=axis, keepdims=True))


class KroneckerSum:
    """The rows of `y`, `z` and `g` are the vectors Yₖ, Zₖ and gₖ."""

    def __init__(
        self, across: Floats, along: Floats, own: Floats, shared: Floats, lacking: Integers
    ) -> None:
        """A, an F with F'F = K, D and M, of which the last two are overwritten, and the
        (curve, time) of each cell that is left out."""
        self.across, self.size = across, len(across)
        self.e = np.full(self.size, self.size**-0.5)
        shared *= self.size
        shared += own
        self.own = _Root(own)
        white = self.own.whiten(along)
        mu, rotation = np.linalg.eigh(white @ white.T)
        lam, self.u = np.linalg.eigh(_contrasts(_contrasts(across, 0), 1))
        self.y, self.white_y = rotation.T @ along, rotation.T @ white
        lam, self.mu, self.u = lam.clip(0), mu.clip(0), _contrasts(self.u, 0)
        kept, with_mean = 1 / (1 + np.outer(lam, self.mu)), self.e @ across @ self.u
        self.shrinkage, self.g = lam[:, None] * kept, (kept.T * with_mean) @ self.u.T
        left = (self.e @ across @ self.e - with_mean**2 @ kept * self.mu).clip(0)
        self.mean = _Root(dsyrk(1, self.y.T * np.sqrt(left), 1, shared, lower=1, overwrite_c=1))

        curves, times, count = *lacking.T, len(own)
        self._cells = np.eye(self.size)[curves], 1.0 * (times[:, None] == np.arange(count))
        self._lacking = _Root(self._gram(*self._cells, np.zeros((0, self.size, count))))
        self.log_determinant = (self.size - 1) * self.own.log_determinant - np.log(kept).sum()
        self.log_determinant += self.mean.log_determinant + self._lacking.log_determinant

    @cached_property
    def z(self) -> Floats:
        return self.own.whiten(self.white_y, transposed=True)

    def _gram(self, across: Floats, along: Floats, full: Floats) -> Floats:
        """Under Σ⁻¹, of these products and then these tables."""
        if not (across.size or full.size):
            return np.zeros((0, 0))
        a, white = _contrasts(across, 1), self.own.whiten(along)
        others = self.own.whiten(_contrasts(full, 1))
        flat = others.reshape(len(full), self.size * along.shape[1])
        mixed = np.einsum("jc,kcj->jk", a, others @ white.T)
        gram = np.block([[(a @ a.T) * (white @ white.T), mixed], [mixed.T, flat @ flat.T]])
        on_z = np.concatenate(
            [a[:, :, None] * (white @ self.white_y.T)[:, None], others @ self.white_y.T]
        )
        shrunk = (self.u.T @ on_z * np.sqrt(self.shrinkage)).reshape(len(gram), self.g.size)
        means = np.vstack([(across @ self.e)[:, None] * along, self.e @ full])
        residuals = self.mean.whiten(means - (on_z * self.g.T).sum(axis=1) @ self.y)
        return np.asarray(gram - shrunk @ shrunk.T + residuals @ residuals.T)

    def gram(self, tables: Tables, chosen: Integers) -> Floats:
        """M'PM for these of the tables."""
        is_product, k = tables.is_product[chosen], len(self._cells[0])
        across = np.vstack([self._cells[0], tables.across[chosen[is_product]]])
        along = np.vstack([self._cells[1], tables.along[chosen[is_product]]])
        gram = self._gram(across, along, tables.full[chosen[~is_product]])
        through_cells = self._lacking.whiten(gram[k:, :k])
        places = np.argsort(np.argsort(~is_product, kind="stable"))
        return np.asarray(gram[k:, k:] - through_cells @ through_cells.T)[np.ix_(places, places)]

    def _solve(self, tables: Floats) -> Floats:
        """Σ⁻¹ times each."""
        on_z = tables @ self.z.T
        mean = self.mean.solve(self.e @ tables - (on_z * self.g.T).sum(axis=1) @ self.y)
        on_z = self.u @ (self.u.T @ on_z * self.shrinkage) + self.g.T * (mean @ self.y.T)[:, None]
        contrasts = self.own.solve(_contrasts(tables, 1))
        return contrasts + self.e[:, None] * mean[:, None] - on_z @ self.z

    @cached_property
    def corrections(self) -> Floats:
        """Tables q for which P = Σ⁻¹ − Σ q q'."""
        across, along = self._cells
        return self._lacking.whiten(self._solve(across[:, :, None] * along[:, None]).T).T.copy()

    def solve(self, tables: Floats) -> Floats:
        """P times each."""
        weights = np.tensordot(tables, self.corrections, ((1, 2), (1, 2)))
        return self._solve(tables) - np.tensordot(weights, self.corrections, 1)

    @cached_property
    def _coupling(self) -> tuple[Floats, Floats, Floats]:
        """a, v and Ω, for which T'S⁻¹T = e e' ⊗ S⁻¹ + Σ Ωᵢⱼ (aᵢ ⊗ vᵢ)(aⱼ ⊗ vⱼ)'."""
        solved, one = self.mean.solve(self.y), np.eye(len(self.y))
        omega = np.block([[0 * one, -one], [-one, solved @ self.y.T]])
        return (
            np.vstack([np.tile(self.e, (len(one), 1)), self.g]),
            np.vstack([solved, self.z]),
            omega,
        )

    def explained(self, factors: Sequence[tuple[Floats, Floats]], pairs: Pairs) -> Floats:
        """k'Σ⁻¹k for each of the pairs, where k is a sum of products a ⊗ κ."""
        (a, v, omega), total = self._coupling, np.zeros(pairs.curve.size)
        parts = [
            (
                (_contrasts(across, 1), across @ self.e[:, None], across @ self.u),
                (self.own.whiten(along), self.mean.whiten(along), along @ self.z.T),
            )
            for across, along in factors
        ]
        for first, second in product(parts, repeat=2):
            across, along = (
                list(map(np.multiply, *side)) for side in zip(first, second, strict=True)
            )
            for own, other in zip(across[:2], along[:2], strict=True):
                total += own.sum(axis=1)[pairs.curve] * other.sum(axis=1)[pairs.time]
            total -= pairs.products(across[2] @ self.shrinkage, along[2])
        scores = sum((one @ a.T)[pairs.curve] * (other @ v.T)[pairs.time] for one, other in factors)
        return total + np.einsum("ij,ij->i", scores @ omega, scores)

    def diagonal(self, pairs: Pairs) -> Floats:
        """Of P."""
        cells = np.eye(self.size), np.eye(self.y.shape[1])
        return self.explained([cells], pairs) - np.square(self.corrections).sum(axis=0)[*pairs]

    def weights(self, left: Floats, right: Floats) -> list[Floats]:
        """For each of A, K, D and M, the symmetric W for which a change in it changes
        Σ (P − Σⱼ leftⱼ rightⱼ') ⊙ Σ by Σ W ⊙ that change."""
        left, right = (np.concatenate([each, self.corrections]) for each in (left, right))
        (a, v, omega), u, y, z = self._coupling, self.u, self.y, self.z
        of_mean, times, on_y = np.outer(self.e, self.e), y.shape[1], v @ y.T
        across = (np.eye(self.size) - of_mean) * self.mu.sum() + of_mean * on_y.trace()
        across += a.T @ (omega * (on_y @ on_y.T)) @ a - u * (self.shrinkage @ self.mu**2) @ u.T
        out = [across - np.tensordot(left @ y.T, right @ y.T, ((0, 2), (0, 2)))]
        for other in (self.across, np.eye(self.size), self.size * of_mean):
            share = self.e @ other @ self.e
            along = (other.trace() - share) * self.own.inverse + share * self.mean.inverse
            along += v.T @ (omega * (a @ other @ a.T)) @ v
            along -= z.T * ((other @ u * u).sum(axis=0) @ self.shrinkage) @ z
            out.append(along - left.reshape(-1, times).T @ (other @ right).reshape(-1, times))
        return [(each + each.T) / 2 for each in out]
