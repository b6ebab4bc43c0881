from gpreg._cython.priors.densities cimport Density


cdef struct Slot:
    Density prior
    int coordinate  # its place in θ, or -1 if it is fixed
    bint ordered
    double start  # or the fixed value
    double scale, lower, upper


# The map from unconstrained coordinates θ to the parameter vector `values`, and the prior on it.
cdef class ParameterMap:
    cdef readonly int free  # the length of θ
    cdef readonly int size  # the length of `values`
    cdef Slot* slots

    # Fill `values`, the fixed ones too, and return log prior(values) + log |∂values/∂θ|.
    cdef double constrain(self, const double* theta, double* values) noexcept nogil

    # The gradient in θ of what `constrain` returns plus a function with these `slopes` in the
    # values. It adds the priors' own to `slopes`.
    cdef void differentiate(
        self, const double* theta, const double* values, double* slopes, double* out
    ) noexcept nogil
