from numpy.random cimport bitgen_t

from gpreg._cython.missing.covariates cimport Covariates
from gpreg._cython.missing.moving_inputs cimport MovingInputs
from gpreg._cython.mcmc.offset cimport Offset


# Draws the missing covariates given the curves, and rewrites the rows that they are in.
cdef class Imputer:
    cdef Covariates covariates
    cdef tuple batches
    cdef Py_ssize_t[::1] batch_addresses
    cdef MovingInputs mover  # None unless a dense term has an incomplete input
    cdef double[::1, :] basis, site_inputs
    cdef const int[::1] incomplete  # the rows
    cdef const Py_ssize_t[::1] cells  # the missing values, as positions in `completed`
    cdef int family_slot
    cdef double[::1] candidates, log_weights, points, outputs, eta, terms, inputs
    cdef double[::1] present, precisions
    cdef int[::1] chosen, sites
    cdef readonly int record_size
    cdef double[::1] white  # the draw in the prior's white coordinates, if any effects follow a gap

    # The state holds a draw: its η, and its solver's coefficients and field, fresh from `noise`.
    # η, the field and `white` stay in step, but the solver must then be conditioned again.
    cdef void sweep(
        self, void* state, const double* noise, Offset offset, bitgen_t* rng, bint adapting
    ) noexcept nogil

    # The covariate models' parameters, the missing values, and η at the incomplete rows.
    cdef void record(self, void* state, double* out) noexcept nogil

    cdef void scale_weights(self, void* state, double factor) noexcept nogil

    cdef void predict(self, void* batch, void* state, Offset offset) noexcept nogil
    cdef void move_field(self, void* batch, void* state, bitgen_t* rng) noexcept nogil
    cdef void absorb(self, void* batch, void* state) noexcept nogil
    cdef void choose(self, void* batch, void* state, bitgen_t* rng) noexcept nogil
    cdef void rewrite(self, void* batch, void* state, Offset offset) noexcept nogil
