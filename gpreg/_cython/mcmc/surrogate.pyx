"""The dependence of pseudo-observations on the parameters."""

cimport cython
from libc.math cimport exp, expm1, fmax, fmin, hypot, isnan, log

import numpy as np

from gpreg._cython.math.linalg cimport axpy


@cython.final
cdef class SurrogateData:
    def __init__(self, slots, logged, table, slopes):
        """As in `Surrogate`. The last column of `slopes` is the part of the response that grows."""
        self.count = len(slots)
        self.slots, self.logged = np.array(slots, np.intc), np.array(logged, np.intc)
        self.lower, self.upper, self.vertex, self.floor = table[:4]
        self.centre, self.rates, self.growth = table[4:]
        self.slopes = np.asfortranarray(slopes)

    cdef double feature(self, const double* values, int j) noexcept nogil:
        cdef double x = values[self.slots[j]]
        x = log(hypot(x, self.floor[j])) if self.logged[j] else x
        x = fmin(fmax(x, self.lower[j]), self.upper[j])
        return (x if isnan(self.vertex[j]) else (x - self.vertex[j]) ** 2) - self.centre[j]

    cdef double apply(self, const double* values, double* response) noexcept nogil:
        cdef int j
        cdef double x, log_scale = 0, log_size = 0
        for j in range(self.count):
            x = self.feature(values, j)
            axpy(self.slopes.shape[0], x, &self.slopes[0, j], response)
            log_scale += self.rates[j] * x
            log_size += self.growth[j] * x
        if log_size:
            axpy(self.slopes.shape[0], expm1(log_size), &self.slopes[0, self.count], response)
        return exp(log_scale - 2 * log_size)
