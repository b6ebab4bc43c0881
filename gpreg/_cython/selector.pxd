from numpy.random cimport bitgen_t

from .active cimport ActiveSet
from .augmentation cimport Augmentation
from .inclusion cimport InclusionField
from .offset cimport Offset
from .priors cimport ParameterMap


# Draws the spike and slab's selection and coefficients, given the curves and random effects.
cdef class Selector:
    cdef ActiveSet active
    cdef InclusionField field
    cdef Augmentation augmentation  # None for a Gaussian response
    cdef ParameterMap slab_prior
    cdef const double[::1] observed, base
    cdef int family_slot
    cdef bint steady, seen
    cdef double theta, slab, prior  # the slab's sd, its coordinate, and that one's log density
    cdef double[::1] coefficients, effect, rest, response, trial, odds, totals
    cdef long sweeps
    cdef double* log
    cdef Py_ssize_t logged, room

    # The state holds a draw of η, whose fixed effects are `fixed`. Those are drawn anew with the
    # selection, and the offset is rewritten, so the solver must then be conditioned again.
    cdef void sweep(self, void* state, double* fixed, Offset offset, bitgen_t* rng) noexcept nogil

    # Keep the present draw.
    cdef void record(self) noexcept nogil

    cdef void scan(self, bitgen_t* rng) noexcept nogil
    cdef void swap(self, bitgen_t* rng) noexcept nogil
    cdef int count(self) noexcept nogil
    cdef void set_effect(self) noexcept nogil
    cdef void update_slab(self, bitgen_t* rng) noexcept nogil
    cdef void stretch(self, bitgen_t* rng, const double* values) noexcept nogil
