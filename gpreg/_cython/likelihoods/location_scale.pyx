"""Measurements whose noise has a linear predictor of its own."""

from libc.math cimport M_PI

from gpreg._cython.likelihoods.likelihood cimport Likelihood, add_up
from gpreg._cython.likelihoods.links cimport CHUNK
from gpreg._cython.math.vector cimport vexp

import numpy as np


def noise(eta, double knee):
    """σ at each value of its linear predictor."""
    out = np.array(eta, float, order="C")
    cdef double[::1] flat = out.reshape(-1)
    cdef double slope
    cdef Py_ssize_t i
    for i in range(flat.shape[0]):
        flat[i] = cushioned(flat[i], knee, &slope)
    return np.exp(out, out=out)


cdef class Normal(Likelihood):
    """y ~ N(η₀, σ²/weight), with log σ = η₁. The expected information has no cross term."""

    cdef const double[::1] y, weights, constants
    cdef double knee

    def __init__(self, y, weights, double knee):
        if len(y) != len(weights):
            raise ValueError("Each row needs a weight.")
        self.y, self.weights, self.knee = y, weights, knee
        self.size, self.predictors = len(y), 2
        self.constants = np.log(weights / (2 * M_PI)) / 2

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef double[CHUNK] log_sigma, slope, precision, value
        cdef const double* y = &self.y[start]
        cdef const double* weights = &self.weights[start]
        cdef const double* constants = &self.constants[start]
        cdef Py_ssize_t i, size = self.size
        cdef double gap, knee = self.knee
        for i in range(n):
            log_sigma[i] = cushioned(eta[i + size], knee, &slope[i])
            precision[i] = -2 * log_sigma[i]
        vexp(precision, precision, n)
        if rows == NULL:
            rows = value
        for i in range(n):
            precision[i] *= weights[i]
            gap = y[i] - eta[i]
            rows[i] = constants[i] - log_sigma[i] - 0.5 * precision[i] * gap * gap
        for i in range(n if first else 0):
            gap = y[i] - eta[i]
            first[i] = precision[i] * gap
            first[i + size] = slope[i] * (precision[i] * gap * gap - 1)
        for i in range(n if second else 0):
            second[i] = -precision[i]
            second[i + size] = -2 * slope[i]
        return add_up(rows, n)
