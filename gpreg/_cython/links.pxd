# The distribution function F of a link, on n contiguous points x, which may be infinite. `shape`
# is the link's own parameter, if it has one. No output may overlap x. A link has no workspace.
cdef class Link:
    cdef readonly bint has_shape

    # log F(x) and log(1 − F(x))
    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil

    # F(x) and 1 − F(x), each accurate when it is small
    cdef void tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil

    # log F′(x), and its derivative
    cdef void log_density(
        self, double shape, const double* x, double* out, double* slope, Py_ssize_t n
    ) noexcept nogil


# Rows are worked on this many at a time, so that intermediate results stay in the first cache.
cdef enum:
    CHUNK = 256
