"""Exact covariance matrices over the sites, in independent blocks, by Cholesky factors."""

cimport cython
from libc.math cimport isfinite, log, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

import numpy as np

from gpreg._cython.kernels.kernel cimport Kernel
from gpreg._cython.math.linalg cimport (
    axpy, cholesky, cholesky_inverse, dot, gemm, syrk, trmm, trmv, trsm, trsv,
)
from gpreg._cython.objects cimport borrowed, length

cdef int WORTH_COMPARING = 48  # the size of a block whose twins' columns are checked for repeats
cdef int BLOCKED_INVERSE = 128  # below it, LAPACK inverts more slowly than two BLAS calls do


@cython.final
cdef class Dense(Covariance):
    def __init__(self, kernels, x, starts, twins, double nugget):
        """Block b has sites starts[b]:starts[b + 1]. K's diagonal is multiplied by 1 + nugget."""
        super().__init__(len(x), len(x))
        self.kernels, self.x, self.nugget = tuple(kernels), x, nugget
        self.wanted = np.ones(len(self.kernels), np.intc)
        self.starts, self.twins, self.owners = starts, twins, np.array(twins)
        sizes = np.diff(starts).astype(np.intp)
        self.blocks, self.largest = sizes.size, sizes.max()
        self.offsets = offsets = np.append(0, np.cumsum(sizes**2))
        self.roots, self.prior_roots, self.inverses = [np.empty(offsets.max()) for _ in range(3)]
        self.scratch, self.log_determinants = np.empty(0), np.empty(self.blocks)
        self.reserve(1)

    cdef int reserve(self, int count) except -1:
        cdef Kernel kernel
        cdef Py_ssize_t side = max(count, self.largest)
        for kernel in self.kernels:
            kernel.reserve(side)
        if side * side > self.scratch.shape[0]:
            self.scratch = np.empty(side * side)
        return 0

    cdef int size(self, int block) noexcept nogil:
        return self.starts[block + 1] - self.starts[block]

    cdef Points points(self, int block) noexcept nogil:
        return Points(&self.x[self.starts[block], 0], self.size(block), self.count)

    cdef double* root(self, int block) noexcept nogil:
        """L, where K + D⁻¹ = L L'."""
        return &self.roots[self.offsets[self.owners[block]]]

    cdef double* prior_root(self, int block) noexcept nogil:
        return &self.prior_roots[self.offsets[self.owners[block]]]

    cdef void gram(self, const double* values, Points x, double* out, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t t, j, n = x.count
        cdef void* kernel
        for t in range(length(<void*> self.kernels)):
            kernel = borrowed(<void*> self.kernels, t)
            if t == 0:
                (<Kernel> kernel).gram(values, x, self.nugget, out, ld)
            else:
                (<Kernel> kernel).gram(values, x, self.nugget, &self.scratch[0], n)
                for j in range(n):
                    axpy(n - j, 1, &self.scratch[j * (n + 1)], out + j * (ld + 1))
            x.x += (<Kernel> kernel).inputs * x.stride
        for j in range(n):
            out[j * (ld + 1)] += 1e-200  # a site may have no variance at all

    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t t, j
        cdef void* kernel
        cdef bint first = True
        for t in range(length(<void*> self.kernels)):
            kernel = borrowed(<void*> self.kernels, t)
            if self.wanted[t] and first:
                (<Kernel> kernel).cross(values, a, b, out, ld)
                first = False
            elif self.wanted[t]:
                (<Kernel> kernel).cross(values, a, b, &self.scratch[0], a.count)
                for j in range(b.count):
                    axpy(a.count, 1, &self.scratch[j * a.count], out + j * ld)
            a.x += (<Kernel> kernel).inputs * a.stride
            b.x += (<Kernel> kernel).inputs * b.stride

    cdef void find_owners(self) noexcept nogil:
        """Subjects on one grid share a factor, provided that their noise is the same too."""
        cdef int b, twin
        for b in range(self.blocks):
            twin = self.twins[b]
            self.owners[b] = b
            if twin != b and not memcmp(
                &self.noise_variance[self.starts[b]], &self.noise_variance[self.starts[twin]],
                self.size(b) * sizeof(double),
            ):
                self.owners[b] = self.owners[twin]

    cdef bint factor_block(self, const double* values, int block, bint draws) noexcept nogil:
        cdef Py_ssize_t j, n = self.size(block)
        cdef double* root = self.root(block)
        self.gram(values, self.points(block), root, n)
        if draws:
            for j in range(n):
                memcpy(
                    self.prior_root(block) + j * (n + 1), root + j * (n + 1),
                    (n - j) * sizeof(double),
                )
            if not cholesky(n, self.prior_root(block), n):
                return False
        for j in range(n):
            root[j * (n + 1)] += self.noise_variance[self.starts[block] + j]
        return cholesky(n, root, n)

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef Py_ssize_t b, j, n
        cdef double product
        for j in range(self.count):
            self.noise_variance[j] = 1 / precision[j]
        self.find_owners()
        self.log_determinant = 0
        for b in range(self.blocks):
            if self.owners[b] == b:
                if not self.factor_block(values, b, draws):
                    return False
                n, product, self.log_determinants[b] = self.size(b), 1, 0
                for j in range(n):  # each factor is at least 1, and few need their own log
                    product *= precision[self.starts[b] + j] * self.root(b)[j * (n + 1)] ** 2
                    if product > 1e100 or j == n - 1:
                        self.log_determinants[b] += log(product)
                        product = 1
            self.log_determinant += self.log_determinants[self.owners[b]]
        return isfinite(self.log_determinant)

    cdef void whiten_block(
        self, char op, int block, double* matrix, int columns, Py_ssize_t ld
    ) noexcept nogil:
        cdef int j, n = self.size(block)
        if columns > 3 and n > 4:
            trsm(b"L", op, n, columns, self.root(block), n, matrix, ld)
            return
        for j in range(columns):  # trsm would spend longer packing L than solving
            trsv(op, n, self.root(block), n, matrix + j * ld)

    cdef void whiten(self, char op, double* matrix, int columns) noexcept nogil:
        """M = op(L)⁻¹ M. A column that is the same in a block and its twin is solved once."""
        cdef Py_ssize_t b, j, first, ld = self.count
        cdef size_t byte_count
        cdef char* repeats = NULL
        if columns > 3 and self.largest >= WORTH_COMPARING and self.blocks > 1:
            repeats = <char*> malloc(self.blocks * columns)
        if repeats == NULL:
            for b in range(self.blocks):
                self.whiten_block(op, b, matrix + self.starts[b], columns, ld)
            return
        for b in range(self.blocks - 1, -1, -1):
            byte_count, first = self.size(b) * sizeof(double), 0
            for j in range(columns):
                repeats[b * columns + j] = self.owners[b] != b and not memcmp(
                    matrix + self.starts[b] + j * ld, matrix + self.starts[self.twins[b]] + j * ld,
                    byte_count,
                )
            for j in range(columns + 1):
                if j == columns or repeats[b * columns + j]:
                    self.whiten_block(op, b, matrix + self.starts[b] + first * ld, j - first, ld)
                    first = j + 1
        for b in range(self.blocks):
            for j in range(columns):
                if repeats[b * columns + j]:
                    memcpy(
                        matrix + self.starts[b] + j * ld,
                        matrix + self.starts[self.twins[b]] + j * ld, self.size(b) * sizeof(double),
                    )
        free(repeats)

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        self.whiten(b"N", matrix, columns)
        syrk(b"T", columns, self.count, 1, matrix, self.count, scale, out, columns)

    def merge(self, merged, widths):
        """From now on its solver gives the evidence and the coefficients, but not the field."""
        self.merged, self.widths, self.is_merged = merged, widths, True

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        cdef Py_ssize_t b, j, n, skipped
        for j in range(count):
            for b in range(j, count):
                out[b + j * count] *= scale
        for b in range(self.blocks):
            n, skipped = self.size(b), max(count - self.widths[b], 0)
            for j in range(count - skipped):
                memcpy(
                    work + j * n, &self.merged[self.starts[b], columns[skipped + j]],
                    n * sizeof(double),
                )
            self.whiten_block(b"N", b, work, count - skipped, n)
            syrk(b"T", count - skipped, n, 1, work, n, 1, out + skipped * (count + 1), count)

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        self.whiten(b"N", matrix, columns)
        self.whiten(b"T", matrix, columns)

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        cdef int b
        memcpy(out, x, self.count * sizeof(double))
        for b in range(self.blocks):
            trmv(op, self.size(b), self.prior_root(b), self.size(b), out + self.starts[b])

    cdef void deviate(self, const double* noise, int count, double* out) noexcept nogil:
        """D⁻¹ P (f₀ + e) − e, as in `draw`."""
        cdef Py_ssize_t b, j, k, n
        cdef const double* errors = noise + self.count * <Py_ssize_t> count
        cdef double* own
        cdef double sd
        memcpy(out, noise, self.count * sizeof(double) * count)
        for b in range(self.blocks):
            n, own = self.size(b), out + self.starts[b] * <Py_ssize_t> count
            trmm(b"R", b"T", count, n, self.prior_root(b), n, own, count)
            for j in range(self.starts[b], self.starts[b + 1]):
                sd = sqrt(self.noise_variance[j])
                for k in range(j * count, (j + 1) * count):
                    out[k] += sd * errors[k]
            trsm(b"R", b"T", count, n, self.root(b), n, own, count)
            trsm(b"R", b"N", count, n, self.root(b), n, own, count)
            for j in range(self.starts[b], self.starts[b + 1]):
                sd = sqrt(self.noise_variance[j])
                for k in range(j * count, (j + 1) * count):
                    out[k] = sd * (sd * out[k] - errors[k])

    cdef void uncolour(self, double* x) noexcept nogil:
        cdef int b
        for b in range(self.blocks):
            trsv(b"N", self.size(b), self.prior_root(b), self.size(b), x + self.starts[b])

    def invert(self):
        cdef Py_ssize_t b, j, n
        cdef double[::1] diagonal = np.empty(self.count)
        cdef double* inverse
        with nogil:
            for b in range(self.blocks):
                n, inverse = self.size(b), &self.inverses[self.offsets[self.owners[b]]]
                if self.owners[b] == b and n < BLOCKED_INVERSE:
                    memset(&self.scratch[0], 0, n * n * sizeof(double))
                    for j in range(n):
                        self.scratch[j * (n + 1)] = 1
                    trsm(b"R", b"T", n, n, self.root(b), n, &self.scratch[0], n)
                    syrk(b"N", n, n, 1, &self.scratch[0], n, 0, inverse, n)
                elif self.owners[b] == b:
                    memcpy(inverse, self.root(b), n * n * sizeof(double))
                    cholesky_inverse(n, inverse, n)
                for j in range(n):
                    diagonal[self.starts[b] + j] = inverse[j * (n + 1)]
        return np.asarray(diagonal)

    def add_gradient(
        self, const double[::1] values, const double[::1, :] left, const double[::1, :] right,
        double[::1] gradient,
    ):
        """Once after `invert`: add Σ (P − left right') ⊙ ∂K, for a symmetric product."""
        cdef Py_ssize_t b, t, n, start
        cdef long[::1] copies = np.bincount(self.owners, minlength=self.blocks).astype("l")
        cdef double* weight
        cdef void* kernel
        cdef Points x
        with nogil:
            for b in range(self.blocks):
                n, start = self.size(b), self.starts[b]
                gemm(
                    b"N", b"T", n, n, left.shape[1], -1, &left[start, 0], self.count,
                    &right[start, 0], self.count, max(copies[b], 1),
                    &self.inverses[self.offsets[self.owners[b]]], n,
                )
            for b in range(self.blocks):
                x, weight = self.points(b), &self.inverses[self.offsets[b]]
                for t in range(length(<void*> self.kernels) if copies[b] else 0):
                    kernel = borrowed(<void*> self.kernels, t)
                    (<Kernel> kernel).adjoint(
                        &values[0], x, self.nugget, weight, x.count, &gradient[0]
                    )
                    x.x += (<Kernel> kernel).inputs * x.stride

    def explain(
        self, const double[::1] values, const double[::1] noise, const double[::1, :] observed,
        const double[::1, :] x, const int[:, ::1] pieces, wanted, bint variance,
        double[::1] kept=None,
    ):
        """Condition the wanted kernels' sum at new points on each column of `observed`.

        A piece is a block, the run of points that it informs, and whether it repeats the piece
        before. With W = L⁻¹ K(sites, points), this returns W' L⁻¹ observed and, if `variance`,
        the columns' sums of squares. `kept` receives each piece's W in turn.
        """
        cdef Py_ssize_t p, b, j, n, first, count
        cdef int columns = observed.shape[1], points = x.shape[0]
        cdef int most = np.max(np.diff(pieces[:, 1:3]), initial=1), last = -1
        cdef Py_ssize_t filled = 0
        cdef double[::1, :] means = np.empty((points, columns), order="F")
        cdef double[::1] squares = np.zeros(points)
        cdef double[::1] cross = np.empty(<Py_ssize_t> self.largest * most)
        cdef double[::1] solved = np.empty(<Py_ssize_t> self.largest * columns)
        cdef char[::1] factored = np.zeros(self.blocks, np.byte)
        cdef bint repeat, done = True
        self.reserve(most)
        self.wanted, self.noise_variance[:] = np.array(wanted, np.intc), noise
        with nogil:
            self.find_owners()
            for p in range(pieces.shape[0]):
                b, first, count = pieces[p, 0], pieces[p, 1], pieces[p, 2] - pieces[p, 1]
                repeat = pieces[p, 3] and self.owners[b] == last
                n, last = self.size(b), self.owners[b]
                if not factored[last]:
                    factored[last] = True
                    done &= self.factor_block(&values[0], last, False)
                if not repeat:
                    self.cross(
                        &values[0], self.points(b), Points(&x[first, 0], count, points),
                        &cross[0], n,
                    )
                    if variance:
                        self.whiten_block(b"N", b, &cross[0], count, n)
                for j in range(columns):
                    memcpy(&solved[j * n], &observed[self.starts[b], j], n * sizeof(double))
                self.whiten_block(b"N", b, &solved[0], columns, n)
                if not variance:
                    self.whiten_block(b"T", b, &solved[0], columns, n)
                gemm(
                    b"T", b"N", count, columns, n, 1, &cross[0], n, &solved[0], n, 0,
                    &means[first, 0], points,
                )
                for j in range(count if variance else 0):
                    squares[first + j] = dot(n, &cross[j * n], &cross[j * n])
                if kept is not None:
                    memcpy(&kept[filled], &cross[0], n * count * sizeof(double))
                    filled += n * count
        if not done:
            raise np.linalg.LinAlgError("the covariance is not positive definite")
        return np.asarray(means), np.asarray(squares)
