from numpy.random cimport bitgen_t

from gpreg._cython.missing.regressions cimport Regression


# Fill u[1:count] with a lattice on the unit circle that holds u[0], and spans it if `whole`.
cdef void lay_circle(bitgen_t* rng, double* u, int count, bint whole) noexcept nogil


# Where a gap's missing units enter another regression's design, as a sparse matrix by rows.
cdef class Link:
    cdef Regression child
    cdef int column  # the first, for a factor's dummies
    cdef bint raw  # the column holds the value itself, not its standardised modelled form
    cdef bint shared  # some unit of the child depends on several missing units
    cdef const int[::1] starts, units
    cdef const double[::1] shares
    cdef unsigned char[::1] taken


# One gap's missing units.
cdef class Column:
    cdef Regression own
    cdef tuple links
    cdef int link_count
    cdef const int[::1] missing, starts, rows
    cdef int levels, width
    cdef bint logged
    cdef double centre, scale  # of the column, or its log, as later regressions read it
    cdef const double[::1] lows, highs  # each unit's range, in the data's units
    cdef const double[::1] z_lows, z_highs  # and as the outcome of `own`
    cdef double[::1] z, rest, locations, spreads, changes
    cdef bint anchored  # whether lattices are to span each unit's range and ignore the parameters
    cdef double[:, ::1] anchors  # each unit's location and spread for those; NaN until first used

    cdef void anchor(self, int unit, double* location, double* spread) noexcept nogil

    # For the i-th unit that was last given candidates, under a single normal: their standardised
    # errors, or NaN for any that it must not take. Returns the reciprocal of the sd.
    cdef double standard_errors(self, int i, double* out) noexcept nogil

    # Tell it that their log densities under that normal have changed by so much.
    cdef void reweigh(self, int i, const double* changes) noexcept nogil

    cdef double standardise(self, double value) noexcept nogil
    cdef void list_levels(self, int first, int count, double* values, double* out) noexcept nogil
    cdef void lay_lattices(
        self, bitgen_t* rng, int first, int count, double* values, double* out
    ) noexcept nogil

    # Tell the unit's own regression which of the last candidates it has taken.
    cdef void settle(self, int unit, double value) noexcept nogil
    cdef void weigh(
        self, Link link, int first, int count, const double* values, double* out
    ) noexcept nogil
    cdef void hold_rivals(
        self, Link link, bitgen_t* rng, int first, int count, double* out
    ) noexcept nogil
    cdef void pass_on(self, Link link, int unit, double old, double new) noexcept nogil


# The models of the incomplete columns, with one chain's completed data and parameters.
# A unit is a set of rows that share one missing value; the units of a gap are numbered from 0.
cdef class Covariates:
    cdef double[::1, :] completed  # rows × gaps: numbers in the data's units, or level codes
    cdef readonly int parameter_count
    cdef tuple columns, regressions
    cdef int regression_count

    # Update the models' parameters given the completed data.
    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil

    # Candidates for `count` units from `first`: widths[gap] consecutive ones for each unit, the
    # first being its present value. Choosing one with probability proportional to
    # exp(log_weight) × the response's likelihood leaves the posterior invariant.
    cdef void propose(
        self, bitgen_t* rng, int gap, int first, int count, double* candidates, double* log_weights
    ) noexcept nogil

    # Give a unit one of its last candidates, in each of its rows.
    cdef void assign(self, int gap, int unit, double value) noexcept nogil

    # The parameters, in the data's units.
    cdef void report(self, double* out) noexcept nogil
