# The distribution function F of a link, on n ≤ MOST_POINTS contiguous points x, which may be
# infinite. `shape` is the link's own parameter, or 0 if it has none. No output may overlap x. A
# link has no workspace.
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

    # log F′(x) and its derivative, given what `log_tails` returned
    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil


# Rows are worked on this many at a time, so that intermediate results stay in the first cache.
cdef enum:
    CHUNK = 256
    MOST_POINTS = 512  # both ends of an interval for each row
