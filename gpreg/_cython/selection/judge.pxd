cimport cython

from gpreg._cython.mcmc.target cimport Target


@cython.final
cdef class Judge:
    cdef Target target
    cdef const double[::1] scaling  # the direction of t in θ; None if the model has none
    cdef int noise  # with that, σ's coordinate, which is the log of its excess over a floor
    cdef double[::1] theta, proposal, values
    cdef double density, prior, quadratic  # at `theta`
    cdef double freedom  # n − p

    cdef void begin(self) noexcept nogil
    cdef double least_sigma(self) noexcept nogil
    cdef double sigma(self) noexcept nogil
    cdef double scale(self, double t, double quadratic, double* prior) noexcept nogil
    cdef bint decide(self, double density, double prior, double gain) noexcept nogil
    cdef bint attempt(self, double gain) noexcept nogil
    cdef void finish(self) noexcept nogil
