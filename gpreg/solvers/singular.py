"""Roots of covariance matrices that may be singular, and draws with them."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from gpreg._types import Floats, Integers


def pivoted_root(covariance: Floats, tolerance: float = -1) -> tuple[Floats, Integers]:
    """R with R'R = covariance, which may be singular, and the pivot of each of its rows."""
    lower, order, rank, _ = dpstrf(covariance, lower=1, tol=tolerance)
    root = np.empty((rank, len(covariance)))
    root[:, order - 1] = np.tril(lower[:, :rank]).T
    return root, order[:rank] - 1


def gaussian_draws(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    root = pivoted_root(covariance)[0]
    return rng.standard_normal((count, len(root))) @ root
