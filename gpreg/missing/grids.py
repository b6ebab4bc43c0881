"""The points to which a numeric column's values are confined, as its ties show them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpreg._types import Floats, Integers

TIES = 4  # the values for each point of a grid, on average, that show it to be no accident
ROUNDING = 1e-6  # of a step
COMMON = 10  # ties on either side, that show an empty stretch to be no accident
MOST_NOVEL = 0.01  # the share of values seen only once, which is the chance that the next is new


@dataclass(frozen=True)
class Grid:
    """The points origin + k × step or, with no step, every number."""

    origin: float = 0.0
    step: float = 0.0
    points: tuple[float, ...] = ()  # if they are listed instead

    def nearest(self, x: Floats) -> Floats:
        if not self.step:
            return x
        return self.origin + self.step * np.floor((x - self.origin) / self.step + 0.5)

    def within(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """The first point from `low` on, and the last up to `high`."""
        reach = (0.5 - ROUNDING) * self.step
        first, last = self.nearest(np.add(low, reach)), self.nearest(np.subtract(high, reach))
        return np.array([np.maximum(first, low), np.minimum(last, high)])

    def halves(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """How far below and above these points the numbers reach that round to them."""
        half = np.full(np.shape(x), self.step / 2)
        return half, half

    def __str__(self) -> str:
        return "whole numbers" if self == WHOLE else f"in steps of {self.step:g}"


WHOLE = Grid(0.0, 1.0)


class Uneven(Grid):
    """Such as doses, or the midpoints of brackets of income. Its `step` is the shortest."""

    def nearest(self, x: Floats) -> Floats:
        points = np.array(self.points)
        return np.where(np.isnan(x), x, points[np.searchsorted(points[1:] + points[:-1], 2 * x)])

    def within(self, low: ArrayLike, high: ArrayLike) -> Floats:
        points = np.array(self.points)
        first = points[np.searchsorted(points[:-1], low)]
        last = points[np.searchsorted(points[1:], high, "right")]
        return np.array([np.maximum(first, low), np.minimum(last, high)])

    def halves(self, x: ArrayLike) -> tuple[Floats, Floats]:
        halves, x = np.pad(np.diff(self.points) / 2, 1, "edge"), np.asarray(x, float)
        return np.interp(x, self.points, halves[:-1]), np.interp(x, self.points, halves[1:])

    def __str__(self) -> str:
        return f"one of the {len(self.points):,} values seen"


def even_grid(distinct: Floats, counts: Integers, censored: bool) -> Grid:
    """Such as scores in tens or halves. Taken as exact, their ties would each draw a component."""
    whole = np.all(distinct == np.round(distinct)) and abs(distinct).max() < 2.0**50
    span = float(distinct[-1] - distinct[0])
    steps = round(min(span / np.diff(distinct).min(), counts.sum()))
    places = (distinct - distinct[0]) * steps / span
    regular = np.abs(places - places.round()).max() < ROUNDING
    coarse = regular and 2 <= steps <= counts.sum() / TIES and not censored
    if coarse and not (whole and span == steps):
        return Grid(float(distinct[0]), span / steps)
    return WHOLE if whole else Grid()


def uneven_grid(distinct: Floats, counts: Integers, even: Grid) -> Uneven | None:
    """If hardly any value is new, and the `even` grid has empty points between most common ones."""
    gaps, common = np.diff(distinct), np.minimum(counts[1:], counts[:-1]) >= COMMON
    skips = common & (gaps > 1.5 * even.step)
    closed = np.count_nonzero(counts == 1) <= MOST_NOVEL * counts.sum()
    if distinct.size > 2 and closed and skips.any() and 2 * skips.sum() >= common.sum():
        return Uneven(float(distinct[0]), float(gaps.min()), tuple(distinct.tolist()))
    return None
