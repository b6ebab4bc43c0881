# A prior that ties several parameters together. It multiplies their separate priors.
cdef class JointPrior:
    # The log density at `values`, on their own scale, up to a constant.
    cdef double log_density(self, const double* values) noexcept nogil
