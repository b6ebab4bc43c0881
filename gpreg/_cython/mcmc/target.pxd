from numpy.random cimport bitgen_t

from gpreg._cython.mcmc.offset cimport Offset
from gpreg._cython.priors.joint_prior cimport JointPrior
from gpreg._cython.priors.parameter_map cimport ParameterMap


# A posterior over θ. It holds the chain's state and a trial one, so a rejection costs nothing.
cdef class Target:
    cdef ParameterMap parameters
    cdef JointPrior joint_prior
    cdef Offset offset
    cdef const double[::1] observed  # the response, or its surrogate
    cdef int family_slot
    cdef object generator
    cdef bitgen_t* rng
    cdef void* current
    cdef void* trial
    cdef tuple states
    cdef double[::1] noise  # the white noise of the solver's draw
    cdef double[::1] white  # a held draw in the prior's white coordinates; None if none needs it
    cdef bint holding  # between `hold_eta` and `release_eta`
    cdef bint rows_change, sites_move  # whether any update does that while η is held
    cdef readonly long evaluations, failures

    # The log density of the current θ given the rest of the state, up to a constant.
    cdef double density(self) noexcept nogil

    # Condition the trial state at θ. False if it has no density.
    cdef bint place(self, const double* theta) noexcept nogil

    # The same, and then θ's log density.
    cdef double evaluate(self, const double* theta) noexcept nogil

    # Move to the θ last evaluated.
    cdef void accept(self) noexcept nogil

    # Put a draw of η in the current state, unless one is held already. False if it has no density.
    # An update may then change the rows, the offset and the fixed effects. It must keep in step
    # the state's η, the solver's field and fixed coefficients, and the curves' part of `white`.
    cdef bint hold_eta(self) noexcept nogil

    # If η is held, condition on the rows as they now are, so that θ can move again.
    cdef void release_eta(self) noexcept nogil

    # Leave a posterior draw in the current solver and, if `draws_eta`, in the state's η.
    cdef void realise(self) noexcept nogil
    cdef bint draws_eta(self) noexcept nogil

    # Condition a state's solver at its values, and set its `marginal`. False on failure.
    cdef bint condition(self, void* state) noexcept nogil

    # Set a conditioned state's `excess`.
    cdef void weigh(self, void* state) noexcept nogil

    cdef void observe(self, void* state, bint changed) noexcept nogil
    cdef void draw_eta(self) noexcept nogil
    cdef bint recondition(self) noexcept nogil
