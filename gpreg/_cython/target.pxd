from numpy.random cimport bitgen_t

from .joint_prior cimport JointPrior
from .priors cimport ParameterMap
from .solver cimport Solver


# Adds columns × (values[slots] − centre) to a vector over the rows.
cdef class Shift:
    cdef const double[::1, :] columns
    cdef const int[::1] slots
    cdef const double[::1] centre
    cdef int count

    cdef void add(self, const double* values, double sign, double* out) noexcept nogil


# All that depends on one θ.
cdef class State:
    cdef Solver solver
    cdef double[::1] values, offset, eta
    cdef double prior, likelihood  # log densities of θ, and of a latent chain's rows
    cdef double marginal  # the log density of θ under Gaussian observations
    cdef double excess  # what the true likelihood adds to that


# A posterior over θ. It holds the chain's state and a trial one, so a rejection costs nothing.
cdef class Target:
    cdef ParameterMap parameters
    cdef JointPrior joint_prior
    cdef Shift coefficients  # the linear terms whose coefficients are in θ
    cdef int family_slot
    cdef void* current
    cdef void* trial
    cdef tuple states
    cdef double[::1] noise
    cdef readonly long evaluations, failures

    # The log density of θ given the rest of the state, up to a constant.
    cdef double evaluate(self, const double* theta) noexcept nogil

    # Move to the θ last evaluated.
    cdef void accept(self) noexcept nogil

    # Propose θ with the prior's white coordinates held and the fixed effects scaled by
    # exp(log_scale). If that is accepted, θ's log density is returned, for `accept`.
    cdef double stretch(self, const double* theta, double log_scale, bitgen_t* rng) noexcept nogil

    # Update the rest of the state given θ, and return θ's log density.
    cdef double refresh(self, bitgen_t* rng, bint adapting) noexcept nogil

    # Leave a posterior draw in the current solver's `coefficients`.
    cdef void realise(self, bitgen_t* rng) noexcept nogil

    # Fill the trial state's `marginal` (without the prior) and `excess`. False on failure.
    cdef bint condition(self) noexcept nogil
