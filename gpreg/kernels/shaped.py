"""The prior of a curve with a known shape.

The curve is a cubic spline, and a line beyond the data. Its slope, or under "convex" and
"concave" its second derivative, is a sum of B-splines whose coefficients are the squared positive
part of a Gaussian process. So every curve has the shape, a stretch is exactly flat or straight
where that process is negative, and the prior has no normalising constant that depends on θ.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpreg._cython.shapes.splines import TYPICAL_SIZE, Spline
from gpreg._types import Floats
from gpreg.kernels.layout import KernelLayout
from gpreg.kernels.parameters import gulf_limits

# Of each shape: the derivative that it constrains, and that derivative's sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
INTERVALS, MOST_INTERVALS = 4.7, 60  # the first is multiplied by the fourth root of the rows
PER_VALUE = 1.5  # the most intervals for each distinct value
SCALING_ROWS = 2000  # at most so many stand for all, in centring and scaling the columns


@dataclass(frozen=True, eq=False, kw_only=True)
class ShapedLayout(KernelLayout):
    """Its kernel is that of the Gaussian process, at the `sites`."""

    sites: Floats
    breaks: Floats
    pieces: Floats  # (pieces, powers, columns), each about the break on its left, or the first

    is_plain = reads_rows = separable = False

    @classmethod
    def of(
        cls, layout: KernelLayout, shape: Collection[str], x: Floats, free_sd: float, level: bool
    ) -> ShapedLayout:
        """For the training inputs x (n, 1 or 2). `free_sd` is the prior's for what the shape leaves
        free: a convex curve's overall slope and, if it is to have one, its `level`."""
        count = int(np.count_nonzero(x[:, 1])) if layout.by else len(x)
        x = np.sort(x[:, 0]) - layout.centre[0]
        knots = Axis.of(x).knots(count)
        sites, pieces, constrained = _shaped_pieces(knots, dict(SHAPES[name] for name in shape))
        parts = layout.summands, layout.centre, layout.by
        raw = cls(*parts, sites=sites, breaks=knots.points, pieces=pieces, constrained=constrained)

        # Less its level and any free line, each column still has the shape.
        x = x[(x >= knots.cluster[0]) & (x <= knots.cluster[1])]
        at = raw.plain.columns(np.append(x[:: x.size // SCALING_ROWS + 1], knots.cluster)[:, None])
        pieces, at = pieces - _one(pieces) * at.mean(axis=0), at - at.mean(axis=0)
        if constrained < at.shape[1]:
            slopes = np.append(at[:, -1] @ at[:, :-1] / (at[:, -1] @ at[:, -1]), 0)
            pieces, at = pieces - pieces[..., -1:] * slopes, at - at[:, -1:] * slopes
        # With typical coefficients, the curve's standard deviation over the rows is the term's sd.
        scales = TYPICAL_SIZE * at.std(axis=0)
        scales[: sites.size] = TYPICAL_SIZE * at[:, : sites.size].sum(axis=1).std()
        scales[constrained:] /= TYPICAL_SIZE * free_sd
        return replace(raw, pieces=np.dstack([pieces / scales, *[free_sd * _one(pieces)] * level]))

    def spline(self) -> Spline:
        (sd_slot, _), kernel = self.amplitudes[0], self.plain.compile()
        own = self.sites, self.breaks, self.pieces, self.constrained
        return Spline(kernel, sd_slot, *own, self.by)

    def columns(self, x: Floats) -> Floats:
        out = np.empty((len(x), self.pieces.shape[2]), order="F")
        self.spline().write_columns(np.asfortranarray(x), out)
        return out

    def covariance(self, values: Floats, a: Floats, b: Floats) -> Floats:
        """Of the Gaussian process that stands in for it outside the sampler."""
        spline = self.spline()
        root = np.array([*map(spline.colour, np.eye(spline.prepare(values, 0.0).size))])
        return (self.columns(a) @ root.T) @ (root @ self.columns(b).T)


class Axis(NamedTuple):
    """An input, and two versions of it that are linear between its `points`."""

    points: Floats
    narrowed: Floats  # with any gulf cut down, so that a far value leaves the rest their scale
    # Halfway from that to even spacing. Knots are evenly spaced and the kernel measures distance
    # along this, so that doses that double, or a long tail, leave the crowded end enough freedom.
    evened: Floats
    cluster: Floats  # the ends of the largest set of rows that no gulf divides

    @classmethod
    def of(cls, x: Floats) -> Axis:
        distinct = np.unique(x)
        gaps = np.diff(distinct)
        (limit,) = gulf_limits(gaps[:, None])
        below, above = distinct[:-1][gaps > limit], distinct[1:][gaps > limit]
        # A gulf keeps a stretch on each side at its true scale, for the knots next to the data.
        points = np.sort(np.r_[distinct, below + limit / 4, above - limit / 4])
        cuts = np.where(np.isin(points[1:], above - limit / 4), np.diff(points) - limit / 8, 0)
        narrowed = points - np.append(0, cuts.cumsum())
        evened = (narrowed + np.linspace(narrowed[0], narrowed[-1], points.size)) / 2
        ends = np.column_stack([np.r_[distinct[0], above], np.r_[below, distinct[-1]]])
        sizes = np.bincount(below.searchsorted(x)) * (np.ptp(ends, axis=1) > 0)
        return cls(points, narrowed, evened, ends[sizes.argmax()])

    def knots(self, rows: int) -> Axis:
        count = min(round(INTERVALS * rows**0.25), round(PER_VALUE * self.points.size))
        even = np.linspace(self.evened[0], self.evened[-1], np.clip(count, 4, MOST_INTERVALS) + 1)
        points, narrowed = (np.interp(even, self.evened, each) for each in self[:2])
        return Axis(points, narrowed, even, self.cluster)

    def shrinkage(self, intervals: int) -> Floats:
        """How much narrowing does to each B-spline that spans so many."""
        real, narrowed = (np.convolve(np.diff(each), np.ones(intervals)) for each in self[:2])
        return np.asarray(narrowed / real)


def _shaped_pieces(knots: Axis, signs: dict[int, int]) -> tuple[Floats, Floats, int]:
    """The sites, the columns, and how many of those need coefficients that are not negative.

    `signs` holds those of the first derivative, the second or both. With both, a last column is
    the line whose slope the curve has at its flatter end. With only the second it is a free line.
    """
    breaks, sites = knots.points, knots.evened
    steps = np.zeros((breaks.size + 1, 4, breaks.size - 1))
    steps[1:-1, 0] = np.eye(breaks.size - 1)
    hats = _next_degree(steps, breaks)
    if 2 not in signs:
        sites = np.r_[sites[0], (sites[1:] + sites[:-1]) / 2, sites[-1]]
        slopes = signs[1] * _next_degree(hats, breaks) * knots.shrinkage(3)
        return sites, _integral(slopes, breaks), sites.size
    slopes, one = _integral(_inside(hats) * knots.shrinkage(2) ** 2, breaks), _one(hats)
    if signs.get(1) == -signs[2]:
        slopes = slopes - one * slopes[-1, 0]
    slopes = np.dstack([signs[2] * slopes, signs.get(1, 1) * one])
    return sites, _integral(slopes, breaks), sites.size + (1 in signs)


def _next_degree(splines: Floats, breaks: Floats) -> Floats:
    """B-splines are the differences of the scaled integrals of those of one degree less."""
    ramps, one = _integral(_inside(splines), breaks), _one(splines)
    return -np.diff(np.dstack([one, ramps / ramps[-1, 0], 0 * one]))


def _integral(pieces: Floats, breaks: Floats) -> Floats:
    """From the first break."""
    out = np.zeros_like(pieces)
    out[:, 1:] = pieces[:, :-1] / np.arange(1, 4)[:, None]
    powers = np.diff(breaks)[:, None] ** np.arange(4)
    out[2:, 0] = np.einsum("ip,ipj->ij", powers, out[1:-1]).cumsum(axis=0)
    return out


def _inside(pieces: Floats) -> Floats:
    """Zero beyond the breaks."""
    return np.pad(pieces[1:-1], ((1, 1), (0, 0), (0, 0)))


def _one(like: Floats) -> Floats:
    out = np.zeros((*like.shape[:2], 1))
    out[:, 0] = 1
    return out
