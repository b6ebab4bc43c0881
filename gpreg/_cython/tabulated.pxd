cimport cython

from .expansion cimport Expansion
from .kernels cimport Kernel


@cython.final
cdef class Tabulated(Expansion):
    cdef Kernel kernel
    cdef const double[::1, :] points
    cdef int size, copies
    cdef double[::1, :] root
