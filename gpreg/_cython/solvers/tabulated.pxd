cimport cython

from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.kernels.kernel cimport Kernel


@cython.final
cdef class Tabulated(Expansion):
    cdef Kernel kernel
    cdef const double[::1, :] points
    cdef int size, copies
    cdef double[::1, :] root
