from numpy.random cimport bitgen_t

from gpreg._cython.missing.covariates cimport Covariates
from gpreg._cython.missing.moving_inputs cimport MovingInputs
from gpreg._cython.mcmc.offset cimport Offset
from gpreg._cython.mcmc.update cimport Update


# Draws the missing covariates given the curves, and rewrites the rows that they are in.
cdef class Imputer(Update):
    cdef Covariates covariates
    cdef tuple batches
    cdef int batch_count
    cdef int rows, predictors  # η is stacked, both at the rows and at a batch's points
    cdef MovingInputs moving  # None unless a dense term has an incomplete input
    cdef double[::1, :] basis, site_inputs
    cdef const int[::1] incomplete  # the rows
    cdef const Py_ssize_t[::1] cells  # the missing values, as positions in `completed`
    cdef double[::1] candidates, log_weights, points, outputs, eta, terms, inputs
    cdef double[::1] present, precisions
    cdef int[::1] chosen, sites
    # For each draw: the covariate models' parameters, the missing values, and η at their rows.
    cdef double[:, ::1] imputations

    cdef void sweep(self, bint adapting) noexcept nogil
    cdef void scale_weights(self, double factor) noexcept nogil

    cdef void predict(self, void* batch, void* state, Offset offset) noexcept nogil
    cdef void move_field(self, void* batch, void* state, bitgen_t* rng) noexcept nogil
    cdef void absorb(self, void* batch, void* state) noexcept nogil
    cdef void choose(self, void* batch, void* state, bitgen_t* rng) noexcept nogil
    cdef void rewrite(self, void* batch, void* state, Offset offset) noexcept nogil
