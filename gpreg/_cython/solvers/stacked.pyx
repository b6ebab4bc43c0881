"""Rows with several linear predictors, of which each column of Φ belongs to one.

η and the response are stacked, one predictor after another. Each row has a K × K precision W, laid
out like a likelihood's second derivatives, and only as its diagonal if it has no other entries.
With W = R R', the row is K independent observations of R'η. The sites' predictor is taken first,
so that they appear in the first of those alone.
"""

cimport cython
from libc.math cimport fmax, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.likelihoods.likelihood cimport add_up, pair
from gpreg._cython.math.linalg cimport dot, syrk
from gpreg._cython.solvers.observations cimport Observations

cdef int CHUNK = 256  # rows in one rank update


cdef void factorise(
    double[:, ::1] weights, const int[::1] order, const double[::1] least, double[:, ::1] root
) noexcept nogil:
    """Each row's Cholesky factor, with its predictors in this order.

    A diagonal entry of `weights` is raised where its pivot would be below `least`.
    """
    cdef Py_ssize_t i, a, b, c, count = order.shape[0], n = weights.shape[1]
    cdef double* out
    cdef const double* left
    cdef const double* right
    for b in range(count):
        for a in range(b, count):
            out = &root[pair(count, order[a], order[b]), 0]
            memcpy(out, &weights[pair(count, order[a], order[b]), 0], n * sizeof(double))
            for c in range(b):
                left = &root[pair(count, order[a], order[c]), 0]
                right = &root[pair(count, order[b], order[c]), 0]
                for i in range(n):
                    out[i] -= left[i] * right[i]
            for i in range(n if a > b else 0):
                out[i] /= root[order[b], i]
            for i in range(n if a == b else 0):
                weights[order[b], i] += fmax(least[order[b]] - out[i], 0)
                out[i] = sqrt(fmax(out[i], least[order[b]]))


cdef void add_cross_terms(
    Py_ssize_t count, Py_ssize_t n, double scale, const double* weights, const double* x,
    double* out,
) noexcept nogil:
    """out += scale × (W less its diagonal) x"""
    cdef Py_ssize_t i, j, k
    cdef const double* entry
    for k in range(count):
        for j in range(k):
            entry = weights + n * pair(count, j, k)
            for i in range(n):
                out[i + j * n] += scale * entry[i] * x[i + k * n]
                out[i + k * n] += scale * entry[i] * x[i + j * n]


