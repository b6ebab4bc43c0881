"""Likelihoods of counts, proportions and measurements.

Each is its value at a perfect fit plus the change from there, so that the large terms of a large
response cancel before they are computed.
"""

from libc.math cimport M_PI, NAN, fabs, log, log1p, sqrt

from gpreg._cython.likelihoods.likelihood cimport Likelihood, add_up, advance
from gpreg._cython.likelihoods.links cimport CHUNK
from gpreg._cython.math.stirling cimport log_t_peak, stirling_error
from gpreg._cython.math.vector cimport vexp, vlog, vlog1p

import numpy as np


cdef class Numeric(Likelihood):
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
        cdef double[CHUNK] value
        cdef double[3 * CHUNK] slope, bend
        cdef Py_ssize_t k
        cdef const double* weights = &self.weights[start]
        self.differentiating = first != NULL or second != NULL
        self.terms(start, n, eta, value, slope, bend)
        if rows == NULL:
            rows = value
        weigh(weights, value, rows, n)
        for k in range(self.predictors):
            weigh(weights, &slope[k * CHUNK], advance(first, k * self.size), n)
        for k in range(self.predictors + self.coupled):
            weigh(weights, &bend[k * CHUNK], advance(second, k * self.size), n)
        return add_up(rows, n)


cdef inline void weigh(
    const double* weights, const double* x, double* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if out:
        for i in range(n):
            out[i] = weights[i] * x[i]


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


cdef enum:
    SHIFT = 15  # of a gamma function's argument, to where Stirling's series holds


cdef inline double falling(double z) noexcept nogil:
    """Γ(z) / Γ(z − SHIFT + 1) / z^(SHIFT − ½)"""
    cdef double step = 1 / z, product = sqrt(step)
    cdef int j
    for j in range(1, SHIFT):
        product *= 1 - j * step
    return product


cdef inline (double, double) polygammas(double z) noexcept nogil:
    """ψ(x) − log z and ψ′(x), at x = z − SHIFT + 1."""
    cdef double step = 1 / z, r = step * step
    cdef double psi = -step / 2 - r * (1. / 12 - r * (1. / 120 - r * (1. / 252 - r / 240)))
    cdef double slope = step + r / 2 + r * step * (1. / 6 - r * (1. / 30 - r * (1. / 42 - r / 30)))
    cdef int j
    for j in range(1, SHIFT):
        step = 1 / (z - j)
        psi, slope = psi - step, slope + step * step
    return psi, slope


cdef class Beta(Numeric):
    """The shapes are a = μφ and b = (1 − μ)φ, for `values` = (φ,).

    Stirling's series is taken at A = a + SHIFT and B = b + SHIFT, so it holds however small a shape
    is. With N = A + B, the large terms are then a log(A/Ny) + b log(B/N(1 − y)), whose ratios are
    near 1 at a good fit.
    """

    cdef const double[::1] log_ends  # log y(1 − y)
    cdef double phi, peak

    def __init__(self, y, weights):
        super().__init__(y, weights)
        self.parameters, self.log_ends = 1, np.log(y) + np.log1p(-y)

    cdef void prepare(self, const double* values) noexcept nogil:
        cdef double phi = values[0]
        self.phi = phi
        self.peak = stirling_error(phi) + 1.5 * log(phi) - 0.5 * log(2 * M_PI)
        self.peak += 2 * SHIFT - phi * log1p(2.0 * SHIFT / phi)

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef double[CHUNK] e, a, b, ratio_a, ratio_b
        cdef double phi = self.phi, total = phi + 2 * SHIFT
        cdef double large, excess, psi_a, psi_b, bend_a, bend_b, rate, tilt, score
        cdef Py_ssize_t i
        for i in range(n):
            e[i] = -fabs(eta[i])
        vexp(e, e, n)
        for i in range(n):
            large = phi / (1 + e[i])
            a[i], b[i] = (large, large * e[i]) if eta[i] > 0 else (large * e[i], large)
            if y[i] < 0.5:  # A − Ny = N(1 − y) − B, from the side that keeps more digits
                excess = a[i] + SHIFT - total * y[i]
            else:
                excess = total * (1 - y[i]) - b[i] - SHIFT
            ratio_a[i], ratio_b[i] = excess / (total * y[i]), -excess / (total * (1 - y[i]))
            value[i] = falling(a[i] + SHIFT) * falling(b[i] + SHIFT) / ((1 + e[i]) * (1 + e[i]))
        vlog(value, value, n)
        vlog1p(ratio_a, ratio_a, n)
        vlog1p(ratio_b, ratio_b, n)
        for i in range(n):
            value[i] += self.peak - fabs(eta[i]) - self.log_ends[start + i]
            value[i] -= stirling_error(a[i] + SHIFT) + stirling_error(b[i] + SHIFT)
            value[i] -= a[i] * ratio_a[i] + b[i] * ratio_b[i]
        for i in range(n if self.differentiating else 0):
            psi_a, bend_a = polygammas(a[i] + SHIFT)
            psi_b, bend_b = polygammas(b[i] + SHIFT)
            rate, tilt = a[i] * b[i] / phi, (b[i] - a[i]) / phi  # ∂a/∂η, and 1 − 2μ
            score = rate * (ratio_b[i] - ratio_a[i] + psi_b - psi_a)
            slope[i] = tilt + score
            bend[i] = tilt * score - rate * (2 / phi + rate * (bend_a + bend_b))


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
