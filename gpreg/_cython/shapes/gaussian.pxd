# The vector y ~ N(μ, L L') under a quadratic log likelihood h'y − ½ y'Hy, at one φ. For white
# noise u it is y = μ + L R⁻ᵀ (w + u), where R R' = I + L'HL and w = R⁻¹L'(h − Hμ).

from libc.math cimport isnan, log
from libc.string cimport memcpy

from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemv, trmm, trmv, trsm, trsv

cdef struct Gaussian:
    int size
    double* phi
    double* values  # the parameters
    double* prior_mean  # μ
    double* prior_root  # L
    double* white_mean  # w
    double* root  # R
    double prior  # log π(φ)
    double marginal  # log π(φ) p(h | φ)


cdef inline double log_diagonal(int n, const double* matrix) noexcept nogil:
    cdef double total = 0
    cdef int j
    for j in range(n):
        total += log(matrix[j * (n + 1)])
    return total


# log π(φ) N(y; μ, L L'). It leaves L⁻¹(y − μ) in `white`.
cdef inline double joint_prior(Gaussian* g, const double* y, double* white) noexcept nogil:
    cdef int j, n = g.size
    for j in range(n):
        white[j] = y[j] - g.prior_mean[j]
    trsv(b"N", n, g.prior_root, n, white)
    return g.prior - dot(n, white, white) / 2 - log_diagonal(n, g.prior_root)


# Take in H and h. False if that fails.
cdef inline bint condition(
    Gaussian* g, const double* curvature, const double* linear
) noexcept nogil:
    cdef int j, n = g.size
    cdef double* white = g.white_mean
    memcpy(g.root, curvature, n * n * sizeof(double))
    trmm(b"R", b"N", n, n, g.prior_root, n, g.root, n)
    trmm(b"L", b"T", n, n, g.prior_root, n, g.root, n)
    for j in range(n):
        g.root[j * (n + 1)] += 1
    if not cholesky(n, g.root, n):
        return False
    memcpy(white, linear, n * sizeof(double))
    gemv(b"N", n, n, -1, curvature, n, g.prior_mean, 1, white)
    g.marginal = g.prior + (dot(n, g.prior_mean, white) + dot(n, g.prior_mean, linear)) / 2
    trmv(b"T", n, g.prior_root, n, white)
    trsv(b"N", n, g.root, n, white)
    g.marginal = g.marginal + dot(n, white, white) / 2 - log_diagonal(n, g.root)
    return not isnan(g.marginal)


cdef inline void to_noise(Gaussian* g, const double* y, double* u) noexcept nogil:
    joint_prior(g, y, u)
    trmv(b"T", g.size, g.root, g.size, u)
    axpy(g.size, -1, g.white_mean, u)


cdef inline void from_noise(Gaussian* g, const double* u, double* y) noexcept nogil:
    cdef int j, n = g.size
    for j in range(n):
        y[j] = g.white_mean[j] + u[j]
    trsv(b"T", n, g.root, n, y)
    trmv(b"N", n, g.prior_root, n, y)
    axpy(n, 1, g.prior_mean, y)


# The same map as y = centre + matrix × u, which is quicker for many u.
cdef inline void as_matrix(Gaussian* g, double* centre, double* matrix) noexcept nogil:
    cdef int i, j, n = g.size
    for j in range(n):
        for i in range(n):
            matrix[i + j * n] = g.prior_root[i + j * n] if i >= j else 0
    trsm(b"R", b"T", n, n, g.root, n, matrix, n)
    memcpy(centre, g.prior_mean, n * sizeof(double))
    gemv(b"N", n, n, 1, matrix, n, g.white_mean, 1, centre)
