"""The unpenalised fit, and the path from it as λ grows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gpreg._types import Floats, Mask
from gpreg.errors import DataError
from gpreg.formula.spec import PenaltySpec
from gpreg.optimise.penalised.penalties import Penalty
from gpreg.optimise.penalised.problem import MANY_ROWS, SparseProblem
from gpreg.optimise.penalised.surface import Point, Surface

MOST_STEPS = 25  # of the stepwise search
MOST_LEAPS = 100
PATIENCE = 4  # inputs that are added beyond the last that paid
ROUGH = 1e-3  # the tolerance along a path, where inputs trade relevance for next to no gain
NOT_FINITE = (
    "The likelihood is not finite at any starting point. Check that fixed values and priors are on "
    "the data's scale."
)
RELEVANCE_LEAPS, SD_LEAPS = (0.1, 1, 10, 100), (10, 100, 1000)


def no_penalty(size: int) -> Penalty:
    return Penalty(PenaltySpec("lasso"), np.zeros(size))


def empty(surface: Surface, theta: Floats | None = None) -> Point:
    """The best fit with no input."""
    size, start = surface.problem.slots.size, surface.start if theta is None else theta
    return surface.climb(Point(np.zeros(size), start), no_penalty(size), np.arange(0))


@dataclass(frozen=True)
class Path:
    """The penalised fits of one problem, which start from its `pilot`."""

    surface: Surface
    penalty: Penalty
    pilot: Point
    empty: Point

    @staticmethod
    def of(problem: SparseProblem, spec: PenaltySpec) -> Path:
        """The prior on sd has its mode no lower than the pilot's sd.

        A precise fit of a smooth function has long length-scales and an sd thousands of times the
        response's. The prior is there to keep the sd from growing beyond that, not to rule it out.
        """
        free = Surface(problem.widened(None), "map")
        pilot, screen = _pilot(free), None
        if free.saturated(pilot):  # a path would leap from interpolating the noise to no input
            pilot = _stepwise(free, pilot)
            screen = _with_correlates(problem, pilot)
        surface = Surface(problem.widened(problem.space.values(pilot.theta)), "map")
        pilot = surface.measured(pilot, surface.marginal_on(pilot.support))
        if not np.isfinite((none := empty(surface)).height):  # other terms can fail at their start
            none = empty(surface, pilot.theta)
        if not np.isfinite(none.height):
            raise DataError(NOT_FINITE)
        return Path(surface, Penalty(spec, pilot.w, screen), pilot, none)

    def grid(self, size: int) -> Floats:
        """From a charge that no input notices to one above all that they explain."""
        gain, count = max(self.pilot.height - self.empty.height, 5), self.surface.count
        # Shrinking w and raising the sd avoids most of a charge, unless for a cusp or on shares.
        binding = self.penalty.at(1).cusp or self.penalty.on_shares
        return self.penalty.grid(0.1 / count, 2 * gain ** (1 if binding else 1.5) / count, size)

    def points(self, lams: Floats) -> Iterator[Point]:
        """The optimum at each of the increasing `lams`, each climbed to from the last."""
        surface, point = self.surface, self.pilot
        # The empty fit alone escapes the prior on sd, and would cut the sparse fits out of the
        # path. So it competes only at the end of the grid, where pure noise can select nothing.
        end = np.inf if self.penalty.spec.lams[1:] else lams[-1]
        for lam in lams:
            here = self.penalty.at(lam)
            point = surface.solve(point, here, ROUGH)
            beaten = lam == end and surface.value(point, here) < self.empty.height
            point = self.empty if beaten or not point.w.any() else point
            yield point


def unpenalised(surface: Surface, *others: Point) -> Point:
    """The best optimum from all the inputs alike, and from the other starts."""
    size = surface.problem.slots.size
    starts = [Point(np.full(size, 1 / size), surface.start), *others]
    best = max((surface.solve(start, no_penalty(size)) for start in starts), key=_height)
    if not np.isfinite(best.height):
        raise DataError(NOT_FINITE)
    if not surface.problem.family.conjugate or surface.saturated(best):
        return best
    # A contrast of near copies looks like noise until the sd is far higher, and its curvature until
    # it is higher again. The first optimum also climbs once more, in units that now suit it.
    kinds, free = surface.problem.kinds[surface.problem.space.free], no_penalty(size)

    def leap(point: Point, relevance: float, sd: float, noise: float = 1) -> Point:
        factors = np.select([kinds == "sd", kinds == "sigma"], [sd, noise], 1.0)
        return Point(point.w * relevance, point.theta + np.log(factors))

    best = max(
        surface.solve(best, free), surface.solve(leap(starts[0], 0.1, 300), free), key=_height
    )
    # No gradient leads from a line to its curvature, so try the scales that suit much less noise.
    marginal = surface.marginal_on(best.support)
    trials = (leap(best, *scales, noise=0.15) for scales in product(RELEVANCE_LEAPS, SD_LEAPS))
    finer = max((surface.measured(each, marginal) for each in trials), key=_height)
    return surface.solve(max(best, surface.solve(finer, free), key=_height), free)


def _height(point: Point) -> float:
    return point.height


def _pilot(surface: Surface) -> Point:
    """The unpenalised fit. With many rows, its starts are compared on a sample of them."""
    problem, free = surface.problem, no_penalty(surface.problem.slots.size)
    if problem.has_many_rows:
        rows = np.random.default_rng(0).permutation(len(problem.rows))[:MANY_ROWS]
        start = _pilot(Surface(problem.sample_of(np.sort(rows)), "map"))
        best = surface.solve(start, free, 10 * ROUGH)
    else:
        best = unpenalised(surface)
    while not surface.saturated(best):
        leap = _best_leap(surface, best, surface.pulls(best, free))
        leap = surface.climb(leap, free, leap.support, 100 * ROUGH)
        if not leap.height > best.height + 1:
            break
        best = surface.solve(leap, free, ROUGH)
    return best


def _stepwise(surface: Surface, full: Point) -> Point:
    """Add inputs one at a time, each the best of three candidates, until a few have not paid."""
    steps, free, best = [empty(surface)], no_penalty(full.w.size), 0
    while len(steps) <= min(best + PATIENCE, MOST_STEPS, surface.count / 4):
        point = steps[-1]
        if not point.w.any():  # the empty fit's sd may be too near zero to feel any input
            point = replace(point, theta=surface.start)
        pulls = surface.pulls(point, free)
        entrants = {pulls.argmax(), np.where(point.w, -1, full.w).argmax()}
        trials = [_with_input(point, int(q), point.typical) for q in sorted(entrants)]
        trials.append(_best_leap(surface, point, pulls))
        steps.append(max((surface.climb(t, free, t.support, ROUGH) for t in trials), key=_height))
        scores = [2 * each.height - surface.problem.price * each.support.size for each in steps]
        best = int(np.argmax(scores))
    return steps[-1]


def _with_correlates(problem: SparseProblem, point: Point) -> Mask:
    """The inputs in use, and those more correlated with one of them than chance would make any."""
    correlations = problem.directions[:, point.support].T @ problem.directions
    chance = 1 - np.exp(-2 * np.log(correlations.size + 1) / len(problem.directions))
    return np.asarray((correlations**2 > chance).any(axis=0))


def _best_leap(surface: Surface, point: Point, pulls: Floats) -> Point:
    """An input with a symmetric effect has no pull near zero, so try each at a large relevance."""
    size = (point.w.max() or 0.1) / 2
    faint = np.flatnonzero(point.w < size / 10)
    faint = faint[np.argsort(-np.where(point.w, np.inf, pulls)[faint])[:MOST_LEAPS]]
    marginal = surface.marginal_on(np.union1d(point.support, faint))
    leaps = (surface.measured(_with_input(point, q, size), marginal) for q in faint.tolist())
    return max(leaps, key=_height, default=point)


def _with_input(point: Point, q: int, relevance: float) -> Point:
    w = point.w.copy()
    w[q] = relevance
    return replace(point, w=w)
