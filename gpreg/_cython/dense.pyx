"""Exact covariance matrices over the sites, by Cholesky factors."""

cimport cython
from libc.math cimport isfinite, log
from libc.string cimport memcpy

import numpy as np

from .kernels cimport Kernel, Points
from .linalg cimport axpy, cholesky, cholesky_inverse, gemm, trmv, trsm, trsv
from .sites cimport Sites


@cython.final
cdef class Term:
    """A kernel and its inputs at every site."""

    cdef Kernel kernel
    cdef const double[::1, :] x

    def __init__(self, Kernel kernel, x):
        self.kernel, self.x = kernel, x
        kernel.reserve(self.x.shape[0])

    cdef Points points(self) noexcept nogil:
        return Points(&self.x[0, 0], self.x.shape[0], self.x.shape[0])


@cython.final
cdef class Dense(Sites):
    """K is the sum of the terms' kernel matrices."""

    cdef tuple terms
    cdef double nugget
    cdef Py_ssize_t[::1] term_addresses
    cdef double[::1, :] root, prior_root, scratch

    def __init__(self, terms, double nugget):
        """`terms` holds (kernel, inputs) pairs. K's diagonal is multiplied by 1 + nugget."""
        self.nugget = nugget
        self.terms = tuple([Term(*term) for term in terms])
        self.term_addresses = np.array([id(term) for term in self.terms], np.intp)
        n = len(terms[0][1])
        super().__init__(n, n)
        self.root, self.prior_root, self.scratch = [np.empty((n, n), order="F") for _ in range(3)]

    cdef void covariance(self, const double* values, double* out) noexcept nogil:
        cdef Py_ssize_t t, j, n = self.count
        cdef void* term
        for t in range(self.term_addresses.shape[0]):
            term = <void*> self.term_addresses[t]
            (<Term> term).kernel.gram(
                values, (<Term> term).points(), self.nugget, &self.scratch[0, 0] if t else out, n
            )
            for j in range(n if t else 0):
                axpy(n - j, 1, &self.scratch[j, j], out + j * (n + 1))

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef int j, n = self.count
        self.covariance(values, &self.root[0, 0])
        if draws:
            for j in range(n):
                memcpy(&self.prior_root[j, j], &self.root[j, j], (n - j) * sizeof(double))
            if not cholesky(n, &self.prior_root[0, 0], n):
                return False
        for j in range(n):
            self.noise_variance[j] = 1 / precision[j]
            self.root[j, j] += self.noise_variance[j]
        if not cholesky(n, &self.root[0, 0], n):
            return False
        self.log_determinant = 0
        for j in range(n):
            self.log_determinant += log(precision[j] * self.root[j, j] * self.root[j, j])
        return isfinite(self.log_determinant)

    cdef void whiten(self, char op, double* matrix, int columns) noexcept nogil:
        cdef Py_ssize_t j, n = self.count
        if columns > 3:
            trsm(b"L", op, n, columns, &self.root[0, 0], n, matrix, n)
            return
        for j in range(columns):  # trsm would spend longer packing L than solving
            trsv(op, n, &self.root[0, 0], n, matrix + j * n)

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        memcpy(out, x, self.count * sizeof(double))
        trmv(op, self.count, &self.prior_root[0, 0], self.count, out)

    def invert(self):
        """Store P = (K + D⁻¹)⁻¹ for `add_gradient`, and return its diagonal."""
        cdef int j, n = self.count
        with nogil:
            for j in range(n):
                memcpy(&self.scratch[j, j], &self.root[j, j], (n - j) * sizeof(double))
            cholesky_inverse(n, &self.scratch[0, 0], n)
        return np.diagonal(self.scratch).copy()

    def add_gradient(
        self, const double[::1] values, const double[::1, :] left, const double[::1, :] right,
        double[::1] gradient,
    ):
        """After `invert`, add Σ (P − left right') ⊙ ∂K, for a symmetric product."""
        cdef int n = self.count
        cdef double* weight = &self.scratch[0, 0]
        cdef Term term
        gemm(b"N", b"T", n, n, left.shape[1], -1, &left[0, 0], n, &right[0, 0], n, 1, weight, n)
        for term in self.terms:
            with nogil:
                term.kernel.adjoint(&values[0], term.points(), self.nugget, weight, n, &gradient[0])
