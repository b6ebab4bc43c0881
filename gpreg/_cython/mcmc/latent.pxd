from numpy.random cimport bitgen_t

from gpreg._cython.mcmc.surrogate cimport SurrogateData
from gpreg._cython.likelihoods.categorical cimport Likelihood
from gpreg._cython.mcmc.target cimport Target


cdef class LatentTarget(Target):
    cdef Likelihood likelihood
    cdef SurrogateData following
    cdef double[::1] position, momentum, force, first, second
    cdef int moving  # the number of u's leading entries: all, unless a subclass moves the rest
    cdef public double step_size
    cdef long adapted

    # Set the state's η from `noise` and return E; unless NULL, `force` gets ∂E/∂u.
    cdef double excess_at(self, void* state, const double* noise, double* force) noexcept nogil

    # The E that the updates of θ and of u's leading entries see.
    cdef double excess(self, void* state, const double* noise) noexcept nogil

    # False if the solver then fails. The state's η and E are left to `weigh`.
    cdef bint change_rows(self, bitgen_t* rng, bint adapting) noexcept nogil

    # These update u's leading entries, and the state's η and E.
    cdef void independence_step(self, bitgen_t* rng) noexcept nogil
    cdef void elliptical_step(self, bitgen_t* rng) noexcept nogil
    cdef void settle(self, bint moved, double excess) noexcept nogil

    # This proposes all of u, as `position`. It returns E there if accepted, and otherwise NaN.
    cdef double hamiltonian_step(self, bitgen_t* rng, bint adapting) noexcept nogil
