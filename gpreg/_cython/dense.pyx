"""Exact covariance matrices over the sites, by Cholesky factors."""

cimport cython
from libc.math cimport isfinite, log
from libc.string cimport memcpy

import numpy as np

from .kernels cimport Kernel
from .linalg cimport axpy, cholesky, cholesky_inverse, gemm, trmv, trsm, trsv


@cython.final
cdef class Dense(Sites):
    def __init__(self, kernels, x, double nugget):
        """K's diagonal is multiplied by 1 + nugget."""
        n = len(x)
        super().__init__(n, n)
        self.kernels, self.x, self.nugget = tuple(kernels), x, nugget
        self.kernel_addresses = np.array([id(kernel) for kernel in self.kernels], np.intp)
        self.root, self.prior_root = [np.empty((n, n), order="F") for _ in range(2)]
        self.scratch = np.empty(0)
        self.reserve(n)

    cdef int reserve(self, int count) except -1:
        cdef Kernel kernel
        cdef Py_ssize_t side = max(count, self.count)
        for kernel in self.kernels:
            kernel.reserve(side)
        if side * side > self.scratch.shape[0]:
            self.scratch = np.empty(side * side)
        return 0

    cdef Points points(self) noexcept nogil:
        return Points(&self.x[0, 0], self.count, self.count)

    cdef void gram(self, const double* values, Points x, double* out, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t t, j, n = x.count
        cdef void* kernel
        for t in range(self.kernel_addresses.shape[0]):
            kernel = <void*> self.kernel_addresses[t]
            if t == 0:
                (<Kernel> kernel).gram(values, x, self.nugget, out, ld)
            else:
                (<Kernel> kernel).gram(values, x, self.nugget, &self.scratch[0], n)
                for j in range(n):
                    axpy(n - j, 1, &self.scratch[j * (n + 1)], out + j * (ld + 1))
            x.x += (<Kernel> kernel).inputs * x.stride

    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t t, j
        cdef void* kernel
        for t in range(self.kernel_addresses.shape[0]):
            kernel = <void*> self.kernel_addresses[t]
            if t == 0:
                (<Kernel> kernel).cross(values, a, b, out, ld)
            else:
                (<Kernel> kernel).cross(values, a, b, &self.scratch[0], a.count)
                for j in range(b.count):
                    axpy(a.count, 1, &self.scratch[j * a.count], out + j * ld)
            a.x += (<Kernel> kernel).inputs * a.stride
            b.x += (<Kernel> kernel).inputs * b.stride

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef int j, n = self.count
        self.gram(values, self.points(), &self.root[0, 0], n)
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

    cdef void uncolour(self, double* x) noexcept nogil:
        trsv(b"N", self.count, &self.prior_root[0, 0], self.count, x)

    def invert(self):
        """Store P = (K + D⁻¹)⁻¹ for `add_gradient`, and return its diagonal."""
        cdef Py_ssize_t j, n = self.count
        with nogil:
            for j in range(n):
                memcpy(&self.scratch[j * (n + 1)], &self.root[j, j], (n - j) * sizeof(double))
            cholesky_inverse(n, &self.scratch[0], n)
        return np.array(self.scratch[:n * n:n + 1])

    def add_gradient(
        self, const double[::1] values, const double[::1, :] left, const double[::1, :] right,
        double[::1] gradient,
    ):
        """After `invert`, add Σ (P − left right') ⊙ ∂K, for a symmetric product."""
        cdef int n = self.count
        cdef double* weight = &self.scratch[0]
        cdef Points x = self.points()
        cdef Kernel kernel
        gemm(b"N", b"T", n, n, left.shape[1], -1, &left[0, 0], n, &right[0, 0], n, 1, weight, n)
        for kernel in self.kernels:
            with nogil:
                kernel.adjoint(&values[0], x, self.nugget, weight, n, &gradient[0])
            x.x += kernel.inputs * x.stride
