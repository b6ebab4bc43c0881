"""About how many functions hold all but a small share of a process at its inputs."""

from __future__ import annotations

from itertools import product

import numpy as np

from gpreg._cython.kernels.kernel import Kernel
from gpreg._types import Floats, Integers
from gpreg.kernels import KernelLayout
from gpreg.solvers.process import Process, distinct_rows

COUNTED_POINTS = 4000
BALL_SHARES = (1.0, np.pi / 4, np.pi / 6)  # of a cube, by dimension
MOST_EIGENVALUES = 4000
SATURATED = 0.6
SPACINGS = np.geomspace(1e-5, 3, 12)
OFF_CENTRE = 0.15  # in a cell of a grid: where kriging misses about its mean


def can_estimate(layout: KernelLayout) -> bool:
    return layout.separable or layout.dimension <= len(BALL_SHARES)


def estimated_rank(process: Process, values: Floats, error: float) -> int:
    """For a stationary kernel, of whose variance they may miss the share `error`."""
    layout, points = process.layout, process.support[0]
    x, kernel = points[:: len(points) // COUNTED_POINTS + 1], layout.plain.compile()
    if len(layout.factors) == 1 and layout.factors[0].name == "periodic":
        x = x % values[layout.factors[0].shape_slot]
    x = (x - x.min(axis=0)) / kernel.scales(values)
    d = layout.dimension
    if d > len(BALL_SHARES):
        return min(_by_spectrum(x, error), len(points))
    if layout.separable:  # in a cell four spacings wide, no more than the frequencies that matter
        counts = _cell_counts(x, 4 * np.pi / np.sqrt(-2 * np.log(error / 2)))
        needed = np.minimum(counts, BALL_SHARES[d - 1] * 4**d)
    else:  # no more than a grid has, and fewer as the nodes themselves, which miss nothing, add up
        counts = _cell_counts(x, 2 * _kriging_spacing(kernel, values, error))
        needed = 1 / (1 / counts + 1 / (BALL_SHARES[d - 1] * 2**d))
    # A sample that is mostly needed says only that more of the points are.
    saturated = len(x) < len(points) and needed.sum() > SATURATED * len(x)
    return len(points) if saturated else int(min(needed.sum() + 2, len(points)))


def error_power(layout: KernelLayout, values: Floats) -> float:
    """What kriging misses of a rough kernel grows as this power of the spacing of the nodes."""
    errors = np.array([1e-4, 1e-2])
    spacings = [_kriging_spacing(layout.compile(), values, each) for each in errors]
    return float(np.ptp(np.log(errors)) / max(np.ptp(np.log(spacings)), 1e-9))


def _cell_counts(x: Floats, side: float) -> Integers:
    return np.bincount(distinct_rows(x // side)[0])


def _kriging_spacing(kernel: Kernel, values: Floats, error: float) -> float:
    """Of a grid from which kriging misses that much, in units of the kernel's scales."""
    scales = kernel.scales(values)
    side = np.arange(-2.5, 3) if scales.size < 3 else np.arange(-1.5, 2)
    points = np.vstack([[*product(side, repeat=scales.size)], np.full(scales.size, OFF_CENTRE)])
    covariances = np.array(
        [kernel.matrix(values, h * scales * points, None, 1e-10) for h in SPACINGS]
    )
    roots = np.linalg.cholesky(covariances)
    missed = np.maximum.accumulate(roots[:, -1, -1] ** 2 / covariances[:, -1, -1])
    return float(np.exp(np.interp(np.log(error), np.log(missed), np.log(SPACINGS))))


def _by_spectrum(x: Floats, error: float) -> int:
    """Were the inputs normal, the eigenvalues would be products of a geometric series for each of
    their principal axes (Rasmussen and Williams 2006, section 4.3.1)."""
    variances = np.linalg.eigvalsh(np.cov(x.T, bias=True)).clip(1e-12)
    largest = np.ones(1)
    for ratio in 2 * variances / (1 + 2 * variances + np.sqrt(1 + 4 * variances)):
        terms = np.arange(np.clip(np.log(1e-4 * error) / np.log(ratio), 1, MOST_EIGENVALUES**0.5))
        largest = -np.sort(-np.outer(largest, (1 - ratio) * ratio**terms), None)[:MOST_EIGENVALUES]
        if largest.sum() < 1 - error:
            return np.iinfo(np.intc).max
    return int(np.count_nonzero(1 - largest.cumsum() > error)) + 1
