"""A few of the sites, the nodes, from whose values a smooth process can be kriged at the rest.

Kriging weights W that suit one length-scale serve any that is a little longer, so f = W v for the
values v at the nodes. Sites observed as y with precisions D then say as much about v as direct
observations N W' D y do, whose noise has covariance N = (W' D W)⁻¹.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotri, dpstrf

from gpreg._types import Floats, Integers
from gpreg.solvers.bases.nested import spread_over

FEWEST_TRIED = 64  # sites, as the next nodes
WEAKEST = 0.01  # of the largest variance left among those, for one to be taken
FEWEST_KEPT = 2  # sets
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Nodes:
    """For sites with these `precisions`, or any multiple of them."""

    x: Floats  # (nodes, inputs)
    kriging: Floats  # W: (sites, nodes)
    precisions: Floats
    noise: Floats  # N
    log_determinant: float  # of N
    # Of some columns: what they say about the nodes, and the cross-products of what is left.
    summary: tuple[Floats, ...] = ()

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

    def summarising(self, columns: Floats) -> Nodes:
        """With all that a solver needs of these columns, in place of the much larger W."""
        observed = self.observed(columns)
        left = (columns.T - observed.T @ self.kriging.T) * np.sqrt(self.precisions)
        return replace(self, kriging=np.zeros((0, 0)), summary=(observed, (left @ left.T).T))

    @property
    def numbers(self) -> int:
        return sum(each.size for each in (self.kriging, self.noise, self.precisions, *self.summary))


class KeptNodes:
    """The sets that were last made. Chains share them, so no step may trouble another thread."""

    def __init__(self, most_numbers: float) -> None:
        self.sets: dict[object, Nodes | None] = {}
        self.most_numbers = most_numbers

    def get(self, make: Callable[..., Nodes | None], *key: object) -> Nodes | None:
        with suppress(KeyError):
            return self.sets[key]
        self.sets[key] = nodes = make(*key)
        total = 0
        for age, (old, each) in enumerate(reversed(list(self.sets.items()))):
            total += each.numbers if each else 0
            if total > self.most_numbers and age >= FEWEST_KEPT:
                self.sets.pop(old, None)
        return nodes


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
