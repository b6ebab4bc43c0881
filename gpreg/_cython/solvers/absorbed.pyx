"""The fixed effects in the place of sites, in coordinates that `Regression` has made independent.

With the rows' precisions scaled by s, coordinate j has precision π = s d + f. Integrating it out
takes h h'/π from the cross-products of [Φ, z], where h is s times its own products with those
columns, plus the prior's pull in the last place. Its solver gives the evidence and the bases'
coefficients, but no field.
"""

cimport cython
from libc.math cimport isfinite, log, sqrt

from gpreg._cython.math.linalg cimport syrk
from gpreg._cython.solvers.covariance cimport Covariance


@cython.final
cdef class Absorbed(Covariance):
    cdef const double[::1] of_prior, pulls
    cdef const double[::1, :] products

    def __init__(self, regression):
        super().__init__(len(regression.of_prior), 0)
        self.of_prior, self.pulls = regression.of_prior, regression.pulls
        self.products, self.is_merged = regression.products, True

    cdef bint factor(
        self, const double* values, const double* precision, bint draws
    ) noexcept nogil:
        """It leaves 1/√π in `work`."""
        cdef int j
        self.log_determinant = 0
        for j in range(self.count):
            self.log_determinant += log(precision[j] + self.of_prior[j])
            self.work[j] = 1 / sqrt(precision[j] + self.of_prior[j])
        return isfinite(self.log_determinant)

    cdef void add_merged_gram(
        self, const int* columns, int count, double scale, double* work, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.count
        cdef const double* column
        for j in range(count):
            column = &self.products[0, columns[j]]
            for i in range(n):
                work[i + j * n] = scale * column[i] * self.work[i]
        for i in range(n):
            work[i + (count - 1) * n] += self.pulls[i] * self.work[i]
        syrk(b"T", count, n, -1, work, n, scale, out, count)
