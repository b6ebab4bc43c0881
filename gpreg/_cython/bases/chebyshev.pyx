"""A Gaussian process on an interval or a box, expanded in Chebyshev polynomials.

Along one input, interpolation at N nodes gives coefficients a = C f(nodes), with covariance
S = C K C' = L L'. The polynomials are nested and do not depend on the parameters, so each
parameter vector uses only as many as its accuracy needs. A product kernel has L = L₁ ⊗ L₂ ⊗ L₃;
keeping a set of degrees that is closed downwards keeps that Cholesky factor exact.
"""

cimport cython
from libc.math cimport M_PI, NAN, ceil, cos, fabs, fmax, fmin, log, sqrt
from libc.string cimport memcpy

import numpy as np

from gpreg._cython.solvers.expansion cimport BLOCK_POINTS, Expansion, misses_too_much
from gpreg._cython.kernels.kernel cimport Kernel, Points
from gpreg._cython.math.linalg cimport cholesky, gemm, mirror, trmm, trsm

cdef double NUGGET = 4e-14  # keeps S positive definite in double precision
cdef double FINEST = 3e-14  # the smallest share of the prior variance that can be left out


cpdef int nodes_needed(double spread, double error) noexcept nogil:
    """Nodes that leave out a share `error` of a squared exponential with half-width/ℓ = spread.

    Degree k carries the frequencies near k/spread, whose spectral density is Gaussian.
    """
    cdef double digits = -log(fmax(error, FINEST))
    return 2 * <int> ceil(fmin(spread * sqrt(2 * digits) + digits / 5 + 2, 1e8) / 2)


