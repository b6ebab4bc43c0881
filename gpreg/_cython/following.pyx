"""The dependence of pseudo-observations on the parameters."""

cimport cython
from libc.math cimport exp, fmax, fmin, isnan, log

import numpy as np

from .linalg cimport axpy


@cython.final
cdef class Following:
    def __init__(self, slots, logged, table, slopes):
        """A unit of feature j adds slopes[:, j] to the response and rates[j] to log precision."""
        self.count = len(slots)
        self.slots, self.logged = np.array(slots, np.intc), np.array(logged, np.intc)
        self.lower, self.upper, self.vertex, self.centre, self.rates = table
        self.slopes = np.asfortranarray(slopes)

    cdef double feature(self, const double* values, int j) noexcept nogil:
        cdef double x = log(values[self.slots[j]]) if self.logged[j] else values[self.slots[j]]
        x = fmin(fmax(x, self.lower[j]), self.upper[j])
        return (x if isnan(self.vertex[j]) else (x - self.vertex[j]) ** 2) - self.centre[j]

    cdef double apply(self, const double* values, double* response) noexcept nogil:
        cdef int j
        cdef double x, log_scale = 0
        for j in range(self.count):
            x = self.feature(values, j)
            axpy(self.slopes.shape[0], x, &self.slopes[0, j], response)
            log_scale += self.rates[j] * x
        return exp(log_scale)
