"""The likelihoods of numeric.pyx when their spread has a linear predictor of its own.

The curvatures are those of the expected information.
"""

from libc.math cimport M_PI, fabs, log

from gpreg._cython.likelihoods.links cimport CHUNK
from gpreg._cython.likelihoods.location_scale cimport cushioned
from gpreg._cython.likelihoods.numeric cimport Numeric, poisson_peak
from gpreg._cython.math.stirling cimport log_t_peak, stirling_error
from gpreg._cython.math.vector cimport vexp, vexpm1, vlog1p

import numpy as np


cdef class Dispersed(Numeric):
    def __init__(self, y, weights, double knee):
        super().__init__(y, weights)
        self.predictors, self.knee, self.sign = 2, knee, 1

    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil:
        with gil:
            raise NotImplementedError

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef double[CHUNK] logs, rate
        cdef Py_ssize_t i
        for i in range(n):
            logs[i] = self.sign * cushioned(self.sign * eta[self.size + i], self.knee, &rate[i])
        self.given(start, n, eta, logs, value, slope, bend)
        for i in range(n if self.differentiating else 0):
            slope[CHUNK + i] *= rate[i]
            bend[CHUNK + i] *= rate[i]
            if self.coupled:
                bend[2 * CHUNK + i] *= rate[i]


cdef inline (double, double) polygamma_errors(double x) noexcept nogil:
    """ψ(x) − log x and x²ψ′(x) − x: what is left once the large terms have cancelled."""
    cdef double z = x, psi = 0, slope = 0, step
    while z < 12:
        step = 1 / z
        psi, slope, z = psi - step, slope + (x * step) * (x * step), z + 1
    step = 1 / z
    cdef double r = step * step, ratio = x * step
    psi -= step / 2 + r * (1. / 12 - r * (1. / 120 - r * (1. / 252 - r / 240)))
    slope += ratio * ratio * (0.5 + step * (1. / 6 - r * (1. / 30 - r * (1. / 42 - r / 30))))
    return (psi, slope) if z == x else (psi - log(ratio), slope + x * (ratio - 1))


cdef inline double count_information(double k, double share) noexcept nogil:
    """About log k, for share = μ/(μ + k): the leading terms of the series in Fisher (1941)."""
    cdef double term = k * share, total = 0
    cdef int j
    for j in range(1, 13):
        term *= share * j / (k + j)
        total += term / (j + 1)
    return total


cdef class NegativeBinomial(Dispersed):
    """The variance is μ + αμ², with log α = η₁ and k = 1/α."""

    cdef const double[::1] log_y, peaks

    def __init__(self, y, weights, double knee):
        super().__init__(y, weights, knee)
        self.log_y = np.log(np.where(y > 0, y, 1))
        cdef double[::1] peaks = np.empty(self.size)
        cdef Py_ssize_t i
        for i in range(self.size):
            peaks[i] = poisson_peak(self.y[i])
        self.peaks = peaks

    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef double[CHUNK] mean, k, log_ratio, log_growth
        cdef double share, gain
        cdef Py_ssize_t i
        vexp(eta, mean, n)
        vexp(logs, k, n)
        for i in range(n):
            log_growth[i], k[i] = y[i] * k[i], 1 / k[i]
            log_ratio[i] = (mean[i] - y[i]) / (y[i] + k[i])
        vlog1p(log_ratio, log_ratio, n)
        vlog1p(log_growth, log_growth, n)
        for i in range(n):
            value[i] = y[i] * (eta[i] - self.log_y[start + i]) - (y[i] + k[i]) * log_ratio[i]
            if y[i] > 0:
                value[i] += stirling_error(y[i] + k[i]) - stirling_error(k[i])
                value[i] += self.peaks[start + i] - 0.5 * log_growth[i]
        for i in range(n if self.differentiating else 0):
            share = k[i] / (mean[i] + k[i])
            gain = polygamma_errors(y[i] + k[i])[0] - polygamma_errors(k[i])[0] if y[i] > 0 else 0
            slope[i], bend[i] = (y[i] - mean[i]) * share, -mean[i] * share
            slope[CHUNK + i] = slope[i] + k[i] * (log_ratio[i] - gain)
            bend[CHUNK + i] = -count_information(k[i], mean[i] / (mean[i] + k[i]))


