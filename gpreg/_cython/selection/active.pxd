# The regression of a response on the active columns of X, with their coefficients integrated out.
# The first `fixed` columns are always active. The others come in units that enter together.
cdef class ActiveSet:
    cdef double[::1, :] x
    cdef const double[:, ::1] fixed_prior
    cdef const int[::1] starts  # unit j has the columns from starts[j] up to starts[j + 1]
    cdef int rows, width, fixed, units, size, capacity
    cdef double scale, ridge  # the rows' precisions are scale × weights; the slab's is `ridge`
    cdef bint reweighted  # whether the weights change from sweep to sweep
    cdef int[::1] columns, place  # the active columns, and each column's place among them or −1
    cdef double[::1] weights, norms, products  # W, diag(X'WX) and X'Wy
    cdef double[::1, :] root, explained
    cdef double[::1] white, spare, unexplained
    cdef const double[:, ::1] gram  # X'WX, or None if its columns are computed and cached
    cdef double[::1, :] cache
    cdef int[::1] cached
    cdef double[::1] weighted, block, small

    # Call after changing `weights`.
    cdef void weigh(self) noexcept nogil

    # Make the fixed columns these, which lie side by side. There must be no `gram`.
    cdef void replace_fixed(self, const double* columns) noexcept nogil

    cdef void observe(self, const double* response) noexcept nogil

    # Factor afresh. False on failure.
    cdef bint factor(self, double scale, double ridge) noexcept nogil

    # The log Bayes factor for a unit's being active, given the other units.
    cdef double gain(self, int unit) noexcept nogil

    # The same for the units from `first` up to `last`, faster.
    cdef void gains(self, int first, int last, double* out) noexcept nogil

    cdef bint holds(self, int unit) noexcept nogil
    cdef void add(self, int unit) noexcept nogil
    cdef void remove(self, int unit) noexcept nogil

    # Turn white noise into a draw of the active columns' coefficients.
    cdef void colour(self, double* noise) noexcept nogil

    cdef void cross_products(self, int column, double* out) noexcept nogil
    cdef void absorb(self, int position, double sign) noexcept nogil
