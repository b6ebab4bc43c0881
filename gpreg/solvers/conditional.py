"""What follows from one factorisation: variances, degrees of freedom and gradients."""

from __future__ import annotations

from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers, Matrix
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import pairs
from gpreg.solvers.statistics import sparse_rows
from gpreg.solvers.structures.base import SolvedColumns


def mean_coefficients(solver: Solver, width: int) -> Floats:
    """Of all the columns of Φ, with zeros for those not in use."""
    out = np.zeros(width)
    out[solver.active] = solver.mean()[1]
    return out


class RowSpread(NamedTuple):
    """How η varies at a row: with the coefficients, and with what they leave of its site."""

    active: Integers
    root: Floats
    through_sites: Floats | None
    of_sites: Floats | None

    def variances(self, columns: Matrix, site: Integers) -> Floats:
        """At some rows of Φ, whose sites these are."""
        deviations = columns[:, self.active] @ self.root.T
        own: Floats | float = 0.0
        if self.through_sites is not None and self.of_sites is not None:
            deviations += self.through_sites[site]
            own = self.of_sites[site]
        return np.einsum("ij,ij->i", deviations, deviations) + own


class Conditional:
    """The Gaussian posterior that a solver holds, valid until the solver is next conditioned.

    Write Σ for the covariance of the observations. Unless `integrate`, the fixed effects are held
    at their estimates and add nothing to Σ.
    """

    def __init__(self, plan: Plan, solver: Solver, integrate: bool) -> None:
        self.plan, self.solver = plan, solver
        self.sites = solver.sites
        self._covariances: dict[tuple[int, int], Floats] = {}
        ends = [0, *accumulate(expansion.count for expansion in solver.expansions)]
        self.spans = [slice(start, end) for start, end in pairwise(ends)]
        self.random = ends[-1]
        size = solver.count if integrate else self.random
        # The white coefficients have covariance white_root' white_root.
        self.white_root = np.zeros((size, solver.count), order="F")
        if size:
            self.white_root[:, :size] = dtrtri(solver.root[:size, :size], lower=1, overwrite_c=1)[0]

    @cached_property
    def root(self) -> Floats:
        """The coefficients in use have covariance root' root."""
        return self.solver.coloured(self.white_root)

    @cached_property
    def _diagonal(self) -> Floats:
        """Of P."""
        return self.sites.invert()

    @cached_property
    def _noise_share(self) -> float:
        assert self.plan.structure
        return self.plan.structure.noise_share(self.solver, lambda: self._diagonal)

    @cached_property
    def _site_terms(self) -> tuple[Floats, Floats]:
        """Φ̄ root' and U = P Φ̄ root', where Σ⁻¹ over the sites is P − U U'."""
        spread = self.solver.site_means[:, :-1] @ self.root.T
        return spread, self.sites.solved(spread)

    @cached_property
    def _block_terms(self) -> tuple[Floats, Floats]:
        """The same, for what reads U U' only within the structure's blocks.

        Where each is one site, a single column serves. It is quick to find if Φ̄ is sparse.
        """
        assert self.plan.structure
        starts = self.plan.structure.block_starts
        if not self.plan.is_sparse or starts is None or starts.size <= self.sites.count:
            return self._site_terms
        means = sparse_rows(self.solver.site_means[:, :-1])
        variances = (means * (means @ (self.root.T @ self.root))).sum(axis=1)
        spread = np.sqrt(np.maximum(variances, 0))[:, None]
        return spread, self.sites.solved(spread)

    def spread(self) -> RowSpread:
        if not self.plan.structure:
            return RowSpread(self.solver.active, self.root, None, None)
        (spread, solved), diagonal = self._site_terms, self._diagonal
        noise = 1 / self.solver.site_precisions
        through_sites = noise[:, None] * solved - spread
        return RowSpread(self.solver.active, self.root, through_sites, noise - noise**2 * diagonal)

    def variances(self) -> Floats:
        """Of η at each row."""
        return self.spread().variances(self.plan.matrix, self.plan.site)

    def traces(self, matrices: Floats) -> Floats:
        """tr(M cov(η)) at each row, for matrices M that are laid out like the precisions."""
        plan = self.plan
        entries = matrices.reshape(-1, len(plan.fixed))
        total = np.zeros(len(plan.fixed))
        for own, (j, k) in zip(entries, pairs(plan.predictors, coupled=True), strict=False):
            if own.any():
                if (j, k) not in self._covariances:
                    self._covariances[j, k] = self._covariance(j, k)
                total += (1 + (j != k)) * own * self._covariances[j, k]
        return total

    def _covariance(self, j: int, k: int) -> Floats:
        """Of two linear predictors at each row."""
        if self.plan.predictors == 1:
            return self.variances()
        plan, (active, root, through_sites, of_sites) = self.plan, self.spread()
        owners, sited = plan.owners[active], plan.site_owner if plan.structure else None
        shared = np.ones(len(root), bool)  # the noise that moves both; uncoupled, each has its own
        for predictor in {j, k}:
            moving = root[:, owners == predictor].any(axis=1)
            if through_sites is not None and predictor == sited:
                moving |= through_sites.any(axis=0)
            shared &= moving

        def deviations(predictor: int) -> Floats:
            own = owners == predictor
            out = plan.matrix[:, active[own]] @ root[np.ix_(shared, own)].T
            if through_sites is not None and predictor == sited:
                out += through_sites[:, shared][plan.site]
            return out

        left = deviations(j)
        out = np.einsum("ij,ij->i", left, left if j == k else deviations(k))
        return out + of_sites[plan.site] if of_sites is not None and j == k == sited else out

    def basis_freedom(self) -> list[float]:
        """Each basis's effective degrees of freedom, tr(Σ⁻¹ K)."""
        left = 1 - np.square(self.white_root).sum(axis=0)
        return [float(left[span].sum()) for span in self.spans]

    def structure_freedom(self, values: Floats) -> list[float]:
        """The same for each process of the structure, from how K grows with its amplitudes."""
        if not self.plan.structure:
            return []
        factors, nugget = SolvedColumns(*self._block_terms), self.plan.nugget
        slopes = self.plan.structure.slopes(
            self.solver, nugget, self._noise_share, values, factors, factors
        )
        return [
            sum(slopes[slot] * values[slot] / power for slot, power in each.layout.amplitudes)
            for each in self.plan.structure.processes
        ]

    def process_freedom(self, values: Floats) -> dict[str, float]:
        """Both, by the processes' labels."""
        freedom = self.basis_freedom() + self.structure_freedom(values)
        return {each.label: own for each, own in zip(self.plan.processes, freedom, strict=True)}

    def freedom(self) -> float:
        """Σ precision × variance over the rows: the trace of the hat matrix."""
        fixed = self.white_root[self.random :, self.random :]
        total = sum(self.basis_freedom()) + len(fixed)
        if self.plan.fixed_prior.any():
            total -= np.vdot(fixed @ self.plan.fixed_prior[:-1, :-1], fixed)
        if self.plan.structure:
            spread, solved = self._block_terms
            regained = (np.square(solved).sum(axis=1) / self.solver.site_precisions).sum()
            total += self.sites.count - self._noise_share + regained - np.vdot(spread, solved)
        return float(total)

    def gradient(
        self, values: Floats, mean: Floats, tilt: tuple[Floats, Floats] | None = None
    ) -> Floats:
        """½ tr((α α' − Σ⁻¹) ∂Σ) + b' ∂Σ α for each kernel parameter, where α = Σ⁻¹ z.

        `mean` holds the coefficients' means. `tilt` holds a vector s over the rows and
        cov(coefficients, η) s; then b = Σ⁻¹ W⁻¹ s, and the last term is the derivative of s'E[η].
        Length-scales get derivatives in 1/ℓ².
        """
        gradient = np.zeros(values.size)
        coefficients = mean[None] if tilt is None else np.stack([mean, tilt[1]])
        for expansion, span in zip(self.solver.expansions, self.spans, strict=True):
            white = expansion.whiten(coefficients[:, span])
            root = self.white_root[span.start :, span]  # it is lower triangular
            expansion.add_gradient(values, *_outer_products(white.T, root.T), gradient)
        if self.plan.structure:
            means = self.solver.site_means
            residuals = (-coefficients @ means[:, :-1].T).T
            residuals[:, 0] += means[:, -1]
            if tilt is not None:
                sums = self.plan.site_sums(tilt[0])
                residuals[:, 1] += sums / self.solver.site_precisions
            spread, solved = self._block_terms
            products = (
                _outer_products(residuals, spread),
                _outer_products(self.sites.solved(residuals), solved),
            )
            factors = [
                SolvedColumns(*map(np.asfortranarray, side)) for side in zip(*products, strict=True)
            ]
            gradient -= self.plan.structure.slopes(
                self.solver, self.plan.nugget, self._noise_share, values, *factors
            )
        return gradient / 2


def _outer_products(vectors: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Factors of α α' + root root', plus α b' + b α' when `vectors` holds b beside α."""
    if vectors.shape[1] == 1:
        left = right = np.hstack([vectors, root]) if root.size else vectors
        return left, right
    left = np.hstack([vectors, root])
    right = np.hstack([vectors.sum(axis=1, keepdims=True), vectors[:, :1], root])
    return left, right
