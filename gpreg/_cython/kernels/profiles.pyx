"""Stationary correlations φ(s), as functions of the squared scaled distance s = d².

A rough correlation has an infinite slope at s = 0. It is reported as 0, because it only ever
multiplies the squared difference of tied points.
"""

from libc.math cimport sqrt

from gpreg._cython.math.vector cimport vexp, vlog, vlog1p, vsqrt


cdef void squared_exponential(double* s, Py_ssize_t n, double* value, double* slope) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        s[i] = floored(-0.5 * s[i])
    vexp(s, value, n)
    if slope:
        for i in range(n):
            slope[i] = -0.5 * value[i]


cdef void half_integer_matern(
    int twice_nu, double* s, Py_ssize_t n, double* value, double* slope
) noexcept nogil:
    """A polynomial in r = √(2νs), times e⁻ʳ."""
    cdef Py_ssize_t i
    vsqrt(s, s, n)
    cdef double rate = sqrt(twice_nu)
    cdef double* minus_r = s
    for i in range(n):
        minus_r[i] = floored(-rate * s[i])
    vexp(minus_r, value, n)
    if twice_nu == 1:
        if slope:
            for i in range(n):
                slope[i] = 0.5 * value[i] / minus_r[i] if minus_r[i] != 0 else 0
    elif twice_nu == 3:
        if slope:
            for i in range(n):
                slope[i] = -1.5 * value[i]
        for i in range(n):
            value[i] *= 1 - minus_r[i]
    else:
        if slope:
            for i in range(n):
                slope[i] = -5.0 / 6.0 * (1 - minus_r[i]) * value[i]
        for i in range(n):
            value[i] *= 1 + minus_r[i] * (minus_r[i] * (1.0 / 3.0) - 1)


cdef void power_exponential(
    double gamma, double* s, Py_ssize_t n, double* value, double* slope, double* shape_slope
) noexcept nogil:
    """φ = exp(−t), with t = s^(γ/2)."""
    cdef Py_ssize_t i
    cdef double* log_t = shape_slope if slope else value
    cdef double* t = slope if slope else value
    for i in range(n):
        log_t[i] = s[i] if s[i] != 0 else 1
    vlog(log_t, log_t, n)
    for i in range(n):
        log_t[i] *= 0.5 * gamma
    vexp(log_t, t, n)
    for i in range(n):
        value[i] = floored(-t[i]) if s[i] != 0 else 0
    vexp(value, value, n)
    if slope:
        for i in range(n):
            shape_slope[i] = -value[i] * t[i] * log_t[i] / gamma
            slope[i] = -0.5 * gamma * value[i] * t[i] / s[i] if s[i] != 0 else -(gamma == 2)


cdef void rational_quadratic(
    double alpha, double* s, Py_ssize_t n, double* value, double* slope, double* shape_slope
) noexcept nogil:
    """φ = exp(−α log(1 + u)), with u = s/2α."""
    cdef Py_ssize_t i
    cdef double* u = s
    cdef double* log_base = shape_slope if slope else value
    cdef double rate = 0.5 / alpha
    for i in range(n):
        u[i] = rate * s[i]
    vlog1p(u, log_base, n)
    for i in range(n):
        value[i] = floored(-alpha * log_base[i])
    vexp(value, value, n)
    if slope:
        for i in range(n):
            slope[i] = -0.5 * value[i] / (1 + u[i])
            shape_slope[i] = value[i] * (u[i] / (1 + u[i]) - log_base[i])


cdef void spherical(double* s, Py_ssize_t n, double* value, double* slope) noexcept nogil:
    """φ = 1 − 3d/2 + d³/2 up to d = 1, and 0 beyond."""
    cdef Py_ssize_t i
    cdef double* d = s
    vsqrt(s, d, n)
    for i in range(n):
        d[i] = 1 if d[i] > 1 else d[i]
        value[i] = (1 - d[i]) * (1 - d[i]) * (1 + 0.5 * d[i])
    if slope:
        for i in range(n):
            slope[i] = 0.75 * (d[i] - 1 / d[i]) if d[i] != 0 else 0


cdef void correlate(
    Profile profile, double shape, double* s, Py_ssize_t n, double* value, double* slope,
    double* shape_slope,
) noexcept nogil:
    if profile == SE:
        squared_exponential(s, n, value, slope)
    elif profile == MATERN12:
        half_integer_matern(1, s, n, value, slope)
    elif profile == MATERN32:
        half_integer_matern(3, s, n, value, slope)
    elif profile == MATERN52:
        half_integer_matern(5, s, n, value, slope)
    elif profile == POWEXP:
        power_exponential(shape, s, n, value, slope, shape_slope)
    elif profile == RQ:
        rational_quadratic(shape, s, n, value, slope, shape_slope)
    else:
        spherical(s, n, value, slope)
