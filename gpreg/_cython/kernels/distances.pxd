from gpreg._cython.kernels.panels cimport Panel, Points

# Each of these works on one panel of the pairs (aᵢ, bⱼ), over `features` coordinates.

# out = ‖aᵢ − bⱼ‖²
cdef void squared_distances(
    Panel panel, Points a, Points b, int features, double* out
) noexcept nogil

# The same by a matrix product, for a rectangular panel, given the squared norms of the points.
cdef void squared_distances_blas(
    Panel panel, Points a, Points b, int features, const double* a_norms, const double* b_norms,
    double* out,
) noexcept nogil

# out = aᵢ · bⱼ
cdef void inner_products(Panel panel, Points a, Points b, int features, double* out) noexcept nogil

# out[q] = Σᵢⱼ weightᵢⱼ (xᵢq − xⱼq)²
cdef void weighted_squares(
    Panel panel, Points x, int features, const double* weight, double* out
) noexcept nogil

# The same by a matrix product, for a rectangular panel. `work` holds rows + columns × features.
cdef void weighted_squares_blas(
    Panel panel, Points x, int features, const double* weight, double* work, double* out
) noexcept nogil

# out[q] = Σᵢⱼ weightᵢⱼ xᵢq xⱼq. `work` holds columns × features if the panel is rectangular.
cdef void weighted_products(
    Panel panel, Points x, int features, const double* weight, double* work, double* out
) noexcept nogil
