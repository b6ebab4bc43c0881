"""Warm-started paths over λ, with a search over supports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.formula.spec import PenaltySpec
from gpreg.optimise.penalised.penalties import Penalty
from gpreg.optimise.penalised.problem import SparseProblem
from gpreg.optimise.penalised.surface import TOLERANCE, Point, Surface

MOST_EXPLORED = 25  # inputs in use, above which one input more or less makes no other optimum
MOST_MOVES = 6
MOST_LEAPS = 100
PATIENCE = 4  # inputs that are added beyond the last that paid
WORTH_MOVING = 0.05
ROUGH = 1e-2  # a tolerance for paths on which many inputs trade relevance for next to no gain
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
class Starts:
    """Unpenalised fits of three sizes, from which a path is sought."""

    empty: Point
    lean: Point
    pilot: Point  # the optimum, or a little more than the lean fit if that is saturated
    saturated: bool

    def penalty(self, spec: PenaltySpec) -> Penalty:
        """Where the inputs can interpolate the noise, a path would leap from none of them to that.

        So only the pilot's are tuned over, unless a cusp keeps the others out.
        """
        screened = self.saturated and len(spec.lams) != 1 and not spec.name.startswith("bridge")
        return Penalty(spec, self.pilot.w, screened)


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


def prepare(problem: SparseProblem) -> tuple[Surface, Starts]:
    """The surface for a path, whose prior on sd has its mode no lower than the pilot's sd.

    A precise fit of a smooth function has long length-scales and an sd thousands of times the
    response's. The prior is there to keep the sd from growing beyond that, not to rule it out.
    """
    starts = _find_starts(Surface(problem.widened(None), "map"))
    surface = Surface(problem.widened(problem.space.values(starts.pilot.theta)), "map")
    points = starts.empty, starts.lean, starts.pilot
    _, lean, pilot = (surface.measured(each, surface.marginal_on(each.support)) for each in points)
    if not np.isfinite((none := empty(surface)).height):  # other terms can fail at their start
        none = empty(surface, pilot.theta)
    if not np.isfinite(none.height):
        raise DataError(NOT_FINITE)
    return surface, Starts(none, lean, pilot, starts.saturated)


def _find_starts(surface: Surface) -> Starts:
    """Add inputs one at a time, each the best of three candidates, for as long as that pays."""
    steps, free = [empty(surface)], no_penalty(surface.problem.slots.size)
    full, best = unpenalised(surface), 0
    while len(steps) <= min(best + PATIENCE, MOST_EXPLORED, surface.count / 4):
        point = steps[-1]
        if not point.w.any():  # the empty fit's sd may be too near zero to feel any input
            point = replace(point, theta=surface.start)
        if point.w.all():
            break
        pulls = surface.pulls(point, free)
        entrants = {pulls.argmax(), np.where(point.w, -1, full.w).argmax()}
        trials = [_with_input(point, int(q), point.typical) for q in sorted(entrants)]
        trials.append(_best_leap(surface, point, pulls))
        steps.append(max((surface.climb(t, free, t.support) for t in trials), key=_height))
        best = int(np.argmax([2 * p.height - surface.price * p.support.size for p in steps]))
    if not surface.saturated(full):
        full = max(full, surface.solve(steps[-1], free), key=_height)
    saturated = surface.saturated(full)
    return Starts(steps[0], steps[best], steps[-1] if saturated else full, saturated)


def _best_leap(surface: Surface, point: Point, pulls: Floats) -> Point:
    """An input with a symmetric effect has no pull at zero, so try each at a large relevance."""
    idle = np.flatnonzero(point.w == 0)
    idle = idle[np.argsort(-pulls[idle])[:MOST_LEAPS]]
    marginal, size = surface.marginal_on(np.union1d(point.support, idle)), point.w.max() or 0.1
    leaps = (surface.measured(_with_input(point, q, size / 2), marginal) for q in idle.tolist())
    return max(leaps, key=_height)


def _with_input(point: Point, q: int, relevance: float) -> Point:
    w = point.w.copy()
    w[q] = relevance
    return replace(point, w=w)


def trace(surface: Surface, starts: Starts, penalty: Penalty, lams: Floats) -> list[Point]:
    """The best point found at each of the increasing `lams`.

    The way down gathers inputs until the fit is saturated, and all smaller λ share that point. The
    way up sheds inputs from the pilot. Wherever it finds better, that is carried down again.
    """
    explored = set[bytes]()

    def improved(old: Point | None, start: Point, k: int) -> Point:
        here = penalty.at(lams[k])
        new = surface.solve(start, here, _tolerance(surface, here))
        if old and (surface.saturated(new) or not _better(surface, new, old, here)):
            return old
        return _explore(surface, new, here, explored)

    points, point, first = [starts.empty] * lams.size, starts.empty, 0
    for k in range(lams.size - 1, -1, -1):
        here, sparser = penalty.at(lams[k]), point
        point = improved(None, sparser, k)
        if not point.w.any() or surface.value(starts.lean, here) > surface.value(point, here):
            point = improved(point, starts.lean, k)
        points[: k + 1] = [point] * (k + 1)
        if surface.saturated(point):
            first = k + 1
            break
    point = starts.pilot
    for k in range(first, lams.size):
        point = points[k] = improved(points[k], point, k)
    for k in range(lams.size - 2, first - 1, -1):
        here = penalty.at(lams[k])
        if _better(surface, points[k + 1], points[k], here):
            points[k] = improved(points[k], points[k + 1], k)
    # At the end the empty fit competes on equal terms, so that pure noise can select nothing.
    here = penalty.at(lams[-1])
    points[-1] = max(points[-1], starts.empty, key=lambda each: surface.value(each, here))
    return points


def _tolerance(surface: Surface, penalty: Penalty) -> float:
    crowded = not penalty.cusp and penalty.allowed.sum() > 3 * MOST_EXPLORED
    return ROUGH if crowded and surface.problem.family.conjugate else TOLERANCE


def _better(surface: Surface, new: Point, old: Point, penalty: Penalty) -> bool:
    """Without a cusp, the empty fit counts only where no other local optimum is found.

    It alone escapes the prior on sd, and would otherwise cut the sparse fits out of the path.
    """
    if not penalty.cusp and new.w.any() != old.w.any():
        return bool(new.w.any())
    return surface.value(new, penalty) > surface.value(old, penalty) + WORTH_MOVING


def _explore(surface: Surface, point: Point, penalty: Penalty, explored: set[bytes]) -> Point:
    """Drop, swap and add inputs for as long as that leads to a better optimum."""
    if penalty.spec.name == "threshold":
        return point
    tolerance = _tolerance(surface, penalty)
    for _ in range(MOST_MOVES):
        key = point.support.tobytes()
        if key in explored or point.support.size > MOST_EXPLORED:
            break
        explored.add(key)
        for proposal in _proposals(surface, point, penalty):
            trial = surface.climb(proposal, penalty, proposal.support, tolerance)
            if _better(surface, trial, point, penalty) and not surface.saturated(trial):
                point = surface.solve(trial, penalty, tolerance)
                break
        else:
            break
    return point


def _proposals(surface: Surface, point: Point, penalty: Penalty) -> Iterator[Point]:
    """The most promising move of each kind."""
    support, directions = point.support, surface.problem.directions

    def moved(source: int, target: int | None) -> Point:
        w = point.w.copy()
        if target is not None:
            w[target] += w[source]
        w[source] = 0
        return replace(point, w=w)

    def best(moves: list[Point]) -> Point:
        marginal = surface.marginal_on(np.flatnonzero(sum(move.w for move in [point, *moves])))
        measured = (surface.measured(move, marginal) for move in moves)
        return max(measured, key=lambda move: surface.value(move, penalty))

    likeness = np.abs(directions[:, support].T @ directions)
    likeness[np.arange(support.size), support] = -1
    if support.size:  # an input leaves, or hands its relevance to the one most like it
        heirs = support[likeness[:, support].argmax(axis=1)]
        yield best([moved(q, to) for q, h in zip(support, heirs, strict=True) for to in (None, h)])
    pulls = surface.pulls(point, penalty)
    if not np.isfinite(pulls).any():
        return
    if support.size:
        nearest = np.argsort(np.where(np.isfinite(pulls), -likeness, np.inf), axis=1)[:, :4]
        twins = nearest[np.arange(support.size), pulls[nearest].argmax(axis=1)]
        yield best([moved(q, twin) for q, twin in zip(support, twins, strict=True)])
    yield _with_input(point, int(pulls.argmax()), point.typical)
