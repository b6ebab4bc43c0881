"""Links that are skewed or heavy-tailed."""

from libc.math cimport INFINITY, M_LN2, fabs, log

from gpreg._cython.likelihoods.links cimport MOST_POINTS, Link
from gpreg._cython.math.stirling cimport log_t_peak
from gpreg._cython.math.vector cimport vexp, vexpm1, vlog, vlog1p

cdef double NEGLIGIBLE = -37  # the log of a number that 1 absorbs
cdef double LEAST = -700  # exp takes a slow path a little below this


cdef void log_complement(const double* log_p, double* out, Py_ssize_t n) noexcept nogil:
    """log(1 − p). The points are sorted into two runs, each with the form that is exact for it."""
    cdef double[MOST_POINTS] work
    cdef int[MOST_POINTS] place
    cdef int i, large = 0, small = n
    cdef bint is_large
    for i in range(n):
        is_large = log_p[i] > -M_LN2
        small -= not is_large
        place[i] = large if is_large else small
        large += is_large
        work[place[i]] = LEAST if log_p[i] < LEAST else -1e-300 if log_p[i] > -1e-300 else log_p[i]
    vexpm1(work, work, large)
    vexp(work + large, work + large, n - large)
    for i in range(n):
        work[i] = -work[i]
    vlog(work, work, large)
    vlog1p(work + large, work + large, n - large)
    for i in range(n):
        out[i] = 0 if log_p[i] < LEAST else work[place[i]]


