from numpy.random cimport bitgen_t


# A mixture of multivariate t distributions, which stands in for the posterior of θ.
# It may be bent: θ = x + Σₖ bends[k] (x[pivot] − knots[k])₊ for x from the mixture. The pivot
# itself stays as it is, so the map keeps volumes.
cdef class Mixture:
    cdef int size, dimension
    cdef const double[::1] weights, degrees
    cdef const double[:, ::1] centres
    cdef const double[:, :, ::1] roots
    cdef int pivot
    cdef const double[::1] knots
    cdef const double[:, ::1] bends
    cdef double[::1] log_constants, work
    cdef double[::1] straight  # x, at the last `log_density`
    cdef double[::1] shares, distances  # of each component, at the last `log_density`

    # Turn x into θ for sign 1, and back for −1.
    cdef void bend(self, double* theta, double sign) noexcept nogil

    cdef double log_density(self, const double* theta) noexcept nogil
    cdef void sample(self, bitgen_t* rng, double* out) noexcept nogil

    # Choose a component with probabilities proportional to `weights`.
    cdef int choose(self, bitgen_t* rng, const double* weights) noexcept nogil

    # out = scale × a normal deviate with the component's shape.
    cdef void deviate(self, bitgen_t* rng, int component, double scale, double* out) noexcept nogil
