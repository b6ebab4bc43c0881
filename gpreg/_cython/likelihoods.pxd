# The likelihood of n rows given their linear predictors η, frequency weights included.
# `values` points at the family's own parameters. An instance owns workspace, so each thread has
# its own.
cdef class Likelihood:
    cdef readonly Py_ssize_t size

    # Σ log p(yᵢ | ηᵢ). Each of `rows`, `first` and `second` that is not NULL receives the terms
    # of that sum, or their first or second derivatives in η.
    cdef double evaluate(
        self, const double* values, const double* eta, double* rows, double* first, double* second
    ) noexcept nogil
