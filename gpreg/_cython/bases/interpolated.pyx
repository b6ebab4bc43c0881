"""A process interpolated between its values at the first few of a list of nodes.

The coefficients are a = C f(nodes) for a lower triangle C whose leading blocks serve any number of
nodes, so L = C chol K(nodes). A table of errors says how many nodes given parameters need.
"""

cimport cython
from libc.math cimport exp, fmax, fmin, log
from libc.string cimport memcpy, memset

import numpy as np

from gpreg._cython.kernels.kernel cimport Kernel
from gpreg._cython.math.linalg cimport gemm, trmm, trmv, trsv
from gpreg._cython.solvers.expansion cimport misses_too_much
from gpreg._cython.bases.tabulated cimport Tabulated

cdef int PANEL = 64  # columns of a triangle in one product, which skips the zeros above them
# Errors in many functions matter less than the same total in a few, so beyond this many the
# tolerance grows with their number.
cdef double MANY = 50
MANY_FUNCTIONS = MANY


@cython.final
cdef class Interpolated(Tabulated):
    """The variance left out, times the data's total precision, is at most `tolerance`."""

    cdef const double[::1, :] transform  # C
    cdef double[::1] factor  # L
    cdef const int[::1] slots  # of the length-scales
    cdef const double[::1] reference, squares  # their values, and (ℓ/reference)² at each rung
    cdef const double[:, :, ::1] log_errors  # the mean and the largest, by rung and size
    cdef int sd_slot, rung
    cdef double tolerance, reach, between  # the parameters lie `between` one rung and the next
    cdef double[::1] factored  # the length-scales and the sd at which L holds

    def __init__(
        self, Kernel kernel, nodes, transform, slots, reference, int sd_slot, rungs, errors,
        double tolerance, double reach,
    ):
        super().__init__(kernel, nodes, 1)
        self.transform, self.factor = transform, np.empty(self.capacity**2)
        self.slots, self.reference = np.array(slots, np.intc), reference
        self.squares, self.log_errors = rungs**-2, np.ascontiguousarray(np.log(errors))
        self.sd_slot, self.tolerance, self.reach = sd_slot, tolerance, reach
        self.factored = np.zeros(len(slots) + 1)

    cdef void locate(self, const double* values) noexcept nogil:
        """A Gaussian spectrum's log error is linear in ℓ², and the shortest scale decides."""
        cdef int j, k = 0
        cdef double square = self.squares[0]
        for j in range(self.slots.shape[0]):
            square = fmin(square, (values[self.slots[j]] / self.reference[j]) ** 2)
        while k + 2 < self.squares.shape[0] and square < self.squares[k + 1]:
            k += 1
        self.rung = k
        self.between = (self.squares[k] - square) / (self.squares[k] - self.squares[k + 1])

    cdef double log_error(self, int kind, int size) noexcept nogil:
        cdef double longer = self.log_errors[kind, self.rung, size - 1]
        return longer + self.between * (self.log_errors[kind, self.rung + 1, size - 1] - longer)

    cdef int choose_size(self, const double* values, double precision) noexcept nogil:
        cdef double ratio = self.reach * values[self.sd_slot] ** 2 * precision
        cdef double error = self.tolerance / fmax(1, ratio)
        cdef int middle, low = 1, high = self.capacity
        self.locate(values)
        cdef double least = self.log_error(0, high), wanted = fmax(log(error), least)
        self.too_small = misses_too_much(exp(least), error, high, self.tolerance)
        while low < high and not self.too_small:
            middle = (low + high) // 2
            if self.log_error(0, middle) > wanted + log(fmax(middle / MANY, 1)):
                low = middle + 1
            else:
                high = middle
        return high

    cdef bint is_factored(self, const double* values, int size) noexcept nogil:
        """Whether L is for these already. From now on it is taken to be."""
        cdef int j, last = self.slots.shape[0]
        cdef bint same = size == self.size
        cdef double value
        for j in range(last + 1):
            value = values[self.slots[j] if j < last else self.sd_slot]
            same &= self.factored[j] == value
            self.factored[j] = value
        return same

    cdef bint select(self, const double* values, double precision) noexcept nogil:
        cdef int j, n = self.choose_size(values, precision)
        cdef double* factor = &self.factor[0]
        cdef double* root = &self.root[0, 0]
        if self.is_factored(values, n):
            return True
        self.size = self.count = n
        self.nugget, self.is_large = 1e-15 * (n + 40), n > 1.5 * PANEL
        if not Tabulated.select(self, values, precision):
            self.size = 0
            return False
        for j in range(n):
            memset(factor + j * n, 0, j * sizeof(double))
            memcpy(factor + j * (n + 1), root + j * (n + 1), (n - j) * sizeof(double))
        j = 0
        while j < n:
            trmm(
                b"L", b"N", n - j, min(PANEL, n - j), &self.transform[j, j], self.capacity,
                factor + j * (n + 1), n,
            )
            j += PANEL
        return True

    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil:
        trmm(b"R", b"N", rows, self.size, &self.factor[0], self.size, matrix, ld)

    cdef void scale_both_sides(self, double* matrix, Py_ssize_t ld) noexcept nogil:
        """The result's lower triangle needs only that of M L, which halves the work."""
        cdef int k, start, end, n = self.size
        cdef double* factor = &self.factor[0]
        for k in range((n + PANEL - 1) // PANEL):
            start, end = k * PANEL, min((k + 1) * PANEL, n)
            trmm(b"R", b"N", end - start, end, factor, n, matrix + start, ld)
            gemm(
                b"N", b"N", end - start, end, n - end, 1, matrix + start + end * ld, ld,
                factor + end, n, 1, matrix + start, ld,
            )
        for k in range((n + PANEL - 1) // PANEL):
            start, end = k * PANEL, min((k + 1) * PANEL, n)
            trmm(
                b"L", b"T", n - start, end - start, factor + start * (n + 1), n,
                matrix + start * (ld + 1), ld,
            )

    cdef void apply(self, char op, double* x) noexcept nogil:
        if op == b"I":
            trsv(b"N", self.size, &self.factor[0], self.size, x)
        else:
            trmv(op, self.size, &self.factor[0], self.size, x)

    def size_for(self, const double[::1] values, double precision):
        return self.choose_size(&values[0], precision)

    def missed(self, const double[::1] values, int size):
        """The mean and the largest share of the variance that so many nodes miss in the data."""
        self.locate(&values[0])
        return exp(self.log_error(0, size)), exp(self.log_error(1, size))
