# A polynomial that imitates the log of the posterior over a proposal, at a fraction of its cost.
cdef class Emulator:
    cdef const double[::1] centre, scale, coefficients
    cdef const int[:, ::1] monomials
    cdef int pivot
    cdef double knot
    cdef double[::1] z, work

    # At a point where the proposal has this log density. It is bounded, so a poor imitation far
    # from the data costs little.
    cdef double correction(self, const double* theta, double proposal) noexcept nogil

    # What the coefficients multiply: that log density, and then the monomials.
    cdef void write_terms(self, const double* theta, double proposal, double* out) noexcept nogil
