"""A few of the sites, the nodes, from whose values a smooth process can be kriged at the rest.

Kriging weights W that suit one length-scale serve any that is a little longer, so f = W v for the
values v at the nodes. Sites observed as y with precisions D then say as much about v as direct
observations N W' D y do, whose noise has covariance N = (W' D W)⁻¹.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotri, dpstrf

from gpreg._types import Floats, Integers
from gpreg.solvers.bases.nested import spread_over

FEWEST_TRIED = 64  # sites, as the next nodes
WEAKEST = 0.01  # of the largest variance left among those, for one to be taken
FEWEST_KEPT = 2  # sets
GOLDEN = (5**0.5 - 1) / 2

Correlation = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Nodes:
    """For sites with these `precisions`, or any multiple of them."""

    x: Floats  # (nodes, inputs)
    to_sites: Callable[[], Floats]  # the correlations with them that set W: (sites, nodes)
    root: Floats  # of those among the nodes
    precisions: Floats
    noise: Floats  # N
    log_determinant: float  # of N
    held: Floats | None  # W, which is large and can be found again
    # Of some columns: what they say about the nodes, and the cross-products of what is left.
    summary: tuple[Floats, ...] = ()

    @classmethod
    def among(cls, x: Floats, precisions: Floats, correlation: Correlation, error: float) -> Nodes:
        """Enough to miss at most `error` × √nodes of the variance, in the weighted mean."""
        chosen, factor = _pivoted_cholesky(x, precisions / precisions.sum(), correlation, error)
        nodes, root = np.asfortranarray(x[chosen]), np.asfortranarray(factor[chosen])
        kriging = dtrsm(1.0, root, factor, side=1, lower=1, overwrite_b=1)
        gram = dpotrf(dsyrk(1.0, kriging * np.sqrt(precisions)[:, None], trans=1))[0]
        log_determinant = -2 * float(np.log(gram.diagonal()).sum())
        noise = dpotri(gram, overwrite_c=1)[0]
        noise += np.triu(noise, 1).T
        to_sites = partial(correlation, x, nodes)
        return cls(nodes, to_sites, root, precisions, noise, log_determinant, kriging)

    def kriging(self) -> Floats:
        """W: (sites, nodes)."""
        return self._over_correlations(self.to_sites()) if self.held is None else self.held

    def _over_correlations(self, rows: Floats) -> Floats:
        white = dtrsm(1.0, self.root, rows, side=1, lower=1, trans_a=1, overwrite_b=1)
        return dtrsm(1.0, self.root, white, side=1, lower=1, overwrite_b=1)

    def observed(self, rows: Floats) -> Floats:
        """What each row, which runs over the sites, says about the nodes: a column for each."""
        sums = self._over_correlations((rows * self.precisions) @ self.to_sites())
        return (sums @ self.noise).T

    def summarising(self, columns: Floats) -> Nodes:
        """With all that a solver needs of these columns, in place of W."""
        kriging = self.kriging()
        observed = (columns.T * self.precisions) @ kriging @ self.noise
        left = (columns.T - observed @ kriging.T) * np.sqrt(self.precisions)
        return replace(self, held=None, summary=(observed.T, (left @ left.T).T))


class KeptNodes:
    """The sets that were last made. Chains share them, so no step may trouble another thread."""

    def __init__(self, most_numbers: float) -> None:
        """A search gives no room, and then keeps its last few sets whole."""
        self.sets: dict[object, Nodes | None] = {}
        self.most_numbers = most_numbers

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return KeptNodes, (self.most_numbers,)

    def get(self, make: Callable[..., Nodes | None], *key: object) -> Nodes | None:
        with suppress(KeyError):
            return self.sets[key]
        return self.keep(make(*key), *key)

    def keep(self, nodes: Nodes | None, *key: object) -> Nodes | None:
        self.sets[key] = replace(nodes, held=None) if nodes and self.most_numbers else nodes
        total = 0
        for age, (old, each) in enumerate(reversed(list(self.sets.items()))):
            total += sum(own.size for own in (each.root, each.noise, *each.summary)) if each else 0
            if total > self.most_numbers and age >= FEWEST_KEPT:
                self.sets.pop(old, None)
        return nodes


def _pivoted_cholesky(
    x: Floats, shares: Floats, correlation: Correlation, error: float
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
