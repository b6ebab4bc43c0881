"""Nested functions that interpolate a kernel's curves at some of the data's own points.

This is empirical interpolation (Barrault et al. 2004) down a ladder of length-scales. Each rung
adds the leading directions of what the functions so far miss of the process at that scale. So the
first m functions are nearly the best m for whichever scale needs that many, and an empty stretch
or a far value costs no more than its points do. Each function is 1 at its own node and 0 at the
nodes before it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import dgemm, dtrmm
from scipy.linalg.lapack import dgetrf, dlaswp, dpstrf, dtrtri

from gpreg._types import Floats, Integers
from gpreg.parallel import stop_if_abandoned

RUNG = np.sqrt(2)  # the ratio of neighbouring length-scales
# The share of the variance that a rung may leave out. A finer error is reached with later rungs'
# functions, since those made from a smaller residual would be swamped by its rounding.
MISSED = 2e-5
FINEST = 1e-11  # the least share that a table reports
FEWEST_TRIED = 32  # points, as the centres of a batch

# The correlations between two sets of points, when the length-scales are divided by a factor.
Correlation = Callable[[float, Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class NestedFunctions:
    """The batch of functions s to e is K(x, [nodes[:s], centres[s:e]]) of_kernel[:e, s:e] plus
    the earlier functions times of_earlier[:s, s:e]."""

    nodes: Floats  # (m, d)
    centres: Floats  # (m, d)
    ends: Integers  # of the batches
    factors: Floats  # by which each batch's length-scales are shortened
    of_kernel: Floats  # (m, m)
    of_earlier: Floats  # (m, m)
    rungs: Floats  # the factors at which the errors are known, increasing
    errors: Floats  # (2, rungs, m): the mean and the largest share missed, with 1 to m functions

    @property
    def size(self) -> int:
        return len(self.nodes)

    def at(self, correlation: Correlation, x: Floats, count: int | None = None) -> Floats:
        """All the functions at x, or the first `count`."""
        last = int(np.searchsorted(self.ends, count or self.size)) + 1
        out, start = np.empty((len(x), self.ends[last - 1]), order="F"), 0
        for end, factor in zip(self.ends[:last].tolist(), self.factors, strict=False):
            points = np.vstack([self.nodes[:start], self.centres[start:end]])
            own = _times(correlation(factor, x, points), self.of_kernel[:end, start:end])
            out[:, start:end] = _less(own, out[:, :start], -self.of_earlier[:start, start:end])
            start = end
        return out[:, :count]


def nested_functions(
    correlation: Correlation, x: Floats, shares: Floats, shortest: float, most: int
) -> NestedFunctions:
    """For distinct points x that hold these shares of the rows, down to the factor `shortest`."""
    longest = 1.0
    while correlation(longest, x, x[:1]).min() < 0.95:
        longest /= RUNG**2
    steps = max(int(np.ceil(np.log(shortest / longest) / np.log(RUNG))), 0)
    ladder = shortest / RUNG ** np.arange(steps, -1, -1)
    span, sizes = _Span(correlation, x, shares, min(most, len(x))), []
    for factor in ladder.tolist():
        span.extend(factor)
        sizes.append(span.size)
        if span.size == span.most:
            break
    ladder = ladder[: len(sizes)]
    functions = span.functions()
    columns = functions.at(correlation, x)  # with the rounding that later calls will have
    rungs = np.append(ladder, ladder[-1] * RUNG ** np.array([1, 3]))
    errors = np.empty((2, rungs.size, span.size))
    inverse = inverse_of_interpolation(columns[span.nodes])
    for k, (factor, size) in enumerate(zip(rungs, [*sizes, span.size, span.size], strict=True)):
        used = min(
            size + min(size, 30 + size // 3) + 10, span.size
        )  # beyond so many, a rung's error hardly falls
        cross = correlation(factor, x, x[span.nodes[:used]])
        missed = missed_variance(
            columns[:, :used], cross, cross[span.nodes[:used]], inverse[:used, :used]
        )
        errors[:, k, :used] = shares @ missed, missed.max(axis=0)
        errors[:, k, used:] = errors[:, k, used - 1, None]
    # The worst from each size on, so that more functions are never said to be less accurate.
    errors = np.maximum.accumulate(errors[..., ::-1], axis=2)[..., ::-1]
    # At a length-scale of zero only a function for each point will do.
    white_noise = np.ones((2, 1, span.size))
    white_noise[..., -1] = span.size < len(x)
    errors = np.concatenate([errors, white_noise], axis=1).clip(FINEST, None)
    return replace(functions, rungs=np.append(rungs, np.inf), errors=errors)


def inverse_of_interpolation(at_nodes: Floats) -> Floats:
    """The lower triangle that turns a curve's values at the nodes into its coefficients."""
    inverse = np.tril(dtrtri(at_nodes, lower=1, unitdiag=1)[0], -1)
    return np.asfortranarray(inverse + np.eye(len(inverse)))