cdef class Gamma(Dispersed):
    """The variance is μ²/k, with log k = η₁."""

    cdef const double[::1] log_y

    def __init__(self, y, weights, double knee):
        super().__init__(y, weights, knee)
        self.sign, self.log_y = -1, np.log(y)

    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil:
        cdef const double* log_y = &self.log_y[start]
        cdef double[CHUNK] k, excess, misfit
        cdef double psi, information
        cdef Py_ssize_t i
        for i in range(n):
            misfit[i] = log_y[i] - eta[i]
        vexpm1(misfit, excess, n)
        vexp(logs, k, n)
        for i in range(n):
            misfit[i] = k[i] * (misfit[i] - excess[i])
            value[i] = misfit[i] + 0.5 * (logs[i] - log(2 * M_PI)) - stirling_error(k[i]) - log_y[i]
        for i in range(n if self.differentiating else 0):
            psi, information = polygamma_errors(k[i])
            slope[i], bend[i] = k[i] * excess[i], -k[i]
            slope[CHUNK + i], bend[CHUNK + i] = misfit[i] - k[i] * psi, -information


cdef class Beta(Dispersed):
    """The shapes are a = μφ and b = (1 − μ)φ, with log φ = η₁."""

    cdef const double[::1] log_y, log_rest  # and log(1 − y)

    def __init__(self, y, weights, double knee):
        super().__init__(y, weights, knee)
        self.sign, self.coupled = -1, True
        self.log_y, self.log_rest = np.log(y), np.log1p(-y)

    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil:
        cdef const double* log_y = &self.log_y[start]
        cdef const double* log_rest = &self.log_rest[start]
        cdef double[CHUNK] phi, e, log_sum
        cdef double mean, rest, a, b, gap_a, gap_b, psi, psi_a, psi_b, t, t_a, t_b
        cdef Py_ssize_t i
        for i in range(n):
            e[i] = -fabs(eta[i])
        vexp(e, e, n)
        vlog1p(e, log_sum, n)
        vexp(logs, phi, n)
        for i in range(n):
            mean = (1 if eta[i] > 0 else e[i]) / (1 + e[i])
            rest = (e[i] if eta[i] > 0 else 1) / (1 + e[i])
            a, b = mean * phi[i], rest * phi[i]
            gap_a = log_y[i] + log_sum[i] - min(eta[i], 0)  # log y/μ
            gap_b = log_rest[i] + log_sum[i] + max(eta[i], 0)
            value[i] = a * gap_a + b * gap_b - log_y[i] - log_rest[i] - log_sum[i]
            value[i] += 0.5 * (logs[i] - fabs(eta[i]) - log(2 * M_PI))
            value[i] += stirling_error(phi[i]) - stirling_error(a) - stirling_error(b)
            if self.differentiating:
                psi, t = polygamma_errors(phi[i])
                psi_a, t_a = polygamma_errors(a)
                psi_b, t_b = polygamma_errors(b)
                psi_a, psi_b = a * (psi - psi_a + gap_a), b * (psi - psi_b + gap_b)  # in log a, b
                slope[i], slope[CHUNK + i] = rest * psi_a - mean * psi_b, psi_a + psi_b
                bend[i] = -rest * rest * (t_a + a) - mean * mean * (t_b + b)
                bend[CHUNK + i], bend[2 * CHUNK + i] = t - t_a - t_b, mean * t_b - rest * t_a


cdef class Student(Dispersed):
    """y = η₀ + σt, with log σ = η₁ and `values` = (ν,)."""

    cdef double df, peak

    def __init__(self, y, weights, double knee):
        super().__init__(y, weights, knee)
        self.parameters = 1

    cdef void prepare(self, const double* values) noexcept nogil:
        self.df, self.peak = values[0], log_t_peak(values[0])

    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef double[CHUNK] precision
        cdef double error, pull, df = self.df
        cdef Py_ssize_t i
        for i in range(n):
            precision[i] = -2 * logs[i]
        vexp(precision, precision, n)
        for i in range(n):
            error = y[i] - eta[i]
            value[i] = error * error * precision[i] / df
            pull = (df + 1) / (1 + value[i])
            slope[i], slope[CHUNK + i] = pull * error * precision[i] / df, pull * value[i] - 1
            bend[i], bend[CHUNK + i] = -(df + 1) / (df + 3) * precision[i], -2 * df / (df + 3)
        vlog1p(value, value, n)
        for i in range(n):
            value[i] = self.peak - logs[i] - 0.5 * (df + 1) * value[i]
