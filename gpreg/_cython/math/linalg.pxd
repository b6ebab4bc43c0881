# BLAS and LAPACK with arguments by value. Matrices are column-major; `ld` is a column's stride.
# L is a lower triangle, and op(A) is A for b"N" and A' for b"T".

from libc.math cimport sqrt
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack

# Up to this size a plain loop takes less time than a call into BLAS. Its cost is then the chain of
# operations that wait for each other, so sums stay in a register and divisions off that chain.
cdef enum:
    TINY = 12


cdef inline double dot(int n, const double* x, const double* y) noexcept nogil:
    cdef int one = 1
    return blas.ddot(&n, <double*> x, &one, <double*> y, &one)


cdef inline void axpy(int n, double a, const double* x, double* y) noexcept nogil:
    """y += a x"""
    cdef int one = 1
    blas.daxpy(&n, &a, <double*> x, &one, y, &one)


cdef inline void gemv(
    char op, int rows, int cols, double alpha, const double* a, int ld, const double* x,
    double beta, double* y,
) noexcept nogil:
    """y = alpha op(A) x + beta y, for A of rows × cols"""
    cdef int one = 1
    blas.dgemv(&op, &rows, &cols, &alpha, <double*> a, &ld, <double*> x, &one, &beta, y, &one)


cdef inline void gemm(
    char op_a, char op_b, int rows, int cols, int inner, double alpha, const double* a, int lda,
    const double* b, int ldb, double beta, double* c, int ldc,
) noexcept nogil:
    """C = alpha op(A) op(B) + beta C, for C of rows × cols"""
    blas.dgemm(
        &op_a, &op_b, &rows, &cols, &inner, &alpha, <double*> a, &lda, <double*> b, &ldb, &beta,
        c, &ldc,
    )


cdef inline void syrk(
    char op, int n, int inner, double alpha, const double* a, int lda, double beta, double* c,
    int ldc,
) noexcept nogil:
    """The lower triangle of C = alpha op(A) op(A)' + beta C, for C of n × n"""
    blas.dsyrk(b"L", &op, &n, &inner, &alpha, <double*> a, &lda, &beta, c, &ldc)


cdef inline void trmv(char op, int n, const double* l, int ld, double* x) noexcept nogil:
    """x = op(L) x"""
    cdef int i, j, one = 1
    cdef double total
    if n > TINY:
        blas.dtrmv(b"L", &op, b"N", &n, <double*> l, &ld, x, &one)
    elif op == b"N":
        for i in range(n - 1, -1, -1):
            total = 0
            for j in range(i + 1):
                total += l[i + j * ld] * x[j]
            x[i] = total
    else:
        for j in range(n):
            total = 0
            for i in range(j, n):
                total += l[i + j * ld] * x[i]
            x[j] = total


cdef inline void trsv(char op, int n, const double* l, int ld, double* x) noexcept nogil:
    """x = op(L)⁻¹ x"""
    cdef int i, j, one = 1
    cdef double total
    if n > TINY:
        blas.dtrsv(b"L", &op, b"N", &n, <double*> l, &ld, x, &one)
    elif op == b"N":
        for i in range(n):
            total = x[i]
            for j in range(i):
                total -= l[i + j * ld] * x[j]
            x[i] = total * (1 / l[i + i * ld])
    else:
        for j in range(n - 1, -1, -1):
            total = x[j]
            for i in range(n - 1, j, -1):
                total -= l[i + j * ld] * x[i]
            x[j] = total * (1 / l[j + j * ld])


cdef inline void trmm(
    char side, char op, int rows, int cols, const double* l, int ldl, double* b, int ldb,
) noexcept nogil:
    """B = op(L) B for side b"L", and B op(L) for side b"R" """
    cdef double one = 1
    blas.dtrmm(&side, b"L", &op, b"N", &rows, &cols, &one, <double*> l, &ldl, b, &ldb)


cdef inline void trsm(
    char side, char op, int rows, int cols, const double* l, int ldl, double* b, int ldb,
) noexcept nogil:
    """B = op(L)⁻¹ B for side b"L", and B op(L)⁻¹ for side b"R" """
    cdef double one = 1
    blas.dtrsm(&side, b"L", &op, b"N", &rows, &cols, &one, <double*> l, &ldl, b, &ldb)


cdef inline bint cholesky(int n, double* a, int ld) noexcept nogil:
    """Overwrite the lower triangle of A = L L' with L. False if A is not positive definite."""
    cdef int i, j, k, info = 0
    cdef double total, inverse = 0
    if n > TINY:
        lapack.dpotrf(b"L", &n, a, &ld, &info)
        return info == 0
    for j in range(n):
        for i in range(j, n):
            total = a[i + j * ld]
            for k in range(j):
                total -= a[i + k * ld] * a[j + k * ld]
            if i == j:
                if not total > 0:
                    return False
                inverse = sqrt(total) * (1 / total)
            a[i + j * ld] = total * inverse
    return True


cdef inline void cholesky_inverse(int n, double* l, int ld) noexcept nogil:
    """Overwrite L with the lower triangle of (L L')⁻¹."""
    cdef int info = 0
    lapack.dpotri(b"L", &n, l, &ld, &info)


cdef inline void copy_transposed(
    Py_ssize_t rows, Py_ssize_t cols, const double* a, double* b, Py_ssize_t ld
) noexcept nogil:
    """B = A', a few columns of A at a time, so that both stay in the cache."""
    cdef Py_ssize_t i, j, start = 0
    while start < cols:
        for i in range(rows):
            for j in range(start, min(start + 16, cols)):
                b[j + i * ld] = a[i + j * ld]
        start += 16


cdef inline void mirror(int n, double* a, Py_ssize_t ld) noexcept nogil:
    """Copy the lower triangle to the upper."""
    cdef Py_ssize_t i, j, start = 0, end
    while start < n:
        end = min(start + 16, n)
        for j in range(start, end):
            for i in range(start, j):
                a[i + j * ld] = a[j + i * ld]
        copy_transposed(n - end, end - start, a + end + start * ld, a + start + end * ld, ld)
        start = end
