# Ratios of gamma functions that stay accurate for large arguments.

from libc.math cimport M_PI, lgamma, log, log1p


cdef inline double stirling_error(double z) noexcept nogil:
    """log Γ(z) − (z − ½) log z + z − ½ log 2π"""
    if z < 15:
        return lgamma(z) - (z - 0.5) * log(z) + z - 0.5 * log(2 * M_PI)
    cdef double r = 1 / (z * z)
    return (1. / 12 - r * (1. / 360 - r * (1. / 1260 - r * (1. / 1680 - r / 1188)))) / z


cdef inline double log_t_peak(double df) noexcept nogil:
    """The log density of Student's t at 0."""
    return (
        stirling_error((df + 1) / 2) - stirling_error(df / 2)
        + 0.5 * (df * log1p(1 / df) - 1 - log(2 * M_PI))
    )
