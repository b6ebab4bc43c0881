from gpreg._cython.kernels.matern cimport Matern
from gpreg._cython.kernels.panels cimport Panel, Points
from gpreg._cython.kernels.profiles cimport Profile


# One named kernel within a product. `prepare` comes first, then the panels in turn.
cdef class Factor:
    cdef int inputs
    cdef bint blas
    cdef int[::1] slots  # for each input, its length-scale or variance
    cdef int width  # features for each input
    cdef int active  # features that have a weight above zero
    cdef Points a, b  # the active features, scaled
    cdef Points raw  # every feature of a, unscaled
    cdef double[:, ::1] scaled, norms
    cdef double[::1] value, sums, work

    cdef int reserve(self, int count) except -1
    cdef double multiplier(self, double value) noexcept nogil
    cdef Points features(self, Points x, int side) noexcept nogil
    cdef Points scale(self, const double* values, Points x, int side) noexcept nogil
    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil

    # Fill `value`. `slopes` readies the factor for `adjoint` and `tangent` on this panel.
    cdef void evaluate(self, Panel panel, bint slopes) noexcept nogil

    # gradient[slot] += Σ weight ∂value/∂slot. Overwrites `weight`.
    cdef void adjoint(self, Panel panel, double* weight, double* gradient) noexcept nogil

    # out *= ∂value/∂slot. False, with `out` untouched, if the factor has no such slot.
    cdef bint tangent(self, Panel panel, int slot, double* out) noexcept nogil

    # out *= k(xᵢ, xᵢ)
    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil

    # 1/ℓ² of a squared exponential that varies about as fast along this input.
    cdef double roughness(self, const double* values, int input) noexcept nogil


cdef class Stationary(Factor):
    cdef Profile profile
    cdef Matern matern  # in place of the profile, for a general smoothness
    cdef int shape_slot
    cdef bint has_shape_slope
    cdef double shape
    cdef double[::1] distance, slope, shape_slope


cdef class Periodic(Stationary):
    cdef double[:, ::1] circle
    cdef double[::1] precisions
    cdef Points points
