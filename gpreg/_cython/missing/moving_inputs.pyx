"""Move the sites of incomplete rows, at O(n²) a candidate rather than O(n³)."""

cimport cython
from libc.math cimport INFINITY, hypot, log1p, sqrt
from libc.string cimport memcpy, memmove
from numpy.random.c_distributions cimport random_standard_normal

import numpy as np

from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.kernels.kernel cimport Points
from gpreg._cython.math.linalg cimport cholesky, dot, syrk, trsm


@cython.final
cdef class MovingInputs:
    """In each block, the sites in `order` have K = root root' and the field root × white."""

    def __init__(self, parts, int width, int rows):
        """`parts` are the Dense objects it will serve, for at most `width` sets of `rows`."""
        cdef Dense dense
        for dense in parts:
            dense.reserve(width * rows)
        n, inputs = dense.count, dense.x.shape[1]
        self.block_of = np.repeat(np.arange(dense.blocks, dtype=np.intc), np.diff(dense.starts))
        self.order = np.empty(n, np.intc)
        self.roots, self.x = np.empty(dense.roots.shape[0]), np.empty((n, inputs), order="F")
        self.candidates = np.empty((width * rows, inputs), order="F")
        self.whitened = np.empty((dense.largest, width * rows), order="F")
        self.white, self.column = np.empty((2, n))
        self.blocks = np.empty(width * rows * rows)
        self.innovations, self.fields = np.empty((2, width * rows))

    cdef void begin(self, void* dense, const double* values, const double* field) noexcept nogil:
        cdef int j, n = (<Dense> dense).count
        self.dense, self.values, self.removed = dense, values, 0
        for j in range(n):
            self.order[j], self.white[j] = j, field[j]
        self.roots[:] = (<Dense> dense).prior_roots
        memcpy(&self.x[0, 0], &(<Dense> dense).x[0, 0], n * self.x.shape[1] * sizeof(double))
        (<Dense> dense).uncolour(&self.white[0])

    cdef void remove(self, int site) noexcept nogil:
        """Rotate its column into the later ones, and close the gap."""
        cdef int block = self.block_of[site]
        self.start, self.size = (<Dense> self.dense).starts[block], (<Dense> self.dense).size(block)
        self.root = &self.roots[(<Dense> self.dense).offsets[block]]
        cdef Py_ssize_t i, j, ld = self.size, n = self.size - self.removed, p = n - 1
        cdef double length, c, s, entry, spare
        cdef double* column = &self.column[0]
        cdef double* root = self.root
        cdef double* white = &self.white[self.start]
        cdef int* order = &self.order[self.start]
        while order[p] != site:
            p -= 1
        cdef size_t after = (n - 1 - p) * sizeof(double)
        memcpy(column + p, root + p + p * ld, (n - p) * sizeof(double))
        spare = white[p]
        for j in range(p + 1, n):
            length = hypot(root[j + j * ld], column[j])
            c, s = root[j + j * ld] / length, column[j] / length
            for i in range(j, n):
                entry = root[i + j * ld]
                root[i - 1 + (j - 1) * ld] = c * entry + s * column[i]
                column[i] = c * column[i] - s * entry
            white[j - 1] = c * white[j] + s * spare
            spare = c * spare - s * white[j]
            order[j - 1] = order[j]
        for j in range(p):
            memmove(root + p + j * ld, root + p + 1 + j * ld, after)
        for j in range(self.x.shape[1]):
            memmove(&self.x[self.start + p, j], &self.x[self.start + p, j] + 1, after)
        self.removed += 1

    cdef void weigh(
        self, bitgen_t* rng, int width, int rows, const double* present, const double* targets,
        const double* precisions, double* log_weights,
    ) noexcept nogil:
        cdef int i, j, k, point, n = self.size - rows, ld = self.whitened.shape[0]
        cdef Py_ssize_t stride = self.candidates.shape[0]
        cdef double mean, sd, gain, miss, innovation
        cdef double* block
        if n:
            (<Dense> self.dense).cross(
                self.values, Points(&self.x[self.start, 0], n, self.x.shape[0]),
                Points(&self.candidates[0, 0], width * rows, stride), &self.whitened[0, 0], ld,
            )
            trsm(b"L", b"N", n, width * rows, self.root, self.size, &self.whitened[0, 0], ld)
        for k in range(width):
            # The set's covariance given the other sites.
            block = &self.blocks[k * rows * rows]
            (<Dense> self.dense).gram(
                self.values, Points(&self.candidates[k * rows, 0], rows, stride), block, rows
            )
            syrk(b"T", rows, n, -1, &self.whitened[0, k * rows], ld, 1, block, rows)
            if not cholesky(rows, block, rows):
                log_weights[k] = -INFINITY
                continue
            for j in range(rows):
                point = k * rows + j
                mean = dot(n, &self.whitened[0, point], &self.white[self.start])
                for i in range(j):
                    mean += block[j + i * rows] * self.innovations[k * rows + i]
                sd, miss = block[j * (rows + 1)], targets[point] - mean
                gain = precisions[j] * sd * sd
                if k:
                    innovation = precisions[j] * sd * miss / (1 + gain)
                    innovation += random_standard_normal(rng) / sqrt(1 + gain)
                else:
                    innovation = (present[j] - mean) / sd
                self.innovations[point], self.fields[point] = innovation, mean + sd * innovation
                # prior/proposal = N(target; mean, sd² + 1/p) / N(target; field, 1/p)
                log_weights[k] += 0.5 * precisions[j] * (
                    (miss - sd * innovation) ** 2 - miss * miss / (1 + gain)
                ) - 0.5 * log1p(gain)

    cdef void insert(self, int choice, int rows, const int* sites) noexcept nogil:
        cdef Py_ssize_t i, j, point, ld = self.size, n = self.size - rows, end = self.start + n
        for j in range(rows):
            point = choice * rows + j
            for i in range(n):
                self.root[n + j + i * ld] = self.whitened[i, point]
            for i in range(j + 1):
                self.root[n + j + (n + i) * ld] = self.blocks[choice * rows * rows + j + i * rows]
            for i in range(self.x.shape[1]):
                self.x[end + j, i] = self.candidates[point, i]
            self.white[end + j], self.order[end + j] = self.innovations[point], sites[j]
        self.removed = 0
