"""Likelihoods of counts and measurements.

Each is its value at a perfect fit plus the change from there, so that the large terms of a large
response cancel before they are computed.
"""

from libc.math cimport M_PI, NAN, log, log1p

from gpreg._cython.likelihoods.likelihood cimport Likelihood, add_up
from gpreg._cython.likelihoods.links cimport CHUNK
from gpreg._cython.math.stirling cimport log_t_peak, stirling_error
from gpreg._cython.math.vector cimport vexp, vlog1p

import numpy as np


cdef class Numeric(Likelihood):
    """A subclass gives each row's log density and its derivatives, and this weights them."""

    cdef const double[::1] y, weights

    def __init__(self, y, weights):
        if len(y) != len(weights):
            raise ValueError("Each row needs a weight.")
        self.y, self.weights, self.size = y, weights, len(y)

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        with gil:
            raise NotImplementedError

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef double[CHUNK] value, slope, bend
        cdef const double* weights = &self.weights[start]
        self.terms(start, n, eta, value, slope, bend)
        if rows == NULL:
            rows = value
        weigh(weights, value, rows, n)
        weigh(weights, slope, first, n)
        weigh(weights, bend, second, n)
        return add_up(rows, n)


cdef inline void weigh(
    const double* weights, const double* x, double* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if out:
        for i in range(n):
            out[i] = weights[i] * x[i]


cdef inline double poisson_peak(double y) noexcept nogil:
    """log p(y | μ = y)"""
    return -stirling_error(y) - 0.5 * log(2 * M_PI * y) if y > 0 else 0


cdef class Counts(Numeric):
    cdef const double[::1] log_y  # 0 for a count of 0
    cdef const double[::1] distinct
    cdef const Py_ssize_t[::1] which  # each row's position in `distinct`
    cdef double[::1] peaks  # log p(y | μ = y) for each distinct count

    def __init__(self, y, weights):
        super().__init__(y, weights)
        self.log_y = np.log(np.where(y > 0, y, 1))
        self.distinct, self.which = np.unique(y, return_inverse=True)
        self.peaks = np.empty(self.distinct.shape[0])
        cdef Py_ssize_t j
        for j in range(self.distinct.shape[0]):
            self.peaks[j] = poisson_peak(self.distinct[j])


cdef class Poisson(Counts):
    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef const double* log_y = &self.log_y[start]
        cdef Py_ssize_t i
        vexp(eta, bend, n)
        for i in range(n):
            slope[i], bend[i] = y[i] - bend[i], -bend[i]
            value[i] = y[i] * (eta[i] - log_y[i]) + slope[i] + self.peaks[self.which[start + i]]


cdef class NegativeBinomial(Counts):
    """The variance is μ + αμ², for `values` = (α,)."""

    cdef double k  # 1/α

    def __init__(self, y, weights):
        super().__init__(y, weights)
        self.parameters, self.k = 1, NAN

    cdef void prepare(self, const double* values) noexcept nogil:
        cdef double y, error, k = 1 / values[0]
        cdef Py_ssize_t j
        if k == self.k:
            return
        self.k, error = k, stirling_error(k)
        for j in range(self.distinct.shape[0]):
            y = self.distinct[j]
            self.peaks[j] = poisson_peak(y) + stirling_error(y + k) - error - 0.5 * log1p(y / k)

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef const double* log_y = &self.log_y[start]
        cdef double mean, share, k = self.k
        cdef Py_ssize_t i
        vexp(eta, bend, n)
        for i in range(n):
            mean = bend[i]
            share = k / (mean + k)
            value[i] = (mean - y[i]) / (y[i] + k)
            slope[i] = (y[i] - mean) * share
            bend[i] = -(y[i] + k) / k * share * (mean * share)
        vlog1p(value, value, n)
        for i in range(n):
            value[i] = y[i] * (eta[i] - log_y[i]) - (y[i] + k) * value[i]
            value[i] += self.peaks[self.which[start + i]]


cdef class Gamma(Numeric):
    """The variance is μ²/k, for `values` = (k,)."""

    cdef const double[::1] log_y
    cdef double k, peak

    def __init__(self, y, weights):
        super().__init__(y, weights)
        self.parameters, self.log_y = 1, np.log(y)

    cdef void prepare(self, const double* values) noexcept nogil:
        self.k = values[0]
        self.peak = 0.5 * log(self.k / (2 * M_PI)) - stirling_error(self.k)

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef const double* log_y = &self.log_y[start]
        cdef double k = self.k, peak = self.peak
        cdef Py_ssize_t i
        for i in range(n):
            value[i] = log_y[i] - eta[i]
        vexp(value, bend, n)
        for i in range(n):
            slope[i], bend[i] = k * (bend[i] - 1), -k * bend[i]
            value[i] = k * value[i] - slope[i] + peak - log_y[i]


cdef class Student(Numeric):
    """y = η + σt, for `values` = (σ, ν)."""

    cdef double df, spread, peak

    def __init__(self, y, weights):
        super().__init__(y, weights)
        self.parameters = 2

    cdef void prepare(self, const double* values) noexcept nogil:
        self.df, self.spread = values[1], values[1] * values[0] * values[0]
        self.peak = log_t_peak(self.df) - log(values[0])

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef double error, share, power = self.df + 1, precision = 1 / self.spread
        cdef Py_ssize_t i
        for i in range(n):
            error = y[i] - eta[i]
            value[i] = error * error * precision
            share = 1 / (1 + value[i])
            slope[i] = power * precision * share * error
            bend[i] = power * precision * share * (1 - 2 * share)
        vlog1p(value, value, n)
        for i in range(n):
            value[i] = self.peak - 0.5 * power * value[i]
