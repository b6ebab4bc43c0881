"""Find the linear columns that earlier ones already span."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from gpreg._types import Floats, Mask

_TOLERANCE = 1e-7  # R's, on the share of a column's length that is its own
_ROUNDING = 4 * np.finfo(np.float64).eps


def is_constant(x: Floats) -> Mask:
    """For each column, whether its values differ by no more than rounding."""
    low, high = x.min(axis=0), x.max(axis=0)
    return np.asarray(high - low <= _ROUNDING * np.maximum(np.abs(low), np.abs(high)))


def find_aliased(x: Floats, *, has_constant: bool) -> Mask:
    """Which columns of x to drop, given whether the model has a constant besides them.

    Columns are centred and scaled first, so their units and origins do not matter. Once the kept
    columns span every row, no column can be blamed for it, and the rest are left to their priors.
    """
    n, p = x.shape
    if p == 0:
        return np.zeros(0, dtype=bool)
    z = np.array(x, order="F")
    ends = np.stack([z.min(axis=0), z.max(axis=0)])
    constant, size = is_constant(ends), np.abs(ends).max(axis=0)
    z /= np.where(size > 0, size, 1)
    means = z.mean(axis=0)
    z -= means
    z[:, constant] = 0
    spread = np.where(constant, 1, np.sqrt(np.einsum("ij,ij->j", z, z) / n))
    z /= spread * np.sqrt(n)
    # A column far from its origin has lost digits, which blurs every comparison with it.
    tolerance = np.clip(np.maximum.accumulate(_ROUNDING / spread), _TOLERANCE, 1e-3)

    if p < n:
        # Cross-products are several times quicker than a QR, but show only half the digits.
        root, failed = dpotrf(z.T @ z)
        if not failed and np.all(root.diagonal() ** 2 > 1e3 * tolerance):
            return constant
        z = np.asarray(np.linalg.qr(z, mode="r"))  # the same lengths and angles in p dimensions
        if np.all(np.abs(z.diagonal()) > tolerance):
            return constant
    aliased = constant | _spanned_by_earlier(z, tolerance, rank=min(n - 1, p))
    if not has_constant:
        _restore_constant(aliased, z, means / spread)
    return aliased


def _spanned_by_earlier(z: Floats, tolerance: Floats, rank: int) -> Mask:
    """Gram-Schmidt from left to right, until `rank` columns are kept."""
    spanned = np.zeros(z.shape[1], dtype=bool)
    basis = np.empty((rank, len(z)))
    kept = 0
    for j, own in enumerate(z.T):
        if kept == rank:
            break
        for _ in range(2):  # the second pass removes the first one's rounding
            own = own - (basis[:kept] @ own) @ basis[:kept]
        length = np.linalg.norm(own)
        if length > tolerance[j]:
            basis[kept] = own / length
            kept += 1
        else:
            spanned[j] = True
    return spanned


def _restore_constant(aliased: Mask, z: Floats, means: Floats) -> None:
    """Keep the first column that was aliased only through centring: it supplies the constant."""
    for j in np.flatnonzero(aliased):
        earlier = np.flatnonzero(~aliased[:j])
        slopes = np.linalg.lstsq(z[:, earlier], z[:, j])[0]
        explained = slopes * means[earlier]
        if abs(means[j] - explained.sum()) > _TOLERANCE * (1 + np.abs(explained).sum()):
            aliased[j] = False
            return
