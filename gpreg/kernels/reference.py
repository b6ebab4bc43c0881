"""The exact reference prior: all that can be worked out before the parameters are known.

Let Q span the complement of the linear columns, and let E take values at m points to the rows
(both on rows scaled by √weight). The prior depends on the data only through the eigenstructure
of Q'E K E'Q, so any H with H'H = E'QQ'E can replace Q'E, and H has at most m rows. The points
are the distinct inputs or, for a smooth kernel on one input, as few Chebyshev nodes as the
length-scale allows. If the distinct inputs are too many for a dense matrix, the finest nodes also
serve below ℓ = range/110, where the prior is then approximate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isqrt

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg.lapack import dpstrf

from gpreg._cython.priors.joint_prior import JointPrior
from gpreg._cython.priors.reference_prior import ReferencePrior
from gpreg._types import Floats
from gpreg.errors import DataError, FormulaError
from gpreg.kernels.layout import KernelLayout
from gpreg.priors.parameter import Parameter

# A squared exponential is interpolated to rounding error on 14 + 4.2 range/ℓ nodes.
NODE_COUNTS = (18, 22, 28, 36, 48, 64, 88, 120, 170, 240, 340, 480)
SPARE_NODES, NODES_PER_SCALE = 14, 4.2
# Outside these the density is lost in rounding error, and is taken as zero.
ETA_RANGE = (1e-14, 1e10)  # times the total weight
LENGTHSCALE_RANGE = (1e-9, 1e3)  # times the inputs' range
MOST_WORKSPACE = 60_000_000  # numbers, for each chain
CHUNK_ROWS = 10_000


@dataclass(frozen=True)
class Level:
    """Points that stand for the inputs while the kernel varies no faster than `shortest_scale`."""

    points: Floats  # (m, d), column-major
    projection: Floats  # H, (r, m), column-major
    shortest_scale: float


@dataclass(frozen=True)
class Coordinate:
    """A free length-scale or shape, and the interval on which the prior can be computed."""

    slot: int
    is_lengthscale: bool
    lower: float = 0.0
    upper: float = inf


@dataclass(frozen=True, eq=False)
class Reference:
    """A joint density for the free ones among a kernel's parameters and sigma."""

    layout: KernelLayout
    levels: tuple[Level, ...]  # coarsest first
    contrasts: int  # rows less linear columns
    coordinates: tuple[Coordinate, ...]
    sd_slot: int
    sigma_slot: int
    sd_free: bool
    sigma_free: bool
    eta_range: tuple[float, float]

    def compile(self) -> JointPrior:
        return ReferencePrior(self)


