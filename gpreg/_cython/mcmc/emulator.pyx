"""A cheap imitation of the posterior, which screens proposals."""

cimport cython
from libc.math cimport fabs, fmax, fmin, sqrt

import numpy as np

cdef double LOWEST = -3, HIGHEST = 2
cdef double REACH = 3  # in sds, at which a coordinate levels off


cdef inline double levelled(double z) noexcept nogil:
    return z / sqrt(1 + (z / REACH) ** 2)


@cython.final
cdef class Emulator:
    def __init__(self, centre, scale, monomials, coefficients, int pivot, double knot):
        """A monomial is four positions in [1, (θ − centre)/scale, |θ[pivot] − knot|/its scale]."""
        self.pivot, self.knot = pivot, knot
        self.centre, self.scale = centre, scale
        self.monomials, self.coefficients = monomials, coefficients
        self.z, self.work = np.ones(len(centre) + 2), np.empty(len(monomials) + 1)

    cdef void write_terms(self, const double* theta, double proposal, double* out) noexcept nogil:
        cdef int j, d = self.centre.shape[0]
        cdef double* z = &self.z[0]
        cdef const int* at
        for j in range(d):
            z[j + 1] = levelled((theta[j] - self.centre[j]) / self.scale[j])
        z[d + 1] = levelled(fabs(theta[self.pivot] - self.knot) / self.scale[self.pivot])
        out[0] = proposal
        for j in range(self.monomials.shape[0]):
            at = &self.monomials[j, 0]
            out[j + 1] = z[at[0]] * z[at[1]] * z[at[2]] * z[at[3]]

    cdef double correction(self, const double* theta, double proposal) noexcept nogil:
        cdef int j
        cdef double total = 0
        self.write_terms(theta, proposal, &self.work[0])
        for j in range(self.work.shape[0]):
            total += self.coefficients[j] * self.work[j]
        return fmin(fmax(total, LOWEST), HIGHEST)

    def terms(self, const double[:, ::1] thetas, const double[::1] proposals):
        cdef double[:, ::1] out = np.empty((thetas.shape[0], self.work.shape[0]))
        cdef Py_ssize_t i
        for i in range(thetas.shape[0]):
            self.write_terms(&thetas[i, 0], proposals[i], &out[i, 0])
        return np.asarray(out)
