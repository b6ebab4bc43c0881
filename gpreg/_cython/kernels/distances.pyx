"""Distances and inner products between points, and the sums that are their adjoints."""

from libc.string cimport memset

from gpreg._cython.math.linalg cimport axpy, dot, gemm
from gpreg._cython.kernels.panels cimport Panel, Points, top_row

# ‖a‖² + ‖b‖² − 2a·b has lost four digits when it is this fraction of ‖a‖² + ‖b‖².
cdef double CANCELLATION = 1e-4


cdef inline double square(double x) noexcept nogil:
    return x * x


cdef inline void add_squares(
    int features, bint fresh, const double* a, Py_ssize_t lda, const double* b, Py_ssize_t ldb,
    Py_ssize_t n, double* out,
) noexcept nogil:
    """One pass down a column for up to four features. Callers give `features` as a constant."""
    cdef double centre[4]
    cdef double total
    cdef Py_ssize_t i, q
    for q in range(features):
        centre[q] = b[q * ldb]
    for i in range(n):
        total = square(a[i] - centre[0])
        for q in range(1, features):
            total += square(a[i + q * lda] - centre[q])
        out[i] = total if fresh else out[i] + total


cdef void squared_distances(
    Panel panel, Points a, Points b, int features, double* out
) noexcept nogil:
    cdef int j, q, top, n
    cdef int odd = features % 4
    for j in range(panel.first, panel.last):
        top = top_row(panel, j)
        n = panel.rows - top
        if odd == 1:
            add_squares(1, True, a.x + top, a.stride, b.x + j, b.stride, n, out)
        elif odd == 2:
            add_squares(2, True, a.x + top, a.stride, b.x + j, b.stride, n, out)
        elif odd == 3:
            add_squares(3, True, a.x + top, a.stride, b.x + j, b.stride, n, out)
        else:
            memset(out, 0, n * sizeof(double))
        for q in range(odd, features, 4):
            add_squares(
                4, False, a.x + top + q * a.stride, a.stride, b.x + j + q * b.stride, b.stride, n,
                out,
            )
        out += n


cdef void squared_distances_blas(
    Panel panel, Points a, Points b, int features, const double* a_norms, const double* b_norms,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j, q
    cdef double norms, s
    inner_products(panel, a, b, features, out)
    for j in range(panel.first, panel.last):
        for i in range(panel.top, panel.rows):
            norms = a_norms[i] + b_norms[j]
            s = norms - 2 * out[0]
            if s < CANCELLATION * norms:
                s = 0
                for q in range(features):
                    s += square(a.x[i + q * a.stride] - b.x[j + q * b.stride])
            out[0] = s
            out += 1


cdef void inner_products(Panel panel, Points a, Points b, int features, double* out) noexcept nogil:
    cdef int j, q, n = panel.rows - panel.top
    if features and not panel.trimmed:
        gemm(
            b"N", b"T", n, panel.last - panel.first, features, 1, a.x + panel.top, a.stride,
            b.x + panel.first, b.stride, 0, out, n,
        )
        return
    memset(out, 0, panel.size * sizeof(double))
    for j in range(panel.first, panel.last):
        n = panel.rows - j
        for q in range(features):
            axpy(n, b.x[j + q * b.stride], a.x + j + q * a.stride, out)
        out += n


cdef inline double weighted_square(
    const double* weight, const double* x, double centre, Py_ssize_t n
) noexcept nogil:
    # Eight running sums, because a compiler may not reorder one sum to vectorise it.
    cdef double sums[8]
    cdef double total = 0
    cdef Py_ssize_t block, i, lane
    for lane in range(8):
        sums[lane] = 0
    for block in range(n // 8):
        for lane in range(8):
            sums[lane] += weight[8 * block + lane] * square(x[8 * block + lane] - centre)
    for i in range(n - n % 8, n):
        total += weight[i] * square(x[i] - centre)
    for lane in range(8):
        total += sums[lane]
    return total


cdef void weighted_squares(
    Panel panel, Points x, int features, const double* weight, double* out
) noexcept nogil:
    cdef int j, q, top
    cdef const double* feature
    memset(out, 0, features * sizeof(double))
    for j in range(panel.first, panel.last):
        top = top_row(panel, j)
        for q in range(features):
            feature = x.x + q * x.stride
            out[q] += weighted_square(weight, feature + top, feature[j], panel.rows - top)
        weight += panel.rows - top


cdef void weighted_squares_blas(
    Panel panel, Points x, int features, const double* weight, double* work, double* out
) noexcept nogil:
    # Σᵢⱼ Wᵢⱼ (xᵢ − xⱼ)² = Σᵢ (row sum + column sum)ᵢ xᵢ² − 2 Σᵢⱼ Wᵢⱼ xᵢ xⱼ, as top = first.
    cdef Py_ssize_t i, j, q, n = panel.rows - panel.top
    cdef double* margins = work
    cdef double column_sum
    weighted_products(panel, x, features, weight, work + n, out)
    memset(margins, 0, n * sizeof(double))
    for j in range(panel.last - panel.first):
        column_sum = 0
        for i in range(n):
            margins[i] += weight[i + j * n]
            column_sum += weight[i + j * n]
        margins[j] += column_sum
    for q in range(features):
        out[q] = weighted_square(margins, x.x + panel.top + q * x.stride, 0, n) - 2 * out[q]


cdef void weighted_products(
    Panel panel, Points x, int features, const double* weight, double* work, double* out
) noexcept nogil:
    cdef int j, q, n = panel.rows - panel.top, columns = panel.last - panel.first
    if not panel.trimmed:
        gemm(
            b"T", b"N", columns, features, n, 1, weight, n, x.x + panel.top, x.stride, 0, work,
            columns,
        )
        for q in range(features):
            out[q] = dot(columns, work + q * columns, x.x + panel.first + q * x.stride)
        return
    memset(out, 0, features * sizeof(double))
    for j in range(panel.first, panel.last):
        n = panel.rows - j
        for q in range(features):
            out[q] += x.x[j + q * x.stride] * dot(n, weight, x.x + j + q * x.stride)
        weight += n
