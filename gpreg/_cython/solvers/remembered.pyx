"""Spare a costly structure its factorisation while only the other terms' parameters move.

All that a solver needs of it then is a determinant, and M' P M for the sites' means M of the
response and of the columns in use. A chain's two solvers share two factors: one for its present θ,
and one for whatever it tries.
"""

cimport cython
from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.objects cimport borrowed
from gpreg._cython.solvers.covariance cimport Covariance

# Each request has this weight in the share of them that use a column. A column whose share is
# above LIKELY is covered along with those that are wanted now.
cdef double WEIGHT = 0.02, LIKELY = 0.06


@cython.final
cdef class Factor:
    cdef Covariance sites
    cdef const double[::1, :] means
    cdef const int[::1] slots
    cdef double[::1] values  # at those slots, and then the first precision; zeros if it failed
    cdef double[::1] gram  # of so many `columns`
    cdef int[::1] columns, places  # each column's place among those, or −1
    cdef int count

    def __init__(self, Covariance sites, means, slots):
        self.sites, self.means, self.slots = sites, means, np.array(slots, np.intc)
        self.values, self.gram = np.zeros(len(slots) + 1), np.empty(means.shape[1] ** 2)
        self.columns, self.places = np.empty((2, means.shape[1]), np.intc)

    cdef bint holds(self, const double* values, const double* precision) noexcept nogil:
        cdef int j, last = self.slots.shape[0]
        for j in range(last):
            if self.values[j] != values[self.slots[j]]:
                return False
        return self.values[last] == precision[0]

    cdef bint compute(self, const double* values, const double* precision) noexcept nogil:
        cdef int j, last = self.slots.shape[0]
        cdef bint done = self.sites.factor(values, precision, False)
        for j in range(last):
            self.values[j] = values[self.slots[j]]
        self.values[last] = precision[0] if done else 0
        self.places[:] = -1
        return done

    cdef void cover(self, const double* usage, double* work) noexcept nogil:
        cdef Py_ssize_t j, count = 0, n = self.sites.count
        for j in range(self.places.shape[0]):
            self.places[j], self.columns[count] = count if usage[j] > LIKELY else -1, j
            count += usage[j] > LIKELY
        self.count = count
        memset(&self.gram[0], 0, count * count * sizeof(double))
        if self.sites.is_merged:
            self.sites.add_merged_gram(&self.columns[0], count, 1, work, &self.gram[0])
            return
        for j in range(count):
            memcpy(work + j * n, &self.means[0, self.columns[j]], n * sizeof(double))
        self.sites.add_gram(work, count, 1, &self.gram[0])


@cython.final
cdef class Remembered(Covariance):
    """Its solver gives the evidence and the coefficients, for one response and set of weights."""

    cdef tuple factors
    cdef int side  # which of the two solvers it serves
    cdef int[::1] chosen  # the factor that each of them last used
    cdef double[::1] usage  # the share of recent requests that used each column

    def __init__(self, factors, int side, chosen, usage):
        super().__init__((<Factor?> factors[0]).sites.count, 0)
        self.factors, self.side, self.is_merged = factors, side, True
        self.chosen, self.usage = chosen, usage

    @staticmethod
    def pair(first, second, means, slots):
        """From two covariances that are alike, whose kernels read these slots."""
        factors = Factor(first, means, slots), Factor(second, means, slots)
        chosen, usage = np.zeros(2, np.intc), np.zeros(means.shape[1])
        return [Remembered(factors, side, chosen, usage) for side in range(2)]

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef int k = self.chosen[1 - self.side]
        cdef void* factor = borrowed(<void*> self.factors, k)
        if not (<Factor> factor).holds(values, precision):
            k = 1 - k
            factor = borrowed(<void*> self.factors, k)
            if not (<Factor> factor).compute(values, precision):
                return False
        self.chosen[self.side], self.log_determinant = k, (<Factor> factor).sites.log_determinant
        return True

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        cdef void* factor = borrowed(<void*> self.factors, self.chosen[self.side])
        cdef const int* places = &(<Factor> factor).places[0]
        cdef bint covered = True
        cdef Py_ssize_t i, j
        cdef const double* column
        for j in range(count):
            self.usage[columns[j]] += 1
            covered &= places[columns[j]] >= 0
        if not covered:
            (<Factor> factor).cover(&self.usage[0], work)
        for j in range(count):
            self.usage[columns[j]] += WEIGHT - 1
        for j in range(self.usage.shape[0]):
            self.usage[j] *= 1 - WEIGHT
        for j in range(count):
            column = &(<Factor> factor).gram[places[columns[j]] * (<Factor> factor).count]
            for i in range(j, count):
                out[i + j * count] = scale * out[i + j * count] + column[places[columns[i]]]
