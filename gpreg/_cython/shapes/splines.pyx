"""Curves of a known shape: their columns of Φ, and a solver that is told their coefficients.

The coefficients are not Gaussian, so no solver can integrate them out. But it can integrate out
all the rest, and that leaves a Gaussian likelihood for them.
"""

cimport cython
from libc.math cimport isfinite, sqrt
from libc.string cimport memcpy

import numpy as np

from gpreg._cython.kernels.kernel cimport Points
from gpreg._cython.math.linalg cimport cholesky, dot, gemm, gemv, trmm, trmv, trsm, trsv
from gpreg._cython.objects cimport borrowed

# y = √sd (MEAN + COMMON ξ + g), for a standard normal ξ and a process g of variance 1. A large ξ
# makes the coefficients alike, and a small one makes stretches of them zero.
cdef double MEAN = 0.5, COMMON = 1, NUGGET = 1e-6
cdef double SIZE = 3.5  # the root mean square of y₊² / sd
TYPICAL_SIZE = SIZE


@cython.final
cdef class Spline(Expansion):
    """Until it is pinned, a Gaussian of about the same size stands in for y₊²."""

    def __init__(self, Kernel kernel, int sd_slot, sites, breaks, pieces, int constrained, bint by):
        """The first entries of y are the process at the `sites`. Any others are independent."""
        super().__init__(pieces.shape[2])
        self.kernel, self.sd_slot, self.constrained, self.by = kernel, sd_slot, constrained, by
        self.sites, self.breaks = np.asfortranarray(sites[:, None]), breaks
        self.pieces = np.ascontiguousarray(pieces)
        self.root, self.row = np.zeros(constrained**2), np.empty(self.capacity)
        kernel.reserve(len(sites))

    cdef bint latent_prior(
        self, const double* values, double* mean, double* root, Py_ssize_t ld
    ) noexcept nogil:
        cdef int i, j, n = self.sites.shape[0]
        cdef double sd = values[self.sd_slot], inverse = 1 / sd
        self.kernel.gram(values, Points(&self.sites[0, 0], n, n), NUGGET, root, ld)
        for j in range(n):
            for i in range(j, n):
                root[i + j * ld] = root[i + j * ld] * inverse + COMMON**2 * sd
        for j in range(n, self.constrained):
            root[j + j * ld] = sqrt(sd * (1 + COMMON**2))
        for j in range(self.constrained):
            mean[j] = MEAN * sqrt(sd)
        return cholesky(n, root, ld)

    def draw(self, const double[::1] values, white):
        """The coefficients that this white noise gives under the prior."""
        cdef int n = self.constrained
        cdef double[::1] mean = np.empty(n)
        cdef double[::1, :] root = np.zeros((n, n), order="F")
        if not self.latent_prior(&values[0], &mean[0], &root[0, 0], n):
            raise np.linalg.LinAlgError("the prior covariance is not positive definite")
        return np.append(np.maximum(np.tril(root) @ white[:n] + mean, 0) ** 2, white[n:])

    cdef bint select(self, const double* values, double precision) noexcept nogil:
        cdef int j
        if self.is_pinned:
            return True
        if not self.latent_prior(values, &self.row[0], &self.root[0], self.constrained):
            return False
        for j in range(self.root.shape[0]):
            self.root[j] *= SIZE * sqrt(values[self.sd_slot] / (1 + COMMON**2))
        return True

    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil:
        if not self.is_pinned:
            trmm(b"R", b"N", rows, self.constrained, &self.root[0], self.constrained, matrix, ld)

    cdef void apply(self, char op, double* x) noexcept nogil:
        if self.is_pinned:
            return
        if op == b"I":
            trsv(b"N", self.constrained, &self.root[0], self.constrained, x)
        else:
            trmv(op, self.constrained, &self.root[0], self.constrained, x)

    def add_gradient(self, values, left, right, gradient):
        """Its parameters are never in θ."""

    cdef void tabulate(self, double x, double multiplier) noexcept nogil:
        cdef int j, middle, piece = 0, above = self.breaks.shape[0]
        while piece < above:
            middle = (piece + above) // 2
            if x < self.breaks[middle]:
                above = middle
            else:
                piece = middle + 1
        x -= self.breaks[max(piece - 1, 0)]
        for j in range(self.capacity):
            self.row[j] = multiplier * (self.pieces[piece, 0, j] + x * (
                self.pieces[piece, 1, j]
                + x * (self.pieces[piece, 2, j] + x * self.pieces[piece, 3, j])
            ))

    cdef void evaluate(self, const double* coefficients, Points x, double* out) noexcept nogil:
        cdef int i
        for i in range(x.count):
            self.tabulate(x.x[i], x.x[i + x.stride] if self.by else 1)
            out[i] += dot(self.capacity, &self.row[0], coefficients)

    cdef void fill(self, Points x, const int* rows, double* basis, Py_ssize_t ld) noexcept nogil:
        cdef int i, j
        for i in range(x.count):
            self.tabulate(x.x[i], x.x[i + x.stride] if self.by else 1)
            for j in range(self.capacity):
                basis[rows[i] + j * ld] = self.row[j] if isfinite(self.row[j]) else 0


