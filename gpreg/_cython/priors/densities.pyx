"""Normalised log densities of the prior distributions, in the conventions of scipy.stats."""

from libc.math cimport (
    INFINITY, M_LN2, M_PI, copysign, exp, fabs, isinf, isnan, lgamma, log, log1p, pow, sqrt,
    tanh,
)

import numpy as np

cdef double LOG_ROOT_2PI = 0.5 * log(2 * M_PI)


cdef Density compile_density(distribution) except *:
    cdef Density d = Density(FLAT, 0, 0, 0, 1, -INFINITY, INFINITY, 0)
    if distribution is None:
        return d
    name = distribution.name
    d.a, d.b = (*distribution.shapes, 1.0, 1.0)[:2]  # Cauchy is t(1), and expon is gamma(1)
    d.loc, d.scale = distribution.loc, distribution.scale
    d.lower, d.upper = distribution.support
    if name == "chi2":
        d.a, d.scale = d.a / 2, d.scale * 2

    if name in ("norm", "halfnorm"):
        d.form, d.constant = NORMAL, -LOG_ROOT_2PI
    elif name == "truncnorm":
        d.form, d.constant = NORMAL, -LOG_ROOT_2PI - log_normal_mass(d.a, d.b)
    elif name in ("t", "halft", "cauchy", "halfcauchy"):
        d.form = STUDENT
        d.constant = lgamma((d.a + 1) / 2) - lgamma(d.a / 2) - 0.5 * log(d.a * M_PI)
    elif name == "laplace":
        d.form, d.constant = LAPLACE, -M_LN2
    elif name == "logistic":
        d.form = LOGISTIC
    elif name in ("gamma", "expon", "chi2"):
        d.form, d.constant = GAMMA, -lgamma(d.a)
    elif name == "invgamma":
        d.form, d.constant = INVERSE_GAMMA, -lgamma(d.a)
    elif name == "lognorm":
        d.form, d.constant = LOG_NORMAL, -LOG_ROOT_2PI - log(d.a)
    elif name in ("fisk", "burr"):  # fisk(c) is burr(c, 1)
        d.form, d.constant = LOG_LOGISTIC, log(d.a * d.b)
    elif name == "loguniform":
        d.form, d.constant = RECIPROCAL, -log(log(d.b) - log(d.a))
    elif name == "beta":
        d.form, d.constant = BETA, lgamma(d.a + d.b) - lgamma(d.a) - lgamma(d.b)
    elif name == "weibull_min":
        d.form, d.constant = WEIBULL, log(d.a)
    elif name == "invweibull":
        d.form, d.constant, d.a = WEIBULL, log(d.a), -d.a
    elif name != "uniform":
        raise ValueError(f"No compiled density is named {name!r}.")

    if name.startswith("half"):
        d.constant += M_LN2
    d.constant -= log(d.scale)
    return d


cdef double log_normal_mass(double a, double b) except *:
    """log(Φ(b) − Φ(a)), taken in the lower tail, where Φ is accurate."""
    from scipy.special import log_ndtr

    if a > 0:
        a, b = -b, -a
    return log_ndtr(b) + log1p(-exp(log_ndtr(a) - log_ndtr(b)))


cdef inline double log_power(double z, double power, double* slope) noexcept nogil:
    """log z^power, with 0⁰ = 1. Adds its derivative to `slope`."""
    if power == 0:
        return 0
    slope[0] += power / z
    return power * log(z)


cdef inline double unnormalised(const Density* d, double z, double* slope) noexcept nogil:
    """The part of log p that varies with z. `slope`, 0 on entry, receives its derivative in z."""
    cdef double a = d.a, t, value
    if d.form == NORMAL:
        slope[0] = -z
        return -0.5 * z * z
    if d.form == STUDENT:
        slope[0] = -(a + 1) * z / (a + z * z)
        t = fabs(z) / sqrt(a)
        return -(a + 1) * (0.5 * log1p(t * t) if t < 1e100 else log(t))
    if d.form == LAPLACE:
        slope[0] = -copysign(1, z) if z != 0 else 0
        return -fabs(z)
    if d.form == LOGISTIC:
        slope[0] = -tanh(z / 2)
        return -fabs(z) - 2 * log1p(exp(-fabs(z)))
    if d.form == GAMMA:
        slope[0] = -1
        return log_power(z, a - 1, slope) - z
    if d.form == INVERSE_GAMMA:
        slope[0] = 1 / (z * z)
        return log_power(z, -a - 1, slope) - 1 / z if z > 0 else -INFINITY
    if d.form == LOG_NORMAL:
        t = log(z) / a
        slope[0] = -t / (a * z)
        return log_power(z, -1, slope) - 0.5 * t * t if z > 0 else -INFINITY
    if d.form == LOG_LOGISTIC:
        t = a * log(z)
        slope[0] = -(d.b + 1) * a / (z * (1 + exp(-t)))
        return log_power(z, a * d.b - 1, slope) - (d.b + 1) * (max(t, 0.0) + log1p(exp(-fabs(t))))
    if d.form == RECIPROCAL:
        return log_power(z, -1, slope)
    if d.form == BETA:
        value = log_power(1 - z, d.b - 1, slope)
        slope[0] = -slope[0]
        return value + log_power(z, a - 1, slope)
    if d.form == WEIBULL:
        slope[0] = -a * pow(z, a - 1)
        return log_power(z, a - 1, slope) - pow(z, a) if z > 0 or a > 0 else -INFINITY
    return 0


cdef double log_density(const Density* density, double x, double* slope) noexcept nogil:
    slope[0] = 0
    if isnan(x):
        return x
    if x < density.lower or x > density.upper or isinf(x):
        return -INFINITY
    cdef double value = unnormalised(density, (x - density.loc) / density.scale, slope)
    slope[0] /= density.scale
    return value + density.constant


def logpdf(distribution, const double[::1] x):
    """The log density of a `Distribution` at each x."""
    cdef Density density = compile_density(distribution)
    cdef double[::1] out = np.empty(x.shape[0])
    cdef double slope
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        out[i] = log_density(&density, x[i], &slope)
    return out.base
