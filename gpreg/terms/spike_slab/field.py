"""Sparse factors of the inclusion field's correlation, for each length-scale on a grid.

The units are put in a fixed random order, and each is regressed on its nearest predecessors
(Vecchia 1988). That is exact for a few dozen units. For more, the factors take memory and time in
proportion to their number, and only the search for neighbours is quadratic.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.kernels.layout import FactorLayout, KernelLayout, ProductLayout
from gpreg.priors import Parameter

NEIGHBOURS, EXACT_UP_TO = 16, 48
NUGGET = 1e-3  # the share of the variance that is each unit's own
GRID, TAIL = 20, 0.002  # the grid leaves out this much of the prior on each side
BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class FieldFactors:
    """g[order[i]] = slopes[ℓ, i] · g[neighbours[i]] + spreads[ℓ, i] × noise[i]"""

    order: np.ndarray
    neighbours: np.ndarray
    slopes: Floats
    spreads: Floats
    shared: Floats  # the sd of a part that is common to all units, and is not in the factors
    lengthscales: Floats
    log_masses: Floats

    def colour(self, grid: Integers, noise: Floats) -> Floats:
        """Draws (size, units) at these places on the grid. The last noise is the common part's."""
        out = np.zeros((len(grid), self.order.size))
        for i, (unit, near) in enumerate(zip(self.order, self.neighbours, strict=True)):
            mean = np.vecdot(self.slopes[grid, i], out[:, near])
            out[:, unit] = mean + self.spreads[grid, i] * noise[:, i]
        return out + self.shared[grid, None] * noise[:, -1:]


@dataclass(frozen=True)
class Geometry:
    """Points in space or, if `angular`, unit vectors that are √(2(1 − ρ²)) apart."""

    points: Floats
    angular: bool

    def squares(self, a: Integers, b: Integers) -> Floats:
        """Squared distances between two sets of units, or between two stacks of sets."""
        x, y = self.points[a], self.points[b]
        if self.angular:
            out = 2 - 2 * np.square(x @ y.swapaxes(-1, -2))
        else:
            out = sum(
                np.square(x[..., :, None, q] - y[..., None, :, q]) for q in range(x.shape[-1])
            )
        return np.maximum(out, 0)

    def spacing(self) -> float:
        """The typical distance from a point to the nearest other one."""
        units = np.arange(len(self.points))
        squares = self.squares(units[:: -(-units.size // 100)], units)
        nearest = np.where(squares > 0, squares, np.inf).min(axis=1)
        return float(np.sqrt(np.median(nearest))) if np.isfinite(nearest).all() else 1.0


def directions(x: Floats, starts: Integers) -> Floats:
    """A unit vector for each unit: its centred column, or their first principal component."""
    x = x - x.mean(axis=0)
    out = x.T[starts[:-1]]
    for unit in np.flatnonzero(np.diff(starts) > 1):
        out[unit] = np.linalg.svd(x[:, starts[unit] : starts[unit + 1]], False)[0][:, 0]
    return out / np.linalg.norm(out, axis=1, keepdims=True).clip(1e-300)


def lengthscale_grid(parameter: Parameter) -> tuple[Floats, Floats]:
    """Values that are even on the log scale, and the log of the prior's mass around each."""
    if parameter.fixed is not None:
        return np.array([parameter.fixed]), np.zeros(1)
    assert parameter.prior
    low, high = parameter.prior.cdf([parameter.lower, parameter.upper])
    ends = parameter.prior.ppf(low + (high - low) * np.array([TAIL, 1 - TAIL]))
    edges = np.geomspace(ends[0], ends[1], GRID + 1)
    return np.sqrt(edges[:-1] * edges[1:]), np.log(np.diff(parameter.prior.cdf(edges)))


def factorise(geometry: Geometry, kernel: str, lengthscale: Parameter) -> FieldFactors:
    k, (lengthscales, log_masses) = len(geometry.points), lengthscale_grid(lengthscale)
    m = k + k % 2 if k <= EXACT_UP_TO else NEIGHBOURS  # the sampler takes them in pairs
    order = np.random.default_rng(0).permutation(k)
    neighbours, real = _predecessors(geometry, order, m), np.arange(m) < np.arange(k)[:, None]
    compiled = KernelLayout(
        (ProductLayout((FactorLayout(kernel, (0,)),), 1),), np.zeros(1)
    ).compile()

    def correlation(distances: Floats, scale: float) -> Floats:
        values, origin = np.array([scale, 1.0]), np.zeros((1, 1))
        return compiled.matrix(values, distances.reshape(-1, 1), origin).reshape(distances.shape)

    # Uncorrelated columns are √2 apart. No few neighbours could carry what they all share.
    shared = np.array([correlation(np.sqrt([2.0]), each)[0] for each in lengthscales])
    shared *= geometry.angular * (1 - NUGGET)
    slopes, spreads = np.empty((lengthscales.size, k, m)), np.empty((lengthscales.size, k))
    step = max(1, BLOCK_CELLS // ((m + 1) * max(geometry.points.shape[1], 8 * m)))
    for part in (slice(first, first + step) for first in range(0, k, step)):
        sets = np.column_stack([neighbours[part], order[part]])
        distances = np.sqrt(geometry.squares(sets, sets))
        present = np.pad(real[part], ((0, 0), (0, 1)), constant_values=True)
        mask = (1 - NUGGET) * (present[:, :, None] & present[:, None, :])
        for place, scale in enumerate(lengthscales):
            matrix = mask * (correlation(distances, scale) - shared[place] / (1 - NUGGET))
            matrix[:, np.arange(m + 1), np.arange(m + 1)] = 1 - shared[place]
            own = np.linalg.solve(matrix[:, :m, :m], matrix[:, :m, m:])[..., 0]
            slopes[place, part] = own
            spreads[place, part] = np.sqrt(matrix[:, m, m] - np.vecdot(own, matrix[:, m, :m]))
    indices = order.astype(np.intc), neighbours.astype(np.intc)
    return FieldFactors(*indices, slopes, spreads, np.sqrt(shared), lengthscales, log_masses)


def _predecessors(geometry: Geometry, order: Integers, m: int) -> Integers:
    """The m nearest units before each in the order. Those with fewer are padded with unit 0."""
    k = order.size
    out = np.zeros((k, m), np.intp)
    for i in range(min(m + 1, k)):
        out[i, :i] = order[:i]
    for first, last in pairwise([*range(m + 1, k, max(1, BLOCK_CELLS // k)), k]):
        squares = geometry.squares(order[first:last], order[:last])
        squares[np.arange(last) >= np.arange(first, last)[:, None]] = np.inf
        out[first:last] = order[np.argpartition(squares, m, axis=1)[:, :m]]
    return out
