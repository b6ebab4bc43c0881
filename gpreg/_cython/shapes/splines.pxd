from gpreg._cython.kernels.kernel cimport Kernel
from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.solvers.solver cimport Solver


# A cubic spline whose first `constrained` coefficients are y₊², for a Gaussian vector y.
# The others are independent standard normals.
cdef class Spline(Expansion):
    cdef readonly int constrained
    cdef bint is_pinned, by
    cdef Kernel kernel
    cdef int sd_slot
    cdef const double[::1] breaks
    cdef const double[:, :, ::1] pieces
    cdef const double[::1, :] sites
    cdef double[::1] root, row

    # The mean of y, and the lower Cholesky factor of its covariance. False if there is none.
    cdef bint latent_prior(
        self, const double* values, double* mean, double* root, Py_ssize_t ld
    ) noexcept nogil

    # Put its columns at one point in `row`.
    cdef void tabulate(self, double x, double multiplier) noexcept nogil


# Once `pin` is called, the splines' constrained coefficients are known numbers c, and
# `evidence` is a constant + pinned_pull' c − ½ c' pinned_precision c.
cdef class PinnedSolver(Solver):
    cdef int pins
    cdef double[::1] pinned  # c
    cdef int[::1] counts, places  # of each expansion; of each of c among the columns in use
    cdef double[::1] cross, pinned_precision, pinned_pull, work
    cdef double[::1] free_mean  # `white_mean` at c = 0
    cdef double free_quadratic

    # After `factor`, take in a change to c.
    cdef void repin(self) noexcept nogil

    cdef int first_free(self) noexcept nogil
