"""The interface of terms that are expanded in fixed columns."""

import numpy as np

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

    cdef void apply(self, char op, double* x) noexcept nogil:
        not_implemented(<void*> self, "apply")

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

    def add_gradient(self, values, left, right, gradient):
        """Add Σ (left right' − I) ⊙ L⁻¹ ∂(L L') L⁻ᵀ to each slot, as in Kernel.gradient."""
        raise NotImplementedError
