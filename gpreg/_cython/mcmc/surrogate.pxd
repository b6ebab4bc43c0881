# How a surrogate follows the parameters. Each feature is one parameter, or its log, clipped to an
# interval, perhaps squared, and centred. A few of them make a piecewise quadratic.
cdef class SurrogateData:
    cdef int count
    cdef bint moves  # whether it follows any parameter
    cdef const int[::1] slots, logged
    cdef const double[::1] lower, upper, vertex, floor, centre, rates, growth
    cdef const double[::1, :] slopes
    # For each row: the slots of its two cutpoints, and how much it moves with each.
    cdef const Py_ssize_t[:, ::1] beside
    cdef const double[:, ::1] shares

    # Move the pseudo-observations, and return the factor on their precisions.
    cdef double apply(self, const double* values, double* response) noexcept nogil

    # The cutpoints' part of that, which is linear.
    cdef void follow_cutpoints(self, const double* values, double* response) noexcept nogil
