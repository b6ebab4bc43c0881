"""About how many functions hold all but a small share of a smooth process at its inputs."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats
from gpreg.solvers.process import Process, distinct_rows

COUNTED_POINTS = 4000
BALL_SHARES = (1.0, np.pi / 4, np.pi / 6)  # of a cube, by dimension
MOST_EIGENVALUES = 4000


def estimated_rank(process: Process, values: Floats, error: float) -> int:
    """For a product of `se` and `periodic` kernels, of whose variance they may miss `error`."""
    layout, points = process.layout, process.support[0]
    x = points[:: len(points) // COUNTED_POINTS + 1]
    if len(layout.factors) == 1 and (period := layout.factors[0].shape_slot) is not None:
        x = x % values[period]
    x = (x - x.min(axis=0)) / layout.plain.compile().scales(values)
    count = _by_cells if layout.dimension <= len(BALL_SHARES) else _by_spectrum
    return min(count(x, error), len(points))


def _by_cells(x: Floats, error: float) -> int:
    """Count the points, but no more in any cell than the frequencies that matter allow."""
    spacing, dimension = np.pi / np.sqrt(-2 * np.log(error / 2)), x.shape[1]
    counts = np.bincount(distinct_rows(x // (4 * spacing))[0])
    return int(np.minimum(counts, BALL_SHARES[dimension - 1] * 4**dimension).sum() + 2)


def _by_spectrum(x: Floats, error: float) -> int:
    """Were the inputs normal, the eigenvalues would be products of a geometric series for each of
    their principal axes (Rasmussen and Williams 2006, section 4.3.1)."""
    variances = np.linalg.eigvalsh(np.cov(x.T, bias=True)).clip(1e-12)
    largest = np.ones(1)
    for ratio in 2 * variances / (1 + 2 * variances + np.sqrt(1 + 4 * variances)):
        terms = np.arange(min(np.log(1e-4 * error) / np.log(ratio), MOST_EIGENVALUES**0.5))
        largest = -np.sort(-np.outer(largest, (1 - ratio) * ratio**terms), None)[:MOST_EIGENVALUES]
        if largest.sum() < 1 - error:
            return np.iinfo(np.intc).max
    return int(np.count_nonzero(1 - largest.cumsum() > error)) + 1