cdef void sum_series(
    const double* a, Py_ssize_t length, const double* x, Py_ssize_t count, double* out
) noexcept nogil:
    """Σ aₖTₖ(x) at a block of points, by Clenshaw's bₖ = aₖ + 2x bₖ₊₁ − bₖ₊₂.

    Four steps in each pass over the points keep it from waiting on memory.
    """
    cdef double near[BLOCK_POINTS]
    cdef double far[BLOCK_POINTS]
    cdef double four[4]
    cdef double twice, b, c
    cdef Py_ssize_t i, k, top
    for i in range(count):
        near[i] = far[i] = 0
    for top in range((length + 3) // 4 * 4 - 1, 0, -4):
        for k in range(4):
            four[k] = a[top - k] if top - k < length else 0
        for i in range(count):
            twice = 2 * x[i]
            c = four[0] - far[i] + twice * near[i]
            b = four[1] - near[i] + twice * c
            far[i] = c = four[2] - c + twice * b
            near[i] = four[3] - b + twice * c
    for i in range(count):
        out[i] = near[i] - x[i] * far[i]


@cython.final
cdef class Axis:
    """The expansion along one input."""

    cdef Kernel kernel
    cdef double middle, half_width, variance
    cdef int capacity, size
    cdef double left_out  # the share of the variance beyond the last degree
    cdef double[::1] nodes, transform, root, scratch, cosines, table
    cdef double[::1] share  # of the variance, in each degree or the largest of those above it

    # The coefficients in use, in lines along which only this input's degree varies.
    cdef int lines
    cdef int[::1] members, line_starts

    def __init__(self, Kernel kernel, double lower, double upper, int capacity, int columns):
        self.kernel = kernel
        self.middle, self.half_width = (lower + upper) / 2, (upper - lower) / 2
        self.capacity = capacity
        self.nodes, self.share = np.empty((2, capacity))
        self.transform, self.root, self.scratch = np.empty((3, capacity * capacity))
        self.cosines, self.table = np.empty(4 * capacity), np.empty(BLOCK_POINTS * capacity)
        self.members, self.line_starts = np.zeros((2, columns + 1), np.intc)
        kernel.reserve(max(capacity, BLOCK_POINTS))

    cdef double measure(self, const double* values) noexcept nogil:
        """Find the prior variance, at the end of the interval."""
        cdef double end = self.middle + self.half_width
        self.kernel.diagonal(values, Points(&end, 1, 1), &self.variance)
        return self.variance

    cdef void place_nodes(self, int n) noexcept nogil:
        """xⱼ = cos(π(2j + 1)/2n), and Cₖⱼ = (2/n) Tₖ(xⱼ), halved for k = 0."""
        cdef int j, k, angle
        if n == self.size:
            return
        self.size = n
        for j in range(n + 1):
            self.cosines[j] = cos(M_PI * j / (2 * n))
            self.cosines[2 * n - j] = self.cosines[2 * n + j] = -self.cosines[j]
            self.cosines[(4 * n - j) % (4 * n)] = self.cosines[j]
        for j in range(n):
            self.nodes[j] = self.middle + self.half_width * self.cosines[2 * j + 1]
            angle = 0
            for k in range(n):
                self.transform[k + j * n] = 2 * self.cosines[angle] / n
                angle += 2 * j + 1
                if angle >= 4 * n:
                    angle -= 4 * n
            self.transform[j * n] /= 2

    cdef bint expand(self, const double* values, double error) noexcept nogil:
        """Find L, adding nodes until the last degrees are negligible or there is no more room."""
        cdef double spread = self.half_width / self.kernel.shortest_scale(values, 0)
        cdef int k, n = min(nodes_needed(spread, error), self.capacity)
        cdef double* s = &self.root[0]
        cdef double* c = &self.transform[0]
        cdef double tail
        while True:
            self.place_nodes(n)
            self.kernel.gram(values, Points(&self.nodes[0], n, n), NUGGET, s, n)
            mirror(n, s, n)
            gemm(b"N", b"N", n, n, n, 1, c, n, s, n, 0, &self.scratch[0], n)
            gemm(b"N", b"T", n, n, n, 1, &self.scratch[0], n, c, n, 0, s, n)
            tail = fmax(1, spread / 2) * (s[n * n - 1] + s[n * n - n - 2]) / (2 * self.variance)
            if not tail > error or n == self.capacity:
                break
            n = min(n + max(n // 2, 2), self.capacity)
        self.left_out = tail
        tail = 0
        for k in range(n - 1, -1, -1):  # Tₖ² averages ½ for k > 0
            tail = fmax(tail, s[k * (n + 1)] / self.variance * (0.5 if k else 1))
            self.share[k] = tail
        return cholesky(n, s, n)

    cdef void apply(self, char op, double* x) noexcept nogil:
        cdef int line, length, i, j, n = self.size
        cdef int* at
        cdef double* root = &self.root[0]
        cdef double total
        for line in range(self.lines):
            at = &self.members[self.line_starts[line]]
            length = self.line_starts[line + 1] - self.line_starts[line]
            if op == b"T":
                for j in range(length):
                    total = 0
                    for i in range(j, length):
                        total += root[i + j * n] * x[at[i]]
                    x[at[j]] = total
            elif op == b"N":
                for j in range(length - 1, -1, -1):
                    total = x[at[j]]
                    x[at[j]] = 0
                    for i in range(j, length):
                        x[at[i]] += root[i + j * n] * total
            else:
                for j in range(length):
                    x[at[j]] /= root[j + j * n]
                    for i in range(j + 1, length):
                        x[at[i]] -= root[i + j * n] * x[at[j]]

    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil:
        cdef int line, length, i
        cdef int* at
        cdef size_t column = rows * sizeof(double)
        for line in range(self.lines):
            at = &self.members[self.line_starts[line]]
            length = self.line_starts[line + 1] - self.line_starts[line]
            if at[length - 1] - at[0] == length - 1:
                trmm(b"R", b"N", rows, length, &self.root[0], self.size, matrix + at[0] * ld, ld)
                continue
            for i in range(length):
                memcpy(scratch + i * rows, matrix + at[i] * ld, column)
            trmm(b"R", b"N", rows, length, &self.root[0], self.size, scratch, rows)
            for i in range(length):
                memcpy(matrix + at[i] * ld, scratch + i * rows, column)

    cdef double* polynomials(self, const double* x, int count, int size) noexcept nogil:
        """Tₖ at a block of points, for k < size: (count, size). Zero outside the interval."""
        cdef Py_ssize_t i, k
        cdef double unit
        cdef double* t = &self.table[0]
        for i in range(count):
            unit = (x[i] - self.middle) / self.half_width
            t[i] = fabs(unit) <= 1
            t[count + i] = unit if t[i] else 0
        for k in range(2, size):
            for i in range(count):
                t[k * count + i] = (
                    2 * t[count + i] * t[(k - 1) * count + i] - t[(k - 2) * count + i]
                )
        return t

    cdef void correlate(
        self, const double* values, Points x, double* out, double* scratch
    ) noexcept nogil:
        """cov(u, f(x)) = L⁻¹ C K(nodes, x), with a column for each point."""
        cdef int n = self.size
        self.kernel.cross(values, Points(&self.nodes[0], n, n), x, scratch, n)
        gemm(b"N", b"N", n, x.count, n, 1, &self.transform[0], n, scratch, n, 0, out, n)
        trsm(b"L", b"N", n, x.count, &self.root[0], n, out, n)

    def add_gradient(self, values, left, right, gradient):
        """Over this input's parameters, for which only the blocks along its lines count."""
        cdef int n = self.size
        members, starts = np.asarray(self.members), np.asarray(self.line_starts)
        summed = np.zeros((n, n))
        for line in range(self.lines):
            at = members[starts[line]:starts[line + 1]]
            own = left[at]
            summed[:at.size, :at.size] += own @ (own if left is right else right[at]).T
            summed.flat[:at.size * (n + 1):n + 1] -= 1
        cdef double[::1] whitener = np.array(self.transform[:n * n])
        trsm(b"L", b"N", n, n, &self.root[0], n, &whitener[0], n)
        transposed = np.reshape(whitener, (n, n))
        nodes = np.asarray(self.nodes)[:n, None]
        gradient += self.kernel.gradient(values, nodes, transposed @ summed @ transposed.T, NUGGET)


@cython.final
cdef class Chebyshev(Expansion):
    """Column i + n₁(j + n₂k) of Φ is Tᵢ(x₁)Tⱼ(x₂)Tₖ(x₃), for n₁ and n₂ the axes' capacities.

    The variance left out, times the data's total precision, is at most `tolerance`. That bounds
    both the Kullback–Leibler error of the fit and the error relative to the posterior variance.
    """

    cdef tuple axes
    cdef void* axis[3]
    cdef int inputs
    cdef double tolerance, reach
    cdef bint by
    cdef int[::1] position  # of each column among those in use, or −1
    cdef int[:, ::1] degrees  # of each column in use
    cdef double[::1] shares, line
    cdef double[:, ::1] work

    def __init__(self, kernels, lower, upper, sizes, double tolerance, reach):
        """With a `reach`, the inputs are followed by a multiplier whose square is at most that."""
        super().__init__(np.prod(sizes))
        self.axes = tuple(
            [Axis(*axis, self.capacity) for axis in zip(kernels, lower, upper, sizes)]
        )
        self.inputs = len(self.axes)
        for q, axis in enumerate(self.axes):
            self.axis[q] = <void*> axis
        self.tolerance, self.by = tolerance, reach is not None
        self.reach = reach if self.by else 1
        self.position = np.full(self.capacity, -1, np.intc)
        self.degrees = np.zeros((self.capacity, 3), np.intc)
        self.shares, self.line = np.empty(self.capacity), np.empty(BLOCK_POINTS)
        self.work = np.empty((2, BLOCK_POINTS * max(sizes)))

    cdef bint select(self, const double* values, double precision) noexcept nogil:
        cdef int q
        cdef double variance = self.reach, error, left_out = 0
        for q in range(self.inputs):
            variance *= (<Axis> self.axis[q]).measure(values)
        error = fmax(self.tolerance / fmax(1, variance * precision), FINEST)
        for q in range(self.inputs):
            if not (<Axis> self.axis[q]).expand(values, error):
                return False
            left_out = fmax(left_out, (<Axis> self.axis[q]).left_out)
        self.keep_largest(error)
        self.too_small = misses_too_much(left_out, error, self.count, self.tolerance)
        self.find_lines()
        return True

    cdef void keep_largest(self, double error) noexcept nogil:
        """Drop the smallest products of degrees whose shares add up to at most `error`."""
        cdef int q, i, j, rest, total = 1, column, stride
        cdef double dropped, threshold = error
        self.shares[0] = 1
        for q in range(self.inputs):
            for j in range((<Axis> self.axis[q]).size - 1, -1, -1):
                for i in range(total):
                    self.shares[i + j * total] = self.shares[i] * (<Axis> self.axis[q]).share[j]
            total *= (<Axis> self.axis[q]).size
        while True:
            dropped = 0
            for i in range(total):
                dropped += self.shares[i] if self.shares[i] < threshold else 0
            if not dropped > error:
                break
            threshold *= fmin(0.75, error / dropped)
        for i in range(self.count):
            self.position[self.columns[i]] = -1
        self.count = 0
        for i in range(total):
            if i and self.shares[i] < threshold:
                continue
            rest, column, stride = i, 0, 1
            for q in range(self.inputs):
                j = rest % (<Axis> self.axis[q]).size
                rest //= (<Axis> self.axis[q]).size
                self.degrees[self.count, q] = j
                column += j * stride
                stride *= (<Axis> self.axis[q]).capacity
            self.columns[self.count] = column
            self.position[column] = self.count
            self.count += 1

    cdef void find_lines(self) noexcept nogil:
        cdef int q, i, j, member, filled, lines, stride = 1
        for q in range(self.inputs):
            filled = lines = 0
            for i in range(self.count):
                if self.degrees[i, q]:
                    continue
                for j in range((<Axis> self.axis[q]).size):
                    member = self.position[self.columns[i] + j * stride]
                    if member < 0:
                        break
                    (<Axis> self.axis[q]).members[filled] = member
                    filled += 1
                lines += 1
                (<Axis> self.axis[q]).line_starts[lines] = filled
            (<Axis> self.axis[q]).lines = lines
            stride *= (<Axis> self.axis[q]).capacity

    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil:
        cdef int q
        for q in range(self.inputs):
            (<Axis> self.axis[q]).scale_columns(matrix, rows, ld, scratch)

    cdef void apply(self, char op, double* x) noexcept nogil:
        cdef int q
        for q in range(self.inputs):
            (<Axis> self.axis[q]).apply(op, x)

    cdef void evaluate(self, const double* coefficients, Points x, double* out) noexcept nogil:
        cdef int q, i, j, line, first, length, count, start = 0
        cdef double* tables[3]
        cdef double* sums = &self.line[0]
        while start < x.count:
            count = min(BLOCK_POINTS, x.count - start)
            for q in range(self.inputs):
                tables[q] = (<Axis> self.axis[q]).polynomials(
                    x.x + q * x.stride + start, count, (<Axis> self.axis[q]).size if q else 2
                )
                for i in range(count):
                    out[start + i] = out[start + i] if tables[q][i] else NAN
            for line in range((<Axis> self.axis[0]).lines):
                first = (<Axis> self.axis[0]).line_starts[line]
                length = (<Axis> self.axis[0]).line_starts[line + 1] - first
                sum_series(coefficients + first, length, tables[0] + count, count, sums)
                for q in range(1, self.inputs):
                    j = self.degrees[first, q] * count
                    for i in range(count):
                        sums[i] *= tables[q][j + i]
                for i in range(count if self.by else 0):
                    sums[i] *= x.x[self.inputs * x.stride + start + i]
                for i in range(count):
                    out[start + i] += sums[i]
            start += count

    cdef void fill(self, Points x, const int* rows, double* basis, Py_ssize_t ld) noexcept nogil:
        cdef int q, i, j, rest, line, count, start = 0, first = (<Axis> self.axis[0]).capacity
        cdef double* tables[3]
        cdef double* others = &self.line[0]
        cdef double* column
        while start < x.count:
            count = min(BLOCK_POINTS, x.count - start)
            for q in range(self.inputs):
                tables[q] = (<Axis> self.axis[q]).polynomials(
                    x.x + q * x.stride + start, count, (<Axis> self.axis[q]).capacity
                )
            for line in range(self.capacity // first):
                rest = line
                for i in range(count):
                    others[i] = x.x[self.inputs * x.stride + start + i] if self.by else 1
                for q in range(1, self.inputs):
                    j = rest % (<Axis> self.axis[q]).capacity * count
                    rest //= (<Axis> self.axis[q]).capacity
                    for i in range(count):
                        others[i] *= tables[q][j + i]
                for j in range(first):
                    column = basis + (line * first + j) * ld
                    for i in range(count):
                        column[rows[start + i]] = others[i] * tables[0][j * count + i]
            start += count

    def add_gradient(self, values, left, right, gradient):
        for axis in self.axes:
            axis.add_gradient(values, left, right, gradient)

    cdef void correlate(self, const double* values, Points x, double* out) noexcept nogil:
        cdef int q, i, j, n
        cdef double* along = &self.work[0, 0]
        for i in range(self.count * x.count):
            out[i] = 1
        for q in range(self.inputs):
            n = (<Axis> self.axis[q]).size
            (<Axis> self.axis[q]).correlate(
                values, Points(x.x + q * x.stride, x.count, x.stride), along, &self.work[1, 0]
            )
            for j in range(x.count):
                for i in range(self.count):
                    out[i + j * self.count] *= along[self.degrees[i, q] + j * n]
