"""The interface of the structured part of the covariance."""


cdef class Sites:
    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        return True

    cdef void whiten(self, double* matrix, int columns) noexcept nogil:
        pass

    cdef void smooth(self, double* x) noexcept nogil:
        pass

    cdef void draw(self, double* x, const double* noise) noexcept nogil:
        pass

    cdef void pull(self, double* x, double* noise) noexcept nogil:
        pass
