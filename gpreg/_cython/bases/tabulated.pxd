from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.kernels.kernel cimport Kernel


cdef class Tabulated(Expansion):
    cdef Kernel kernel
    cdef const double[::1, :] points
    cdef int size, copies
    cdef double nugget
    cdef double[::1, :] root  # of the first `size` points, with that as its stride
