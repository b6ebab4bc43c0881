"""Least squares on as many columns as a factor with thousands of levels has."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from gpreg._types import Floats

DISTINCT = 1e-3  # the share of a column's length that must be its own, for cross-products to serve


def least_squares(x: Floats, y: Floats) -> Floats:
    """By the normal equations where they keep enough digits, since an SVD is ten times slower."""
    if 0 < x.shape[1] < len(x):
        root, failed = dpotrf(gram := x.T @ x)
        if not failed and np.all(root.diagonal() > DISTINCT * np.sqrt(gram.diagonal())):
            rough = dpotrs(root, y @ x)[0]
            return np.asarray(rough + dpotrs(root, (y - x @ rough) @ x)[0])
    return np.asarray(np.linalg.lstsq(x, y)[0])
