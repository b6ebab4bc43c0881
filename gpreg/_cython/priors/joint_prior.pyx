"""The interface of priors that are not a product over parameters."""


cdef class JointPrior:
    """The base class is constant: no tie at all."""

    cdef double log_density(self, const double* values) noexcept nogil:
        return 0

    def __call__(self, const double[::1] values):
        return self.log_density(&values[0])
