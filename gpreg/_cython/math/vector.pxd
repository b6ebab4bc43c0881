# Elementwise functions on n contiguous doubles. `out` may be `x`.

cdef void vexp(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef void vexpm1(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef void vlog(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef void vlog1p(const double* x, double* out, Py_ssize_t n) noexcept nogil
cdef void vsqrt(const double* x, double* out, Py_ssize_t n) noexcept nogil

# Σ log x, which overwrites x.
cdef double log_product(double* x, Py_ssize_t n) noexcept nogil
