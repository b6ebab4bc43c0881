from gpreg._cython.math.program cimport Program


# The part of η that no solver integrates: a known part, the linear terms whose coefficients are
# in θ, and the nl() terms.
cdef class Offset:
    cdef double[::1] known
    cdef double[::1, :] columns
    cdef const int[::1] slots  # of their coefficients
    cdef Program nonlinear
    cdef int nonlinear_slot
    cdef const double[::1, :] completed
    cdef bint varies

    cdef void evaluate(self, const double* values, double* out) noexcept nogil
