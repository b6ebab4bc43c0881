"""A process held exactly by its values at a few points, in one or more independent copies."""

import numpy as np

from gpreg._cython.solvers.expansion cimport BLOCK_POINTS, Expansion
from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport cholesky, trmm, trmv, trsm, trsv

cdef double NUGGET = 1e-11


cdef class Tabulated(Expansion):
    """Column i + size × c belongs to point i of copy c, so L = I ⊗ chol K(points)."""

    def __init__(self, Kernel kernel, points, int copies):
        self.kernel, self.points = kernel, np.asfortranarray(points)
        self.size, self.copies, self.nugget = len(points), copies, NUGGET
        super().__init__(self.size * copies)
        self.root = np.empty((self.size, self.size), order="F")
        kernel.reserve(max(self.size, BLOCK_POINTS))

    cdef bint select(self, const double* values, double precision) noexcept nogil:
        cdef int j, n = self.size
        cdef double* root = &self.root[0, 0]
        cdef Points points = Points(&self.points[0, 0], n, self.points.shape[0])
        self.kernel.gram(values, points, self.nugget, root, n)
        for j in range(n):
            root[j * (n + 1)] += 1e-200  # a point may have no variance at all
        return cholesky(n, root, n)

    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil:
        cdef int c, n = self.size
        for c in range(self.copies):
            trmm(b"R", b"N", rows, n, &self.root[0, 0], n, matrix + c * n * ld, ld)

    cdef void apply(self, char op, double* x) noexcept nogil:
        cdef int c, n = self.size
        for c in range(self.copies):
            if op == b"I":
                trsv(b"N", n, &self.root[0, 0], n, x + c * n)
            else:
                trmv(op, n, &self.root[0, 0], n, x + c * n)

    cdef void correlate(self, const double* values, Points x, double* out) noexcept nogil:
        """For one copy."""
        cdef int n = self.size
        self.kernel.cross(values, Points(&self.points[0, 0], n, self.points.shape[0]), x, out, n)
        trsm(b"L", b"N", n, x.count, &self.root[0, 0], n, out, n)

    def add_gradient(self, values, left, right, gradient):
        cdef int n = self.size
        left, right = [np.reshape(each, (self.copies, n, -1)) for each in (left, right)]
        summed = (left @ right.transpose(0, 2, 1)).sum(axis=0) - self.copies * np.eye(n)
        cdef double[::1, :] weight = np.asfortranarray(summed)
        trsm(b"L", b"T", n, n, &self.root[0, 0], n, &weight[0, 0], n)
        trsm(b"R", b"N", n, n, &self.root[0, 0], n, &weight[0, 0], n)
        gradient += self.kernel.gradient(values, self.points[:n], weight, self.nugget)
