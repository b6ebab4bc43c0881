"""The posterior of several random effects, given the sites' precisions D.

A term's effects at one level are u = Λ L⁻ᵀ v. Here ΛΛ' is their prior covariance, and LL' is the
precision of Λ⁻¹u given every other term. So f = Tv, and the precision of v is [[I, F], [F', I + C]]
with the first term first. Eliminating that leaves the `Reduced` system of the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from gpreg._types import Floats, Integers, Mask, Matrix
from gpreg.solvers.structures.sparse.iterated import Iterated
from gpreg.solvers.structures.sparse.panels import Factored, Panels
from gpreg.solvers.structures.sparse.pattern import Pattern, Points
from gpreg.solvers.structures.sparse.reduced import Reduced

SLOW_DIRECTIONS, SLOW_ROUNDS, SLOW_TOLERANCE = 24, 4, 1e-3
TOLERANCES = 1e-15, 1e-8  # the range of the relative residual that conjugate gradients leave
STRONG = 10.0  # an sd, beside the noise's, at which the slow directions stand out


def level_sums(level: Integers, left: Floats, right: Floats) -> Floats:
    """Σ left right' over each level's rows: (levels, columns of left, columns of right)."""
    sums = [[np.bincount(level, a * b) for b in right.T] for a in left.T]
    return np.moveaxis(np.array(sums), 2, 0)


def slow_effects(pattern: Pattern) -> list[Floats]:
    """Values (levels, effects, directions) of each term of the rest that the others can best
    imitate. They depend on the design alone, and are found by inverse iteration."""
    roots = [np.diag(STRONG / (np.sqrt(np.mean(z**2, 0)) + 1e-30)) for z in pattern.sites.inputs]
    system = System(pattern, roots, np.ones(len(pattern.sites.present)), [])
    assert isinstance(system.reduced, Iterated)
    vectors = np.random.default_rng(0).standard_normal((pattern.rest, SLOW_DIRECTIONS))
    system.reduced.tolerance = SLOW_TOLERANCE
    for _ in range(SLOW_ROUNDS):
        vectors = np.linalg.qr(system.reduced.solve(vectors))[0]
    pairs = zip(system.whiteners[1:], pattern.numbers[1:], strict=True)
    return [whitener.transpose(0, 2, 1) @ vectors[numbers] for whitener, numbers in pairs]


def _slow_vectors(pattern: Pattern, pulls: Sequence[Floats], effects: Sequence[Floats]) -> Floats:
    """The v of these effects, as each term would estimate them alone."""
    out = np.empty((pattern.rest, effects[0].shape[2]))
    for numbers, pull, own in zip(pattern.numbers[1:], pulls[1:], effects, strict=True):
        out[numbers] = pull @ own
    return out


class System:
    def __init__(
        self,
        pattern: Pattern,
        roots: Sequence[Floats],
        precisions: Floats,
        method: Panels | Sequence[Floats],
        batches: int = 1,
    ) -> None:
        """`method` has the panels to factorise, or else the `slow_effects` with which to iterate on
        so many `batches` of probes."""
        self.pattern, self.roots, self.precisions = pattern, roots, precisions
        self.inverses, self.whiteners, pulls = [], [], []  # L⁻¹, L⁻¹Λ' and L⁻¹Λ'Z'DZ, by level
        sites, apart = pattern.sites, 0.0
        for level, z, root in zip(sites.levels, sites.inputs, roots, strict=True):
            gram = level_sums(level, precisions[:, None] * z, z)
            factors = np.linalg.cholesky(np.eye(len(root)) + root.T @ gram @ root)
            apart += 2 * np.log(factors.diagonal(0, 1, 2)).sum()
            self.inverses.append(np.linalg.inv(factors))
            self.whiteners.append(self.inverses[-1] @ root.T)
            pulls.append(self.whiteners[-1] @ gram)
        self.entries = self._entries(sites)
        first, rest = np.hsplit(self.entries, [pattern.spans[0].stop])
        weighted, (cells, a, b) = precisions[:, None] * rest, pattern.couplings
        self.links = pattern.links.summed(first[:, :, None] * weighted[:, None])
        couplings = cells.summed(rest[:, a] * weighted[:, b])
        self.reduced: Reduced
        if isinstance(method, Panels):
            self.reduced = Factored(method, self.links, couplings)
        else:
            slow = partial(_slow_vectors, pattern, pulls, method)
            # Residuals are multiplied by the precisions, and compared with the prior's pull.
            least = min(each.diagonal(0, 1, 2).min() for each in self.inverses) ** 2
            tolerance = float(np.clip(1e-6 * least, *TOLERANCES))
            self.reduced = Iterated(self.links, couplings, slow, batches, tolerance)
        self.log_determinant = apart + self.reduced.log_determinant

    def _entries(self, points: Points) -> Floats:
        """Those of each point's row of T that are not zero."""
        parts = zip(self.whiteners, points.levels, points.inputs, strict=True)
        return np.hstack([np.einsum("iab,ib->ia", own[level], z) for own, level, z in parts])

    def columns(self, points: Points) -> Matrix:
        """T"""
        from scipy.sparse import csr_array

        pattern, (first, rest) = self.pattern, self.pattern.places(points)
        entries = self.entries if points is pattern.sites else self._entries(points)
        places = np.hstack([first, pattern.eliminated + rest]).ravel()
        starts = np.arange(0, entries.size + 1, entries.shape[1], dtype=np.intc)
        shape = len(entries), pattern.eliminated + pattern.rest
        return csr_array((entries.ravel(), places, starts), shape)

    @cached_property
    def at_sites(self) -> Matrix:
        return self.columns(self.pattern.sites)

    def _solve(self, vectors: Floats) -> Floats:
        first, rest = np.split(vectors, [self.pattern.eliminated])
        rest = self.reduced.solve(rest - self.links.T @ first)
        return np.concatenate([first - self.links @ rest, rest])

    def means(self, observed: Floats) -> Floats:
        """Of v, as columns, for each row of observations at the sites."""
        adder, sums = self.at_sites.T, np.empty((len(observed), self.at_sites.shape[1]))
        for row, each in zip(sums, observed, strict=True):  # which spares transposing them all
            row[:] = adder @ (self.precisions * each)
        return self._solve(sums.T)

    def residuals(self, observed: Floats, means: Floats) -> Floats:
        out = np.array(observed, order="C")
        for row, mean in zip(out, means.T.copy(), strict=True):
            row -= self.at_sites @ mean
        return out

    @cached_property
    def prior_root(self) -> Matrix:
        """The block diagonal L⁻¹. The prior precision of v is this times its transpose."""
        from scipy.sparse import csr_array

        first, *rest = self.pattern.numbers
        numbers = [first, *(self.pattern.eliminated + own for own in rest)]
        pairs = [np.broadcast_arrays(own[:, :, None], own[:, None]) for own in numbers]
        entries, rows, places = (
            np.concatenate(each, axis=None) for each in (self.inverses, *zip(*pairs, strict=True))
        )
        return csr_array((entries, (rows, places)))

    def deviations(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws of v about its mean, by perturbing the prior and the observations."""
        prior = self.prior_root @ rng.standard_normal((self.prior_root.shape[1], count))
        noise = rng.standard_normal((self.precisions.size, count))
        return self._solve(prior + self.at_sites.T @ (np.sqrt(self.precisions)[:, None] * noise))

    @cached_property
    def covariances(self) -> list[Floats]:
        """Of each term's v within each level: the blocks of I + F S⁻¹F', and then of S⁻¹."""
        cells, width = self.pattern.links, self.pattern.spans[0].stop
        solved = self.reduced.times_inverse(self.links, cells.rows, cells.columns)
        level, effect = np.divmod(cells.rows, width)  # a level's effects all have the same links
        sides = (
            np.column_stack([each[effect == a] for a in range(width)])
            for each in (solved, self.links.data)
        )
        rest = (self._among(own, np.ones(own.shape, bool)) for own in self.pattern.numbers[1:])
        return [np.eye(width) + level_sums(level[effect == 0], *sides), *rest]

    def _at_pairs(self, matrix: Matrix, rows: Integers, places: Integers, wanted: Mask) -> Floats:
        """(matrix S⁻¹) at each point's rows and places: (points, rows, places)."""
        out, pairs = np.zeros(wanted.shape), np.broadcast_arrays(rows[:, :, None], places[:, None])
        if wanted.any():
            out[wanted] = self.reduced.times_inverse(matrix, *(each[wanted] for each in pairs))
        return out

    def _among(self, places: Integers, present: Mask) -> Floats:
        """S⁻¹ among each point's places."""
        from scipy.sparse import eye_array

        identity = eye_array(self.pattern.rest, format="csr")
        return self._at_pairs(identity, places, places, present[:, :, None] & present[:, None])

    def variances(self, points: Points) -> Floats:
        """Of f."""
        pattern, split = self.pattern, [self.pattern.spans[0].stop]
        (first, rest), (t, u) = pattern.places(points), np.hsplit(self._entries(points), split)
        ours, theirs = np.hsplit(points.present[:, pattern.term], split)
        across = self._at_pairs(self.links, first, rest, ours[:, :, None] & theirs[:, None])
        own, among = self.covariances[0][points.levels[0]], self._among(rest, theirs)
        form = partial(np.einsum, "ia,iab,ib->i")
        return np.asarray(form(t, own, t) - 2 * form(t, across, u) + form(u, among, u))

    @cached_property
    def learned(self) -> list[Floats]:
        """For each term, Σ I − cov(Λ⁻¹u) over its levels. That is Λ' (Σ Z'PZ) Λ, and its trace is
        the term's degrees of freedom."""
        return [
            (np.eye(own.shape[1]) - inverse.transpose(0, 2, 1) @ own @ inverse).sum(axis=0)
            for inverse, own in zip(self.inverses, self.covariances, strict=True)
        ]
