# A covariance matrix is built a few columns at a time. They lie end to end in one buffer, a "run",
# which is long enough for vector instructions and short enough to stay in the cache.

# A set of points: input q of point i is x[i + q * stride].
cdef struct Points:
    const double* x
    int count
    Py_ssize_t stride


# Rows top to rows - 1 of columns first to last - 1.
cdef struct Panel:
    int first
    int last
    int top
    int rows
    bint trimmed  # each column starts on the diagonal instead
    Py_ssize_t size


cdef enum:
    RUN_LENGTH = 1024
    BLAS_COLUMNS = 64  # the width of a panel that comes from a matrix product


cdef inline int top_row(Panel panel, int column) noexcept nogil:
    return column if panel.trimmed else panel.top


cdef inline Panel panel_from(
    int first, int rows, int columns, bint lower, bint blas
) noexcept nogil:
    """The panel that starts at column `first`. Its size is 0 once the matrix is used up."""
    cdef Panel panel = Panel(first, first, first if lower else 0, rows, lower and not blas, 0)
    cdef int height
    while panel.last < columns:
        height = rows - top_row(panel, panel.last)
        if blas:
            if panel.last - first == BLAS_COLUMNS:
                break
        elif panel.size and panel.size + height > RUN_LENGTH:
            break
        panel.size += height
        panel.last += 1
    return panel


cdef inline Py_ssize_t longest_run(Py_ssize_t count, bint blas) noexcept nogil:
    return BLAS_COLUMNS * count if blas else max(count, <Py_ssize_t> RUN_LENGTH)
