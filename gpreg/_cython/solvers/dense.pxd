from gpreg._cython.kernels.kernel cimport Points
from gpreg._cython.solvers.covariance cimport Covariance


# K is block diagonal, and a sum of kernels that each read their own run of the columns of `x`.
# A block's matrices lie at its offset in the flat arrays, unless it shares those of its owner.
cdef class Dense(Covariance):
    cdef tuple kernels
    cdef int[::1] wanted  # the kernels that `cross` includes
    cdef const double[::1, :] x
    cdef double nugget
    cdef int blocks, largest
    cdef const int[::1] starts
    cdef const int[::1] twins  # the last earlier block with the same inputs, or the block itself
    cdef int[::1] owners
    cdef Py_ssize_t[::1] offsets
    cdef double[::1] roots, prior_roots, inverses, scratch, log_determinants
    cdef const double[::1, :] merged
    cdef const int[::1] widths  # in each block, how many of the last merged columns are not zero

    # Make room for `gram` and `cross` on up to this many points.
    cdef int reserve(self, int count) except -1

    cdef void gram(self, const double* values, Points x, double* out, Py_ssize_t ld) noexcept nogil
    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil

    # What each of `count` sets of noise adds to a draw of f. In `noise` and `out` the sets lie
    # side by side, entry by entry.
    cdef void deviate(self, const double* noise, int count, double* out) noexcept nogil

    # x = G⁻¹ x
    cdef void uncolour(self, double* x) noexcept nogil

    cdef int size(self, int block) noexcept nogil
    cdef Points points(self, int block) noexcept nogil
    cdef double* root(self, int block) noexcept nogil
    cdef double* prior_root(self, int block) noexcept nogil
    cdef void find_owners(self) noexcept nogil
    cdef bint factor_block(self, const double* values, int block, bint draws) noexcept nogil
    cdef void whiten_block(
        self, char op, int block, double* matrix, int columns, Py_ssize_t ld
    ) noexcept nogil
    cdef void whiten(self, char op, double* matrix, int columns) noexcept nogil
