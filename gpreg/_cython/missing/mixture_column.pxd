cimport cython

from gpreg._cython.missing.covariates cimport Column
from gpreg._cython.missing.experts cimport Experts


@cython.final
cdef class MixtureColumn(Column):
    cdef Experts experts
    cdef const double[::1] lumps
    cdef double lower, upper, softness, latent_centre, latent_scale, least, most  # of `Support`
    cdef double origin, step  # of its grid
    cdef const double[::1] points  # of that, if it is uneven
    cdef int first  # of the units that were last given candidates
    cdef double[::1] latent, offered, uniforms, chances, sds
    cdef int sources  # the components, and then each again for strays if there can be any
    cdef double[::1] terms  # for each of those units, source and lattice point, its weight
    cdef unsigned char[::1] wide  # whether each of those units has a wide lattice

    # Set `offered` to the values of so many of `latent`.
    cdef void restore(self, int count) noexcept nogil
    cdef double nearest_point(self, double x) noexcept nogil
    cdef void find_chances(self, int first, int count, int classes) noexcept nogil
    cdef void offer(self, int i, double* values, double* weights) noexcept nogil
