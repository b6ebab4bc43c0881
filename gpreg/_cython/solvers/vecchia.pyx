"""Vecchia's approximation to a latent field on nodes, with every site kriged from nearby nodes.

The nodes g are sorted along one axis and cut into strips, and each strip is regressed on the one
before, which makes their precision Q block tridiagonal. The sites are f = H g + r ε, each row of H
within two neighbouring strips. So Q + H' T⁻¹ H, where T = r² + D⁻¹, is factored exactly.
"""

cimport cython
from libc.math cimport isfinite, log, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport (
    cholesky, cholesky_inverse, dot, gemv, syrk, trmm, trmv, trsm, trsv,
)
from gpreg._cython.solvers.covariance cimport Covariance
from gpreg._cython.math.tridiagonal cimport Tridiagonal
from gpreg._cython.math.vector cimport log_product

cdef double NUGGET = 1e-9  # keeps Q within what double precision can factor
cdef int CHUNK = 128  # points in one matrix product


@cython.final
cdef class Kriging:
    """Runs of points, each regressed on its own increasing list of nodes (padded with −1)."""

    cdef const double[::1, :] x
    cdef const int[::1] starts
    cdef const int[:, ::1] neighbours
    cdef int[::1] counts
    cdef int cells, width
    cdef double[:, ::1] weights
    cdef double[::1] residuals, near, local, part

    def __init__(self, x, starts, neighbours):
        self.x, self.starts, self.neighbours = x, starts, neighbours
        self.cells, self.width = neighbours.shape
        self.counts = (neighbours >= 0).sum(axis=1, dtype=np.intc)
        self.weights, self.residuals = np.zeros((len(x), self.width)), np.empty(len(x))
        self.near, self.local = np.empty(self.width * x.shape[1]), np.empty(self.width**2)
        self.part = np.empty(self.width * CHUNK)

    cdef bint fit(
        self, Kernel kernel, const double* values, const double[::1, :] nodes
    ) noexcept nogil:
        cdef int c, i, q, k, first, size, ld = self.width
        cdef double* weights
        cdef Points near, points
        for c in range(self.cells):
            k, first = self.counts[c], self.starts[c]
            size, weights = self.starts[c + 1] - first, &self.weights[first, 0]
            near = Points(&self.near[0], k, ld)
            points = Points(&self.x[first, 0], size, self.x.shape[0])
            kernel.diagonal(values, points, &self.residuals[first])
            for i in range(size):
                self.residuals[first + i] *= 1 + NUGGET
            for q in range(nodes.shape[1]):
                for i in range(k):
                    self.near[i + q * ld] = nodes[self.neighbours[c, i], q]
            kernel.gram(values, near, NUGGET, &self.local[0], k)
            if not cholesky(k, &self.local[0], k):
                return False
            kernel.cross(values, near, points, weights, ld)
            self.solve(b"N", k, size, weights)
            for i in range(size):
                self.residuals[first + i] -= dot(k, weights + i * ld, weights + i * ld)
            self.solve(b"T", k, size, weights)
        return True

    cdef void solve(self, char op, int k, int size, double* weights) noexcept nogil:
        if size == 1:
            trsv(op, k, &self.local[0], k, weights)
        else:
            trsm(b"L", op, k, size, &self.local[0], k, weights, self.width)

    cdef void add_precision(self, const double* variances, Tridiagonal system) noexcept nogil:
        """system += H' diag(variances)⁻¹ H"""
        cdef int c, s, i, j, k, first, size
        cdef double factor
        cdef double* column
        cdef double* local = &self.local[0]
        cdef const int* at
        for c in range(self.cells):
            k, at, first = self.counts[c], &self.neighbours[c, 0], self.starts[c]
            memset(local, 0, k * k * sizeof(double))
            while first < self.starts[c + 1]:
                size = min(CHUNK, self.starts[c + 1] - first)
                for s in range(size):
                    factor = 1 / sqrt(variances[first + s])
                    for i in range(k):
                        self.part[i + s * k] = factor * self.weights[first + s, i]
                syrk(b"N", k, size, 1, &self.part[0], k, 1, local, k)
                first += size
            for j in range(k):
                column = &system.entries[system.place(at[j], at[j])] - at[j]
                for i in range(j, k):
                    column[at[i]] += local[i + j * k]

    cdef void times(self, const double* nodes, double* out) noexcept nogil:
        """out = H nodes"""
        cdef int c, s, i
        for c in range(self.cells):
            for s in range(self.starts[c], self.starts[c + 1]):
                out[s] = 0
                for i in range(self.counts[c]):
                    out[s] += self.weights[s, i] * nodes[self.neighbours[c, i]]

    cdef void add_transposed(self, const double* x, double* nodes) noexcept nogil:
        """nodes += H' x"""
        cdef int c, s, i
        for c in range(self.cells):
            for s in range(self.starts[c], self.starts[c + 1]):
                for i in range(self.counts[c]):
                    nodes[self.neighbours[c, i]] += x[s] * self.weights[s, i]

    cdef void spread(self, Tridiagonal system, double* out) noexcept nogil:
        """The diagonal of H Σ H', from the inverted system."""
        cdef int c, s, i, j, k, first, size
        cdef double* local = &self.local[0]
        cdef double* part = &self.part[0]
        cdef const double* column
        cdef const int* at
        for c in range(self.cells):
            k, at, first = self.counts[c], &self.neighbours[c, 0], self.starts[c]
            for j in range(k):  # a triangle T, for which Σ = T + T'
                column = &system.inverse[system.place(at[j], at[j])] - at[j]
                for i in range(j, k):
                    local[i + j * k] = column[at[i]]
                local[j + j * k] /= 2
            while first < self.starts[c + 1]:
                size = min(CHUNK, self.starts[c + 1] - first)
                for s in range(size):
                    memcpy(part + s * k, &self.weights[first + s, 0], k * sizeof(double))
                trmm(b"L", b"N", k, size, local, k, part, k)
                for s in range(size):
                    out[first + s] = 2 * dot(k, part + s * k, &self.weights[first + s, 0])
                first += size