cdef inline void scale(double factor, const double* x, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = factor * x[i]


cdef class SymmetricPower(Link):
    """F(x) = F₀(x/r)^r for r ≤ 1. Above that it is the mirror image of the link with 1/r.

    F₀ is the logit or the probit, whose densities do not read the upper tail.
    """

    cdef Link base

    def __init__(self, Link base not None):
        self.base, self.has_shape = base, True

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double[MOST_POINTS] z, rest
        cdef double power = shape if shape <= 1 else 1 / shape, log_power = log(power)
        cdef Py_ssize_t i
        if shape > 1:
            below, above = above, below
        scale(1 / shape if shape <= 1 else -shape, x, z, n)
        self.base.log_tails(0, z, below, rest, n)
        scale(power, below, below, n)
        log_complement(below, above, n)
        for i in range(n):  # far out, 1 − F₀^r = r (1 − F₀)
            above[i] = log_power + rest[i] if rest[i] < NEGLIGIBLE else above[i]

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        """F′ = F h(z), where h = F₀′/F₀ at z = x/r."""
        cdef double[MOST_POINTS] z, hazard
        cdef double power = shape if shape <= 1 else 1 / shape
        cdef double stretch = 1 / shape if shape <= 1 else -shape
        cdef const double* powered = below if shape <= 1 else above
        cdef Py_ssize_t i
        scale(stretch, x, z, n)
        scale(1 / power, powered, hazard, n)
        self.base.log_density(0, z, hazard, NULL, out, slope, n)
        for i in range(n):
            hazard[i] = -INFINITY if out[i] == -INFINITY else out[i] - hazard[i]
            out[i] = powered[i] + hazard[i]
            hazard[i] = LEAST if hazard[i] < LEAST else hazard[i]
        vexp(hazard, hazard, n)
        for i in range(n):
            slope[i] = stretch * (slope[i] + (power - 1) * hazard[i])


cdef void log_intensity(double xi, const double* x, double* out, Py_ssize_t n) noexcept nogil:
    """log (1 + ξx)₊^(−1/ξ)"""
    cdef Py_ssize_t i
    if xi == 0:
        scale(-1, x, out, n)
        return
    for i in range(n):
        out[i] = 0 if xi * x[i] <= -1 else xi * x[i]
    vlog1p(out, out, n)
    for i in range(n):
        out[i] = (-INFINITY if xi * x[i] <= -1 else out[i]) * (-1 / xi)


cdef class Gumbel(Link):
    """F(x) = exp(−t) with t = (1 + ξx)₊^(−1/ξ), which is exp(−x) at this link's ξ = 0."""

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double[MOST_POINTS] log_t
        cdef Py_ssize_t i
        log_intensity(shape, x, log_t, n)
        vexp(log_t, below, n)
        scale(-1, below, below, n)
        log_complement(below, above, n)
        for i in range(n):
            above[i] = log_t[i] if log_t[i] < NEGLIGIBLE else above[i]

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        cdef Py_ssize_t i
        log_intensity(shape, x, out, n)
        for i in range(n):
            if below[i] == -INFINITY or above[i] == -INFINITY:
                out[i], slope[i] = -INFINITY, 0
            else:
                out[i] = (1 + shape) * out[i] + below[i]
                slope[i] = -(below[i] + 1 + shape) / (1 + shape * x[i])


cdef class ExtremeValue(Gumbel):
    """The generalised extreme value distribution, whose shape is ξ."""

    def __init__(self):
        self.has_shape = True


cdef class Mirrored(Link):
    """F(x) = 1 − F₀(−x)"""

    cdef Link base

    def __init__(self, Link base not None):
        self.base, self.has_shape = base, base.has_shape

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double[MOST_POINTS] z
        scale(-1, x, z, n)
        self.base.log_tails(shape, z, above, below, n)

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        cdef double[MOST_POINTS] z
        scale(-1, x, z, n)
        self.base.log_density(shape, z, above, below, out, slope, n)
        scale(-1, slope, slope, n)


cdef enum:
    TERMS = 56  # of the series and the continued fraction below, which leaves only rounding


cdef void t_log_density(double df, const double* x, double* out, Py_ssize_t n) noexcept nogil:
    cdef double peak = log_t_peak(df)
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = x[i] * x[i] / df
    vlog1p(out, out, n)
    for i in range(n):
        out[i] = peak - 0.5 * (df + 1) * out[i]


cdef void t_centre(double df, const double* t, double* out, Py_ssize_t n) noexcept nogil:
    """log P(T > t) = log(½ − t f(t) ₂F₁((ν + 1)/2, 1; 3/2; y)), for y = t²/(ν + t²) ≤ ½."""
    cdef double[MOST_POINTS] y, series
    cdef double ratio
    cdef Py_ssize_t i, k
    for i in range(n):
        y[i], series[i] = t[i] * t[i] / (df + t[i] * t[i]), 1
    for k in range(TERMS, -1, -1):
        ratio = (df + 1 + 2 * k) / (3 + 2 * k)
        for i in range(n):
            series[i] = 1 + ratio * y[i] * series[i]
    t_log_density(df, t, out, n)
    vexp(out, out, n)
    for i in range(n):
        out[i] = 0.5 - t[i] * out[i] * series[i]
    vlog(out, out, n)


cdef void t_tail(double df, const double* t, double* out, Py_ssize_t n) noexcept nogil:
    """log P(T > t) from the incomplete beta's continued fraction (DLMF 8.17.22), bottom up."""
    cdef double[MOST_POINTS] y, top, bottom
    cdef double a = df / 2, odd, even
    cdef Py_ssize_t i, m
    for i in range(n):
        y[i], top[i], bottom[i] = df / (df + t[i] * t[i]), 1, 1
    for m in range(TERMS // 2, -1, -1):
        even = -(m + 1) * (m + 0.5) / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + m + 0.5) / ((a + 2 * m) * (a + 2 * m + 1))
        for i in range(n):
            bottom[i] = top[i] + even * y[i] * bottom[i]
            top[i] = bottom[i] + odd * y[i] * top[i]
    for i in range(n):
        top[i] = (1 if t[i] == INFINITY else t[i]) * bottom[i] / (df * top[i])
    vlog(top, top, n)
    t_log_density(df, t, out, n)
    for i in range(n):
        out[i] += top[i]


cdef class StudentT(Link):
    """Student's t, whose shape is the degrees of freedom ν."""

    def __init__(self):
        self.has_shape = True

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double[MOST_POINTS] t, small, large
        cdef int[MOST_POINTS] place
        cdef int i, near = 0, far = n
        cdef bint is_near
        for i in range(n):
            is_near = x[i] * x[i] < min(shape, 9.0)
            far -= not is_near
            place[i] = near if is_near else far
            near += is_near
            t[place[i]] = fabs(x[i])
        t_centre(shape, t, small, near)
        t_tail(shape, t + near, small + near, n - near)
        log_complement(small, large, n)
        for i in range(n):
            below[i] = small[place[i]] if x[i] < 0 else large[place[i]]
            above[i] = large[place[i]] if x[i] < 0 else small[place[i]]

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        cdef Py_ssize_t i
        t_log_density(shape, x, out, n)
        for i in range(n):
            slope[i] = -(shape + 1) * x[i] / (shape + x[i] * x[i])
