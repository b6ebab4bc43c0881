# A polynomial that imitates the log posterior of θ, at a fraction of its cost.
cdef class Emulator:
    cdef const double[::1] centre, scale, coefficients
    cdef const int[:, ::1] monomials
    cdef int pivot
    cdef double knot
    cdef double[::1] z

    # log(imitation / proposal), given the proposal's log density. It is bounded, so a poor
    # imitation far from the data costs little.
    cdef double correction(self, const double* theta, double proposal) noexcept nogil
