cimport cython
from numpy.random cimport bitgen_t


# A set of inputs. The first `size` entries of the arrays count.
@cython.final
cdef class InputSet:
    cdef int size
    cdef int[::1] inputs
    cdef double[::1] logs  # of their length-scales, in units of their sds

    cdef void copy(self, InputSet other) noexcept nogil
    cdef double mean(self) noexcept nogil
    cdef double overall(self) noexcept nogil


@cython.final
cdef class SetMixture:
    cdef const double[::1] weights, constants
    cdef const double[:, ::1] inclusion, gains, means, precisions, centres
    cdef const double[:, :, ::1] roots
    cdef double[::1] point  # θ's scales, and then the overall length-scale
    cdef double[::1] gaps
    cdef int last

    cdef bint draw(self, bitgen_t* rng, InputSet out) noexcept nogil
    cdef double log_density(self, InputSet own) noexcept nogil
