from numpy.random cimport bitgen_t

from gpreg._cython.missing.imputer cimport Imputer
from gpreg._cython.priors.joint_prior cimport JointPrior
from gpreg._cython.mcmc.offset cimport Offset
from gpreg._cython.priors.parameter_map cimport ParameterMap
from gpreg._cython.selection.selector cimport Selector


# A posterior over θ. It holds the chain's state and a trial one, so a rejection costs nothing.
cdef class Target:
    cdef ParameterMap parameters
    cdef JointPrior joint_prior
    cdef Offset offset
    cdef const double[::1] observed  # the response, or its surrogate
    cdef Imputer imputer  # None without missing covariates
    cdef readonly Selector selector  # None without spike_slab()
    cdef bint rows_change  # in `refresh`, by either of those
    cdef int family_slot
    cdef void* current
    cdef void* trial
    cdef tuple states
    cdef double[::1] noise
    cdef readonly long evaluations, failures

    # Draw what a chain does not carry from one leg to the next.
    cdef void resume(self, bitgen_t* rng) noexcept nogil

    # Condition the trial state at θ. False if it has no density.
    cdef bint place(self, const double* theta) noexcept nogil

    # The same, and then the log density of θ given the rest of the state, up to a constant.
    cdef double evaluate(self, const double* theta) noexcept nogil

    # Move to the θ last evaluated.
    cdef void accept(self) noexcept nogil

    # Propose θ with the prior's white coordinates held and the fixed effects scaled by
    # exp(log_scale). If that is accepted, θ's log density is returned, for `accept`.
    cdef double stretch(self, const double* theta, double log_scale, bitgen_t* rng) noexcept nogil

    # Update the rest of the state given θ, and return θ's log density.
    cdef double refresh(self, bitgen_t* rng, bint adapting) noexcept nogil

    # Leave a posterior draw in the current solver and, where the chain has one, in the state's η.
    cdef void realise(self, bitgen_t* rng) noexcept nogil

    # Start the missing values from a curve that only the complete rows inform.
    cdef void seed_gaps(self, bitgen_t* rng) noexcept nogil

    # Condition a state's solver at its values, and set its `marginal`. False on failure.
    cdef bint condition(self, void* state) noexcept nogil

    # Set a conditioned state's `excess`.
    cdef void weigh(self, void* state) noexcept nogil

    cdef void observe(self, void* state, bint changed) noexcept nogil
    cdef void draw_eta(self, bitgen_t* rng) noexcept nogil
    cdef bint recondition(self) noexcept nogil
