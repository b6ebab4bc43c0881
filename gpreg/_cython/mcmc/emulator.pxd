# A polynomial that imitates the log posterior of θ, at a fraction of its cost.
cdef class Emulator:
    cdef const double[::1] centre, scale, coefficients
    cdef const int[:, ::1] monomials
    cdef int pivot
    cdef double kink
    cdef double[::1] z

    # log(imitation / guide), given the guide's log density. It is bounded, so a poor imitation
    # far from the data costs little.
    cdef double correction(self, const double* theta, double guide) noexcept nogil
