# The likelihood of n rows given their linear predictors η, frequency weights included.
# `values` points at the family's own parameters. An instance owns workspace, so each thread has
# its own.
#
# With K predictors, η and the derivatives are stacked: predictor k of row i is at i + k × size.
# `second` is then minus a positive semidefinite information, which is the expected one where a
# row's own Hessian is indefinite. If `coupled`, it goes on with each `pair` of predictors.
cdef class Likelihood:
    cdef readonly Py_ssize_t size, parameters  # the number of rows, and the length of `values`
    cdef readonly Py_ssize_t predictors
    cdef readonly bint coupled

    # Σ log p(yᵢ | ηᵢ). Each of `rows`, `first` and `second` that is not NULL receives the terms
    # of that sum, or their first or second derivatives in η.
    cdef double evaluate(
        self, const double* values, const double* eta, double* rows, double* first, double* second
    ) noexcept nogil

    # Take in the parameters, before any chunk.
    cdef void prepare(self, const double* values) noexcept nogil

    # `evaluate` for n ≤ CHUNK rows from `start`, at which the pointers already point.
    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil


cdef inline Py_ssize_t pair(Py_ssize_t predictors, Py_ssize_t j, Py_ssize_t k) noexcept nogil:
    """The place of entry (j, k) of a symmetric matrix: after the diagonal come (0, 1), (0, 2),
    (1, 2), (0, 3) and so on."""
    return j if j == k else predictors + max(j, k) * (max(j, k) - 1) // 2 + min(j, k)


cdef inline double* advance(double* pointer, Py_ssize_t by) noexcept nogil:
    return pointer + by if pointer else NULL


cdef inline double add_up(const double* x, Py_ssize_t n) noexcept nogil:
    """Four partial sums, because the compiler may not reorder a single one."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t i
    for i in range(0, n - 3, 4):
        a, b, c, d = a + x[i], b + x[i + 1], c + x[i + 2], d + x[i + 3]
    for i in range(n - n % 4, n):
        a += x[i]
    return (a + b) + (c + d)
