from gpreg._cython.likelihoods.likelihood cimport Likelihood


# event × (η + log hazard at exit) − exp(η) × exposure, where the exposure is the baseline hazard's
# integral over the row's time at risk.
cdef class Hazard(Likelihood):
    cdef const double[::1] events, weights
    cdef double[::1] log_hazard, exposure


# A table has an entry for each of `patterns` distinct rows of multipliers, in each of `cells`.
cdef class Piecewise(Hazard):
    cdef int patterns, cells, curves
    cdef int first_level  # the place of the curves' levels among `values`
    cdef readonly const double[:, ::1] multipliers  # (patterns, curves)
    cdef const double[::1] widths
    # Each row's place in a table, and its time within that cell: at exit, and at any late entry.
    cdef const Py_ssize_t[::1] exits, entries
    cdef const double[::1] exit_parts, entry_parts
    cdef double[::1] levels, log_rates, rates, sums

    # out = the table's integral over each row's time at risk
    cdef void integrate(self, const double* table, double* out) noexcept nogil

    # Its transpose: the time at risk in each entry of a table, with row i counted xᵢ times.
    cdef void expose(self, const double* x, double* table) noexcept nogil


# The column-major L, of n × (n − 1), for which L × white noise is a curve at the n nodes.
cdef bint curve_root(
    int n, const double* nodes, const double* shares, double lengthscale, double sd, double* root
) noexcept nogil
