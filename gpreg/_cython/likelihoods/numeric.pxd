from libc.math cimport M_PI, log

from gpreg._cython.likelihoods.likelihood cimport Likelihood
from gpreg._cython.math.stirling cimport stirling_error


# A subclass gives each row's log density and its derivatives, and this weights them.
cdef class Numeric(Likelihood):
    cdef const double[::1] y, weights
    cdef bint differentiating  # otherwise `terms` may leave out the derivatives

    # With two predictors, the second's derivatives start at CHUNK, and the cross term at 2 CHUNK.
    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil


cdef inline double poisson_peak(double y) noexcept nogil:
    """log p(y | μ = y)"""
    return -stirling_error(y) - 0.5 * log(2 * M_PI * y) if y > 0 else 0
