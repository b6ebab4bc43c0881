"""Warm-started paths over λ, with a search over supports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.formula.spec import PenaltySpec
from gpreg.inference.penalised.penalties import Penalty
from gpreg.inference.penalised.surface import Point, Surface

MOST_EXPLORED = 25  # inputs in use, above which one input more or less makes no other optimum
MOST_MOVES = 6
WORTH_MOVING = 0.05


def no_penalty(size: int) -> Penalty:
    return Penalty(PenaltySpec("lasso"), np.zeros(size))


def empty(surface: Surface) -> Point:
    """The best fit with no input."""
    size = surface.problem.slots.size
    return surface.climb(Point(np.zeros(size), surface.start), no_penalty(size), np.arange(0))


def pilot(surface: Surface) -> Point:
    """The unpenalised optimum: the better of growing from no input and shrinking from all."""
    size = surface.problem.slots.size
    starts = [Point(np.full(size, 1 / size), surface.start), empty(surface)]
    best = max((surface.solve(start, no_penalty(size)) for start in starts), key=_height)
    if not np.isfinite(best.height):
        raise DataError(
            "The likelihood is not finite at any starting point. Check that fixed values and "
            "priors are on the data's scale."
        )
    return best


def _height(point: Point) -> float:
    return point.height


def trace(surface: Surface, start: Point, penalty: Penalty, lams: Floats) -> list[Point]:
    """The best point found at each of the increasing `lams`.

    The way up sheds inputs from the unpenalised fit. The way back carries each sparse fit to the
    next weaker penalty, wherever it looks better there or has inputs that the way up had lost.
    """
    points, point, explored = [], start, set[bytes]()
    for lam in lams:
        point = _explore(surface, surface.solve(point, penalty.at(lam)), penalty.at(lam), explored)
        points.append(point)
    for k in range(len(points) - 2, -1, -1):
        here, old, sparse = penalty.at(lams[k]), points[k], points[k + 1]
        bar = surface.value(old, here) + WORTH_MOVING
        if surface.value(sparse, here) > bar or not old.w[sparse.support].all():
            new = surface.solve(sparse, here)
            if surface.value(new, here) > bar:
                points[k] = _explore(surface, new, here, explored)
    return points


def _explore(surface: Surface, point: Point, penalty: Penalty, explored: set[bytes]) -> Point:
    """Drop, swap and add inputs for as long as that leads to a better optimum."""
    if penalty.spec.name == "threshold":
        return point
    for _ in range(MOST_MOVES):
        key = point.support.tobytes()
        if key in explored or point.support.size > MOST_EXPLORED:
            break
        explored.add(key)
        bar = surface.value(point, penalty) + WORTH_MOVING
        for proposal in _proposals(surface, point, penalty):
            trial = surface.climb(proposal, penalty, proposal.support)
            if surface.value(trial, penalty) > bar:
                point = surface.solve(trial, penalty)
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
    w = point.w.copy()
    w[pulls.argmax()] = point.typical
    yield replace(point, w=w)
