"""A covariance W K W', where K is that of a few nodes and W holds kriging weights on them.

With D the sites' precisions and N = (W' D W)⁻¹, a column M over the sites splits into observations
Y = N W' D M of the nodes and a remainder M − W Y, which is all noise. So only K + N is factored:

    M' P M = Y' (K + N)⁻¹ Y + (M − W Y)' D (M − W Y),    |I + D W K W'| = |K + N| / |N|.
"""

cimport cython
from cpython.exc cimport PyErr_SetInterrupt
from libc.math cimport (
    INFINITY, M_LN2, ceil, exp, expm1, fabs, floor, fmax, fmin, isfinite, log, log1p,
)
from libc.string cimport memcpy, memset

import numpy as np
from scipy.linalg.blas import dtrmm

from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport (
    axpy, cholesky, cholesky_inverse, gemm, gemv, mirror, syrk, trmv, trsm,
)
from gpreg._cython.solvers.covariance cimport Covariance

cdef double SHAPE_STEP = 0.1  # in logs
cdef double WIDENING = 2


cdef inline double rounded_down(double logged, double step, double start) noexcept nogil:
    """From the `start` on the steps widen, as the nodes grow fewer and so matter less."""
    if logged < start:
        return step * floor(logged / step)
    step *= WIDENING
    return start + expm1(step * floor(log1p(WIDENING * (logged - start)) / step)) / WIDENING


@cython.final
cdef class Lattice:
    """The point to which θ is rounded, by the rules of a `Rounding`."""

    cdef const int[::1] slots  # of the length-scales, and then of any shape
    cdef const double[::1] ratios
    cdef double[::1] point  # the values at those slots and then the signal-to-noise ratio, in logs
    cdef double scale_step, ratio_step, power
    cdef int scales, sd_slot

    def __init__(
        self, scale_slots, shape_slots, int sd_slot, ratios, double scale_step, double ratio_step,
        double power,
    ):
        self.slots, self.sd_slot = np.array([*scale_slots, *shape_slots], np.intc), sd_slot
        self.scales, self.ratios, self.power = len(scale_slots), ratios, power
        self.scale_step, self.ratio_step = scale_step, ratio_step
        self.point = np.zeros(len(self.slots) + 1)

    cdef bint move(self, const double* values, double precision) noexcept nogil:
        """Whether the point changed. A site's ratio, at this precision, counts as at least 1."""
        cdef int j, last = self.slots.shape[0]
        cdef double own, rounded, together = INFINITY, spare = INFINITY
        cdef bint changed = False
        for j in range(self.ratios.shape[0]):
            together = fmin(together, log(values[self.slots[j]] / self.ratios[j]))
        together = rounded_down(together, self.scale_step, INFINITY if self.power else 0)
        for j in range(last + 1):
            if j == last:
                own = log(fmax(values[self.sd_slot] ** 2 * precision, 1)) - self.power * spare
                rounded = self.ratio_step * ceil(own / self.ratio_step)
            elif j >= self.scales:
                rounded = rounded_down(log(values[self.slots[j]]), SHAPE_STEP, M_LN2)
            else:
                own = log(values[self.slots[j]])
                rounded = (
                    together + log(self.ratios[j]) if self.ratios.shape[0]
                    else rounded_down(own, self.scale_step, INFINITY)
                )
                spare = fmin(spare, own - rounded)
            changed |= rounded != self.point[j]
            self.point[j] = rounded
        return changed


