"""A few of the sites, the nodes, from whose values a smooth process can be kriged at the rest.

Kriging weights W that suit one length-scale serve any that is a little longer, so f = W v for the
values v at the nodes. Sites observed as y with precisions D then say as much about v as direct
observations N W' D y do, whose noise has covariance N = (W' D W)⁻¹.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotri, dpstrf

from gpreg._types import Floats, Integers
from gpreg.solvers.bases.nested import spread_over

FEWEST_TRIED = 64  # sites, as the next nodes
WEAKEST = 0.01  # of the largest variance left among those, for one to be taken
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Nodes:
    """For sites with these `precisions`, or any multiple of them."""

    x: Floats  # (nodes, inputs)
    kriging: Floats  # W: (sites, nodes)
    precisions: Floats
    noise: Floats  # N
    log_determinant: float  # of N
    _last: list[tuple[Floats, tuple[Floats, Floats]]] = field(default_factory=list, repr=False)

    @classmethod
    def among(
        cls,
        x: Floats,
        precisions: Floats,
        correlation: Callable[[Floats, Floats], Floats],
        error: float,
    ) -> Nodes:
        """Enough to miss at most `error` × √nodes of the variance, in the weighted mean."""
        chosen, factor = _pivoted_cholesky(x, precisions / precisions.sum(), correlation, error)
        kriging = dtrsm(1.0, factor[chosen], factor, side=1, lower=1)
        root = dpotrf(dsyrk(1.0, kriging * np.sqrt(precisions)[:, None], trans=1))[0]
        log_determinant = -2 * float(np.log(root.diagonal()).sum())
        noise = dpotri(root, overwrite_c=1)[0]
        noise += np.triu(noise, 1).T
        return cls(np.asfortranarray(x[chosen]), kriging, precisions, noise, log_determinant)

    def observed(self, columns: Floats) -> Floats:
        """What columns over the sites say about the nodes."""
        return np.asfortranarray(self.noise @ ((columns.T * self.precisions) @ self.kriging).T)

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        """The same, and the weighted cross-products of what it leaves of them."""
        observed = self.observed(columns)
        left = (columns.T - observed.T @ self.kriging.T) * np.sqrt(self.precisions)
        return observed, (left @ left.T).T

    def split_once(self, columns: Floats) -> tuple[Floats, Floats]:
        """For an array that never changes."""
        if not (self._last and self._last[0][0] is columns):
            self._last[:] = [(columns, self.split(columns))]
        return self._last[0][1]


def _pivoted_cholesky(
    x: Floats, shares: Floats, correlation: Callable[[Floats, Floats], Floats], error: float
) -> tuple[Integers, Floats]:
    """The pivots, and the factor's columns. Each batch is chosen greedily among sites that are
    spread over the variance still left, which does as well as choosing among them all."""
    left, chosen, factor = np.ones(len(x)), np.zeros(0, np.intp), np.zeros((len(x), 0), order="F")
    # On a regular grid the pivots tie, and rounding would pick other nodes on another machine.
    favour = 1 + 1e-3 * (GOLDEN * np.arange(len(x)) % 1)
    while not chosen.size or shares @ left > error * np.sqrt(chosen.size):
        tried = spread_over(shares * left * favour, max(FEWEST_TRIED, chosen.size // 2))
        among = correlation(x[tried], x[tried]) - factor[tried] @ factor[tried].T
        among *= np.outer(favour[tried], favour[tried])
        root, order, count, _ = dpstrf(among, tol=WEAKEST * among.diagonal().max(), lower=1)
        new = tried[order[:count] - 1]
        root = root[:count, :count] / favour[new, None]
        residual = correlation(x, x[new]) - (factor[new] @ factor.T).T
        columns = dtrsm(1.0, root, residual, side=1, lower=1, trans_a=1, overwrite_b=1)
        missed = shares @ left - np.cumsum(shares @ np.square(columns))
        wanted = np.count_nonzero(missed > error * np.sqrt(chosen.size + 1 + np.arange(count))) + 1
        chosen, columns = np.append(chosen, new[:wanted]), columns[:, :wanted]
        left = np.maximum(left - np.einsum("ij,ij->i", columns, columns), 0)
        factor = np.vstack([factor.T, columns.T]).T
    return chosen, factor
