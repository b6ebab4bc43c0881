"""The Metropolis decision on a move of a GP's inputs, or of the scales that go with them."""

cimport cython
from libc.math cimport INFINITY, exp, expm1, fmax, log, sqrt
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_normal

import numpy as np

from gpreg._cython.mcmc.state cimport State

cdef int SCALINGS = 10  # steps of the overall scale in a sweep, which are nearly free


@cython.final
cdef class Judge:
    """It holds θ during a sweep, and decides on each move.

    Multiplying σ and every sd by eᵗ changes a Gaussian response's log likelihood by a known amount,
    −t (n − p) − Q (e⁻²ᵗ − 1)/2, where Q is its quadratic form. Nearly any move would be held back
    by what it does to Q. So it takes along the t that restores Q, which costs no factorisation.
    """

    def __init__(self, Target target, scaling, int noise):
        self.target, self.scaling, self.noise = target, scaling, noise
        self.theta, self.proposal = np.zeros((2, target.parameters.free + 1))
        self.values = np.zeros(target.parameters.size)
        self.freedom = target.observed.shape[0] - (<State> target.current).solver.fixed

    cdef void begin(self) noexcept nogil:
        cdef int j
        cdef void* state = self.target.current
        for j in range(self.target.parameters.free):
            self.theta[j] = self.proposal[j] = (<State> state).theta[j]
        self.density, self.prior = self.target.density(), (<State> state).prior
        self.quadratic = (<State> state).solver.quadratic

    cdef double least_sigma(self) noexcept nogil:
        return self.target.parameters.slots[self.target.family_slot].lower

    cdef double sigma(self) noexcept nogil:
        """In the proposal."""
        return self.least_sigma() + exp(self.proposal[self.noise])

    cdef double scale(self, double t, double quadratic, double* prior) noexcept nogil:
        """Scale the proposal and update its `prior`. It returns the gain in its log density."""
        cdef int j
        cdef double before = prior[0], coordinate = self.proposal[self.noise]
        cdef double excess = self.sigma() * exp(t) - self.least_sigma()
        if not excess > 0:
            return -INFINITY
        for j in range(self.scaling.shape[0]):
            self.proposal[j] += t * self.scaling[j]
        self.proposal[self.noise] = log(excess)
        cdef double jacobian = t + coordinate - log(excess)
        prior[0] = self.target.parameters.constrain(&self.proposal[0], &self.values[0])
        return prior[0] - before + jacobian - t * self.freedom - quadratic * expm1(-2 * t) / 2

    cdef bint decide(self, double density, double prior, double gain) noexcept nogil:
        if not density - self.density + gain > -random_standard_exponential(self.target.rng):
            self.proposal[:] = self.theta
            return False
        self.theta[:] = self.proposal
        self.density, self.prior = density, prior
        return True

    cdef bint attempt(self, double gain) noexcept nogil:
        """Move to the proposal, or put it back. `gain` is the rest of the log ratio."""
        cdef void* trial = self.target.trial
        cdef double density = self.target.evaluate(&self.proposal[0]) if gain > -INFINITY else gain
        cdef double prior = (<State> trial).prior, quadratic = (<State> trial).solver.quadratic
        if self.scaling is not None and density > -INFINITY and self.density > -INFINITY:
            density += self.scale(log(quadratic / self.quadratic) / 2, quadratic, &prior)
            quadratic = self.quadratic
        if not self.decide(density, prior, gain):
            return False
        self.target.accept()
        self.quadratic = quadratic
        return True

    cdef void finish(self) noexcept nogil:
        """Let Q move too, and bring the target's state to θ."""
        cdef int _
        cdef double t, prior, density
        if self.scaling is None:
            return
        for _ in range(SCALINGS):
            t = 2 * random_standard_normal(self.target.rng) / sqrt(2 * fmax(self.freedom, 1))
            prior = self.prior
            density = self.density + self.scale(t, self.quadratic, &prior)
            if self.decide(density, prior, 0):
                self.quadratic *= exp(-2 * t)
        self.target.evaluate(&self.theta[0])
        self.target.accept()
