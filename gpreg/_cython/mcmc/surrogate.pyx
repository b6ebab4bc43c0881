"""The dependence of pseudo-observations on the parameters."""

cimport cython
from libc.math cimport exp, expm1, fmax, fmin, hypot, isnan, log

import numpy as np

from gpreg._cython.math.linalg cimport axpy


cpdef double feature(
    double x, bint logged, double lower, double upper, double vertex, double floor
) noexcept nogil:
    """The value of a `Feature` with these fields."""
    x = fmin(fmax(log(hypot(x, floor)) if logged else x, lower), upper)
    return x if isnan(vertex) else (x - vertex) ** 2


@cython.final
cdef class SurrogateData:
    def __init__(self, slots, logged, table, slopes, beside, shares):
        """As in `Surrogate`. The last column of `slopes` is the part of the response that grows."""
        self.count = len(slots)
        self.slots, self.logged = np.array(slots, np.intc), np.array(logged, np.intc)
        self.lower, self.upper, self.vertex, self.floor = table[:4]
        self.centre, self.rates, self.growth = table[4:]
        self.slopes = np.asfortranarray(slopes)
        self.beside, self.shares = beside, shares
        self.moves = self.count > 0 or shares.size > 0

    cdef void follow_cutpoints(self, const double* values, double* response) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.shares.shape[1]):
            response[i] += (
                self.shares[0, i] * values[self.beside[0, i]]
                + self.shares[1, i] * values[self.beside[1, i]]
            )

    cdef double apply(self, const double* values, double* response) noexcept nogil:
        cdef int j
        cdef double x, log_scale = 0, log_size = 0
        for j in range(self.count):
            x = feature(
                values[self.slots[j]], self.logged[j], self.lower[j], self.upper[j], self.vertex[j],
                self.floor[j],
            ) - self.centre[j]
            axpy(self.slopes.shape[0], x, &self.slopes[0, j], response)
            log_scale += self.rates[j] * x
            log_size += self.growth[j] * x
        if log_size:
            axpy(self.slopes.shape[0], expm1(log_size), &self.slopes[0, self.count], response)
        self.follow_cutpoints(values, response)
        return exp(log_scale - 2 * log_size)
