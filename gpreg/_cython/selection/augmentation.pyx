"""Latent data for categories: truncated normals for the probit, Pólya-Gamma for the logit.

A level between cutpoints a and b has logistic probability F(b − η) F(η − a) (1 − exp(a − b)),
so each finite cutpoint is one binary observation (Polson, Scott and Windle 2013).
"""

cimport cython
from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, fabs, fmax, fmin, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_uniform, random_wald,
)

cdef double JOIN = 0.64  # where Devroye's two series for the Jacobi density meet


cdef double truncated_normal(bitgen_t* rng, double a, double b) noexcept nogil:
    """Robert (1995): uniform, normal or exponential proposals, as suits the interval."""
    cdef double x, rate, peak = fmax(a, 0)
    if a + b < 0:
        return -truncated_normal(rng, -b, -a)
    if not b > a:
        return a
    while (b - a) * fmax(a, 1) < 2:
        x = a + (b - a) * random_standard_uniform(rng)
        if x * x - peak * peak <= 2 * random_standard_exponential(rng):
            return x
    while a < 0.3:
        x = random_standard_normal(rng)
        if a < x < b:
            return x
    rate = (a + sqrt(a * a + 4)) / 2
    while True:
        x = a + random_standard_exponential(rng) / rate
        if x <= b and (x - rate) ** 2 <= 2 * random_standard_exponential(rng):
            return x


cdef double short_inverse_gaussian(bitgen_t* rng, double z) noexcept nogil:
    """With mean 1/z and shape 1, below JOIN."""
    cdef double x
    while z * JOIN > 1:
        x = random_wald(rng, 1 / z, 1)
        if x < JOIN:
            return x
    while True:
        x = truncated_normal(rng, 1 / sqrt(JOIN), INFINITY)
        x = 1 / (x * x)
        if z * z * x <= 2 * random_standard_exponential(rng):
            return x


cdef double polya_gamma(bitgen_t* rng, double tilt) noexcept nogil:
    """PG(1, tilt), by the alternating series method."""
    cdef int n
    cdef double x, height, total, decay, z = fabs(tilt) / 2
    cdef double rate = M_PI * M_PI / 8 + z * z / 2, capped = fmin(z, 300)
    # The masses of the envelope's two pieces, each times exp(z).
    cdef double right = M_PI / (2 * rate) * exp(z - rate * JOIN)
    cdef double left = (
        erfc(M_SQRT1_2 * (1 - JOIN * z) / sqrt(JOIN))
        + exp(2 * capped) * erfc(M_SQRT1_2 * (1 + JOIN * capped) / sqrt(JOIN))
    )
    while True:
        if (left + right) * random_standard_uniform(rng) < right:
            x = JOIN + random_standard_exponential(rng) / rate
            decay = M_PI * M_PI * x / 2
        else:
            x = short_inverse_gaussian(rng, z)
            decay = 2 / x
        height, total, n = random_standard_uniform(rng), 1, 1
        while True:
            total -= (2 * n + 1) * exp(-decay * n * (n + 1))
            if height <= total:
                return x / 4
            total += (2 * n + 3) * exp(-decay * (n + 1) * (n + 2))
            if height > total:
                break
            n += 2


@cython.final
cdef class Augmentation:
    def __init__(
        self, Likelihood likelihood, codes, frequencies, int levels, bint logit, bint ordinal
    ):
        self.likelihood, self.codes, self.frequencies = likelihood, codes, frequencies
        self.levels, self.logit, self.ordinal = levels, logit, ordinal

    cdef void draw(
        self, bitgen_t* rng, const double* values, const double* eta, double* response,
        double* precisions,
    ) noexcept nogil:
        cdef int i, _, code
        cdef double lower, upper, omega, total, precision
        for i in range(self.codes.shape[0]):
            code, lower, upper, total, precision = self.codes[i], -INFINITY, INFINITY, 0, 0
            if code > 0:
                lower = values[code - 1] if self.ordinal else 0
            if code < self.levels - 1:
                upper = values[code] if self.ordinal else 0
            for _ in range(self.frequencies[i]):
                if not self.logit:
                    total += eta[i] + truncated_normal(rng, lower - eta[i], upper - eta[i])
                    precision += 1
                if self.logit and lower > -INFINITY:
                    omega = polya_gamma(rng, eta[i] - lower)
                    total, precision = total + omega * lower + 0.5, precision + omega
                if self.logit and upper < INFINITY:
                    omega = polya_gamma(rng, upper - eta[i])
                    total, precision = total + omega * upper - 0.5, precision + omega
            response[i] = total / precision
            if self.logit:
                precisions[i] = precision
