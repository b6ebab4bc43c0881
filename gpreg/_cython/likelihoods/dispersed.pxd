from gpreg._cython.likelihoods.numeric cimport Numeric


# The second predictor is the log of a dispersion, or of a precision. Its `cushioned` form, with
# this `knee` on the log of the noise, bounds the likelihood of responses that tie.
cdef class Dispersed(Numeric):
    cdef double knee
    cdef double sign  # 1 for a dispersion, and −1 for a precision

    # `terms` for that log, which has been cushioned.
    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil
