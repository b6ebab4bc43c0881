"""The passes over the rows: everything in a solver whose cost grows with their number."""

from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.math.linalg cimport dot, gemv, syrk
from gpreg._cython.math.vector cimport vsqrt

cdef int CHUNK = 256  # rows in one rank update


cdef inline int run_length(const int* columns, int count) noexcept nogil:
    """How many columns from the first are neighbours in Φ, and so take one BLAS call."""
    cdef int length = 1
    while length < count and columns[length] == columns[0] + length:
        length += 1
    return length


cdef class Observations:
    def __init__(self, basis, site, int sites):
        self.basis, self.site, self.sites = basis, site, sites
        self.size, self.capacity = basis.shape
        self.weights, self.response, self.work = np.ones((3, self.size))
        self.site_weights = np.empty(sites)
        self.scratch = np.empty(CHUNK * (self.capacity + 1))

    def observe(self, weights, response, summary=None):
        """Set the data. `summary` is what `summary()` gives for them, to spare the rows."""
        np.copyto(np.asarray(self.weights), weights)
        np.copyto(np.asarray(self.response), response)
        self.weigh()
        if summary is not None:
            self.stored_means, self.stored_gram = summary
            self.weights_stored = self.response_stored = True

    def observe_summary(self, summary, site_weights, double total_weight):
        """For an instance with no rows: all that it needs of those it lacks."""
        self.observe(0, 0, summary)
        np.copyto(np.asarray(self.site_weights), site_weights)
        self.total_weight = total_weight

    def summary(self):
        cdef int m = self.capacity
        cdef int[::1] columns = np.arange(m + 1, dtype=np.intc)
        means = np.empty((self.sites, m + 1), order="F")
        gram = np.zeros((m + 1, m + 1), order="F")
        cdef double[::1, :] means_view = means, gram_view = gram
        with nogil:
            self.summarise(&columns[0], m, &means_view[0, 0], &gram_view[0, 0])
        return means, gram

    cdef void weigh(self) noexcept nogil:
        cdef int i
        self.weights_stored = self.response_stored = False
        self.total_weight = 0
        for i in range(self.size):
            self.total_weight += self.weights[i]
        if self.sites:
            self.site_weights[:] = 0
            for i in range(self.size):
                self.site_weights[self.site[i]] += self.weights[i]

    cdef double total_for(self, int column) noexcept nogil:
        return self.total_weight

    cdef void multiply(self, double scale, const double* x, double* out) noexcept nogil:
        cdef int i
        cdef const double* weights = &self.weights[0]
        for i in range(self.size):
            out[i] = scale * weights[i] * x[i]

    cdef const double* column(self, int index) noexcept nogil:
        return &self.basis[0, index] if index < self.capacity else &self.response[0]

    cdef void average(self, const double* column, double* out) noexcept nogil:
        cdef int i
        if not self.sites:
            return
        memset(out, 0, self.sites * sizeof(double))
        for i in range(self.size):
            out[self.site[i]] += self.weights[i] * column[i]
        for i in range(self.sites):
            out[i] /= self.site_weights[i]

    cdef void centre(
        self, const double* column, const double* means, const double* factor, int start,
        int count, double* out,
    ) noexcept nogil:
        """factor × (column − its site's mean), for `count` rows from `start`."""
        cdef int i
        if self.sites:
            for i in range(count):
                out[i] = factor[start + i] * (column[start + i] - means[self.site[start + i]])
        else:
            for i in range(count):
                out[i] = factor[start + i] * column[start + i]

    cdef void summarise(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil:
        """`columns` ends with the response's index, `capacity`."""
        cdef Py_ssize_t i, j, ld = m + 1, sites = self.sites
        cdef const double* stored
        if not self.weights_stored:
            self.cross_products(columns, m, means, gram)
            return
        for j in range(ld):
            stored = &self.stored_gram[0, columns[j]]
            for i in range(j, ld):
                gram[i + j * ld] = stored[columns[i]]
            if means:
                memcpy(means + j * sites, &self.stored_means[0, columns[j]], sites * sizeof(double))
        if not self.response_stored:
            self.response_products(columns, m, means, gram)

    cdef void cross_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil:
        cdef Py_ssize_t j, start = 0, count, ld = m + 1, sites = self.sites
        cdef double* work = &self.work[0]
        for j in range(ld):
            self.average(self.column(columns[j]), means + j * sites)
        memset(gram, 0, ld * ld * sizeof(double))
        vsqrt(&self.weights[0], work, self.size)
        while start < self.size and sites < self.size:  # untied rows leave nothing over
            count = min(CHUNK, self.size - start)
            for j in range(ld):
                self.centre(
                    self.column(columns[j]), means + j * sites, work, start, count,
                    &self.scratch[j * count],
                )
            syrk(b"T", ld, count, 1, &self.scratch[0], count, 1, gram, ld)
            start += count

    cdef void response_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil:
        cdef Py_ssize_t j, ld = m + 1, sites = self.sites
        cdef double* work = &self.work[0]
        self.average(&self.response[0], means + m * sites)
        self.centre(&self.response[0], means + m * sites, &self.weights[0], 0, self.size, work)
        self.collect(columns, m, work, &self.scratch[0], NULL)
        self.scratch[m] = dot(self.size, work, &self.response[0])
        for j in range(ld):
            gram[m + j * ld] = self.scratch[j]

    cdef void expand(
        self, const int* columns, int m, const double* a, const double* f, double* out
    ) noexcept nogil:
        cdef int i, length, j = 0, n = self.size
        if self.sites:
            for i in range(n):
                out[i] = f[self.site[i]]
        else:
            memset(out, 0, n * sizeof(double))
        while j < m and n:
            length = run_length(columns + j, m - j)
            gemv(b"N", n, length, 1, &self.basis[0, columns[j]], n, a + j, 1, out)
            j += length

    cdef void collect(
        self, const int* columns, int m, const double* rows, double* a, double* f
    ) noexcept nogil:
        cdef int i, length, j = 0, n = self.size
        while j < m:
            length = run_length(columns + j, m - j)
            gemv(b"T", n, length, 1, &self.basis[0, columns[j]], n, rows, 0, a + j)
            j += length
        if self.sites and f != NULL:
            memset(f, 0, self.sites * sizeof(double))
            for i in range(n):
                f[self.site[i]] += rows[i]
