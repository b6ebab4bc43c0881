# Effects that bear only on the rows of one unit: sites in one block, or else columns of tables.
cdef struct Holding:
    int block  # or −1
    int size  # of `members`
    const int* members  # the sites, or the columns of Φ, in order
    int count  # of `rows`
    const int* rows  # in order of their sites
    const int* positions  # of those among the unit's rows
    double* moves  # size × width: of the field, or of the white coefficients


cdef class Absorber:
    cdef int width
    cdef const int[::1] starts, blocks, member_starts, members, row_starts, rows, positions
    cdef double[::1] moves, design, normal, steps

    # `eta` holds the unit's rows once for each candidate, the present value first. Let the
    # effects take up what they can of each change in it, and add the change in their log prior.
    # `white` is the present draw in the prior's white coordinates.
    cdef void absorb(
        self, void* solver, const double* white, int unit, int rows, double* eta,
        double* log_weights,
    ) noexcept nogil

    # Move `white` and the solver's field as that candidate did.
    cdef void commit(self, void* solver, double* white, int unit, int choice) noexcept nogil

    cdef Holding holding(self, int index) noexcept nogil
    cdef void move_tables(self, void* solver, Holding own, int rows, double* eta) noexcept nogil
    cdef void move_sites(self, void* solver, Holding own, int rows, double* eta) noexcept nogil
    cdef void smooth_block(self, void* solver, Holding own) noexcept nogil
    cdef void smooth_given_others(self, void* solver, Holding own) noexcept nogil
    cdef void solve(self, Holding own) noexcept nogil
