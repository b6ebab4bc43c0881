from numpy.random cimport bitgen_t

from gpreg._cython.likelihoods.likelihood cimport Likelihood
from gpreg._cython.priors.parameter_map cimport ParameterMap


# A held η, and Gaussian observations of it with precisions scale × weights.
# With several predictors it is one of them, given the others.
cdef class WorkingData:
    cdef int size
    cdef double[::1] response
    cdef const double[::1] weights
    cdef double scale
    cdef double* eta

    # Unless this is None, the observations only stand in for it.
    cdef Likelihood likelihood
    cdef const double* values  # the family's
    cdef double[::1] trial  # another η
    cdef double[::1] stacked  # all the predictors, of which `trial` is a part
    cdef double[::1] densities, trial_densities  # each row's log likelihood

    # What the log likelihood would gain at `trial`.
    cdef double gain(self) noexcept nogil
    cdef void accept(self) noexcept nogil


# The effects u of one term, which adds z'u[level] to η. Each level's are N(0, Σ).
cdef class Levels:
    cdef int size, count, width  # rows, levels, and effects for each level
    cdef int predictor
    cdef const int[::1] level
    cdef const double[:, ::1] inputs  # z; None for an intercept alone
    cdef double[:, ::1] effects, sums, white, proposed, change
    cdef double[::1] gains
    cdef const double[:, :, ::1] grams
    cdef ParameterMap prior
    cdef double[::1] theta, steps
    cdef int adapted

    # The first index is `now` for the present Σ, and the other one for a trial.
    cdef int now
    cdef double[:, ::1] values  # Σ's sds, and then its correlations row by row
    cdef double[:, :, ::1] precisions, centres
    cdef double[:, :, :, ::1] roots

    # Update Σ and the effects given the rest of η.
    cdef void step(self, WorkingData data, bitgen_t* rng, bint adapting) noexcept nogil

    # out = start + z'effects[level]
    cdef void add(self, const double* effects, const double* start, double* out) noexcept nogil

    # Minus the derivative of the log prior in one of a level's effects.
    cdef double pull(self, int level, int column) noexcept nogil

    cdef void gather(self, WorkingData data) noexcept nogil
    cdef double use(self, int side) noexcept nogil
    cdef double condition(self, int side, double scale) noexcept nogil
    cdef void whiten(self) noexcept nogil
    cdef void propose(self, int side) noexcept nogil
    cdef double excess(self, int level, double scale) noexcept nogil
    cdef double move_spread(
        self, WorkingData data, bitgen_t* rng, int coordinate, double density, bint adapting
    ) noexcept nogil
    cdef void move_levels(self, WorkingData data, bitgen_t* rng) noexcept nogil
