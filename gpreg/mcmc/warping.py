"""Fit the map that takes the bends and the skew out of the draws of θ."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpreg._cython.mcmc.warp import Warp
from gpreg._types import Floats
from gpreg.marginal.one_sided import Breakpoint

MOST_SKEW = 0.7
HALF_TRUSTED = 30  # the effective number of draws at which an estimated skew is halved


@dataclass(frozen=True)
class Warping:
    """The arguments of a `Warp`."""

    pivot: int  # the coordinate of a breakpoint, if there are knots
    knots: Floats  # the breakpoint first
    slopes: Floats  # (knots, d): what each adds beyond it to the other coordinates' means
    middles: Floats
    widths: Floats
    skews: Floats

    @classmethod
    def none(cls, d: int) -> Warping:
        return cls(0, np.zeros(0), np.zeros((0, d)), np.zeros(d), np.ones(d), np.zeros(d))

    @classmethod
    def fitted(
        cls, thetas: Floats, effective_size: float, break_point: Breakpoint | None
    ) -> Warping:
        warping = cls.none(thetas.shape[1])
        if effective_size < 20:
            return warping
        if break_point:  # then the draws are too few, and too rough, to judge the skew as well
            return warping._sheared(thetas, break_point)
        x = thetas
        warping = replace(warping, middles=np.median(x, axis=0), widths=x.std(axis=0) + 1e-12)
        for _ in range(3):  # a unit of skew adds about 2.2 to the third moment
            z = np.clip((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12), -4, 4)
            skews = warping.skews - (z * z * z).mean(axis=0) / 2.2
            warping = replace(warping, skews=np.clip(skews, -MOST_SKEW, MOST_SKEW))
            x = warping.compile().straightened(thetas)[0]
        trust = effective_size / (effective_size + HALF_TRUSTED)
        return replace(warping, skews=trust * warping.skews)

    def _sheared(self, thetas: Floats, break_point: Breakpoint) -> Warping:
        x = thetas[:, break_point.coordinate]
        knots = np.append(break_point.at, np.quantile(x, [0.2, 0.8]))
        hinges = np.maximum(x[:, None] - knots, 0)
        design = np.column_stack([hinges, x, np.ones(x.size)])
        ridge = np.diag(np.append(np.full(knots.size, 0.3 * x.var()), [0, 0]) + 1e-12)
        slopes = np.linalg.solve(design.T @ design + ridge, design.T @ thetas)[: knots.size]
        slopes[:, break_point.coordinate] = 0
        return replace(self, pivot=break_point.coordinate, knots=knots, slopes=slopes)

    def compile(self) -> Warp:
        return Warp(*vars(self).values())
