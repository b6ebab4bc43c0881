"""Kernels for repeated measures: varying coefficients, curves by subject, random effects, and
integrals of curves."""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free, malloc
from libc.string cimport memset

import numpy as np

from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport gemm, mirror


@cython.final
cdef class Masked(Kernel):
    """k(x, x′) b b′ [g = g′], where a multiplier b and a group code g follow the inputs."""

    cdef Kernel inner
    cdef bint by, grouped
    cdef double[::1] masked

    def __init__(self, Kernel inner, bint by, bint grouped):
        self.inner, self.by, self.grouped = inner, by, grouped
        self.inputs, self.slots_read = inner.inputs + by + grouped, inner.slots_read

    cdef int reserve(self, int count) except -1:
        if count > self.capacity:
            self.masked, self.capacity = np.empty(<Py_ssize_t> count * count), count
        return self.inner.reserve(count)

    cdef bint changes_nothing(self, Points a, Points b) noexcept nogil:
        cdef const double* left = a.x + (self.inputs - 1) * a.stride
        cdef const double* right = b.x + (self.inputs - 1) * b.stride
        cdef int i
        cdef bint same = not self.by
        for i in range(a.count if same else 0):
            same &= left[i] == right[0]
        for i in range(b.count if same else 0):
            same &= right[i] == right[0]
        return same

    cdef bint vanishes(self, Points x) noexcept nogil:
        """As a level's curve does at the rows of other levels."""
        cdef int i
        for i in range(x.count if self.by else 0):
            if x.x[i + self.inner.inputs * x.stride]:
                return False
        return self.by

    cdef void mask(
        self, Points a, Points b, bint lower, const double* matrix, Py_ssize_t ld, double* out,
        Py_ssize_t out_ld,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, by = self.inner.inputs, group = self.inputs - 1
        cdef double entry
        for j in range(b.count):
            for i in range(j if lower else 0, a.count):
                entry = matrix[i + j * ld]
                if self.by:
                    entry *= a.x[i + by * a.stride] * b.x[j + by * b.stride]
                if self.grouped and a.x[i + group * a.stride] != b.x[j + group * b.stride]:
                    entry = 0
                out[i + j * out_ld] = entry

    cdef void gram(
        self, const double* values, Points x, double nugget, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t j
        if self.vanishes(x):
            for j in range(x.count):
                memset(out + j * (ld + 1), 0, (x.count - j) * sizeof(double))
            return
        self.inner.gram(values, x, nugget, out, ld)
        if not self.changes_nothing(x, x):
            self.mask(x, x, True, out, ld, out, ld)

    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t j
        if self.vanishes(a) or self.vanishes(b):
            for j in range(b.count):
                memset(out + j * ld, 0, a.count * sizeof(double))
            return
        self.inner.cross(values, a, b, out, ld)
        if not self.changes_nothing(a, b):
            self.mask(a, b, False, out, ld, out, ld)

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        cdef int i
        self.inner.diagonal(values, x, out)
        for i in range(x.count if self.by else 0):
            out[i] *= x.x[i + self.inner.inputs * x.stride] ** 2

    cdef void adjoint(
        self, const double* values, Points x, double nugget, const double* weight, Py_ssize_t ld,
        double* gradient,
    ) noexcept nogil:
        if self.vanishes(x):
            return
        if not self.changes_nothing(x, x):
            self.mask(x, x, True, weight, ld, &self.masked[0], x.count)
            weight, ld = &self.masked[0], x.count
        self.inner.adjoint(values, x, nugget, weight, ld, gradient)

    cdef double shortest_scale(self, const double* values, int input) noexcept nogil:
        return self.inner.shortest_scale(values, input) if input < self.inner.inputs else INFINITY


@cython.final
cdef class Effects(Kernel):
    """z'Σz′. The slots from `first` hold Σ's sds, and then its correlations row by row."""

    cdef int first
    cdef double[:, ::1] covariance, moments

    def __init__(self, int first, int inputs):
        self.first, self.inputs = first, inputs
        self.slots_read = first + inputs * (inputs + 1) // 2
        self.covariance, self.moments = np.empty((2, inputs, inputs))

    cdef int reserve(self, int count) except -1:
        return 0

    cdef int correlation_slot(self, int a, int b) noexcept nogil:
        return self.first + self.inputs + a * (a - 1) // 2 + b

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil:
        cdef int p, q
        for p in range(self.inputs):
            self.covariance[p, p] = values[self.first + p] ** 2
            for q in range(p):
                self.covariance[p, q] = self.covariance[q, p] = (
                    values[self.first + p] * values[self.first + q]
                    * values[self.correlation_slot(p, q)]
                )

    cdef void fill(
        self, const double* values, Points a, Points b, bint lower, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef int i, j, p, q, top
        cdef double slope
        self.prepare(values, a, b)
        for j in range(b.count):
            top = j if lower else 0
            memset(out + top + j * ld, 0, (a.count - top) * sizeof(double))
            for p in range(self.inputs):
                slope = 0
                for q in range(self.inputs):
                    slope += self.covariance[p, q] * b.x[j + q * b.stride]
                for i in range(top, a.count):
                    out[i + j * ld] += slope * a.x[i + p * a.stride]

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        cdef int i, p, q
        self.prepare(values, x, x)
        memset(out, 0, x.count * sizeof(double))
        for p in range(self.inputs):
            for q in range(self.inputs):
                for i in range(x.count):
                    out[i] += self.covariance[p, q] * x.x[i + p * x.stride] * x.x[i + q * x.stride]

    cdef void adjoint(
        self, const double* values, Points x, double nugget, const double* weight, Py_ssize_t ld,
        double* gradient,
    ) noexcept nogil:
        """Through M = Z' G Z, the gradient in Σ."""
        cdef int i, j, p, q, slot
        cdef double total
        cdef const double* sds = values + self.first
        self.moments[:, :] = 0
        for j in range(x.count):
            for p in range(self.inputs):
                total = 0.5 * (1 + nugget) * weight[j + j * ld] * x.x[j + p * x.stride]
                for i in range(j + 1, x.count):
                    total += weight[i + j * ld] * x.x[i + p * x.stride]
                for q in range(self.inputs):
                    self.moments[p, q] += total * x.x[j + q * x.stride]
        for p in range(self.inputs):
            gradient[self.first + p] += 4 * self.moments[p, p] * sds[p]
            for q in range(p):
                total = 2 * (self.moments[p, q] + self.moments[q, p])
                slot = self.correlation_slot(p, q)
                gradient[slot] += total * sds[p] * sds[q]
                gradient[self.first + p] += total * values[slot] * sds[q]
                gradient[self.first + q] += total * values[slot] * sds[p]

    cdef double shortest_scale(self, const double* values, int input) noexcept nogil:
        return INFINITY


@cython.final
cdef class Lookup(Kernel):
    """sd² A[g, g′], where the last input is a level's position g in a known matrix A.

    A position beyond A is a level that is unrelated to the rest, with their average variance.
    """

    cdef const double[:, ::1] known
    cdef int slot
    cdef double average

    def __init__(self, known, int slot, int inputs):
        self.known, self.average = np.ascontiguousarray(known), np.diagonal(known).mean()
        self.slot, self.slots_read, self.inputs = slot, slot + 1, inputs

    cdef int reserve(self, int count) except -1:
        return 0

    cdef double entry(self, Points a, int i, Points b, int j) noexcept nogil:
        cdef Py_ssize_t last = self.inputs - 1, size = self.known.shape[0]
        cdef double g = a.x[i + last * a.stride], h = b.x[j + last * b.stride]
        if 0 <= g < size and 0 <= h < size:
            return self.known[<Py_ssize_t> h, <Py_ssize_t> g]
        return self.average if g == h else 0

    cdef void fill(
        self, const double* values, Points a, Points b, bint lower, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef int i, j
        cdef double variance = values[self.slot] ** 2
        for j in range(b.count):
            for i in range(j if lower else 0, a.count):
                out[i + j * ld] = variance * self.entry(a, i, b, j)

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        cdef int i
        for i in range(x.count):
            out[i] = values[self.slot] ** 2 * self.entry(x, i, x, i)

    cdef void adjoint(
        self, const double* values, Points x, double nugget, const double* weight, Py_ssize_t ld,
        double* gradient,
    ) noexcept nogil:
        cdef int i, j
        cdef double total = 0
        for j in range(x.count):
            total += (1 + nugget) * weight[j + j * ld] * self.entry(x, j, x, j)
            for i in range(j + 1, x.count):
                total += 2 * weight[i + j * ld] * self.entry(x, i, x, j)
        gradient[self.slot] += 2 * values[self.slot] * total

    cdef double shortest_scale(self, const double* values, int input) noexcept nogil:
        return INFINITY


@cython.final
cdef class Integrated(Kernel):
    """x'Sx′ for a curve's values x, with S a kernel on its grid; and times any `outer` kernel of
    one further input."""

    cdef Kernel inner, outer
    cdef const double[::1, :] grid
    cdef int size
    cdef double[::1] on_grid, smoothed, scratch

    def __init__(self, Kernel inner, grid, Kernel outer=None):
        self.inner, self.outer, self.grid = inner, outer, np.asfortranarray(grid)
        self.size, self.inputs = len(grid), len(grid) + (outer is not None)
        self.slots_read = max(inner.slots_read, outer.slots_read if outer else 0)
        self.on_grid = np.empty(self.size**2)
        inner.reserve(self.size)

    cdef int reserve(self, int count) except -1:
        if count > self.capacity:
            self.smoothed, self.capacity = np.empty(<Py_ssize_t> count * self.size), count
            self.scratch = np.empty(count)
        return self.outer.reserve(count) if self.outer else 0

    cdef void smooth(self, const double* values, Points x) noexcept nogil:
        """smoothed = X S"""
        cdef int p = self.size
        self.inner.gram(values, Points(&self.grid[0, 0], p, p), 0, &self.on_grid[0], p)
        mirror(p, &self.on_grid[0], p)
        gemm(
            b"N", b"N", x.count, p, p, 1, x.x, x.stride, &self.on_grid[0], p, 0,
            &self.smoothed[0], x.count,
        )

    cdef Points last(self, Points x) noexcept nogil:
        return Points(x.x + self.size * x.stride, x.count, x.stride)

    cdef void multiply_outer(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(b.count if self.outer is not None else 0):
            self.outer.cross(
                values, self.last(a), Points(self.last(b).x + j, 1, b.stride), &self.scratch[0],
                a.count,
            )
            for i in range(a.count):
                out[i + j * ld] *= self.scratch[i]

    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil:
        self.smooth(values, a)
        gemm(
            b"N", b"T", a.count, b.count, self.size, 1, &self.smoothed[0], a.count, b.x, b.stride,
            0, out, ld,
        )
        self.multiply_outer(values, a, b, out, ld)

    cdef void gram(
        self, const double* values, Points x, double nugget, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double largest = 0
        self.cross(values, x, x, out, ld)
        for i in range(x.count):
            largest = max(largest, out[i + i * ld])
        for i in range(x.count):  # a curve near the mean has the rounding errors of the others
            out[i + i * ld] += nugget * largest

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        cdef Py_ssize_t i, j
        self.smooth(values, x)
        memset(out, 0, x.count * sizeof(double))
        for j in range(self.size):
            for i in range(x.count):
                out[i] += self.smoothed[i + j * x.count] * x.x[i + j * x.stride]
        if self.outer is not None:
            self.outer.diagonal(values, self.last(x), &self.scratch[0])
            for i in range(x.count):
                out[i] *= self.scratch[i]

    cdef void adjoint(
        self, const double* values, Points x, double nugget, const double* weight, Py_ssize_t ld,
        double* gradient,
    ) noexcept nogil:
        cdef Py_ssize_t i, j, n = x.count, p = self.size
        cdef double* own = <double*> malloc(n * n * sizeof(double))
        if own == NULL:
            gradient[0] = NAN
            return
        if self.outer is not None:
            self.smooth(values, x)
            gemm(b"N", b"T", n, n, p, 1, &self.smoothed[0], n, x.x, x.stride, 0, own, n)
            for j in range(n):
                for i in range(j, n):
                    own[i + j * n] *= weight[i + j * ld]
            self.outer.adjoint(values, self.last(x), 0, own, n, gradient)
        for j in range(n):
            for i in range(j, n):
                own[i + j * n] = weight[i + j * ld]
        mirror(n, own, n)
        self.multiply_outer(values, x, x, own, n)
        gemm(b"N", b"N", n, p, n, 1, own, n, x.x, x.stride, 0, &self.smoothed[0], n)
        gemm(b"T", b"N", p, p, n, 1, x.x, x.stride, &self.smoothed[0], n, 0, &self.on_grid[0], p)
        self.inner.adjoint(values, Points(&self.grid[0, 0], p, p), 0, &self.on_grid[0], p, gradient)
        free(own)

    cdef double shortest_scale(self, const double* values, int input) noexcept nogil:
        return self.outer.shortest_scale(values, 0) if input == self.size else INFINITY
