from gpreg._cython.likelihoods.likelihood cimport Likelihood
from gpreg._cython.mcmc.surrogate cimport SurrogateData
from gpreg._cython.mcmc.target cimport Target


cdef class LatentTarget(Target):
    cdef Likelihood likelihood
    cdef SurrogateData surrogate
    cdef double[::1] fresh, first, second

    # Set the state's η from `noise` and return E; unless NULL, `force` gets ∂E/∂u.
    cdef double excess_at(self, void* state, const double* noise, double* force) noexcept nogil

    # The E that the updates of θ and of u's leading entries see.
    cdef double excess(self, void* state, const double* noise) noexcept nogil

    # A Metropolis step to θ, with the prior's white coordinates held and the fixed effects scaled
    # by exp(log_scale). True if it moved.
    cdef bint stretch(self, const double* theta, double log_scale) noexcept nogil

    # Condition on the changed rows, and draw a u that gives the η held. False on failure.
    cdef bint match_noise(self) noexcept nogil
