"""Exact covariance matrices over the sites, by Cholesky factors."""

cimport cython
from libc.math cimport isfinite, log, sqrt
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
    cdef double[::1] noise_variance, work

    def __init__(self, terms, double nugget):
        """`terms` holds (kernel, inputs) pairs. K's diagonal is multiplied by 1 + nugget."""
        self.nugget = nugget
        self.terms = tuple([Term(*term) for term in terms])
        self.term_addresses = np.array([id(term) for term in self.terms], np.intp)
        self.count = n = len(terms[0][1])
        self.noise_size = 2 * n
        self.root, self.prior_root, self.scratch = [np.empty((n, n), order="F") for _ in range(3)]
        self.noise_variance, self.work = np.empty((2, n))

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

    cdef void whiten(self, double* matrix, int columns) noexcept nogil:
        cdef Py_ssize_t j, n = self.count
        if columns > 3:
            trsm(b"L", b"N", n, columns, &self.root[0, 0], n, matrix, n)
            return
        for j in range(columns):  # trsm would spend longer packing L than solving
            trsv(b"N", n, &self.root[0, 0], n, matrix + j * n)

    cdef void solve(self, double* x) noexcept nogil:
        """x = (K + D⁻¹)⁻¹ x"""
        trsv(b"N", self.count, &self.root[0, 0], self.count, x)
        trsv(b"T", self.count, &self.root[0, 0], self.count, x)

    cdef void subtract_noise(self, double* x) noexcept nogil:
        """x −= D⁻¹ (K + D⁻¹)⁻¹ work"""
        cdef int j
        self.solve(&self.work[0])
        for j in range(self.count):
            x[j] -= self.noise_variance[j] * self.work[j]

    cdef void smooth(self, double* x) noexcept nogil:
        memcpy(&self.work[0], x, self.count * sizeof(double))
        self.subtract_noise(x)

    cdef void draw(self, double* x, const double* noise) noexcept nogil:
        """Matheron's rule: f = f₀ + K (K + D⁻¹)⁻¹ (x − e − f₀), with f₀ and e from the prior."""
        cdef int j, n = self.count
        memcpy(&self.work[0], noise, n * sizeof(double))
        trmv(b"N", n, &self.prior_root[0, 0], n, &self.work[0])
        for j in range(n):
            x[j] -= sqrt(self.noise_variance[j]) * noise[n + j]
            self.work[j] = x[j] - self.work[j]
        self.subtract_noise(x)

    cdef void pull(self, double* x, double* noise) noexcept nogil:
        cdef int j, n = self.count
        for j in range(n):
            self.work[j] = self.noise_variance[j] * x[j]
        self.solve(&self.work[0])
        axpy(n, -1, &self.work[0], x)
        if noise == NULL:
            return
        for j in range(n):
            noise[j] = self.work[j]
            noise[n + j] = -sqrt(self.noise_variance[j]) * x[j]
        trmv(b"T", n, &self.prior_root[0, 0], n, noise)

    def condition(self, const double[::1] values, const double[::1] precision):
        """Factor K + D⁻¹."""
        cdef bint done
        with nogil:
            done = self.factor(&values[0], &precision[0], False)
        if not done:
            raise np.linalg.LinAlgError("the covariance is not positive definite")

    def whitened(self, matrix):
        """L⁻¹ times a (sites, columns) matrix, which is overwritten if it is column-major."""
        cdef double[::1, :] out = np.asfortranarray(matrix)
        if out.shape[1]:
            with nogil:
                self.whiten(&out[0, 0], out.shape[1])
        return np.asarray(out)

    def solved(self, matrix):
        """(K + D⁻¹)⁻¹ times a (sites, columns) matrix."""
        cdef double[::1, :] out = self.whitened(np.array(matrix, order="F"))
        if out.shape[1]:
            trsm(
                b"L", b"T", self.count, out.shape[1], &self.root[0, 0], self.count, &out[0, 0],
                self.count,
            )
        return np.asarray(out)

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
