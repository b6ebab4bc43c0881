from gpreg._cython.math.program cimport Program
from gpreg._cython.mcmc.state cimport Shift


# The part of η that no solver integrates: a known part, the linear terms whose coefficients are
# in θ, and the nl() terms.
cdef class Offset:
    cdef double[::1] known
    cdef Shift linear
    cdef Program nonlinear
    cdef int nonlinear_slot
    cdef const double[::1, :] completed
    cdef bint varies

    cdef void evaluate(self, const double* values, double* out) noexcept nogil
