"""The interface of terms that are expanded in fixed columns."""

from libc.string cimport memcpy

import numpy as np

from gpreg._cython.kernels.kernel cimport Kernel
from gpreg._cython.math.linalg cimport dot, gemm
from gpreg._cython.objects cimport not_implemented


cdef class Expansion:
    def __init__(self, int capacity):
        self.capacity = self.count = capacity
        self.columns = np.arange(capacity, dtype=np.intc)

    cdef bint select(self, const double* values, double precision) noexcept nogil:
        not_implemented(<void*> self, "select")
        return False

    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil:
        not_implemented(<void*> self, "scale_columns")

    cdef void scale_both_sides(self, double* matrix, Py_ssize_t ld) noexcept nogil:
        not_implemented(<void*> self, "scale_both_sides")

    cdef void apply(self, char op, double* x) noexcept nogil:
        not_implemented(<void*> self, "apply")

    cdef void correlate(self, const double* values, Points x, double* out) noexcept nogil:
        not_implemented(<void*> self, "correlate")

    cdef void evaluate(self, const double* coefficients, Points x, double* out) noexcept nogil:
        not_implemented(<void*> self, "evaluate")

    cdef void fill(self, Points x, const int* rows, double* basis, Py_ssize_t ld) noexcept nogil:
        not_implemented(<void*> self, "fill")

    def write_columns(self, const double[::1, :] x, double[::1, :] out):
        """Its columns of Φ at these points."""
        cdef int n = x.shape[0]
        cdef int[::1] rows = np.arange(n, dtype=np.intc)
        if out.shape[0] != n or out.shape[1] != self.capacity:
            raise ValueError("the output needs a row for each point and a column for each function")
        with nogil:
            self.fill(Points(&x[0, 0], n, n), &rows[0], &out[0, 0], n)

    def prepare(self, const double[::1] values, double precision):
        """Choose the columns and L, and return the columns."""
        if not self.select(&values[0], precision):
            raise np.linalg.LinAlgError("the prior covariance is not positive definite")
        return np.array(self.columns[:self.count])

    def whiten(self, coefficients):
        """L⁻¹ times each row."""
        cdef double[:, ::1] out = np.array(coefficients, order="C").reshape(
            len(coefficients), self.count
        )
        cdef Py_ssize_t i
        for i in range(out.shape[0]):
            self.apply(b"I", &out[i, 0])
        return np.asarray(out)

    def colour(self, white):
        """L times a vector."""
        cdef double[::1] out = np.array(white).reshape(self.count)
        self.apply(b"N", &out[0])
        return np.asarray(out)

    def white_covariance(self, const double[::1] values, const double[::1, :] x):
        """cov(f(x), u) after `prepare`: (points, count)."""
        cdef int n = x.shape[0], start
        cdef double[:, ::1] out = np.empty((n, self.count))
        for start in range(0, n, BLOCK_POINTS):
            self.correlate(
                &values[0], Points(&x[start, 0], min(BLOCK_POINTS, n - start), n), &out[start, 0]
            )
        return np.asarray(out)

    def extrapolate(
        self, Kernel kernel, const double[:, ::1] values, const double[::1] precisions,
        const double[:, :] coefficients, const double[::1, :] x, const Py_ssize_t[::1] starts,
    ):
        """The mean and variance of f(x) given each draw's coefficients: (draws, points) each.

        The draws from one of the `starts` to the next share the parameters that matter.
        """
        cdef int n = x.shape[0], run, first, length, block, start, draw, i
        cdef double[:, ::1] mean = np.empty((values.shape[0], n))
        cdef double[:, ::1] variance = np.empty((values.shape[0], n))
        cdef double[::1] explained = np.empty(BLOCK_POINTS * self.capacity)
        cdef double[:, ::1] white = np.empty((np.diff(starts).max(), self.capacity))
        cdef double* point
        cdef Points some
        kernel.reserve(BLOCK_POINTS)
        with nogil:
            for run in range(starts.shape[0] - 1):
                first, length = starts[run], starts[run + 1] - starts[run]
                self.select(&values[first, 0], precisions[first])
                for draw in range(length):
                    for i in range(self.count):
                        white[draw, i] = coefficients[first + draw, self.columns[i]]
                    self.apply(b"I", &white[draw, 0])
                for block in range((n + BLOCK_POINTS - 1) // BLOCK_POINTS):
                    start = block * BLOCK_POINTS
                    some = Points(&x[start, 0], min(BLOCK_POINTS, n - start), n)
                    self.correlate(&values[first, 0], some, &explained[0])
                    gemm(
                        b"T", b"N", some.count, length, self.count, 1, &explained[0], self.count,
                        &white[0, 0], self.capacity, 0, &mean[first, start], n,
                    )
                    kernel.diagonal(&values[first, 0], some, &variance[first, start])
                    for i in range(some.count):
                        point = &explained[i * self.count]
                        variance[first, start + i] -= dot(self.count, point, point)
                for draw in range(first + 1, first + length):
                    memcpy(&variance[draw, 0], &variance[first, 0], n * sizeof(double))
        return np.asarray(mean), np.maximum(variance, 0)

    def add_gradient(self, values, left, right, gradient):
        """Add Σ (left right' − I) ⊙ L⁻¹ ∂(L L') L⁻ᵀ to each slot, as in Kernel.gradient."""
        raise NotImplementedError
