"""A Cholesky factor of the active columns' posterior precision, updated as columns come and go.

With precisions W, active columns A and prior precision Λ, it keeps

    root          L, where L L' = A'WA + Λ
    explained     V = X'WA L⁻ᵀ, a row for every column of X
    white         u = L⁻¹ A'Wy
    spare         d = diag(X'WX − V V')
    unexplained   e = X'Wy − V u

so a column's log Bayes factor, ½ e²/(d + λ) − ½ log(1 + d/λ), takes constant time.
"""

cimport cython
from libc.math cimport INFINITY, hypot, log, sqrt
from libc.string cimport memcmp, memcpy
from scipy.linalg.cython_blas cimport drot

import numpy as np

from gpreg._cython.math.linalg cimport cholesky, dot, gemm, gemv, trsm, trsv
from gpreg._cython.math.vector cimport vlog

cdef int CACHE_CELLS = 4_000_000  # of X'WX
cdef int BATCH = 32  # active columns in one matrix product


cdef inline void rotate(int n, double* x, double* y, double cosine, double sine) noexcept nogil:
    cdef int one = 1
    drot(&n, x, &one, y, &one, &cosine, &sine)


cdef inline double positive(double x) noexcept nogil:
    return x if x > 0 else 0


@cython.final
cdef class ActiveSet:
    def __init__(self, x, gram, starts, fixed_prior, weights, bint reweighted, int most, active):
        """At most `most` columns are active beside the fixed ones; at first, those in `active`."""
        self.x, self.starts, self.fixed_prior, self.reweighted = x, starts, fixed_prior, reweighted
        self.rows, self.width = x.shape
        self.fixed, self.units = starts[0], len(starts) - 1
        self.capacity = min(self.width, self.fixed + most)
        self.size = self.fixed + len(active)
        columns, place = np.zeros(self.capacity, np.intc), np.full(self.width, -1, np.intc)
        columns[:self.size] = np.append(np.arange(self.fixed), self.fixed + active)
        place[columns[:self.size]] = np.arange(self.size)
        self.columns, self.place, self.weights = columns, place, np.array(weights)
        self.norms, self.products, self.spare, self.unexplained = np.empty((4, self.width))
        self.root = np.empty((self.capacity, self.capacity), order="F")
        self.explained = np.empty((self.width, self.capacity), order="F")
        self.white, self.weighted = np.empty(self.capacity), np.empty(self.rows * BATCH)
        self.gram = gram
        slots = 1 if reweighted or gram is not None else max(1, CACHE_CELLS // self.width)
        self.cache, self.cached = np.empty((self.width, slots), order="F"), np.empty(slots, np.intc)
        widest = np.diff(starts).max()
        self.block, self.small = np.empty(self.capacity * widest), np.empty(widest * (widest + 1))
        self.weigh()

    cdef void weigh(self) noexcept nogil:
        cdef int i, j
        cdef const double* column
        cdef const double* weights = &self.weights[0]
        cdef double* weighted = &self.weighted[0]
        self.cached[:] = -1
        for j in range(self.width):
            column = &self.x[0, j]
            for i in range(self.rows):
                weighted[i] = weights[i] * column[i]
            self.norms[j] = dot(self.rows, weighted, column)

    cdef void replace_fixed(self, const double* columns) noexcept nogil:
        cdef size_t size = <size_t> self.rows * self.fixed * sizeof(double)
        if memcmp(&self.x[0, 0], columns, size):
            memcpy(&self.x[0, 0], columns, size)
            self.weigh()

    cdef void observe(self, const double* response) noexcept nogil:
        cdef int i, n = self.rows
        for i in range(n):
            self.weighted[i] = self.weights[i] * response[i]
        gemv(b"T", n, self.width, 1, &self.x[0, 0], n, &self.weighted[0], 0, &self.products[0])

    cdef void cross_products(self, int column, double* out) noexcept nogil:
        """out = scale X'W x, for one column x."""
        cdef int i, n = self.rows, slot = column % self.cached.shape[0]
        cdef double* stored = &self.cache[0, slot]
        cdef double scale = self.scale
        if self.gram is not None:
            stored = <double*> &self.gram[column, 0]
        elif self.cached[slot] != column:
            for i in range(n):
                self.weighted[i] = self.weights[i] * self.x[i, column]
            gemv(b"T", n, self.width, 1, &self.x[0, 0], n, &self.weighted[0], 0, stored)
            self.cached[slot] = column
        for i in range(self.width):
            out[i] = scale * stored[i]

    cdef bint factor(self, double scale, double ridge) noexcept nogil:
        cdef int i, j, count, first = 0, n = self.rows, m = self.size, k = self.width
        self.scale, self.ridge = scale, ridge
        while self.reweighted and first < m:
            count = min(BATCH, m - first)
            for j in range(count):
                for i in range(n):
                    self.weighted[i + j * n] = self.weights[i] * self.x[i, self.columns[first + j]]
            gemm(
                b"T", b"N", k, count, n, scale, &self.x[0, 0], n, &self.weighted[0], n, 0,
                &self.explained[0, first], k,
            )
            first += count
        for j in range(m):
            if not self.reweighted:
                self.cross_products(self.columns[j], &self.explained[0, j])
            for i in range(j, m):
                self.root[i, j] = self.explained[self.columns[i], j]
            self.white[j] = scale * self.products[self.columns[j]]
            if j < self.fixed:
                self.white[j] += self.fixed_prior[j, self.fixed]
                for i in range(j, self.fixed):
                    self.root[i, j] += self.fixed_prior[i, j]
            else:
                self.root[j, j] += ridge
        if not cholesky(m, &self.root[0, 0], self.capacity):
            return False
        trsv(b"N", m, &self.root[0, 0], self.capacity, &self.white[0])
        trsm(b"R", b"T", k, m, &self.root[0, 0], self.capacity, &self.explained[0, 0], k)
        for j in range(k):
            self.spare[j], self.unexplained[j] = scale * self.norms[j], scale * self.products[j]
        for j in range(m):
            self.absorb(j, 1)
        return True

    cdef void absorb(self, int position, double sign) noexcept nogil:
        """Take one column of V out of d and e or, with sign −1, put it back."""
        cdef int j
        cdef const double* v = &self.explained[0, position]
        cdef double* spare = &self.spare[0]
        cdef double* unexplained = &self.unexplained[0]
        cdef double white = sign * self.white[position]
        for j in range(self.width):
            spare[j] -= sign * v[j] * v[j]
            unexplained[j] -= white * v[j]

    cdef bint holds(self, int unit) noexcept nogil:
        return self.place[self.starts[unit]] >= 0

    cdef double gain(self, int unit) noexcept nogil:
        cdef int i, a, b, m = self.size, first = self.starts[unit]
        cdef int g = self.starts[unit + 1] - first
        cdef double* matrix = &self.small[0]
        cdef double* vector = matrix + g * g
        cdef double* t = &self.block[0]
        cdef double total, sign = 1 if self.holds(unit) else -1
        if sign > 0:  # the posterior covariance and mean of its coefficients
            for a in range(g):
                for i in range(m):
                    t[i + a * m] = i == self.place[first + a]
                trsv(b"N", m, &self.root[0, 0], self.capacity, t + a * m)
                vector[a] = dot(m, t + a * m, &self.white[0])
                for b in range(a + 1):
                    matrix[a + b * g] = dot(m, t + a * m, t + b * m)
        elif m + g > self.capacity:
            return -INFINITY
        else:  # the precision that they would have, and that times their mean
            for a in range(g):
                vector[a] = self.unexplained[first + a]
                matrix[a + a * g] = positive(self.spare[first + a]) + self.ridge
                for b in range(a):
                    total = 0
                    for i in range(self.rows):
                        total += self.weights[i] * self.x[i, first + a] * self.x[i, first + b]
                    total *= self.scale
                    for i in range(m):
                        total -= self.explained[first + a, i] * self.explained[first + b, i]
                    matrix[a + b * g] = total
        if not cholesky(g, matrix, g):
            return sign * INFINITY
        trsv(b"N", g, matrix, g, vector)
        total = 0.5 * (g * log(self.ridge) + dot(g, vector, vector))
        for a in range(g):
            total += sign * log(matrix[a + a * g])
        return total

    cdef void gains(self, int first, int last, double* out) noexcept nogil:
        cdef int j, column
        cdef double e, variance = 1 / self.ridge
        for j in range(first, last):
            out[j] = 1 + variance * positive(self.spare[self.starts[j]])
        vlog(out + first, out + first, last - first)
        for j in range(first, last):
            column = self.starts[j]
            if (
                self.place[column] >= 0 or self.starts[j + 1] > column + 1
                or self.size == self.capacity
            ):
                out[j] = self.gain(j)
            else:
                e = self.unexplained[column]
                out[j] = 0.5 * (e * e / (positive(self.spare[column]) + self.ridge) - out[j])

    cdef void add(self, int unit) noexcept nogil:
        cdef int i, m, column, k = self.width
        cdef double pivot
        cdef double* v
        for column in range(self.starts[unit], self.starts[unit + 1]):
            m, pivot = self.size, sqrt(positive(self.spare[column]) + self.ridge)
            for i in range(m):
                self.block[i] = self.explained[column, i]
                self.root[m, i] = self.block[i]
            self.root[m, m], self.white[m] = pivot, self.unexplained[column] / pivot
            v = &self.explained[0, m]
            self.cross_products(column, v)
            if m:
                gemv(b"N", k, m, -1, &self.explained[0, 0], k, &self.block[0], 1, v)
            pivot = 1 / pivot
            for i in range(k):
                v[i] *= pivot
            self.absorb(m, 1)
            self.columns[m], self.place[column], self.size = column, m, m + 1

    cdef void remove(self, int unit) noexcept nogil:
        """Delete each column's row of L, and restore the triangle by Givens rotations."""
        cdef int i, j, m, column, position
        cdef double length, cosine, sine
        for column in range(self.starts[unit], self.starts[unit + 1]):
            m, position = self.size - 1, self.place[column]
            for j in range(m + 1):
                for i in range(max(position, j - 1), m):
                    self.root[i, j] = self.root[i + 1, j]
            for i in range(position, m):
                length = hypot(self.root[i, i], self.root[i, i + 1])
                cosine, sine = self.root[i, i] / length, self.root[i, i + 1] / length
                rotate(m - i, &self.root[i, i], &self.root[i, i + 1], cosine, sine)
                rotate(self.width, &self.explained[0, i], &self.explained[0, i + 1], cosine, sine)
                rotate(1, &self.white[i], &self.white[i + 1], cosine, sine)
                self.columns[i] = self.columns[i + 1]
                self.place[self.columns[i]] = i
            self.absorb(m, -1)
            self.place[column], self.size = -1, m

    cdef void colour(self, double* noise) noexcept nogil:
        cdef int j
        for j in range(self.size):
            noise[j] += self.white[j]
        trsv(b"T", self.size, &self.root[0, 0], self.capacity, noise)