@cython.final
cdef class Strips:
    """The nodes' prior: strip b is A_b × the strip before + L_b × white noise."""

    cdef const double[::1, :] x
    cdef int side, count
    cdef double[::1, :, :] slopes, roots
    cdef double[::1, :] pair
    cdef double log_determinant  # of the covariance

    def __init__(self, x, int side):
        self.x, self.side, self.count = x, side, len(x) // side
        self.slopes, self.roots = [np.empty((side, side, self.count), order="F") for _ in range(2)]
        self.pair = np.empty((2 * side, 2 * side), order="F")

    cdef bint fit(self, Kernel kernel, const double* values, Tridiagonal system) noexcept nogil:
        """Also set the system to the precision: the sum of M'M for M = L⁻¹ [−A, I]."""
        cdef int b, i, j, before, n = self.side, ld = 2 * self.side
        cdef double* pair = &self.pair[0, 0]
        cdef double* own
        self.log_determinant = 0
        for b in range(self.count):
            before = n if b else 0
            kernel.gram(
                values, Points(&self.x[b * n - before, 0], before + n, self.x.shape[0]), NUGGET,
                pair, ld,
            )
            if not cholesky(before + n, pair, ld):
                return False
            own = &system.entries[system.place(b * n, b * n)]
            for j in range(n):
                self.log_determinant += 2 * log(self.pair[before + j, before + j])
                for i in range(j, n):
                    own[i + j * ld] = self.roots[i, j, b] = self.pair[before + i, before + j]
            cholesky_inverse(n, own, ld)
            if not b:
                continue
            trsm(b"R", b"N", n, n, pair, ld, pair + n, ld)
            for j in range(n):
                for i in range(n):
                    self.slopes[i, j, b] = self.pair[n + i, j]
                    own[n + i + (j - n) * ld] = -self.pair[n + i, j]
            own -= n * ld
            trsm(b"L", b"N", n, n, &self.roots[0, 0, b], n, own + n, ld)
            syrk(b"T", n, n, 1, own + n, ld, 1, own, ld)
            trsm(b"L", b"T", n, n, &self.roots[0, 0, b], n, own + n, ld)
        return True

    cdef void colour(self, char op, double* x) noexcept nogil:
        """Turn white noise into nodes, or apply the transpose of that."""
        cdef int b, k, n = self.side
        for k in range(self.count):
            b = k if op == b"N" else self.count - 1 - k
            if b and op == b"T":
                gemv(op, n, n, 1, &self.slopes[0, 0, b], n, x + b * n, 1, x + (b - 1) * n)
            trmv(op, n, &self.roots[0, 0, b], n, x + b * n)
            if b and op == b"N":
                gemv(op, n, n, 1, &self.slopes[0, 0, b], n, x + (b - 1) * n, 1, x + b * n)


