# The Matérn correlation for any smoothness ν. An instance caches a table for the last ν it saw.
cdef class Matern:
    cdef double nu
    cdef double[:, :, ::1] table  # (value or slope, piece, degree)
    cdef const double[:, ::1] transform
    cdef const double[::1] nodes

    cdef void tabulate(self, double nu) noexcept nogil

    # As profiles.correlate.
    cdef void evaluate(
        self, double nu, double* s, Py_ssize_t n, double* value, double* slope
    ) noexcept nogil
