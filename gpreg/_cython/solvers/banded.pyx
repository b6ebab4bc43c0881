"""A covariance that vanishes between sites that are far apart, so that its matrix has a band.

The sites are sorted by a key that differs by no more than their distance does. Each panel of
columns is held down to the last site within the kernel's reach, and Cholesky's method fills in
nothing beyond that. Entry (i, j) lies at i + j × height, so BLAS sees any part as a plain matrix.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, log
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dsymm

import numpy as np

from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport (
    cholesky, cholesky_inverse, gemm, gemv, syrk, trmv, trsm, trsv,
)
from gpreg._cython.solvers.covariance cimport Covariance

cdef int PANEL = 32
PANEL_COLUMNS = PANEL
cdef double NEGLIGIBLE = 1e-13  # a correlation, which even the nugget swamps


@cython.final
cdef class Reach:
    """The distance along one input beyond which a kernel that falls steadily is negligible."""

    cdef Kernel kernel
    cdef double[:, ::1] pair
    cdef int axis
    cdef double span

    def __init__(self, Kernel kernel, int axis, double span):
        self.kernel, self.axis, self.span = kernel, axis, span
        self.pair = np.zeros((kernel.inputs, 2))
        kernel.reserve(2)

    cdef bint is_within(self, const double* values, double distance) noexcept nogil:
        cdef double covariances[2]
        cdef const double* x = &self.pair[0, 0]
        self.pair[self.axis, 1] = distance
        self.kernel.cross(values, Points(x, 2, 2), Points(x, 1, 2), covariances, 2)
        return covariances[1] > NEGLIGIBLE * covariances[0]

    cdef double at(self, const double* values) noexcept nogil:
        """At most 2% too far, or infinite if it is beyond the span."""
        cdef double far = self.span, step
        if self.is_within(values, far):
            return INFINITY
        while far > 1e-15 * self.span and not self.is_within(values, far / 4):
            far /= 4
        step = far / 2
        while step > far / 100:
            far -= 0 if self.is_within(values, far - step) else step
            step /= 2
        return far

    def __call__(self, const double[::1] values):
        return self.at(&values[0])


@cython.final
cdef class Band(Covariance):
    cdef Kernel kernel
    cdef Reach reach
    cdef const double[::1, :] x
    cdef const double[::1] keys
    cdef double nugget, most_reach
    cdef int panels
    cdef Py_ssize_t height
    cdef int[::1] ends  # of each panel's rows
    cdef double[::1] root, prior_root  # of K + D⁻¹ and of K

    def __init__(self, Kernel kernel, x, keys, Reach reach, double nugget, double most_reach):
        """It fails to factor a kernel that reaches further than `most_reach`."""
        super().__init__(len(x), len(x))
        self.kernel, self.x, self.keys, self.reach = kernel, x, keys, reach
        self.nugget, self.most_reach = nugget, most_reach
        self.panels = (self.count - 1) // PANEL + 1
        self.ends = np.empty(self.panels, np.intc)
        self.root, self.prior_root = np.empty((2, 1))

    cdef int width(self, int panel) noexcept nogil:
        return min(PANEL, self.count - panel * PANEL)

    cdef int below(self, int panel) noexcept nogil:
        """The number of rows under its diagonal block."""
        return self.ends[panel] - panel * PANEL - self.width(panel)

    cdef double* corner(self, double* band, int panel) noexcept nogil:
        return band + panel * PANEL * (self.height + 1)

    cdef bint lay_out(self, const double* values) noexcept nogil:
        cdef int p, end = 0
        cdef double farthest, reach = self.reach.at(values)
        if reach > self.most_reach:
            return False
        self.height = 0
        for p in range(self.panels):
            farthest = self.keys[p * PANEL + self.width(p) - 1] + reach
            while end < self.count and self.keys[end] <= farthest:
                end += 1
            self.ends[p], self.height = end, max(self.height, end - p * PANEL)
        cdef Py_ssize_t numbers = self.count * (self.height + 1)
        if self.root.shape[0] < numbers:
            with gil:
                self.kernel.reserve(self.height)
                self.root, self.prior_root = np.empty((2, numbers))
        return True

    cdef bint decompose(self, double* band) noexcept nogil:
        cdef int p, width, below
        cdef Py_ssize_t ld = self.height
        cdef double* block
        for p in range(self.panels):
            block, width, below = self.corner(band, p), self.width(p), self.below(p)
            if not cholesky(width, block, ld):
                return False
            if below:
                trsm(b"R", b"T", below, width, block, ld, block + width, ld)
                syrk(b"N", below, width, -1, block + width, ld, 1, block + width * (ld + 1), ld)
        return True

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        if not self.lay_out(values):
            return False
        cdef Py_ssize_t j, p, step = self.height + 1
        cdef double* root = &self.root[0]
        cdef const double* x
        for p in range(self.panels):
            x = &self.x[p * PANEL, 0]
            self.kernel.cross(
                values, Points(x, self.ends[p] - p * PANEL, self.count),
                Points(x, self.width(p), self.count), self.corner(root, p), self.height,
            )
        for j in range(self.count):
            root[j * step] = root[j * step] * (1 + self.nugget) + 1e-200
        if draws:
            memcpy(&self.prior_root[0], root, self.count * step * sizeof(double))
            if not self.decompose(&self.prior_root[0]):
                return False
        for j in range(self.count):
            self.noise_variance[j] = 1 / precision[j]
            root[j * step] += self.noise_variance[j]
        if not self.decompose(root):
            return False
        self.log_determinant = 0
        for j in range(self.count):
            self.log_determinant += log(precision[j] * root[j * step] ** 2)
        return isfinite(self.log_determinant)

    cdef void eliminate(self, int panel, double* rows, int columns, int ld) noexcept nogil:
        """One panel's step of M = L⁻¹ M, given M from its first row on."""
        cdef int width = self.width(panel), below = self.below(panel), height = self.height
        cdef double* block = self.corner(&self.root[0], panel)
        if columns == 1:  # which the matrix routines would spend longer packing than solving
            trsv(b"N", width, block, height, rows)
            gemv(b"N", below, width, -1, block + width, height, rows, 1, rows + width)
            return
        trsm(b"L", b"N", width, columns, block, height, rows, ld)
        gemm(
            b"N", b"N", below, columns, width, -1, block + width, height, rows, ld, 1,
            rows + width, ld,
        )

    cdef void substitute(self, int panel, double* rows, int columns, int ld) noexcept nogil:
        """The same for M = L⁻ᵀ M, which goes from the last panel to the first."""
        cdef int width = self.width(panel), below = self.below(panel), height = self.height
        cdef double* block = self.corner(&self.root[0], panel)
        if columns == 1:
            gemv(b"T", below, width, -1, block + width, height, rows + width, 1, rows)
            trsv(b"T", width, block, height, rows)
            return
        gemm(
            b"T", b"N", width, columns, below, -1, block + width, height, rows + width, ld, 1,
            rows, ld,
        )
        trsm(b"L", b"T", width, columns, block, height, rows, ld)

    cdef void whiten(self, double* matrix, int columns) noexcept nogil:
        cdef int p
        for p in range(self.panels):
            self.eliminate(p, matrix + p * PANEL, columns, self.count)

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        cdef int p
        self.whiten(matrix, columns)
        for p in range(self.panels - 1, -1, -1):
            self.substitute(p, matrix + p * PANEL, columns, self.count)

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        self.whiten(matrix, columns)
        syrk(b"T", columns, self.count, 1, matrix, self.count, scale, out, columns)

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        cdef int p, start, width, below, ld = self.height
        cdef double* block
        memcpy(out, x, self.count * sizeof(double))
        for p in range(self.panels - 1, -1, -1):
            block, start = self.corner(&self.prior_root[0], p), p * PANEL
            width, below = self.width(p), self.below(p)
            trmv(op, width, block, ld, out + start)
            if op == b"N":
                gemv(op, below, width, 1, block + width, ld, x + start, 1, out + start + width)
            else:
                gemv(op, below, width, 1, block + width, ld, x + start + width, 1, out + start)

    def invert(self):
        """Takahashi's recursion, which needs P only within the band. With a panel's [L; B] and
        S = B L⁻¹, the part of P beside the later sites' P₂ is −P₂ S, and its own is
        (L L')⁻¹ + S' P₂ S."""
        cdef double[::1] band = np.array(self.root[:self.count * (self.height + 1)])
        cdef double[::1] slopes = np.empty(PANEL * self.height)
        cdef int p, j, width, below, ld = self.height
        cdef double minus = -1, zero = 0
        cdef double* block
        with nogil:
            for p in range(self.panels - 1, -1, -1):
                block, width, below = self.corner(&band[0], p), self.width(p), self.below(p)
                for j in range(width):
                    memcpy(&slopes[j * ld], block + width + j * ld, below * sizeof(double))
                trsm(b"R", b"N", below, width, block, ld, &slopes[0], ld)
                cholesky_inverse(width, block, ld)
                dsymm(
                    b"L", b"L", &below, &width, &minus, block + width * (ld + 1), &ld, &slopes[0],
                    &ld, &zero, block + width, &ld,
                )
                gemm(
                    b"T", b"N", width, width, below, -1, &slopes[0], ld, block + width, ld, 1,
                    block, ld,
                )
        return np.array(band[::self.height + 1])

    def whitened(self, const double[:, :] cross, int first, double faded):
        """L⁻¹ k for each column k of covariances, which are zero but for the sites from `first`.

        It fades beyond those, so the solve stops once what is left is `faded` times the largest
        covariance. The rows returned start at `first`.
        """
        cdef int p, i, j, start, columns = cross.shape[1], last = first + cross.shape[0]
        cdef int skipped = first // PANEL * PANEL, ld = self.height + PANEL
        cdef double[::1, :] rows = np.zeros((ld, columns), order="F")  # from the present panel on
        cdef double left, largest = np.abs(cross).max(initial=0)
        done = []
        for p in range(skipped // PANEL, self.panels):
            start, left = p * PANEL, 0
            with nogil:
                for j in range(columns):
                    for i in range(max(start, first), min(start + PANEL, last)):
                        rows[i - start, j] += cross[i - first, j]
                self.eliminate(p, &rows[0, 0], columns, ld)
            done.append(np.array(rows.base[:self.width(p)]))
            for j in range(columns):
                for i in range(self.height):
                    rows[i, j] = rows[i + PANEL, j]
                    left = max(left, fabs(rows[i, j]))
            if start + PANEL >= last and left <= faded * largest:
                break
        return np.concatenate(done)[first - skipped:]