@cython.final
cdef class VecchiaCovariance(Covariance):
    cdef Kernel kernel
    cdef Strips prior
    cdef Kriging sites
    cdef Tridiagonal system
    cdef double[::1] totals, latent, scaled

    def __init__(self, Kernel kernel, nodes, int side, Kriging sites):
        """The nodes fill whole strips of `side`."""
        self.kernel, self.prior, self.sites = kernel, Strips(nodes, side), sites
        super().__init__(sites.x.shape[0], sites.x.shape[0] + len(nodes))
        self.system = Tridiagonal(side, self.prior.count)
        self.totals, self.scaled = np.empty((2, self.count))
        self.latent = np.empty(self.system.size)
        kernel.reserve(max(2 * side, np.diff(sites.starts).max()))

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef int j
        if not self.prior.fit(self.kernel, values, self.system):
            return False
        if not self.sites.fit(self.kernel, values, self.prior.x):
            return False
        for j in range(self.count):
            self.noise_variance[j] = 1 / precision[j]
            self.totals[j] = self.sites.residuals[j] + self.noise_variance[j]
            self.work[j] = self.totals[j] * precision[j]
        self.sites.add_precision(&self.totals[0], self.system)
        self.log_determinant = (
            self.system.factor() + self.prior.log_determinant
            + log_product(&self.work[0], self.count)
        )
        return isfinite(self.log_determinant)

    cdef void find_nodes(self, const double* x) noexcept nogil:
        """latent = the nodes' conditional mean, given observations x of the sites."""
        cdef int j
        for j in range(self.count):
            self.scaled[j] = x[j] / self.totals[j]
        self.latent[:] = 0
        self.sites.add_transposed(&self.scaled[0], &self.latent[0])
        self.system.solve(b"N", &self.latent[0])
        self.system.solve(b"T", &self.latent[0])

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        cdef int j, _
        for _ in range(columns):
            self.find_nodes(matrix)
            self.sites.times(&self.latent[0], &self.scaled[0])
            for j in range(self.count):
                matrix[j] = (matrix[j] - self.scaled[j]) / self.totals[j]
            matrix += self.count

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.count
        for j in range(columns):
            memcpy(&self.work[0], matrix + j * n, n * sizeof(double))
            self.solve(&self.work[0], 1)
            for i in range(j, columns):
                out[i + j * columns] *= scale
                out[i + j * columns] += dot(n, matrix + i * n, &self.work[0])

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        cdef int j, m = self.system.size
        if op == b"N":
            memcpy(&self.latent[0], x, m * sizeof(double))
            self.prior.colour(op, &self.latent[0])
            self.sites.times(&self.latent[0], out)
            for j in range(self.count):
                out[j] += sqrt(self.sites.residuals[j]) * x[m + j]
            return
        memset(out, 0, m * sizeof(double))
        self.sites.add_transposed(x, out)
        self.prior.colour(op, out)
        for j in range(self.count):
            out[m + j] = sqrt(self.sites.residuals[j]) * x[j]

    def invert(self):
        cdef double[::1] spread = np.empty(self.count)
        with nogil:
            self.system.invert()
            self.sites.spread(self.system, &spread[0])
        return (1 - np.divide(spread, self.totals)) / self.totals

    def krige(self, const double[::1] values, Kriging new):
        """After `condition`: regress new points on the nodes, and return their residuals' sds."""
        self.kernel.reserve(max(new.width, np.diff(new.starts).max(initial=0)))
        if not new.fit(self.kernel, &values[0], self.prior.x):
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        return np.sqrt(np.maximum(new.residuals, 0))

    def means(self, Kriging new, const double[:, ::1] observed):
        cdef double[:, ::1] out = np.empty((observed.shape[0], new.x.shape[0]))
        cdef int j
        for j in range(observed.shape[0]):
            self.find_nodes(&observed[j, 0])
            new.times(&self.latent[0], &out[j, 0])
        return np.asarray(out)

    def spread(self, Kriging new):
        """The variance that the nodes give each new point."""
        cdef double[::1] out = np.empty(new.x.shape[0])
        self.system.invert()
        new.spread(self.system, &out[0])
        return np.asarray(out)

    def deviation(self, Kriging new, rng):
        """A draw of that part."""
        cdef double[::1] out = np.empty(new.x.shape[0])
        cdef double[::1] white = rng.standard_normal(self.system.size)
        self.system.solve(b"T", &white[0])
        new.times(&white[0], &out[0])
        return np.asarray(out)
