cdef enum Profile:
    SE, MATERN12, MATERN32, MATERN52, POWEXP, RQ, SPHERICAL


cdef inline double floored(double exponent) noexcept nogil:
    """e⁻⁸⁰ is as good as zero, and keeps slow denormal numbers out of a Cholesky factor."""
    return -80.0 if exponent < -80.0 else exponent


# value = φ(s) for n squared distances s, which are overwritten. Unless `slope` is NULL, it receives
# ∂φ/∂s, and `shape_slope` receives ∂φ/∂shape for POWEXP and RQ.
cdef void correlate(
    Profile profile, double shape, double* s, Py_ssize_t n, double* value, double* slope,
    double* shape_slope,
) noexcept nogil
