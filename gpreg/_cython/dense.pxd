from .kernels cimport Points
from .sites cimport Sites


# K is a sum of kernels, each on its own run of the columns of `x`.
cdef class Dense(Sites):
    cdef tuple kernels
    cdef Py_ssize_t[::1] kernel_addresses
    cdef const double[::1, :] x
    cdef double nugget
    cdef double[::1, :] root, prior_root
    cdef double[::1] scratch

    # Make room for `gram` and `cross` on up to this many points.
    cdef int reserve(self, int count) except -1

    cdef void gram(self, const double* values, Points x, double* out, Py_ssize_t ld) noexcept nogil
    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil

    # x = G⁻¹ x
    cdef void uncolour(self, double* x) noexcept nogil

    cdef Points points(self) noexcept nogil
