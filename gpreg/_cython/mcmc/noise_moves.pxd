from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.mcmc.update cimport Update


cdef class NoiseMoves(Update):
    cdef LatentTarget latent
    cdef double[::1] noise, position, momentum, force  # `noise` is the target's u
    cdef int moving  # the number of u's leading entries: all, unless a subclass moves the rest
    cdef double step_size
    cdef long adapted
    cdef double[:, ::1] etas
    cdef int stride

    # These update u's leading entries, and the state's η and E.
    cdef void independence_step(self) noexcept nogil
    cdef void elliptical_step(self) noexcept nogil
    cdef void settle(self, bint moved, double excess) noexcept nogil

    # This proposes all of u, as `position`. It returns E there if accepted, and otherwise NaN.
    cdef double hamiltonian_step(self) noexcept nogil
