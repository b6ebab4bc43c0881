"""A cheap imitation of the posterior, which screens proposals."""

cimport cython
from libc.math cimport fabs, fmax, fmin

import numpy as np

cdef double LOWEST = -3, HIGHEST = 1.5


@cython.final
cdef class Emulator:
    def __init__(self, centre, scale, monomials, coefficients, int pivot, double knot):
        """A monomial is four positions in [1, (θ − centre)/scale, |θ[pivot] − knot|/its scale]."""
        self.pivot, self.knot = pivot, knot
        self.centre, self.scale = centre, scale
        self.monomials, self.coefficients = monomials, coefficients
        self.z = np.ones(len(centre) + 2)

    cdef double correction(self, const double* theta, double proposal) noexcept nogil:
        cdef int j
        cdef double total = -proposal
        cdef double* z = &self.z[0]
        cdef const int* at
        for j in range(self.centre.shape[0]):
            z[j + 1] = (theta[j] - self.centre[j]) / self.scale[j]
        z[self.centre.shape[0] + 1] = fabs(theta[self.pivot] - self.knot) / self.scale[self.pivot]
        for j in range(self.coefficients.shape[0]):
            at = &self.monomials[j, 0]
            total += self.coefficients[j] * z[at[0]] * z[at[1]] * z[at[2]] * z[at[3]]
        return fmin(fmax(total, LOWEST), HIGHEST)
