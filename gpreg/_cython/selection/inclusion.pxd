from libc.math cimport exp
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_normal, random_standard_uniform

from gpreg._cython.likelihoods.links cimport Link
from gpreg._cython.priors.parameter_map cimport ParameterMap


cdef inline double jump(bitgen_t* rng) noexcept nogil:
    """A random-walk step whose length varies, so that it needs no tuning."""
    return random_standard_normal(rng) * exp(-2 * random_standard_uniform(rng))


cdef struct Setting:
    double theta  # the level's unconstrained coordinate
    double level
    double prior  # the log density of `theta`
    double common  # the white noise of the part that all units share
    int grid  # the length-scale's place on its grid


# The prior probabilities of inclusion: Φ(g), for a Gaussian process g over the units.
cdef class InclusionField:
    cdef Link probit
    cdef ParameterMap level_prior
    cdef Setting now
    cdef int units
    cdef bint structured
    cdef const int[::1] order
    cdef const int[:, ::1] neighbours
    cdef const double[:, :, ::1] slopes
    cdef const double[:, ::1] spreads
    cdef const double[::1] shared, log_masses, lengthscales
    cdef double[::1] noise, local, position, moved, momentum, force, g, below, above
    cdef double[::1] signs  # +1 for a unit that is included, and −1
    cdef double[::1] log_odds
    cdef double density

    # Given `signs`, update the field and its parameters, and set `log_odds`.
    cdef void update(self, bitgen_t* rng) noexcept nogil

    cdef void set_odds(self) noexcept nogil
    cdef void colour(self, int grid, const double* noise, double* out) noexcept nogil
    cdef double likelihood(self, Setting at, const double* local) noexcept nogil
    cdef void pull(self) noexcept nogil
    cdef Setting with_level(self, double theta) noexcept nogil
    cdef void attempt(self, bitgen_t* rng, Setting new) noexcept nogil
    cdef void hamiltonian_step(self, bitgen_t* rng) noexcept nogil
    cdef void trade_level(self, bitgen_t* rng) noexcept nogil
