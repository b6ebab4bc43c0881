from libc.math cimport fmax, sqrt

from gpreg._cython.kernels.kernel cimport Points

cdef enum:
    BLOCK_POINTS = 256  # handled at once


cdef inline bint misses_too_much(
    double missed, double error, int count, double tolerance
) noexcept nogil:
    """Interpolation folds what it misses into the functions that it has, so no variance is lost,
    and its errors in the likelihood, spread over many functions, add in quadrature."""
    return missed > error * sqrt(fmax(count, 4) / tolerance)


# A term written as Φa, with fixed columns Φ and coefficients a = L u for white noise u.
# Which columns are in use, and L, depend on the parameters.
cdef class Expansion:
    cdef readonly int capacity  # its columns in Φ
    cdef readonly int count  # those in use
    cdef int[::1] columns  # which they are, increasing
    cdef readonly bint too_small  # the last `select` wanted more than its capacity
    cdef bint is_large  # and so has a `scale_both_sides` that is worth a call of its own

    # Choose the columns and L for data of this total precision. False if L does not exist.
    cdef bint select(self, const double* values, double precision) noexcept nogil

    # M = M L, for M of rows × count. `scratch` is as large as M.
    cdef void scale_columns(
        self, double* matrix, int rows, Py_ssize_t ld, double* scratch
    ) noexcept nogil

    # The lower triangle of L' M L, for a symmetric M of count × count.
    cdef void scale_both_sides(self, double* matrix, Py_ssize_t ld) noexcept nogil

    # x = L x for b"N", L' x for b"T" and L⁻¹ x for b"I".
    cdef void apply(self, char op, double* x) noexcept nogil

    # cov(u, f(x)), with a column for each of up to BLOCK_POINTS points, at any distance.
    cdef void correlate(self, const double* values, Points x, double* out) noexcept nogil

    # out += the term at these points, given the coefficients in use. NaN where it has no columns.
    cdef void evaluate(self, const double* coefficients, Points x, double* out) noexcept nogil

    # Write all its columns at point i into row rows[i] of Φ; zeros where it has none.
    cdef void fill(self, Points x, const int* rows, double* basis, Py_ssize_t ld) noexcept nogil
