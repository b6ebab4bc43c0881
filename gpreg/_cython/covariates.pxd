from numpy.random cimport bitgen_t


# The models of the incomplete columns, with one chain's completed data and parameters.
# A unit is a set of rows that share one missing value; the units of a gap are numbered from 0.
cdef class Covariates:
    cdef double[::1, :] completed  # rows × gaps: numbers in the data's units, or level codes
    cdef readonly int parameter_count

    # Update the models' parameters given the completed data.
    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil

    # Candidates for `count` units from `first`: widths[gap] consecutive ones for each unit, the
    # first being its present value. Choosing one with probability proportional to
    # exp(log_weight) × the response's likelihood leaves the posterior invariant.
    cdef void propose(
        self, bitgen_t* rng, int gap, int first, int count, double* candidates, double* log_weights
    ) noexcept nogil

    # Give a unit a new value, in each of its rows.
    cdef void assign(self, int gap, int unit, double value) noexcept nogil

    # The parameters, in the data's units.
    cdef void report(self, double* out) noexcept nogil
