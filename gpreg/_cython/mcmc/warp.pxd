# A map from θ to coordinates x in which its posterior is closer to an elliptical one.
cdef class Warp:
    cdef int dimension, pivot
    cdef const double[::1] knots, middles, widths, skews
    cdef const double[:, ::1] slopes

    # Turn θ into x, and return log |∂x/∂θ|.
    cdef double straighten(self, double* theta) noexcept nogil

    # Turn x into θ.
    cdef void bend(self, double* x) noexcept nogil

    cdef void shear(self, double* theta, double sign) noexcept nogil