def _matrices(weights, Py_ssize_t count):
    return np.array(weights).reshape(count * (count + 1) // 2, -1)


def positive_definite(weights, const double[::1] least):
    """The precisions, with each predictor's pivots raised to its `least`."""
    out = _matrices(weights, least.shape[0])
    factorise(out, np.arange(least.shape[0], dtype=np.intc), least, np.empty_like(out))
    return out.ravel()


def multiplied(const double[::1] weights, const double[::1] x):
    """W x"""
    cdef Py_ssize_t count = 2 * weights.shape[0] // x.shape[0] - 1
    cdef double[::1] out = np.multiply(weights[:x.shape[0]], x)
    add_cross_terms(count, x.shape[0] // count, 1, &weights[0], &x[0], &out[0])
    return np.asarray(out)


def solved(weights, x):
    """W⁻¹ x for each row of x."""
    cdef Py_ssize_t i, j, k, row, count = 2 * len(weights) // x.shape[1] - 1
    cdef double[:, ::1] matrices = _matrices(weights, count), root = np.empty_like(matrices)
    cdef double[:, :, ::1] out = np.array(x, order="C").reshape(len(x), count, -1)
    factorise(matrices, np.arange(count, dtype=np.intc), np.zeros(count), root)
    for row in range(out.shape[0]):
        for i in range(out.shape[2]):
            for k in range(count):
                for j in range(k):
                    out[row, k, i] -= root[pair(count, j, k), i] * out[row, j, i]
                out[row, k, i] /= root[k, i]
            for k in range(count - 1, -1, -1):
                for j in range(k + 1, count):
                    out[row, k, i] -= root[pair(count, j, k), i] * out[row, j, i]
                out[row, k, i] /= root[k, i]
    return np.asarray(out).reshape(x.shape)


@cython.final
cdef class StackedObservations(Observations):
    cdef int count, rows
    cdef bint coupled
    cdef const int[::1] owners  # each column's predictor
    cdef const int[::1] order  # of the predictors, the sites' first
    cdef Observations sited, plain  # for the products with one predictor's columns
    cdef double[:, ::1] matrices, root  # `weights` with a row for each entry; R in the same way
    cdef double[::1] totals, zeros, gathered, centred, part
    cdef int[::1] places, chosen  # of some columns: among those in use, and in Φ

    def __init__(self, basis, site, int sites, owners, int count, int site_owner):
        super().__init__(basis, site, sites)
        self.rows, self.count, self.owners = self.size, count, np.asarray(owners, np.intc)
        self.size, self.site_start = count * self.rows, site_owner * self.rows
        self.order = np.roll(np.arange(count, dtype=np.intc), -site_owner)
        self.sited, self.plain = Observations(basis, site, sites), Observations(basis, site[:0], 0)
        self.response, self.work, self.centred = np.ones((3, self.size))
        self.totals, self.zeros = np.zeros((2, count))
        self.gathered, self.part = np.empty(self.capacity + 1), np.empty((self.capacity + 1) ** 2)
        self.places, self.chosen = np.empty((2, self.capacity + 1), np.intc)

    def observe(self, weights, response, summary=None):
        if self.weights.shape[0] != len(weights):
            matrices = np.empty((len(weights) // self.rows, self.rows))
            self.matrices, self.root = matrices, np.empty_like(matrices)
            self.weights, self.coupled = matrices.ravel(), len(weights) > self.size
        super().observe(weights, response, summary)

    cdef void weigh(self) noexcept nogil:
        cdef int k
        self.weights_stored = self.response_stored = False
        for k in range(self.count):
            self.totals[k] = add_up(&self.matrices[k, 0], self.rows)
        if self.sites:
            self.sited.collect(NULL, 0, &self.weights[self.site_start], NULL, &self.site_weights[0])

    cdef double total_for(self, int column) noexcept nogil:
        return self.totals[self.owners[column]]

    cdef void multiply(self, double scale, const double* x, double* out) noexcept nogil:
        Observations.multiply(self, scale, x, out)
        if self.coupled:
            add_cross_terms(self.count, self.rows, scale, &self.weights[0], x, out)

    cdef void site_average(self, const double* weighted, double* out) noexcept nogil:
        cdef int i
        self.sited.collect(NULL, 0, weighted, NULL, out)
        for i in range(self.sites):
            out[i] /= self.site_weights[i]

    cdef const double* entry(self, bint of_root, int j, int k) noexcept nogil:
        """Of W or R, in every row. NULL if it is always zero."""
        if j != k and not self.coupled:
            return NULL
        cdef Py_ssize_t place = pair(self.count, j, k)
        return &self.root[place, 0] if of_root else &self.matrices[place, 0]

    cdef void cross_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil:
        cdef Py_ssize_t i, j, sites = self.sites
        cdef double* work = &self.work[0]
        cdef const double* weights
        if self.coupled:
            factorise(self.matrices, self.order, self.zeros, self.root)
        for j in range(0 if self.coupled else self.count):
            for i in range(self.rows):
                self.root[j, i] = sqrt(self.matrices[j, i])
        for j in range(m if sites else 0):
            weights = self.entry(False, self.order[0], self.owners[columns[j]])
            for i in range(self.rows):
                work[i] = weights[i] * self.basis[i, columns[j]] if weights else 0
            self.site_average(work, means + j * sites)
        memset(gram, 0, (m + 1) * (m + 1) * sizeof(double))
        for j in range(self.count):
            self.add_products(j, columns, m, means, gram)
        self.response_products(columns, m, means, gram)

    cdef void add_products(
        self, int rank, const int* columns, int m, const double* means, double* gram
    ) noexcept nogil:
        """Of the columns that appear in the `rank`th entry of R'η."""
        cdef Py_ssize_t i, j, size = 0, start = 0, count
        cdef int owner, own = self.order[rank]
        cdef const double* factor
        cdef const double* column
        cdef const double* mean
        cdef double* out
        for j in range(m):
            owner = self.owners[columns[j]]
            if owner == own or (
                self.coupled and (owner - self.order[0] + self.count) % self.count > rank
            ):
                self.places[size], size = j, size + 1
        memset(&self.part[0], 0, size * size * sizeof(double))
        while size and start < self.rows:
            count = min(CHUNK, self.rows - start)
            for j in range(size):
                out, column = &self.scratch[j * count], &self.basis[start, columns[self.places[j]]]
                factor = self.entry(True, own, self.owners[columns[self.places[j]]]) + start
                for i in range(count):
                    out[i] = factor[i] * column[i]
                if self.sites and not rank:
                    mean = means + self.places[j] * <Py_ssize_t> self.sites
                    for i in range(count):
                        out[i] -= self.root[own, start + i] * mean[self.site[start + i]]
            syrk(b"T", size, count, 1, &self.scratch[0], count, 1, &self.part[0], size)
            start += count
        for j in range(size):
            out = gram + self.places[j] * <Py_ssize_t> (m + 1)
            for i in range(j, size):
                out[self.places[i]] += self.part[i + j * size]

    cdef void response_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil:
        cdef Py_ssize_t i, ld = m + 1
        cdef double* work = &self.work[0]
        cdef double* centred = &self.centred[0]
        cdef double* mean = means + m * <Py_ssize_t> self.sites
        memcpy(centred, &self.response[0], self.size * sizeof(double))
        if self.sites:
            self.multiply(1, centred, work)
            self.site_average(work + self.site_start, mean)
            for i in range(self.rows):
                centred[self.site_start + i] -= mean[self.site[i]]
        self.multiply(1, centred, work)
        self.collect(columns, m, work, &self.scratch[0], NULL)
        self.scratch[m] = dot(self.size, work, centred)
        for i in range(ld):
            gram[m + i * ld] = self.scratch[i]

    cdef int choose(self, int predictor, const int* columns, int m) noexcept nogil:
        """Set `places` and `chosen` to one predictor's columns, and count them."""
        cdef int j, size = 0
        for j in range(m):
            if self.owners[columns[j]] == predictor:
                self.places[size], self.chosen[size], size = j, columns[j], size + 1
        return size

    cdef void* rows_of(self, int predictor) noexcept nogil:
        return <void*> self.sited if predictor == self.order[0] else <void*> self.plain

    cdef void expand(
        self, const int* columns, int m, const double* a, const double* f, double* out
    ) noexcept nogil:
        cdef int j, k, size
        for k in range(self.count):
            size = self.choose(k, columns, m)
            for j in range(size):
                self.gathered[j] = a[self.places[j]]
            (<Observations> self.rows_of(k)).expand(
                &self.chosen[0], size, &self.gathered[0], f, out + k * self.rows
            )

    cdef void collect(
        self, const int* columns, int m, const double* rows, double* a, double* f
    ) noexcept nogil:
        cdef int j, k, size
        for k in range(self.count):
            size = self.choose(k, columns, m)
            (<Observations> self.rows_of(k)).collect(
                &self.chosen[0], size, rows + k * self.rows, &self.gathered[0], f
            )
            for j in range(size):
                a[self.places[j]] = self.gathered[j]
