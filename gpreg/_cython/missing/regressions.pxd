from numpy.random cimport bitgen_t

from gpreg._cython.priors.densities cimport Density


# A regression on standardised columns. θ holds each outcome's coefficients, then any log sd.
cdef class Regression:
    cdef int units, columns, outcomes, size
    cdef int log_sd  # its place in θ, for a normal regression
    cdef int steady  # the leading columns, which no imputed value changes
    cdef double[::1, :] design
    cdef double[::1, :] eta  # units × outcomes: the linear predictors, kept current
    cdef double[::1, :] residual  # workspace of the same shape
    cdef double[::1] target, theta, gradient, trial, momentum, shifts
    cdef const double[::1] weights, pull, centres, factors, fixed
    cdef const double[::1, :] precision, root
    cdef double centre, scale, step
    cdef int adapted
    cdef bint named  # its parameters are reported in the data's units, and otherwise as θ
    cdef double rate  # the share of sweeps that update it
    # The last `bends` columns are functions of the earlier ones, as `Basis` describes.
    cdef int bends
    cdef const int[::1] firsts, seconds
    cdef const double[::1] knots

    cdef void predict(self, const double* theta) noexcept nogil
    cdef double likelihood(self, const double* theta, double* gradient) noexcept nogil
    cdef double posterior(self, const double* theta, double* gradient) noexcept nogil
    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil

    # In the other sweeps, redraw any unknowns of their own that the exposed units have.
    cdef void update_exposed(self, bitgen_t* rng) noexcept nogil

    # Add to out[k] the unit's log density, up to a constant, were outcome j's linear predictor
    # to move by shifts[k + j * width].
    cdef void weigh(self, int unit, int width, double* out) noexcept nogil

    # Add to `shifts` what the bends contribute, if an element of the design moves by changes[k].
    cdef void bend(self, int unit, int column, int width, const double* changes) noexcept nogil

    # Add `change` to one element of the design, and let the bends follow.
    cdef void move(self, int unit, int column, double change) noexcept nogil
    cdef void report(self, double* out) noexcept nogil


cdef class Normal(Regression):
    cdef double lower, upper, total_weight, least_log_sd
    cdef bint bounded
    cdef Density sd_prior
    cdef double[::1, :] gram, factor

    cdef double sd_density(self, double log_sd, double squares, double* slope) noexcept nogil
    cdef void draw_coefficients(self, bitgen_t* rng) noexcept nogil
    cdef void draw_sd(self, bitgen_t* rng) noexcept nogil


cdef class Multinomial(Regression):
    cdef double[::1] largest, total, spare
