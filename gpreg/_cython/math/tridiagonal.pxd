# A positive definite matrix that is block tridiagonal, with blocks of one size.
cdef class Tridiagonal:
    cdef int side, blocks, size  # size = side × blocks
    cdef double[::1] entries, inverse, scratch

    # Where entry (i, j) lies in `entries` and in `inverse`, for i ≥ j in neighbouring blocks.
    cdef Py_ssize_t place(self, int i, int j) noexcept nogil

    # Overwrite it with its Cholesky factor L. Returns the log determinant, or NaN.
    cdef double factor(self) noexcept nogil

    # x = op(L)⁻¹ x
    cdef void solve(self, char op, double* x) noexcept nogil

    # Fill `inverse` with the same blocks of (L L')⁻¹.
    cdef void invert(self) noexcept nogil
