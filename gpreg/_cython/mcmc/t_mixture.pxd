from numpy.random cimport bitgen_t

from gpreg._cython.mcmc.warp cimport Warp


# A mixture of multivariate t distributions for the straightened x, which stands in for the
# posterior of θ.
cdef class TMixture:
    cdef int size, dimension
    cdef const double[::1] weights, degrees
    cdef const double[:, ::1] centres
    cdef const double[:, :, ::1] roots
    cdef Warp warp
    cdef double[::1] log_constants, work
    cdef double[::1] straight  # x, at the last `log_density`
    cdef double log_volume  # log |∂x/∂θ| there
    cdef double[::1] shares, distances  # of each component, at the last `log_density`

    cdef double log_density(self, const double* theta) noexcept nogil
    cdef void sample(self, bitgen_t* rng, double* out) noexcept nogil

    # Choose a component with probabilities proportional to `weights`.
    cdef int choose(self, bitgen_t* rng, const double* weights) noexcept nogil

    # out = scale × a normal deviate with the component's shape.
    cdef void deviate(self, bitgen_t* rng, int component, double scale, double* out) noexcept nogil
