from numpy.random cimport bitgen_t


# Moves sites of a dense process to new inputs, keeping a Cholesky factor of K up to date.
cdef class MovingInputs:
    cdef void* dense
    cdef const double* values
    cdef int start, size, removed  # of the block in hand, which holds all of a unit's sites
    cdef double* root
    cdef int[::1] order, block_of
    cdef double[::1, :] x, candidates, whitened
    cdef double[::1] roots, white, column, blocks, innovations, fields

    # Start from a factored Dense and its field.
    cdef void begin(self, void* dense, const double* values, const double* field) noexcept nogil

    cdef void remove(self, int site) noexcept nogil

    # `candidates` holds `width` sets of `rows` points, the first set being those just removed,
    # where the field is `present`. Draw the field at the other sets, as if observing `targets`
    # with `precisions`, into `fields`, and add each set's log importance weight.
    cdef void weigh(
        self, bitgen_t* rng, int width, int rows, const double* present, const double* targets,
        const double* precisions, double* log_weights,
    ) noexcept nogil

    # Put the sites back, at one of those sets.
    cdef void insert(self, int choice, int rows, const int* sites) noexcept nogil
