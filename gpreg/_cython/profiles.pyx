"""Stationary correlations φ(s), as functions of the squared scaled distance s = d².

A rough correlation has an infinite slope at s = 0. It is reported as 0, because it only ever
multiplies the squared difference of tied points.
"""

cimport numpy as cnp
from libc.math cimport M_LN2, exp, isinf, lgamma, log, sqrt

from gpreg._cython.vector cimport vexp, vlog, vlog1p, vsqrt

cnp.import_array()
cnp.import_ufunc()

ctypedef void (*Loop)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil

cdef Loop bessel_loop = NULL
cdef void* bessel_data = NULL


cdef int load_bessel() except -1:
    # scipy.special is slow to import, and only a general Matérn needs it.
    global bessel_loop, bessel_data
    from scipy.special import kve

    cdef Py_ssize_t index = kve.types.index("dd->d")
    bessel_loop = <Loop> (<cnp.ufunc> kve).functions[index]
    bessel_data = (<cnp.ufunc> kve).data[index]
    return 0


cdef double scaled_bessel(double order, double r) noexcept nogil:
    """eʳ K_order(r)"""
    cdef double result = 0
    cdef char* arguments[3]
    cdef cnp.npy_intp steps[3]
    cdef cnp.npy_intp one = 1
    arguments[0], arguments[1], arguments[2] = <char*> &order, <char*> &r, <char*> &result
    steps[0] = steps[1] = steps[2] = sizeof(double)
    bessel_loop(arguments, &one, steps, bessel_data)
    return result


cdef inline double floored(double exponent) noexcept nogil:
    """e⁻⁸⁰ is as good as zero, and keeps slow denormal numbers out of a Cholesky factor."""
    return -80.0 if exponent < -80.0 else exponent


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


cdef void matern(double nu, double* s, Py_ssize_t n, double* value, double* slope) noexcept nogil:
    """φ = c r^ν K_ν(r) and ∂φ/∂s = −ν c r^(ν−1) K_(ν−1)(r), with r = √(2νs), c = 2^(1−ν)/Γ(ν)."""
    cdef double log_c = (1 - nu) * M_LN2 - lgamma(nu)
    cdef double r, bessel, log_front, first, second
    cdef Py_ssize_t i
    for i in range(n):
        r = sqrt(2 * nu * s[i])
        if r > 1e4:
            r = 1e4
        bessel = scaled_bessel(nu, r) if r != 0 else 0
        if r == 0 or isinf(bessel):
            # K_ν overflows only where φ = 1 + first s + second s² to rounding error.
            first = -nu / (2 * (nu - 1)) if nu > 1 else 0
            second = nu * nu / (8 * (nu - 1) * (nu - 2)) if nu > 2 else 0
            value[i] = 1 + s[i] * (first + second * s[i])
            if slope:
                slope[i] = first + 2 * second * s[i]
            continue
        log_front = log_c + nu * log(r) - r
        value[i] = exp(floored(log_front + log(bessel)))
        if slope:
            slope[i] = -nu / r * value[i] * (scaled_bessel(nu - 1, r) / bessel)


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
    elif profile == MATERN12 or (profile == MATERN and shape == 0.5):
        half_integer_matern(1, s, n, value, slope)
    elif profile == MATERN32 or (profile == MATERN and shape == 1.5):
        half_integer_matern(3, s, n, value, slope)
    elif profile == MATERN52 or (profile == MATERN and shape == 2.5):
        half_integer_matern(5, s, n, value, slope)
    elif profile == MATERN:
        matern(shape, s, n, value, slope)
    elif profile == POWEXP:
        power_exponential(shape, s, n, value, slope, shape_slope)
    elif profile == RQ:
        rational_quadratic(shape, s, n, value, slope, shape_slope)
    else:
        spherical(s, n, value, slope)
