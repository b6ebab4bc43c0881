"""The further columns that let a covariate's regression curve, and its predictors interact."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from gpreg._types import Floats, Mask

KNOTS = 10
USUAL, MOST = 16, 48  # bends
EVIDENT = 2.5  # as a z score
INTERACTING = 30  # the most columns whose products are tried
SCREENED_ROWS = 2000

Bend = tuple[int, int, float]


@dataclass(frozen=True, eq=False)
class Basis:
    """Each bend is the product of two of a design's columns, or |column − knot|, less its mean.

    A column's square and its knots form one group, and each other product is a group of its own.
    """

    firsts: NDArray[np.intc]
    seconds: NDArray[np.intc]
    knots: Floats  # NaN for a product
    means: Floats
    groups: NDArray[np.intc]  # rising from 0
    evident: Mask

    def __len__(self) -> int:
        return len(self.knots)

    def expand(self, design: Floats) -> Floats:
        """The design and then its bends, along the last axis."""
        if not len(self):
            return design
        bends = _evaluate(design, self.firsts, self.seconds, self.knots) - self.means
        return np.concatenate([design, bends], axis=-1)


_NONE = np.empty(0, np.intc)
LINEAR = Basis(_NONE, _NONE, np.empty(0), np.empty(0), _NONE, np.empty(0, bool))


def _evaluate(
    design: Floats, firsts: NDArray[np.intc], seconds: NDArray[np.intc], knots: Floats
) -> Floats:
    first = design[..., firsts]
    return np.where(np.isnan(knots), first * design[..., seconds], np.abs(first - knots))


def _arrays(bends: Sequence[Bend]) -> tuple[NDArray[np.intc], NDArray[np.intc], Floats]:
    firsts, seconds, knots = zip(*bends, strict=True)
    return np.array(firsts, np.intc), np.array(seconds, np.intc), np.array(knots)


def _span(columns: Floats) -> Floats:
    """An orthonormal basis of standardised columns."""
    left, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, sizes > 1e-6]


def evidence(columns: Floats, residuals: Floats) -> float:
    """How far the χ² for the columns' effect on the residuals is above its mean, as a z score."""
    own, outcomes = _span(columns), _span(residuals)
    if not (df := own.shape[1] * outcomes.shape[1]):
        return -np.inf
    ratio, variance = len(columns) * np.square(own.T @ outcomes).sum() / df, 2 / (9 * df)
    return float((np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))  # Wilson and Hilferty


def choose_basis(
    design: Floats, seen: Mask, outcomes: Floats, sources: Sequence[int], usual: int = USUAL
) -> Basis:
    """The groups of bends that best explain what a linear fit leaves of the seen rows' `outcomes`.

    Those beyond the `usual` number must be evident. Knots span all the rows, so the curve is free,
    and uncertain, where no value was seen. Columns with the same source are one factor's.
    """
    step = -(-len(outcomes) // SCREENED_ROWS)
    x, outcomes = design[seen][::step], outcomes[::step]
    linear = _span(x)
    spare = len(x) - linear.shape[1]
    residuals = outcomes - linear @ (linear.T @ outcomes)

    scored = []
    strengths = np.square(x.T @ (outcomes - outcomes.mean(axis=0))).sum(axis=1)
    for group in _groups(design, min(KNOTS, spare // 8), strengths, sources) if spare > 2 else ():
        columns = _evaluate(x, *_arrays(group))
        columns -= linear @ (linear.T @ columns)
        # A gentle curve shows in the square alone, sooner than in its whole group.
        parts = (columns, columns[:, :1]) if len(group) > 1 else (columns,)
        if (score := max(evidence(part, residuals) for part in parts)) > -np.inf:
            scored.append((score, group))

    # Each outcome has its own coefficients, so a factor with many levels gets fewer bends.
    share = min(1, 3 / outcomes.shape[1])
    bends: list[Bend] = []
    numbers: list[int] = []
    evident: list[bool] = []
    for score, group in sorted(scored, key=lambda each: -round(each[0], 6)):
        if score <= EVIDENT and len(group) > 4:  # any curve is gentle, so three knots will do
            group = [group[0], *(group[round(at * len(group))] for at in (0.2, 0.5, 0.8))]
        room = min(share * (MOST if score > EVIDENT else usual), spare // 3)
        if len(bends) + len(group) <= room:
            bends += group
            numbers += [numbers[-1] + 1 if numbers else 0] * len(group)
            evident += [score > EVIDENT] * len(group)
    if not bends:
        return LINEAR
    arrays = _arrays(bends)
    means = _evaluate(design, *arrays).mean(axis=0)
    return Basis(*arrays, means, np.array(numbers, np.intc), np.array(evident))


def _groups(
    design: Floats, knots: int, strengths: Floats, sources: Sequence[int]
) -> Iterator[list[Bend]]:
    # Quantiles that crowd towards the ends, where the rows thin out.
    even = (np.arange(knots) + 0.5) / max(knots, 1)
    levels = 0.5 * even + 0.25 * (1 - np.cos(np.pi * even))
    for j, column in enumerate(design.T):
        inner = np.unique(column)[1:-1]
        if inner.size:
            own = inner if inner.size <= knots else np.quantile(column, levels, method="lower")
            own = np.intersect1d(own, inner)
            yield [(j, j, np.nan), *((j, j, knot) for knot in own.tolist())]
    strongest = np.sort(1 + np.argsort(-strengths[1:], kind="stable")[:INTERACTING])
    for j, k in combinations(strongest.tolist(), 2):
        if sources[j] != sources[k]:
            yield [(j, k, np.nan)]
