# How a surrogate follows the parameters. Each feature is one parameter, or its log, clipped to an
# interval, perhaps squared, and centred. A few of them make a piecewise quadratic.
cdef class SurrogateData:
    cdef readonly int count
    cdef const int[::1] slots, logged
    cdef const double[::1] lower, upper, vertex, floor, centre, rates, growth
    cdef const double[::1, :] slopes

    # Move the pseudo-observations, and return the factor on their precisions.
    cdef double apply(self, const double* values, double* response) noexcept nogil
