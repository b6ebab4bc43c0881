cimport cython
from numpy.random cimport bitgen_t

from gpreg._cython.missing.regressions cimport Multinomial, Regression


@cython.final
cdef class Experts(Regression):
    cdef Multinomial gate  # None when there is one class
    cdef int components
    cdef double[::1] classes
    cdef const double[:, ::1] cells  # the latent interval of each value seen on a grid, or no rows
    cdef const int[::1] groups  # of the bends, which share a variance within each
    cdef double bend_scale, offset_sd, noise_shape, stray_chance, stray_width
    cdef double[::1] damping  # 1 / stray_width for a stray, and otherwise 1
    cdef const double[::1] noise_scales
    cdef double[::1] squares, counts
    cdef double[::1, :] scaled, factor, terms
    cdef const double[::1, :] spreads  # scaled so that γ's posterior has about unit covariance
    cdef const double[::1, :] spread_precision
    cdef double[::1] sharpness, trial_sharpness, errors  # the first is exp(−dγ), kept current
    cdef double[::1] counted  # `weights` itself, in which a move may set some to zero for a while
    cdef const int[::1] everyone, exposed  # the units, and those with an imputed predictor

    # Bring the means and `sharpness` up to date with θ.
    cdef void refresh(self) noexcept nogil
    cdef double sharpen(self, const double* gamma, double* out) noexcept nogil

    # For each of these units: its value before rounding, its component, and whether it strays.
    cdef void draw_sources(self, bitgen_t* rng, const int* units, int n) noexcept nogil
    cdef void draw_latent(self, bitgen_t* rng, const int* units, int n) noexcept nogil
    cdef void draw_classes(self, bitgen_t* rng, const int* units, int n) noexcept nogil
    cdef void draw_strays(self, bitgen_t* rng, const int* units, int n) noexcept nogil

    cdef void gather(self, double* moments) noexcept nogil

    # Each of the three draws is reversible. The last two read what `square_errors` leaves.
    cdef void draw_coefficients(self, bitgen_t* rng, double relaxation) noexcept nogil
    cdef void square_errors(self) noexcept nogil
    cdef void draw_sds(self, bitgen_t* rng) noexcept nogil
    cdef void draw_spread(self, bitgen_t* rng) noexcept nogil
    cdef double spread_density(
        self, const double* gamma, const double* sharpness, double* gradient
    ) noexcept nogil
