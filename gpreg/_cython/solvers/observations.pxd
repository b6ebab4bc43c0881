# Rows that observe η = Φa + f[site] as `response`, with precisions proportional to `weights`.
cdef class Observations:
    cdef readonly int size, capacity, sites  # the length of η, the columns of Φ, and the sites
    cdef int site_start  # the entry of η at which `site` starts
    cdef const double[::1, :] basis  # Φ
    cdef const int[::1] site
    cdef double[::1] weights, response
    cdef double[::1] site_weights
    cdef double total_weight

    # Summaries of all the columns and of the response, valid while the flags hold.
    cdef const double[::1, :] stored_gram, stored_means
    cdef bint weights_stored, response_stored
    cdef double[::1] scratch, work

    # Call after changing `weights`.
    cdef void weigh(self) noexcept nogil

    # The total weight of the rows that this column of Φ acts on.
    cdef double total_for(self, int column) noexcept nogil

    # out = scale × weights × x
    cdef void multiply(self, double scale, const double* x, double* out) noexcept nogil

    # For M = [Φ[:, columns], response]: its weighted means within sites (sites × m + 1), and the
    # lower triangle of the weighted cross-products of what is left (m + 1 × m + 1).
    # While the summaries are stored, `means` may be NULL.
    cdef void summarise(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil

    # The two cases of that: from the rows, and only what involves the response.
    cdef void cross_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil
    cdef void response_products(
        self, const int* columns, int m, double* means, double* gram
    ) noexcept nogil

    # out = Φ[:, columns] a + f[site]
    cdef void expand(
        self, const int* columns, int m, const double* a, const double* f, double* out
    ) noexcept nogil

    # The transpose of `expand`.
    cdef void collect(
        self, const int* columns, int m, const double* rows, double* a, double* f
    ) noexcept nogil

    cdef const double* column(self, int index) noexcept nogil
    cdef void average(self, const double* column, double* out) noexcept nogil
    cdef void centre(
        self, const double* column, const double* means, const double* factor, int start,
        int count, double* out,
    ) noexcept nogil
