cdef enum Profile:
    SE, MATERN12, MATERN32, MATERN52, MATERN, POWEXP, RQ, SPHERICAL


# Must be called once before MATERN is used.
cdef int load_bessel() except -1

# value = φ(s) for n squared distances s, which are overwritten. Unless `slope` is NULL, it receives
# ∂φ/∂s, and `shape_slope` receives ∂φ/∂shape for POWEXP and RQ.
cdef void correlate(
    Profile profile, double shape, double* s, Py_ssize_t n, double* value, double* slope,
    double* shape_slope,
) noexcept nogil
