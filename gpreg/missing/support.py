"""The values that a numeric column can take, and a latent scale on which it has no bounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from gpreg._types import Floats, Integers, Mask
from gpreg.design.gaps import Gap
from gpreg.missing.grids import ROUNDING, Grid, Uneven, even_grid, uneven_grid

MOST_LUMPS = 3
PILE = 5  # the fewest equal values that can show an end or a lump
SOFTNESSES = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 1, 100])  # times the reach from a bound
# Ceilings that shares suggest, and the log likelihood with which each starts.
CEILINGS = {1.0: 2.0, 100.0: -2.0}


@dataclass(frozen=True, eq=False)
class Support:
    """A value is one of the `lumps`, or comes from a standardised latent z.

    With v = centre + scale z and c the softness, it is lower + c softplus((v − lower)/c), less the
    like at the upper bound, and rounded to the `grid`. So v follows the value where that is more
    than c from a bound, and its log or logit where it is nearer.
    """

    lower: float
    upper: float
    inner: tuple[float, float]  # the least and greatest values, just within the bounds
    grid: Grid
    lumps: Floats
    softness: float = 1.0
    centre: float = 0.0
    scale: float = 1.0

    def _barriers(self, x: Floats) -> tuple[Floats, Floats]:
        """log(1 − exp(−distance/c)) from each bound."""
        with np.errstate(divide="ignore", invalid="ignore"):
            below, above = (
                np.log(-np.expm1(-np.maximum(distance, 0) / self.softness))
                if np.isfinite(bound)
                else np.zeros_like(x)
                for bound, distance in ((self.lower, x - self.lower), (self.upper, self.upper - x))
            )
        return below, above

    def latent(self, values: ArrayLike) -> Floats:
        """Infinite on a bound and beyond it."""
        x = np.asarray(values, float)
        below, above = self._barriers(x)
        return (x + self.softness * (below - above) - self.centre) / self.scale

    def log_slope(self, x: Floats) -> Floats:
        """log dz/dx"""
        below, above = self._barriers(x)
        return np.log((np.exp(-below) + np.exp(-above) - 1) / self.scale)

    def restore(self, z: ArrayLike) -> Floats:
        x, c = self.centre + self.scale * np.asarray(z, float), self.softness
        with np.errstate(invalid="ignore"):
            if self.lower > -inf:
                excess = np.logaddexp(0, (x - self.upper) / c)
                x = self.lower + c * (np.logaddexp(0, (x - self.lower) / c) - excess)
            elif self.upper < inf:
                x = self.upper - c * np.logaddexp(0, (self.upper - x) / c)
        return np.clip(self.grid.nearest(x), *self.inner)

    def interval(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The latent values that give values from `low` to `high`."""
        first, last = self.grid.within(low, high)
        below, above = self.grid.halves(first)[0], self.grid.halves(last)[1]
        # A cell's edge can miss the bound by rounding, and the next is a whole step further in.
        first = np.where(first < self.lower + 2 * below, self.lower, first - below)
        last = np.where(last > self.upper - 2 * above, self.upper, last + above)
        return np.array([self.latent(first), self.latent(last)])

    def lump_of(self, values: Floats) -> Floats:
        """Each value's place among the lumps, or −1."""
        return (values[..., None] == self.lumps) @ np.arange(1.0, len(self.lumps) + 1) - 1

    def inside(self, values: Floats) -> Floats:
        """With those on a bound moved halfway to the nearest that is not."""
        within = values[(self.lower < values) & (values < self.upper)]
        least, most = (within.min(), within.max()) if within.size else (sum(self.inner) / 2,) * 2
        return np.clip(values, (self.lower + least) / 2, (self.upper + most) / 2)


def supports(gap: Gap, observed: Floats, limits: Floats) -> Iterator[tuple[Support, float]]:
    """Those to choose among, each with the log likelihood that it starts from.

    `limits` are the lowest and highest values that the formula allows each missing one.
    """
    distinct, counts = np.unique(observed, return_counts=True)
    grid = even_grid(distinct, counts, any(gap.limits))
    if gap.may_be_uneven and (uneven := uneven_grid(distinct, counts, grid)):
        yield from _softened(_on_points(counts, uneven), distinct, SOFTNESSES, 0.0)
        return
    mirrored = Grid(-grid.origin, grid.step)
    lower = _floor(distinct, counts, grid, gap.lower, gap.stated[0], limits[1])
    upper = -_floor(-distinct[::-1], counts[::-1], mirrored, -gap.upper, gap.stated[1], -limits[0])
    uppers = {upper: 0.0}
    if lower >= 0 and upper == inf and not gap.stated[1] and not np.any(limits[0] > -inf):
        top = min((each for each in CEILINGS if distinct[-1] <= each), default=inf)
        uppers[top] = CEILINGS.get(top, 0.0)
    softnesses = SOFTNESSES[-1:] if gap.logged else SOFTNESSES
    free = (
        gap.lower if np.any(limits[1] < inf) else lower,
        gap.upper if np.any(limits[0] > -inf) else upper,
    )
    if free != (lower, upper) and not (gap.logged or grid.step):
        # The hidden values may be those beyond zero. Only a skew like a log's says otherwise.
        yield _with_lumps(distinct, counts, grid, *free), -1.0
        softnesses = SOFTNESSES[-2:]
    for upper, start in uppers.items():
        support = _with_lumps(distinct, counts, grid, lower, upper)
        yield from _softened(support, distinct, softnesses, start)


