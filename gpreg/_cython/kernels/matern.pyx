"""The general Matérn correlation, interpolated to rounding error, since Bessel functions are slow.

With r = √(2νs) and c = 2^(1−ν)/Γ(ν), φ = c r^ν K_ν(r) and ∂φ/∂s = −ν c r^(ν−1) K_(ν−1)(r). The
logs of those, plus r, are analytic in log r, so a polynomial on each short piece holds them.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport M_LN2, exp, isinf, lgamma, log

import numpy as np

from gpreg._cython.kernels.profiles cimport (
    MATERN12, MATERN32, MATERN52, Profile, correlate, floored,
)
from gpreg._cython.math.vector cimport vexp, vlog, vsqrt

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    PIECES = 48
    TERMS = 12

cdef double LOWEST = -12, WIDTH = 0.375  # in log r; at the far end φ is negligible for any ν ≤ 100

ctypedef void (*Loop)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil

cdef Loop bessel_loop = NULL
cdef void* bessel_data = NULL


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


cdef (double, double) exactly(double nu, double r) noexcept nogil:
    """log φ + r, and the log of −∂φ/∂s over φ."""
    cdef double s = r * r / (2 * nu), bessel = scaled_bessel(nu, r), first, second, value
    if isinf(bessel):  # which it is only where φ = 1 − first s + second s² to rounding error
        first = nu / (2 * (nu - 1)) if nu > 1 else 1
        second = nu * nu / (8 * (nu - 1) * (nu - 2)) if nu > 2 else 0
        value = 1 - s * (first - second * s)
        return log(value) + r, log((first - 2 * second * s) / value)
    value = (1 - nu) * M_LN2 - lgamma(nu) + nu * log(r) + log(bessel)
    return value, log(nu / r * (scaled_bessel(nu - 1, r) / bessel))


cdef inline double chebyshev_sum(const double* terms, double x) noexcept nogil:
    """Clenshaw's recurrence."""
    cdef double last = 0, before = 0
    cdef int k
    for k in range(TERMS - 1, 0, -1):
        last, before = terms[k] - before + 2 * x * last, last
    return terms[0] - before + x * last


@cython.final
cdef class Matern:
    def __init__(self):
        # scipy.special is slow to import, and only this kernel needs it.
        global bessel_loop, bessel_data
        from scipy.special import kve

        cdef Py_ssize_t index = kve.types.index("dd->d")
        bessel_loop = <Loop> <void*> (<cnp.ufunc> kve).functions[index]
        bessel_data = (<cnp.ufunc> kve).data[index]
        self.nodes = nodes = np.polynomial.chebyshev.chebpts1(TERMS)
        self.transform = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, TERMS - 1))
        self.table, self.nu = np.empty((2, PIECES, TERMS)), 0

    cdef void tabulate(self, double nu) noexcept nogil:
        cdef int piece, j, k
        cdef double value, slope
        self.nu = nu
        self.table[:, :, :] = 0
        for piece in range(PIECES):
            for j in range(TERMS):
                value, slope = exactly(nu, exp(LOWEST + WIDTH * (piece + (1 + self.nodes[j]) / 2)))
                for k in range(TERMS):
                    self.table[0, piece, k] += self.transform[k, j] * value
                    self.table[1, piece, k] += self.transform[k, j] * slope

    cdef void evaluate(
        self, double nu, double* s, Py_ssize_t n, double* value, double* slope
    ) noexcept nogil:
        cdef Py_ssize_t i, piece
        cdef double place, ratio = 0
        cdef double* r = s
        cdef Profile profile
        if nu in (0.5, 1.5, 2.5):
            profile = MATERN12 if nu == 0.5 else MATERN32 if nu == 1.5 else MATERN52
            correlate(profile, nu, s, n, value, slope, NULL)
            return
        if nu != self.nu:
            self.tabulate(nu)
        for i in range(n):
            s[i] *= 2 * nu
        vsqrt(s, r, n)
        for i in range(n):
            value[i] = r[i] if r[i] != 0 else 1
        vlog(value, value, n)
        for i in range(n):
            place = (value[i] - LOWEST) / WIDTH
            if r[i] == 0:
                value[i], ratio = 0, log(nu / (2 * (nu - 1))) if nu > 1 else -700
            elif place < 0:
                value[i], ratio = exactly(nu, r[i])
            elif place < PIECES:
                piece = <Py_ssize_t> place
                place = 2 * (place - piece) - 1
                value[i] = chebyshev_sum(&self.table[0, piece, 0], place)
                ratio = chebyshev_sum(&self.table[1, piece, 0], place) if slope else 0
            else:
                value[i], ratio = 0, 0
            value[i] = floored(value[i] - r[i])
            if slope:
                slope[i] = value[i] + ratio
        vexp(value, value, n)
        if slope:
            vexp(slope, slope, n)
            for i in range(n):
                slope[i] = -slope[i]
