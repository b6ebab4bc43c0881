from gpreg._cython.solvers.observations cimport Observations
from gpreg._cython.solvers.covariance cimport Covariance


# The Gaussian posterior of η = Φa + f[site], given the parameters and Gaussian observations.
cdef class Solver:
    cdef readonly Observations rows
    cdef readonly Covariance sites
    cdef readonly tuple expansions
    cdef const double[:, ::1] fixed_prior
    cdef readonly int fixed  # the last columns of Φ: the fixed effects
    cdef readonly int count  # the columns in use
    cdef readonly int noise_size  # the white noise that one draw takes
    cdef readonly bint too_small  # an expansion wanted more columns than it has
    cdef readonly double scale, quadratic, log_determinant, fixed_log_determinant
    cdef int[::1] columns
    cdef double[::1] system, scratch, means, white_means, precision
    cdef double[::1] white_mean, coefficients, field

    # Condition on the rows, with precisions scale × weights. With `draws`, prepare for `draw`
    # and `pull` too. False if a factorisation fails.
    cdef bint factor(self, const double* values, double scale, bint draws) noexcept nogil

    # log ∫ exp(−½ Σ precision (response − η)²) over the prior of η, up to a constant.
    cdef double evidence(self) noexcept nogil

    # Set `coefficients` to a draw of a: the mean for NULL noise.
    cdef void draw_coefficients(self, const double* noise) noexcept nogil

    # Given `coefficients`, set `field` and η in the same way.
    cdef void complete(self, const double* noise, double* eta) noexcept nogil

    # Both in turn. The draw is linear in `noise`.
    cdef void draw(self, const double* noise, double* eta) noexcept nogil

    # Turn a gradient in η into the gradient in the noise.
    cdef void pull(self, const double* gradient, double* noise) noexcept nogil

    # Right after `draw`: the same draw in the prior's white coordinates, laid out like the noise.
    # The fixed effects stand as they are.
    cdef void to_prior(self, const double* noise, double* white) noexcept nogil

    # Condition fresh `noise` on its giving the draw with those coordinates.
    cdef void from_prior(self, const double* white, double* noise) noexcept nogil

    # The log prior of the fixed effects in those coordinates.
    cdef double fixed_log_prior(self, const double* white) noexcept nogil

    cdef void whiten_system(self, Py_ssize_t ld) noexcept nogil
    cdef void draw_field(self, const double* noise) noexcept nogil
    cdef void apply_roots(self, char op, double* x) noexcept nogil
    cdef void colour(self) noexcept nogil
    cdef void subtract_fit(self) noexcept nogil
    cdef void pull_coefficients(self, const double* gradient, double* noise) noexcept nogil
