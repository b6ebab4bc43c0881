"""Sites whose covariance is block diagonal once each cohort of subjects has been reflected.

K = Q K̃ Q, where the Householder reflection Q = Q⁻¹ acts across the n subjects of a cohort, site
by site. It gives the first of them √n times their mean, and the others orthonormal contrasts.
The subjects' precisions must be the same, so that Q leaves D as it is.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.solvers.covariance cimport Covariance


@cython.final
cdef class Reflected(Covariance):
    cdef Dense inner
    cdef const int[::1] members, ends  # the blocks, cohort by cohort, and where each cohort ends
    cdef double[::1] total

    def __init__(self, Dense inner, cohorts):
        """`inner` holds K̃, and each cohort is an array of its blocks."""
        super().__init__(inner.count, inner.prior_size)
        self.inner, self.total = inner, np.empty(inner.largest)
        self.members = np.concatenate(cohorts).astype(np.intc)
        self.ends = np.cumsum([len(cohort) for cohort in cohorts], dtype=np.intc)

    cdef void reflect(self, double* matrix, int columns) noexcept nogil:
        cdef Py_ssize_t c, j, k, column, first, size
        cdef double* total = &self.total[0]
        cdef double* own
        cdef double root, mean
        for column in range(columns):
            own = matrix + column * self.count
            for c in range(self.ends.shape[0]):
                first = self.ends[c - 1] if c else 0
                if self.ends[c] - first == 1:
                    continue
                size, root = self.inner.size(self.members[first]), sqrt(self.ends[c] - first)
                memset(total, 0, size * sizeof(double))
                for k in range(first, self.ends[c]):
                    axpy(size, 1 / root, own + self.inner.starts[self.members[k]], total)
                k = self.inner.starts[self.members[first]]
                for j in range(size):
                    mean = total[j]
                    total[j], own[k + j] = (own[k + j] - mean) / (root - 1), mean
                for k in range(first + 1, self.ends[c]):
                    axpy(size, 1, total, own + self.inner.starts[self.members[k]])

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef bint done = self.inner.factor(values, precision, draws)
        memcpy(&self.noise_variance[0], &self.inner.noise_variance[0], self.count * sizeof(double))
        self.log_determinant = self.inner.log_determinant
        return done

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        self.reflect(matrix, columns)
        self.inner.solve(matrix, columns)
        self.reflect(matrix, columns)

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        self.reflect(matrix, columns)
        self.inner.add_gram(matrix, columns, scale, out)

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        self.inner.add_merged_gram(columns, count, scale, work, out)

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        if op == b"N":
            self.inner.colour(op, x, out)
            self.reflect(out, 1)
        else:
            memcpy(&self.inner.work[0], x, self.count * sizeof(double))
            self.reflect(&self.inner.work[0], 1)
            self.inner.colour(op, &self.inner.work[0], out)

    def reflected(self, matrix):
        """Q times a (sites, columns) matrix."""
        cdef double[::1, :] out = np.array(matrix, order="F").reshape(self.count, -1)
        if out.shape[1]:
            self.reflect(&out[0, 0], out.shape[1])
        return np.asarray(out)

    def merge(self, merged, widths):
        self.inner.merge(merged, widths)
        self.is_merged = True

    def invert(self):
        """A subject's squared entries of Q are 1/n for the mean, and the contrasts share a P."""
        diagonal, starts = self.inner.invert(), np.asarray(self.inner.starts)
        for cohort in np.split(self.members, self.ends)[:len(self.ends)]:
            sites = starts[cohort][:, None] + np.arange(self.inner.size(cohort[0]))
            diagonal[sites] = diagonal[sites].mean(axis=0)
        return diagonal

    def add_gradient(self, values, left, right, gradient):
        self.inner.add_gradient(values, self.reflected(left), self.reflected(right), gradient)
