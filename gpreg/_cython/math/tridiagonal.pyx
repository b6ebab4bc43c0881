"""Block tridiagonal matrices. Each diagonal block is stored on top of the one below it."""

cimport cython
from libc.math cimport NAN, log
from libc.string cimport memcpy

import numpy as np

from gpreg._cython.math.linalg cimport (
    cholesky, cholesky_inverse, gemm, gemv, mirror, syrk, trsm, trsv,
)


@cython.final
cdef class Tridiagonal:
    def __init__(self, int side, int blocks):
        self.side, self.blocks, self.size = side, blocks, side * blocks
        self.entries, self.inverse = [np.empty(2 * side * np.intp(self.size)) for _ in range(2)]
        self.scratch = np.empty(side * side)

    cdef Py_ssize_t place(self, int i, int j) noexcept nogil:
        return <Py_ssize_t> j * 2 * self.side + i - j // self.side * self.side

    cdef double factor(self) noexcept nogil:
        cdef int b, j, n = self.side
        cdef double total = 0
        cdef double* block
        for b in range(self.blocks):
            block = &self.entries[self.place(b * n, b * n)]
            if not cholesky(n, block, 2 * n):
                return NAN
            for j in range(n):
                total += 2 * log(block[j * (2 * n + 1)])
            if b + 1 < self.blocks:
                trsm(b"R", b"T", n, n, block, 2 * n, block + n, 2 * n)
                syrk(b"N", n, n, -1, block + n, 2 * n, 1, block + 2 * n * n, 2 * n)
        return total

    cdef void solve(self, char op, double* x) noexcept nogil:
        cdef int b, k, n = self.side
        cdef double* block
        for k in range(self.blocks):
            b = k if op == b"N" else self.blocks - 1 - k
            block = &self.entries[self.place(b * n, b * n)]
            if op == b"T" and k:
                gemv(b"T", n, n, -1, block + n, 2 * n, x + (b + 1) * n, 1, x + b * n)
            trsv(op, n, block, 2 * n, x + b * n)
            if op == b"N" and b + 1 < self.blocks:
                gemv(b"N", n, n, -1, block + n, 2 * n, x + b * n, 1, x + (b + 1) * n)

    cdef void invert(self) noexcept nogil:
        """With W = L₂₁ L₁₁⁻¹: Σ₂₁ = −Σ₂₂ W and Σ₁₁ = (L₁₁ L₁₁')⁻¹ − W' Σ₂₁ (Takahashi)."""
        cdef int b, j, n = self.side
        cdef double* out
        cdef double* w = &self.scratch[0]
        cdef const double* block
        for b in range(self.blocks - 1, -1, -1):
            block = &self.entries[self.place(b * n, b * n)]
            out = &self.inverse[self.place(b * n, b * n)]
            for j in range(n):
                memcpy(out + 2 * n * j, block + 2 * n * j, n * sizeof(double))
                memcpy(w + n * j, block + 2 * n * j + n, n * sizeof(double))
            cholesky_inverse(n, out, 2 * n)
            mirror(n, out, 2 * n)
            if b + 1 < self.blocks:
                trsm(b"R", b"N", n, n, block, 2 * n, w, n)
                gemm(b"N", b"N", n, n, n, -1, out + 2 * n * n, 2 * n, w, n, 0, out + n, 2 * n)
                gemm(b"T", b"N", n, n, n, -1, w, n, out + n, 2 * n, 1, out, 2 * n)
