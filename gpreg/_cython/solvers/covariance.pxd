# The structured part of the covariance: a Gaussian vector f ~ N(0, K) with one entry for each
# site (a distinct input, shared by its rows), observed with precisions D. Write K = G G' and
# P = (K + D⁻¹)⁻¹. The base class builds draws from what its subclasses provide.
cdef class Covariance:
    cdef readonly int count
    cdef readonly int prior_size  # the columns of G
    cdef readonly int noise_size  # the white noise that one draw of f takes
    cdef bint is_merged
    cdef public Covariance spare  # another like it, kept for differences in the parameters
    cdef readonly double log_determinant  # of I + D K
    cdef double[::1] noise_variance, work, prior_work

    # With `draws`, also find G. False if a factorisation fails.
    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil

    # M = P M, for M of count × columns.
    cdef void solve(self, double* matrix, int columns) noexcept nogil

    # The lower triangle of out = scale × out + M' P M. M may be overwritten.
    cdef void add_gram(self, double* matrix, int columns, double scale, double* out) noexcept nogil

    # The same for M = merged[:, columns], where `merged` came from the structure's `merge`.
    # `work` is as large as M.
    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil

    # out = G x for b"N" and G' x for b"T".
    cdef void colour(self, char op, const double* x, double* out) noexcept nogil

    # Replace observations of f by its conditional mean, K (K + D⁻¹)⁻¹ x.
    cdef void smooth(self, double* x) noexcept nogil

    # Replace observations of f by a conditional draw, a linear function of them and of `noise`.
    cdef void draw(self, double* x, const double* noise) noexcept nogil

    # The transpose of `draw`: turn a gradient in f into gradients in x and, unless NULL, noise.
    cdef void pull(self, double* x, double* noise) noexcept nogil

    # Right after `draw`: the v for which that draw is G v.
    cdef void to_prior(self, const double* noise, double* v) noexcept nogil

    # Right after `draw` with fresh noise: condition that noise on the draw's being G v.
    cdef void from_prior(self, const double* v, double* noise) noexcept nogil

    cdef void subtract_noise(self, double* x) noexcept nogil
