from numpy.random cimport bitgen_t

from gpreg._cython.selection.active cimport ActiveSet
from gpreg._cython.selection.augmentation cimport Augmentation
from gpreg._cython.selection.inclusion cimport InclusionField
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.priors.parameter_map cimport ParameterMap


# Draws the spike and slab's selection and coefficients, given the curves and random effects.
cdef class Selector(Update):
    cdef ActiveSet active
    cdef InclusionField field
    cdef Augmentation augmentation  # None for a Gaussian response
    cdef ParameterMap slab_prior
    cdef const double[::1] observed
    cdef bint steady, seen, columns_change
    cdef double theta, slab, prior  # the slab's sd, its coordinate, and that one's log density
    cdef double[::1] coefficients, effect, rest, response, odds, totals
    cdef double[::1] eta, trial  # for the moves that use a category's own likelihood
    cdef double likelihood
    cdef const int[::1] lone  # for each column, the unit that it alone makes up, or −1
    # The lone columns, from the most correlated with the response; each column's place among
    # them; and the sign of its correlation.
    cdef const Py_ssize_t[::1] ranked, ranks
    cdef const double[::1] directions
    cdef int tries, rounds  # in one `wander`, and of those in one sweep
    cdef long sweeps
    cdef double* log
    cdef Py_ssize_t logged, room

    cdef void scan(self, bitgen_t* rng) noexcept nogil
    cdef void swap(self, bitgen_t* rng) noexcept nogil
    cdef int count(self) noexcept nogil
    cdef void replace_effect(self) noexcept nogil
    cdef void update_slab(self, bitgen_t* rng) noexcept nogil
    cdef void add_columns(self, int first, double factor, double* out) noexcept nogil
    cdef double fixed_density(self, double factor) noexcept nogil
    cdef bint attempt(self, bitgen_t* rng, const double* values, double gain) noexcept nogil
    cdef bint attempt_column(
        self, bitgen_t* rng, const double* values, int column, double change, double gain
    ) noexcept nogil
    cdef void update_field(self, bitgen_t* rng) noexcept nogil
    cdef void exchange(self, bitgen_t* rng, const double* values) noexcept nogil
    cdef void wander(self, bitgen_t* rng, const double* values) noexcept nogil
    cdef void stretch(self, bitgen_t* rng, const double* values, bint with_fixed) noexcept nogil