def missed_variance(columns: Floats, cross: Floats, at_nodes: Floats, inverse: Floats) -> Floats:
    """var(f − Σ qₖ aₖ) = 1 − 2 Σ qₖ cov(f, aₖ) + Σ qⱼ qₖ cov(aⱼ, aₖ), as k runs up from 1.

    `cross` holds the points' correlations with the nodes, and is overwritten. `at_nodes` holds
    those among the nodes.
    """
    among = inverse @ at_nodes @ inverse.T
    among[np.diag_indices_from(among)] /= 2
    steps = dtrmm(2.0, among, columns, side=1)
    steps -= dtrmm(2.0, inverse, cross, side=1, lower=1, trans_a=1, overwrite_b=1)
    steps *= columns
    steps[:, 0] += 1
    for before, column in pairwise(steps.T):  # cumsum would cross the columns for each row
        column += before
    return steps


class _Span:
    """The functions at the points, as they are added."""

    def __init__(self, correlation: Correlation, x: Floats, shares: Floats, most: int) -> None:
        self.correlation, self.x, self.shares, self.most = correlation, x, shares, most
        self.columns = np.zeros((len(x), 0), order="F")
        self.nodes = self.centres = np.zeros(0, np.intp)
        self.batches: list[tuple[float, Floats, Floats]] = []

    @property
    def size(self) -> int:
        return self.nodes.size

    def extend(self, factor: float) -> None:
        """Until the functions miss little of the process at this scale, or there is no room."""
        while self.size < self.most and self._add_batch(factor) > MISSED:
            stop_if_abandoned()

    def _add_batch(self, factor: float) -> float:
        """Returns about the share that is still missed."""
        x, q, nodes = self.x, self.columns, self.nodes
        inverse = inverse_of_interpolation(q[nodes]) if nodes.size else np.zeros((0, 0))
        with_curve = _times(self.correlation(factor, x, x[nodes]), inverse.T)  # cov(f, a)
        with_residual = _less(with_curve.copy("F"), q, inverse @ with_curve[nodes])  # of f − q a
        explained = np.einsum("ij,ij->i", q, with_curve) + np.einsum("ij,ij->i", q, with_residual)
        missed = self.shares * (1 - explained).clip(0)
        if missed.sum() < MISSED:
            return 0.0
        tried = spread_over(missed, max(FEWEST_TRIED, self.size * (1 + x.shape[1]) // 3))
        residual = self.correlation(factor, x, x[tried])  # becomes the residual's covariance
        residual = _less(_less(residual, with_curve, q[tried].T), q, with_residual[tried].T)
        root, order, rank, _ = dpstrf(residual[tried], tol=MISSED / 3, lower=1)
        whitener = np.tril(dtrtri(root[:rank, :rank], lower=1)[0]).T
        directions = _times(residual.T[order[:rank] - 1].T, whitener)
        left = missed.sum() - np.cumsum(self.shares @ np.square(directions))
        count = min(np.count_nonzero(left > MISSED) + 1, rank, self.most - self.size)
        centres, directions = tried[order[:count] - 1], directions[:, :count]
        # Elimination with pivoting picks the nodes, and keeps every function between −1 and 1.
        directions[nodes] = 0
        eliminated, swaps, _ = dgetrf(directions)
        picked = dlaswp(np.arange(len(x), dtype=float)[:, None], swaps)[:count, 0].astype(np.intp)
        unit = np.triu(dtrtri(eliminated[:count])[0])
        mix = whitener[:count, :count] @ unit
        of_kernel = np.vstack([-(q[centres] @ inverse).T @ mix, mix])
        self.batches.append((factor, of_kernel, -with_residual[centres].T @ mix))
        self.columns = np.vstack([q.T, unit.T @ directions.T]).T
        self.nodes, self.centres = np.append(nodes, picked), np.append(self.centres, centres)
        return float(left[count - 1])

    def functions(self) -> NestedFunctions:
        """As yet without their errors."""
        of_kernel, of_earlier = np.zeros((2, self.size, self.size))
        for _, own, earlier in self.batches:
            start, end = len(earlier), len(own)
            of_kernel[:end, start:end], of_earlier[:start, start:end] = own, earlier
        ends = np.array([len(own) for _, own, _ in self.batches])
        factors, none = np.array([factor for factor, _, _ in self.batches]), np.zeros(0)
        points = self.x[self.nodes], self.x[self.centres]
        return NestedFunctions(*points, ends, factors, of_kernel, of_earlier, none, none)


def _times(tall: Floats, small: Floats) -> Floats:
    """Column-major, as all the tall matrices are."""
    return (small.T @ tall.T).T


def _less(out: Floats, tall: Floats, small: Floats) -> Floats:
    """out − tall × small, in place."""
    return dgemm(-1.0, tall, small, 1.0, out, overwrite_c=1) if tall.size else out


def spread_over(weights: Floats, count: int) -> Integers:
    """Up to so many points, in proportion to their weights, and the heaviest."""
    totals = weights.cumsum()
    evenly = np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))
    return np.unique(np.append(evenly, weights.argmax()))
