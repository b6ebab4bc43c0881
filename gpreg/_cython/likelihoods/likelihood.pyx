"""What samplers and optimisers ask of a likelihood. A subclass defines `prepare` and `chunk`."""

from gpreg._cython.likelihoods.links cimport CHUNK

import numpy as np


cdef class Likelihood:
    def __cinit__(self):
        self.predictors = 1

    def total(self, const double[::1] values, const double[::1] eta):
        """Σ log p(yᵢ | ηᵢ)"""
        self.check(values.shape[0], eta.shape[0])
        return self.evaluate(&values[0], &eta[0], NULL, NULL, NULL)

    def derivatives(self, const double[::1] values, const double[::1] eta):
        """Each row's log likelihood, and its first and second derivatives in η."""
        self.check(values.shape[0], eta.shape[0])
        cdef Py_ssize_t n = self.size, k = self.predictors
        cdef Py_ssize_t end = n * (1 + k), curvatures = k * (k + 1) // 2 if self.coupled else k
        out = np.empty(end + n * curvatures)
        cdef double[::1] view = out
        with nogil:
            self.evaluate(&values[0], &eta[0], &view[0], &view[n], &view[end])
        return out[:n], out[n:end], out[end:]

    def pointwise(self, const double[:, ::1] values, const double[:, ::1] eta):
        """Each row's log likelihood in each draw, of shape (draws, rows)."""
        self.check(values.shape[1], eta.shape[1])
        if values.shape[0] != eta.shape[0]:
            raise ValueError(f"Expected values for {eta.shape[0]} draws, not {values.shape[0]}.")
        cdef double[:, ::1] out = np.empty((eta.shape[0], self.size))
        cdef Py_ssize_t draw
        with nogil:
            for draw in range(eta.shape[0]):
                self.evaluate(&values[draw, 0], &eta[draw, 0], &out[draw, 0], NULL, NULL)
        return out.base

    def check(self, Py_ssize_t parameters, Py_ssize_t length):
        if parameters != self.parameters or length != self.size * self.predictors:
            raise ValueError(
                f"Expected {self.parameters} values and {self.size} rows, "
                f"not {parameters} and {length / <double> self.predictors:g}."
            )

    cdef void prepare(self, const double* values) noexcept nogil:
        pass

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        with gil:
            raise NotImplementedError

    cdef double evaluate(
        self, const double* values, const double* eta, double* rows, double* first, double* second
    ) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t start = 0
        self.prepare(values)
        while start < self.size:
            total += self.chunk(
                start, min(<Py_ssize_t> CHUNK, self.size - start), eta + start,
                advance(rows, start), advance(first, start), advance(second, start),
            )
            start += CHUNK
        return total
