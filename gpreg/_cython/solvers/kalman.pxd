# The Cholesky factor L of K + diag(noise), for a half-integer Matérn kernel on sorted points,
# held as the gains of a Kalman filter. Every operation takes one pass.
cdef class Filter:
    cdef int order, count
    cdef const double[::1] gaps
    cdef double[::1] steps, decays, inverse_variances, inverse_sds
    cdef double[:, ::1] covariances  # of the predicted state with the process, at each point

    # An infinite noise marks a point that is not observed. False on failure.
    cdef bint factor(
        self, double sd, double lengthscale, const double* noise, double nugget
    ) noexcept nogil

    # x = L x, L' x, L⁻¹ x or L⁻ᵀ x. `means`, unless NULL, is set by L⁻¹ to the filter's forecasts,
    # to which L⁻ᵀ then adds what makes them the conditional means.
    cdef void apply(self, bint inverse, bint transposed, double* x, double* means) noexcept nogil

    # The diagonal of (L L')⁻¹, and the conditional variances.
    cdef void variances(self, double* diagonal, double* conditional) noexcept nogil
