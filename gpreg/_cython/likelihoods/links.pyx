"""Links for categorical responses. A new one defines `log_tails` and `log_density`."""

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, fabs, log

from gpreg._cython.math.vector cimport vexp, vlog, vlog1p

import numpy as np

cdef double LOG_ROOT_2PI = 0.5 * log(2 * M_PI)


cdef class Link:
    """The Python methods take x of shape (draws, rows), and a shape value for each draw."""

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        with gil:
            raise NotImplementedError

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        with gil:
            raise NotImplementedError

    cdef void tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        self.log_tails(shape, x, below, above, n)
        vexp(below, below, n)
        vexp(above, above, n)

    def cdf(self, const double[::1] shapes, const double[:, ::1] x, bint upper=False):
        """F(x), or 1 − F(x) for the upper tail."""
        check_draws(shapes.shape[0], x.shape[0])
        cdef double[:, ::1] out = np.empty((x.shape[0], x.shape[1]))
        cdef double other[CHUNK]
        cdef double* wanted
        cdef Py_ssize_t draw, first, chunk
        with nogil:
            for draw in range(x.shape[0]):
                for chunk in range((x.shape[1] + CHUNK - 1) // CHUNK):
                    first = chunk * CHUNK
                    wanted = &out[draw, first]
                    self.tails(
                        shapes[draw], &x[draw, first], &other[0] if upper else wanted,
                        wanted if upper else &other[0], min(<Py_ssize_t> CHUNK, x.shape[1] - first),
                    )
        return out.base

    def logs(self, double shape, const double[::1] x):
        """Four rows: log F, log(1 − F), log F′ and the derivative of log F′."""
        cdef double[:, ::1] out = np.empty((4, x.shape[0]))
        cdef Py_ssize_t i, n
        for i in range(0, x.shape[0], CHUNK):
            n = min(<Py_ssize_t> CHUNK, x.shape[0] - i)
            self.log_tails(shape, &x[i], &out[0, i], &out[1, i], n)
            self.log_density(shape, &x[i], &out[0, i], &out[1, i], &out[2, i], &out[3, i], n)
        return out.base

    def probabilities(
        self, const double[::1] shapes, const double[:, ::1] cutpoints, const double[:, ::1] eta
    ):
        """F(cutpoint_j − η) − F(cutpoint_{j−1} − η), of shape (draws, levels, rows)."""
        check_draws(shapes.shape[0], eta.shape[0])
        check_draws(cutpoints.shape[0], eta.shape[0])
        cdef Py_ssize_t draw, first, chunk, rows = eta.shape[1], cuts = cutpoints.shape[1]
        cdef double[:, :, ::1] out = np.empty((eta.shape[0], cuts + 1, rows))
        with nogil:
            for draw in range(eta.shape[0]):
                for chunk in range((rows + CHUNK - 1) // CHUNK):
                    first = chunk * CHUNK
                    level_probabilities(
                        self, shapes[draw], &cutpoints[draw, 0], cuts, &eta[draw, first],
                        &out[draw, 0, first], rows, min(<Py_ssize_t> CHUNK, rows - first),
                    )
        return out.base


cdef check_draws(Py_ssize_t found, Py_ssize_t expected):
    if found != expected:
        raise ValueError(f"Expected parameters for {expected} draws, not {found}.")


cdef void level_probabilities(
    Link link, double shape, const double* cutpoints, Py_ssize_t cuts, const double* eta,
    double* out, Py_ssize_t stride, Py_ssize_t n,
) noexcept nogil:
    """Each difference is taken in the smaller tail, so that it does not cancel."""
    cdef double[CHUNK] x, below, above, last_below, last_above
    cdef double from_below, from_above
    cdef Py_ssize_t i, j
    for i in range(n):
        last_below[i], last_above[i] = 0, 1
    for j in range(cuts):
        for i in range(n):
            x[i] = cutpoints[j] - eta[i]
        link.tails(shape, x, below, above, n)
        for i in range(n):
            from_below, from_above = below[i] - last_below[i], last_above[i] - above[i]
            out[j * stride + i] = from_below if below[i] < last_above[i] else from_above
            last_below[i], last_above[i] = below[i], above[i]
    for i in range(n):
        out[cuts * stride + i] = last_above[i]


cdef inline void exp_minus_abs(const double* x, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = -fabs(x[i])
    vexp(out, out, n)


cdef class Logit(Link):
    """F(x) = 1 / (1 + exp(−x)), written in e = exp(−|x|), which cannot overflow."""

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t i
        exp_minus_abs(x, below, n)
        vlog1p(below, below, n)
        for i in range(n):
            above[i] = (-x[i] if x[i] > 0 else 0) - below[i]
            below[i] = (x[i] if x[i] < 0 else 0) - below[i]

    cdef void tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double large, small
        cdef Py_ssize_t i
        exp_minus_abs(x, below, n)
        for i in range(n):
            large = 1 / (1 + below[i])
            small = below[i] * large
            below[i], above[i] = (small if x[i] < 0 else large), (large if x[i] < 0 else small)

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        cdef Py_ssize_t i
        exp_minus_abs(x, slope, n)
        for i in range(n):
            out[i] = x[i] if x[i] == -INFINITY else 2 * below[i] - x[i]
            slope[i] = (1 if x[i] < 0 else -1) * (1 - slope[i]) / (1 + slope[i])


cdef inline double far_log_tail(double x) noexcept nogil:
    """log Φ(−x) by its asymptotic series, which is exact to rounding for x > 35."""
    cdef double r = 1 / (x * x)
    cdef double series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))))
    return -0.5 * x * x - LOG_ROOT_2PI + log(series / x)


cdef class Probit(Link):
    """F = Φ, the standard normal distribution function."""

    cdef void log_tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double small, large
        cdef Py_ssize_t i
        for i in range(n):
            small = 0.5 * erfc(fabs(x[i]) * M_SQRT1_2)
            below[i], above[i] = (1 if small == 0 else small), -small  # log 0 is a slow path
        vlog(below, below, n)
        vlog1p(above, above, n)
        for i in range(n):
            small, large = below[i], above[i]
            if fabs(x[i]) > 35:
                small = far_log_tail(fabs(x[i]))
            below[i], above[i] = (small if x[i] < 0 else large), (large if x[i] < 0 else small)

    cdef void tails(
        self, double shape, const double* x, double* below, double* above, Py_ssize_t n
    ) noexcept nogil:
        cdef double small
        cdef Py_ssize_t i
        for i in range(n):
            below[i] = 0.5 * erfc(fabs(x[i]) * M_SQRT1_2)
        for i in range(n):
            small = below[i]
            below[i] = small if x[i] < 0 else 1 - small
            above[i] = 1 - small if x[i] < 0 else small

    cdef void log_density(
        self, double shape, const double* x, const double* below, const double* above,
        double* out, double* slope, Py_ssize_t n,
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            out[i], slope[i] = -0.5 * x[i] * x[i] - LOG_ROOT_2PI, -x[i]
