"""Sites along one input under a half-integer Matérn kernel: exact, in linear time."""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memcpy

import numpy as np

from gpreg._cython.solvers.kalman cimport Filter
from gpreg._cython.math.linalg cimport dot
from gpreg._cython.solvers.covariance cimport Covariance
from gpreg._cython.math.vector cimport log_product

cdef double FAINTEST = 1e-14  # as a share of sd², noise below this is lost in the filter's rounding


@cython.final
cdef class Markov(Covariance):
    cdef Filter observed, prior
    cdef int sd_slot, lengthscale_slot
    cdef double nugget
    cdef const double[::1] no_noise

    def __init__(self, int order, gaps, int sd_slot, int lengthscale_slot, double nugget):
        super().__init__(len(gaps), len(gaps))
        self.observed, self.prior = Filter(order, gaps), Filter(order, gaps)
        self.sd_slot, self.lengthscale_slot, self.nugget = sd_slot, lengthscale_slot, nugget
        self.no_noise = np.zeros(self.count)

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef int j
        cdef double sd = values[self.sd_slot], lengthscale = values[self.lengthscale_slot]
        for j in range(self.count):
            self.noise_variance[j] = 1 / precision[j]
            if self.noise_variance[j] < (FAINTEST - self.nugget) * sd * sd:
                return False
        if not self.observed.factor(sd, lengthscale, &self.noise_variance[0], self.nugget):
            return False
        if draws and not self.prior.factor(sd, lengthscale, &self.no_noise[0], self.nugget):
            return False
        for j in range(self.count):
            self.work[j] = self.noise_variance[j] * self.observed.inverse_variances[j]
        self.log_determinant = -log_product(&self.work[0], self.count)
        return isfinite(self.log_determinant)

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(columns):
            self.observed.apply(True, False, matrix + j * self.count, NULL)
            self.observed.apply(True, True, matrix + j * self.count, NULL)

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.count
        for i in range(columns):
            self.observed.apply(True, False, matrix + i * n, NULL)
            for j in range(i + 1):
                out[i + j * columns] *= scale
                out[i + j * columns] += dot(n, matrix + i * n, matrix + j * n)

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        memcpy(out, x, self.count * sizeof(double))
        self.prior.apply(False, op == b"T", out, NULL)

    def invert(self):
        cdef double[::1] diagonal = np.empty(self.count)
        self.observed.variances(&diagonal[0], &self.work[0])
        return np.asarray(diagonal)
