from libc.math cimport exp


cdef inline double cushioned(double eta, double knee, double* slope) noexcept nogil:
    """log σ, and its derivative in `slope`. It is η above the knee, and never falls below
    knee − 1, which bounds the likelihood of responses that tie."""
    if not eta < knee:
        slope[0] = 1
        return eta
    slope[0] = exp(eta - knee)
    return knee - 1 + slope[0]