@cython.final
cdef class Kriged(Covariance):
    cdef readonly object nodes
    cdef Kernel kernel
    cdef Lattice lattice
    cdef object choose, proportions
    cdef double[::1] shape  # the precisions over the first of them, which is the `scale`
    cdef const double[::1] weights  # the same, as the nodes have them
    cdef const double[::1, :] x, kriging, noise, observed, remainder
    cdef double[::1] root, prior_root, scratch
    cdef double[::1, :] inverted
    cdef bint has_kriging, is_inverted
    cdef double nugget, scale, mean_precision, noise_log_determinant
    cdef int size  # the number of nodes

    def __init__(self, Kernel kernel, int count, double nugget, Lattice lattice, choose):
        """`choose` gives the `Nodes` for a point of the lattice, as `LowRank._choose` does."""
        super().__init__(count, count)
        self.kernel, self.nugget, self.lattice, self.choose = kernel, nugget, lattice, choose
        self.shape = np.zeros(count)
        self.root = self.prior_root = self.scratch = np.empty(0)

    def merge(self, choose):
        """From now on the nodes come with a summary of the columns, and without W."""
        self.choose, self.is_merged, self.size = choose, True, 0

    cdef bint follow_precisions(self, const double* precision) noexcept nogil:
        """Whether their proportions have changed."""
        cdef int j
        cdef double change = 0, total = 0, inverse = 1 / precision[0]
        self.scale = precision[0]
        for j in range(self.count):
            self.noise_variance[j] = 1 / precision[j]
            change += fabs(self.shape[j] * self.scale * self.noise_variance[j] - 1)
            total += precision[j]
        self.mean_precision = total / self.count
        for j in range(self.count if change > 1e-9 else 0):
            self.shape[j] = precision[j] * inverse
        return change > 1e-9

    cdef bint find_nodes(self, bint reweighted) except -1:
        *scales, ratio = [exp(each) for each in self.lattice.point]
        if reweighted:
            self.proportions = np.asarray(self.shape, np.float32).tobytes()
        self.size, self.has_kriging = 0, False
        if not (isfinite(ratio + sum(scales)) and min(scales) > 0):
            return False
        nodes = self.nodes = self.choose(tuple(scales), self.count * ratio, self.proportions)
        if nodes is None:
            return False
        self.x, self.noise = nodes.x, nodes.noise
        self.weights, self.noise_log_determinant = nodes.precisions, nodes.log_determinant
        if self.is_merged:
            self.observed, self.remainder = nodes.summary
        cdef Py_ssize_t size = self.x.shape[0]
        if size * size > self.root.shape[0]:
            self.root, self.prior_root = np.empty(size * size), np.empty(size * size)
            self.kernel.reserve(size)
        self.size = size
        return True

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        cdef bint reweighted = self.follow_precisions(precision)
        if self.lattice.move(values, self.mean_precision) or reweighted or not self.size:
            with gil:
                try:
                    self.find_nodes(reweighted)
                except KeyboardInterrupt:  # as in Delegated: the step fails, and it is sent again
                    PyErr_SetInterrupt()
        cdef Py_ssize_t j, n = self.size
        self.is_inverted = False
        if not n:
            return False
        cdef double* root = &self.root[0]
        self.kernel.gram(values, Points(&self.x[0, 0], n, n), self.nugget, root, n)
        if draws:
            memcpy(&self.prior_root[0], root, n * n * sizeof(double))
            if not cholesky(n, &self.prior_root[0], n):
                return False
        for j in range(n):
            axpy(n - j, 1 / self.scale, &self.noise[j, j], root + j * (n + 1))
        if not cholesky(n, root, n):
            return False
        self.log_determinant = n * log(self.scale) - self.noise_log_determinant
        for j in range(n):
            self.log_determinant += 2 * log(root[j * (n + 1)])
        return isfinite(self.log_determinant)

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.size
        for j in range(count):
            for i in range(n):
                work[j + i * count] = self.observed[i, columns[j]]
            for i in range(j, count):
                out[i + j * count] *= scale
                out[i + j * count] += self.scale * self.remainder[columns[i], columns[j]]
        trsm(b"R", b"T", count, n, &self.root[0], n, work, count)
        syrk(b"N", count, n, 1, work, count, 1, out, count)

    cdef const double* weights_on_nodes(self) noexcept nogil:
        """W, which a prediction never needs."""
        if not self.has_kriging:
            with gil:
                self.kriging, self.has_kriging = self.nodes.kriging(), True
        return &self.kriging[0, 0]

    cdef double* split(self, double* matrix, int columns) noexcept nogil:
        """Returns Y, with as much room again after it, and leaves the remainder in M."""
        cdef Py_ssize_t i, j, n = self.size, sites = self.count
        if (sites + 2 * n) * columns > self.scratch.shape[0]:
            with gil:
                self.scratch = np.empty((sites + 2 * n) * columns)
        cdef double* observed = &self.scratch[0]
        cdef double* sums = observed + n * columns
        cdef double* weighted = sums + n * columns
        for j in range(columns):
            for i in range(sites):
                weighted[i + j * sites] = self.weights[i] * matrix[i + j * sites]
        cdef const double* kriging = self.weights_on_nodes()
        gemm(b"T", b"N", n, columns, sites, 1, kriging, sites, weighted, sites, 0, sums, n)
        gemm(b"N", b"N", n, columns, n, 1, &self.noise[0, 0], n, sums, n, 0, observed, n)
        gemm(b"N", b"N", sites, columns, n, -1, kriging, sites, observed, n, 1, matrix, sites)
        return observed

    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.size, sites = self.count
        cdef double* observed = self.split(matrix, columns)
        for i in range(sites):
            self.work[i] = (self.scale * self.weights[i]) ** 0.5
        for j in range(columns):
            for i in range(sites):
                matrix[i + j * sites] *= self.work[i]
        syrk(b"T", columns, sites, 1, matrix, sites, scale, out, columns)
        trsm(b"L", b"N", n, columns, &self.root[0], n, observed, n)
        syrk(b"T", columns, n, 1, observed, n, 1, out, columns)

    cdef void solve(self, double* matrix, int columns) noexcept nogil:
        """P M = D (M − W Y + W N (K + N)⁻¹ Y)."""
        cdef Py_ssize_t i, j, n = self.size, sites = self.count
        cdef double* observed = self.split(matrix, columns)
        cdef double* errors = observed + n * columns
        cdef double inverse = 1 / self.scale
        trsm(b"L", b"N", n, columns, &self.root[0], n, observed, n)
        trsm(b"L", b"T", n, columns, &self.root[0], n, observed, n)
        gemm(b"N", b"N", n, columns, n, inverse, &self.noise[0, 0], n, observed, n, 0, errors, n)
        cdef const double* kriging = self.weights_on_nodes()
        gemm(b"N", b"N", sites, columns, n, 1, kriging, sites, errors, n, 1, matrix, sites)
        for j in range(columns):
            for i in range(sites):
                matrix[i + j * sites] *= self.scale * self.weights[i]

    cdef void colour(self, char op, const double* x, double* out) noexcept nogil:
        """Only the first of the white noise is read, as much as there are nodes."""
        cdef int n = self.size, sites = self.count
        cdef double* own = &self.prior_work[0]
        if op == b"N":
            memcpy(own, x, n * sizeof(double))
            trmv(op, n, &self.prior_root[0], n, own)
            gemv(op, sites, n, 1, self.weights_on_nodes(), sites, own, 0, out)
        else:
            memset(out, 0, sites * sizeof(double))
            gemv(op, sites, n, 1, self.weights_on_nodes(), sites, x, 0, out)
            trmv(op, n, &self.prior_root[0], n, out)

    def whitened_rows(self, double[::1, :] matrix):
        """Overwrite M with M L⁻ᵀ, where K + N = L L'."""
        if matrix.shape[0]:
            with nogil:
                trsm(
                    b"R", b"T", matrix.shape[0], self.size, &self.root[0], self.size, &matrix[0, 0],
                    matrix.shape[0],
                )
        return np.asarray(matrix)

    def solved_at_nodes(self, double[::1, :] matrix):
        """Overwrite M with (K + N)⁻¹ M."""
        cdef int n = self.size
        with nogil:
            trsm(b"L", b"N", n, matrix.shape[1], &self.root[0], n, &matrix[0, 0], n)
            trsm(b"L", b"T", n, matrix.shape[1], &self.root[0], n, &matrix[0, 0], n)
        return np.asarray(matrix)

    def inverse(self):
        """(K + N)⁻¹, which is W' P W."""
        cdef int n = self.size
        if not self.is_inverted:
            self.inverted, self.is_inverted = np.array(self.root[:n * n]).reshape(n, n).T, True
            with nogil:
                cholesky_inverse(n, &self.inverted[0, 0], n)
                mirror(n, &self.inverted[0, 0], n)
        return np.asarray(self.inverted)

    def invert(self):
        """P = D − D W V W' D, where the nodes have variance V = N − N (K + N)⁻¹ N."""
        self.weights_on_nodes()
        kriging, precisions = np.asarray(self.kriging), self.scale * np.asarray(self.weights)
        noise = np.asarray(self.noise) / self.scale
        explained = self.whitened_rows(np.array(noise, order="F"))
        of_nodes = noise - explained @ explained.T
        of_nodes[np.diag_indices(self.size)] /= 2  # so that one triangle gives half of w'Vw
        variances = 2 * np.einsum("ij,ij->i", dtrmm(1.0, of_nodes, kriging, side=1), kriging)
        return precisions * (1 - precisions * variances)

    def noise_share(self):
        """tr(P D⁻¹), without a pass over the sites."""
        return self.count - self.size + np.vdot(self.inverse().T, self.noise.T) / self.scale

    def gradient(self, values, left, right):
        """Σ (P − left right') ⊙ ∂(W K W')."""
        self.weights_on_nodes()
        left, right = [np.asarray(self.kriging).T @ each for each in (left, right)]
        weight = self.inverse() - (right @ left.T).T
        return self.kernel.gradient(values, self.x, weight, self.nugget)
