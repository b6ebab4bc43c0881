# The structured part of the covariance: a Gaussian vector f ~ N(0, K) with one entry for each
# site (a distinct input, shared by its rows), observed with precisions D. Write K + D⁻¹ = L L'.
# The base class has no sites.
cdef class Sites:
    cdef readonly int count
    cdef readonly int noise_size  # the white noise that one draw of f takes
    cdef double log_determinant  # of I + D K

    # With `draws`, also prepare for `draw` and `pull`. False if a factorisation fails.
    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil

    # M = L⁻¹ M, for M of count × columns.
    cdef void whiten(self, double* matrix, int columns) noexcept nogil

    # Replace observations of f by its conditional mean, K (K + D⁻¹)⁻¹ x.
    cdef void smooth(self, double* x) noexcept nogil

    # Replace observations of f by a conditional draw, a linear function of them and of `noise`.
    cdef void draw(self, double* x, const double* noise) noexcept nogil

    # The transpose of `draw`: turn a gradient in f into gradients in x and, unless NULL, noise.
    cdef void pull(self, double* x, double* noise) noexcept nogil