@cython.final
cdef class PinnedSolver(Solver):
    """The pinned columns keep their places, but the system has rows of the identity there."""

    def pin(self, double[::1] coefficients):
        """The splines' constrained coefficients, in turn. It sees later changes to the array."""
        splines = [each if isinstance(each, Spline) else None for each in self.expansions]
        self.counts = np.array([each.constrained if each else 0 for each in splines], np.intc)
        self.pins = pins = sum(self.counts)
        if len(coefficients) != pins:
            raise ValueError(f"Expected {pins} coefficients, not {len(coefficients)}.")
        for each in filter(None, splines):
            (<Spline> each).is_pinned = True
        self.pinned, self.places = coefficients, np.empty(pins, np.intc)
        self.cross = np.empty((self.rows.capacity + 1) * pins)
        self.pinned_precision, self.free_mean = np.empty(pins**2), np.empty(self.rows.capacity)
        self.pinned_pull, self.work = np.empty((2, pins))

    cdef void whiten_system(self, Py_ssize_t ld) noexcept nogil:
        """Then move the pinned columns' cross-products out of it."""
        cdef Py_ssize_t i, j, k = 0, t, first = 0, pins = self.pins
        cdef double* system = &self.system[0]
        cdef double* column
        Solver.whiten_system(self, ld)
        if not pins:
            return
        for t in range(self.counts.shape[0]):
            for j in range(self.counts[t]):
                self.places[k], k = first + j, k + 1
            first += (<Expansion> borrowed(<void*> self.expansions, t)).count
        for k in range(pins):
            j, column = self.places[k], &self.cross[k * ld]
            for i in range(j):
                column[i] = system[j + i * ld]
            memcpy(column + j, system + j * (ld + 1), (ld - j) * sizeof(double))
            self.pinned_pull[k] = column[ld - 1]
            for i in range(pins):
                self.pinned_precision[i + k * pins] = column[self.places[i]]
                column[self.places[i]] = 0
        for k in range(pins):
            j = self.places[k]
            for i in range(j):
                system[j + i * ld] = 0
            for i in range(j, ld):
                system[i + j * ld] = 0

    cdef bint factor(self, const double* values, double scale, bint draws) noexcept nogil:
        """With R R' for the free columns and X for their cross-products with the pinned ones,
        `cross` becomes R⁻¹X, and the pinned columns are left with its Schur complement."""
        if not Solver.factor(self, values, scale, draws):
            return False
        if not self.pins:
            return True
        cdef int pins = self.pins, ld = self.count + 1, top = self.first_free()
        cdef int free = self.count - top
        cdef double* cross = &self.cross[top]
        if free:
            trsm(b"L", b"N", free, pins, &self.system[top * (ld + 1)], ld, cross, ld)
            gemm(
                b"T", b"N", pins, pins, free, -1, cross, ld, cross, ld, 1,
                &self.pinned_precision[0], pins,
            )
            gemv(b"T", free, pins, -1, cross, ld, &self.white_mean[top], 1, &self.pinned_pull[0])
        memcpy(&self.free_mean[0], &self.white_mean[0], self.count * sizeof(double))
        self.free_quadratic = self.quadratic
        self.repin()
        return isfinite(self.quadratic)

    cdef int first_free(self) noexcept nogil:
        cdef int k = 0
        while k < self.pins and self.places[k] == k:
            k += 1
        return k

    cdef void repin(self) noexcept nogil:
        cdef int n = self.pins, m = self.count
        cdef const double* c = &self.pinned[0]
        memcpy(&self.white_mean[0], &self.free_mean[0], m * sizeof(double))
        gemv(b"N", m, n, -1, &self.cross[0], m + 1, c, 1, &self.white_mean[0])
        memcpy(&self.work[0], &self.pinned_pull[0], n * sizeof(double))
        gemv(b"N", n, n, 1, &self.pinned_precision[0], n, c, -2, &self.work[0])
        self.quadratic = self.free_quadratic + dot(n, c, &self.work[0])

    cdef void apply_roots(self, char op, double* x) noexcept nogil:
        cdef int k
        Solver.apply_roots(self, op, x)
        for k in range(self.pins):
            x[self.places[k]] = 0

    cdef void draw_coefficients(self, const double* noise) noexcept nogil:
        cdef int k
        Solver.draw_coefficients(self, noise)
        for k in range(self.pins):
            self.coefficients[self.places[k]] = self.pinned[k]
