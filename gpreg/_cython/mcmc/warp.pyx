"""Straighten a posterior, in two steps that both have closed-form inverses.

A shear takes off Σₖ slopes[k] (θ[pivot] − knots[k])₊, and leaves the pivot and volumes as they are.
Then each coordinate, at t from its middle, gains skew × (√(t² + width²) − width). That shortens
one tail and lengthens the other, and leaves both linear.
"""

cimport cython
from libc.math cimport fmax, log, sqrt

import numpy as np


@cython.final
cdef class Warp:
    def __init__(self, int pivot, knots, slopes, middles, widths, skews):
        self.dimension, self.pivot, self.knots, self.slopes = len(skews), pivot, knots, slopes
        self.middles, self.widths, self.skews = middles, widths, skews

    cdef void shear(self, double* theta, double sign) noexcept nogil:
        cdef int i, k
        cdef double excess
        for k in range(self.knots.shape[0]):
            excess = sign * fmax(theta[self.pivot] - self.knots[k], 0)
            for i in range(self.dimension):
                theta[i] += excess * self.slopes[k, i]

    cdef double straighten(self, double* theta) noexcept nogil:
        cdef int i
        cdef double t, root, volume = 1
        self.shear(theta, -1)
        for i in range(self.dimension):
            t = theta[i] - self.middles[i]
            root = sqrt(t * t + self.widths[i] ** 2)
            theta[i] += self.skews[i] * (root - self.widths[i])
            volume *= 1 + self.skews[i] * t / root
        return log(volume)

    cdef void bend(self, double* x) noexcept nogil:
        cdef int i
        cdef double y, skew, width, rest
        for i in range(self.dimension):
            skew, width = self.skews[i], self.widths[i]
            y, rest = x[i] - self.middles[i] + skew * width, 1 - skew * skew
            x[i] = self.middles[i] + (y - skew * sqrt(y * y + rest * width * width)) / rest
        self.shear(x, 1)

    def straightened(self, thetas):
        """x for each row, and log |∂x/∂θ|."""
        cdef double[:, ::1] x = np.array(thetas, order="C")
        cdef double[::1] volumes = np.empty(len(thetas))
        cdef Py_ssize_t i
        for i in range(x.shape[0]):
            volumes[i] = self.straighten(&x[i, 0])
        return np.asarray(x), np.asarray(volumes)
