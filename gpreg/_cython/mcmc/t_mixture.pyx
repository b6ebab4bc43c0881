"""The mixture of t distributions from which θ is proposed."""

cimport cython
from libc.math cimport INFINITY, exp, fmax, lgamma, log, log1p, sqrt
from numpy.random.c_distributions cimport (
    random_chisquare, random_standard_normal_fill, random_standard_uniform,
)

import numpy as np


@cython.final
cdef class TMixture:
    def __init__(self, weights, centres, roots, degrees, Warp warp):
        """`roots` are the lower Cholesky factors of the components' scale matrices."""
        cdef int k
        self.weights, self.centres, self.roots, self.degrees = weights, centres, roots, degrees
        self.size, self.dimension = centres.shape
        self.shares, self.distances = np.empty((2, self.size))
        self.warp = warp
        self.work, self.straight = np.empty((2, self.dimension))
        self.log_constants = np.log(weights) - np.log(roots.diagonal(0, 1, 2)).sum(axis=1)
        for k in range(self.size):
            self.log_constants[k] += (
                lgamma((self.degrees[k] + self.dimension) / 2) - lgamma(self.degrees[k] / 2)
                - self.dimension * log(self.degrees[k]) / 2
            )

    cdef double log_density(self, const double* theta) noexcept nogil:
        cdef int i, j, k
        cdef double largest = -INFINITY, total = 0, white
        for i in range(self.dimension):
            self.straight[i] = theta[i]
        self.log_volume = self.warp.straighten(&self.straight[0])
        for k in range(self.size):
            self.distances[k] = 0
            for i in range(self.dimension):
                white = self.straight[i] - self.centres[k, i]
                for j in range(i):
                    white -= self.roots[k, i, j] * self.work[j]
                self.work[i] = white / self.roots[k, i, i]
                self.distances[k] += self.work[i] * self.work[i]
            self.shares[k] = self.log_constants[k] - (
                (self.degrees[k] + self.dimension) / 2 * log1p(self.distances[k] / self.degrees[k])
            )
            largest = fmax(largest, self.shares[k])
        for k in range(self.size):
            self.shares[k] = exp(self.shares[k] - largest)
            total += self.shares[k]
        return largest + log(total) + self.log_volume

    cdef int choose(self, bitgen_t* rng, const double* weights) noexcept nogil:
        cdef int k
        cdef double left = 0
        for k in range(self.size):
            left += weights[k]
        left *= random_standard_uniform(rng)
        for k in range(self.size - 1):
            left -= weights[k]
            if left < 0:
                return k
        return self.size - 1

    cdef void deviate(self, bitgen_t* rng, int component, double scale, double* out) noexcept nogil:
        cdef int i, j
        random_standard_normal_fill(rng, self.dimension, &self.work[0])
        for i in range(self.dimension):
            out[i] = 0
            for j in range(i + 1):
                out[i] += scale * self.roots[component, i, j] * self.work[j]

    cdef void sample(self, bitgen_t* rng, double* out) noexcept nogil:
        cdef int i, k = self.choose(rng, &self.weights[0])
        self.deviate(rng, k, sqrt(self.degrees[k] / random_chisquare(rng, self.degrees[k])), out)
        for i in range(self.dimension):
            out[i] += self.centres[k, i]
        self.warp.bend(out)

    def memberships(self, const double[:, ::1] thetas):
        """Each point's log density (up to a constant), shares and squared distances."""
        cdef Py_ssize_t i, n = thetas.shape[0]
        cdef double[::1] densities = np.empty(n)
        cdef double[:, ::1] shares = np.empty((n, self.size))
        cdef double[:, ::1] distances = np.empty((n, self.size))
        for i in range(n):
            densities[i] = self.log_density(&thetas[i, 0])
            shares[i, :] = self.shares
            distances[i, :] = self.distances
        normalised = np.asarray(shares) / np.sum(shares, axis=1, keepdims=True)
        return np.asarray(densities), normalised, np.asarray(distances)