def reference_prior(
    layout: KernelLayout,
    x: Floats,
    linear: Floats,
    weights: Floats,
    parameters: Sequence[Parameter],
) -> Reference:
    """The prior for centred inputs x (n, d), full-rank linear columns (n, p) and precisions (n,).

    `parameters` is the model's whole list, in slot order.
    """
    label = parameters[min(layout.slots)].term
    sd_slot = layout.summands[0].sd_slot
    if sd_slot is None or len(layout.summands) > 1 or "linear" in [f.name for f in layout.factors]:
        raise FormulaError(
            f"{label}: the reference prior is not defined for a sum of kernels or a linear kernel. "
            "Use one stationary kernel, or the default priors."
        )
    sigma_slot = [parameter.kind for parameter in parameters].index("sigma")
    sd_free, sigma_free = (parameters[slot].fixed is None for slot in (sd_slot, sigma_slot))
    coordinates = _coordinates(layout, np.ptp(x, axis=0), parameters)

    contrasts = len(x) - linear.shape[1]
    most_points = isqrt(MOST_WORKSPACE // (len(coordinates) + 6))
    levels = _levels(layout, x, linear, weights, most_points)
    if not levels:
        raise DataError(
            f"{label}: the reference prior works on dense matrices, and can take at most "
            f"{most_points:,} distinct inputs with this kernel. Use the default priors."
        )
    rank = len(levels[-1].projection)
    identified = rank * (rank + 1) // 2 + (contrasts > rank)
    if not rank or identified < len(coordinates) + sd_free + sigma_free:
        raise DataError(
            f"{label}: beside the linear terms there are too few distinct inputs to tell the "
            "kernel's parameters apart, so no reference prior exists. Use the default priors."
        )
    eta_range = (ETA_RANGE[0] * weights.sum(), ETA_RANGE[1] * weights.sum())
    return Reference(
        layout, levels, contrasts, coordinates, sd_slot, sigma_slot, sd_free, sigma_free, eta_range
    )


def _coordinates(
    layout: KernelLayout, ranges: Floats, parameters: Sequence[Parameter]
) -> tuple[Coordinate, ...]:
    coordinates = []
    for factor in layout.factors:
        for slot in sorted(set(factor.slots)):
            shared = ranges[np.equal(factor.slots, slot)]
            extent = 1.0 if factor.name == "periodic" else float(np.linalg.norm(shared))
            coordinates.append(Coordinate(slot, True, *(extent * end for end in LENGTHSCALE_RANGE)))
        if factor.shape_slot is not None:
            coordinates.append(Coordinate(factor.shape_slot, False))
    return tuple(each for each in coordinates if parameters[each.slot].fixed is None)


def _levels(
    layout: KernelLayout, x: Floats, linear: Floats, weights: Floats, most_points: int
) -> tuple[Level, ...]:
    # With U an orthonormal basis of the linear columns, E'QQ'E = E'E − (E'U)(E'U)'.
    # `mass` is the diagonal of E'E and `overlap` is E'U, for the distinct inputs.
    points, point_of_row = np.unique(x, axis=0, return_inverse=True)
    roots = np.sqrt(weights)[:, None]
    mass = np.bincount(point_of_row.ravel(), weights).astype(float)
    overlap = np.zeros((len(points), linear.shape[1]))
    np.add.at(overlap, point_of_row.ravel(), roots * np.linalg.qr(roots * linear)[0])
    contrasts = len(x) - linear.shape[1]

    levels = []
    if layout.smooth and x.shape[1] == 1:
        levels = _chebyshev_levels(points[:, 0], mass, overlap, contrasts)
    if len(points) <= most_points:
        projection = _square_root(np.diag(mass) - overlap @ overlap.T, mass, contrasts)
        levels.append(Level(np.asfortranarray(points), projection, 0.0))
    return tuple(levels)


def _chebyshev_levels(x: Floats, mass: Floats, overlap: Floats, contrasts: int) -> list[Level]:
    counts = [count for count in NODE_COUNTS if count < len(x)]
    if not counts:
        return []
    middle, radius = (x[-1] + x[0]) / 2, (x[-1] - x[0]) / 2
    # One pass for the most polynomials serves every level, as a leading block.
    products = np.zeros((counts[-1], counts[-1]))
    along_linear = np.zeros((counts[-1], overlap.shape[1]))
    for start in range(0, len(x), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        polynomials = chebyshev.chebvander((x[rows] - middle) / radius, counts[-1] - 1)
        products += (polynomials.T * mass[rows]) @ polynomials
        along_linear += polynomials.T @ overlap[rows]
    products -= along_linear @ along_linear.T

    levels = []
    for count in counts:
        nodes = chebyshev.chebpts1(count)
        to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
        root = _square_root(products[:count, :count], np.full(count, mass.sum()), contrasts)
        levels.append(
            Level(
                np.asfortranarray(middle + radius * nodes[:, None]),
                np.asfortranarray(root @ to_coefficients),
                2 * radius * NODES_PER_SCALE / (count - SPARE_NODES),
            )
        )
    return levels


def _square_root(matrix: Floats, sizes: Floats, most_rows: int) -> Floats:
    """H with H'H = matrix, less the directions that are rounding error beside diag(sizes)."""
    scales = np.sqrt(sizes)
    tolerance = 1e-15 * len(matrix)
    upper, pivots, rank, _ = dpstrf(matrix / scales / scales[:, None], tol=tolerance)
    # LAPACK takes its first pivot without looking at the tolerance.
    rank = min(rank, most_rows) if upper[0, 0] ** 2 > tolerance else 0
    return np.asfortranarray(np.triu(upper[:rank])[:, np.argsort(pivots)] * scales)