def _softened(
    support: Support, distinct: Floats, shares: Floats, start: float
) -> list[tuple[Support, float]]:
    reach = min(distinct[-1] - support.lower, support.upper - distinct[0])
    if reach == inf:
        return [(support, start)]
    # The slight preference for the value's own scale settles ties.
    return [(replace(support, softness=x * reach), start - 0.1 * k) for k, x in enumerate(shares)]


def _on_points(counts: Integers, grid: Uneven) -> Support:
    """From the first point to the last, either of which may be a lump."""
    points, ends = np.array(grid.points), [0, -1]
    lumpy = _heaped(counts)[ends] & (counts[ends] > 3 * counts[[1, -2]])
    least, most = points[int(lumpy[0])], points[-1 - int(lumpy[1])]
    lower, upper = least - grid.halves(least)[0], most + grid.halves(most)[1]
    return Support(float(lower), float(upper), (least, most), grid, points[ends][lumpy])


def _beside(distinct: Floats, counts: Integers, value: float, grid: Grid) -> int:
    """The number of values that are one step from this one."""
    return int(counts[np.round(abs(distinct - value) / grid.step) == 1].sum())


def _heaped(counts: Integers) -> Mask:
    return (counts >= PILE) & (counts > 4 * np.median(counts))


def _floor(
    distinct: Floats, counts: Integers, grid: Grid, known: float, stated: bool, ceilings: Floats
) -> float:
    """The lower bound: as stated, or where values pile up at their least, or else zero."""
    least, censored = distinct[0], np.min(ceilings, initial=inf)
    if not stated:
        piled = _heaped(counts)[0]
        if grid.step:  # as at the end of a rating scale, where a tail would have thinned out
            beside = _beside(distinct, counts, least, grid)
            # Values that start from zero may be counts, whose last is often this common by chance.
            # Their end shows only if a pile was due at the next step, and none was seen.
            due = counts[0] ** 2 / max(counts[0], beside) if distinct[-1] == 0 else counts[0]
            piled |= due >= PILE and counts[0] >= beside / 4
        if piled and censored == inf:
            return float(least)
        if least >= 0 and censored > 0:
            known = max(known, 0.0)
    # The bound itself is a value only where something suggests so.
    allowed = least == known or stated or censored < inf
    return min(least, grid.within(known + (0 if allowed else 2 * ROUNDING * grid.step), inf)[0])


def _with_lumps(
    distinct: Floats, counts: Integers, grid: Grid, lower: float, upper: float
) -> Support:
    on_bound = (distinct == lower) | (distinct == upper)
    if step := grid.step:  # elsewhere the rounded values can make a heap themselves
        beside = sum(_beside(distinct, counts, bound, grid) for bound in (lower, upper))
        lumpy = on_bound & _heaped(counts) & (counts > 3 * beside)
    else:
        common = (distinct == 0) | (counts >= 0.1 * counts.sum())  # not just a round number
        lumpy = (on_bound & (counts >= 3)) | (_heaped(counts) & common)
    order = np.argsort(-counts[lumpy], kind="stable")
    lumps = np.sort(distinct[lumpy][order[: min(MOST_LUMPS, len(distinct) - 2)]])
    if step:
        lower, upper = grid.within(lower + step * (lower in lumps), upper - step * (upper in lumps))
        return Support(lower - step / 2, upper + step / 2, (lower, upper), grid, lumps)
    inner = []
    for bound, inward in ((lower, distinct[distinct > lower]), (upper, distinct[distinct < upper])):
        nearest = inward[np.abs(inward - bound).argmin()]
        near = bound + 1e-6 * (nearest - bound) if np.isfinite(bound) else bound
        inner.append(float(np.nextafter(near, nearest)) if np.isfinite(bound) else bound)
    return Support(lower, upper, (inner[0], inner[1]), grid, lumps)
