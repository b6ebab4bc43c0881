# Where a program is evaluated. Point i is row rows[i] of the data, with the incomplete columns
# taken from `completed` (column-major, one column for each gap), except that column `gap` is
# candidates[i]. `gap` is -1 when there are no candidates, and `rows` NULL for rows 0, 1, ...
cdef struct Cases:
    const int* rows
    int count
    const double* completed
    Py_ssize_t stride
    int gap
    const double* candidates


# Expressions of the formula, compiled so that a sampler can evaluate them on values of its own.
# An instance owns workspace, so each thread has its own.
cdef class Program:
    cdef readonly int outputs
    cdef int size
    cdef void* registers
    cdef int[::1] results  # the register of each output
    cdef double[:, ::1] space
    cdef list arrays  # keeps the columns and tables alive
    cdef Py_ssize_t parameter_count, gap_count, row_count  # what it reads; -1 rows for any number

    # Output j of point i goes to out[i + j * ld]; it is NaN or infinite where undefined.
    # `parameters` points at the nl() parameters.
    cdef void run(
        self, const double* parameters, Cases cases, double* out, Py_ssize_t ld
    ) noexcept nogil
