"""A set of a GP's inputs with their length-scales, and a proposal for a whole set at once."""

cimport cython
from libc.math cimport INFINITY, exp, fabs, fmax, log, log1p, sqrt
from numpy.random.c_distributions cimport random_standard_normal, random_standard_uniform

import numpy as np

from gpreg._cython.math.linalg cimport dot


@cython.final
cdef class InputSet:
    def __init__(self, int capacity, inputs, logs):
        self.size = len(inputs)
        self.inputs = np.pad(inputs, (0, capacity - self.size)).astype(np.intc)
        self.logs = np.pad(logs, (0, capacity - self.size))

    cdef void copy(self, InputSet other) noexcept nogil:
        cdef int j
        self.size = other.size
        for j in range(other.size):
            self.inputs[j], self.logs[j] = other.inputs[j], other.logs[j]

    cdef double mean(self) noexcept nogil:
        cdef int j
        cdef double total = 0
        for j in range(self.size):
            total += self.logs[j]
        return total / self.size

    cdef double overall(self) noexcept nogil:
        """The log of the length-scale that has their total relevance."""
        cdef int j
        cdef double total = 0
        for j in range(self.size):
            total += exp(-2 * self.logs[j])
        return -log(total) / 2


@cython.final
cdef class SetMixture:
    """The proposal that `mcmc/updates/set_mixture.py` describes and fits."""

    def __init__(self, fitted):
        self.weights, self.constants, self.gains = fitted.weights, fitted.constants, fitted.gains
        self.inclusion, self.means = fitted.inclusion, fitted.means
        self.precisions, self.centres, self.roots = fitted.precisions, fitted.centres, fitted.roots
        self.point, self.gaps = np.zeros((2, self.centres.shape[1]))
        self.last = self.centres.shape[1] - 1

    cdef bint draw(self, bitgen_t* rng, InputSet out) noexcept nogil:
        """It sets `point` too. False if the set is empty or too large."""
        cdef int j, q, k = 0
        cdef double left = random_standard_uniform(rng) - self.weights[0]
        while left > 0 and k + 1 < self.weights.shape[0]:
            k += 1
            left -= self.weights[k]
        out.size = 0
        for q in range(self.inclusion.shape[1]):
            if rng.next_double(rng.state) < self.inclusion[k, q]:
                if out.size == out.inputs.shape[0]:
                    return False
                out.inputs[out.size] = q
                out.logs[out.size] = (
                    self.means[k, q] + random_standard_normal(rng) / sqrt(self.precisions[k, q])
                )
                out.size += 1
        for j in range(self.last + 1):
            self.gaps[j] = random_standard_normal(rng)
            self.point[j] = self.centres[k, j] + dot(j + 1, &self.roots[k, j, 0], &self.gaps[0])
        cdef double shift = self.point[self.last] - out.overall()
        for j in range(out.size):
            out.logs[j] += shift
        return out.size > 0

    cdef double log_density(self, InputSet own) noexcept nogil:
        """Of this set with the scales in `point`, up to a constant."""
        cdef int j, k, q
        cdef double term, gap, precision, pull, total = -INFINITY
        self.point[self.last] = own.overall()
        for k in range(self.weights.shape[0]):
            term, precision, pull = self.constants[k], 0, 0
            for j in range(own.size):
                q = own.inputs[j]
                gap = own.logs[j] - self.point[self.last] - self.means[k, q]
                term += self.gains[k, q] - self.precisions[k, q] * gap * gap / 2
                precision += self.precisions[k, q]
                pull += self.precisions[k, q] * gap
            term += (pull * pull / precision - log(precision)) / 2
            for j in range(self.last + 1):
                gap = self.point[j] - self.centres[k, j]
                gap -= dot(j, &self.roots[k, j, 0], &self.gaps[0])
                self.gaps[j] = gap / self.roots[k, j, j]
                term -= self.gaps[j] * self.gaps[j] / 2
            total = fmax(total, term) + log1p(exp(-fabs(total - term)))
        return total
