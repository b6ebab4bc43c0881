"""The posterior for a non-Gaussian response, by surrogate data.

Pseudo-observations z with precisions w, both fixed functions of θ, stand in for the likelihood.
Under them η is Gaussian given θ, so η = m(θ) + M(θ) u for white noise u, and exactly

    p(θ, u | y) ∝ π(θ) p(z | θ) N(u; 0, I) exp(E),   E = log p(y | η) + ½ Σ w (z − η)².

A good surrogate leaves E nearly constant, and then θ and u are nearly independent.
"""

cimport cython
from libc.math cimport INFINITY, exp, fmax
from libc.string cimport memcpy
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_normal_fill

import numpy as np

from gpreg._cython.math.linalg cimport axpy, dot
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.solvers.observations cimport Observations

cdef int MOST_STEPS = 6
cdef double CLOSE = 1  # the squared length, in standard errors, of a step that needs no other


cdef class LatentTarget(Target):
    def __init__(self, Likelihood likelihood, SurrogateData surrogate, *arguments):
        super().__init__(*arguments)
        self.likelihood, self.surrogate = likelihood, surrogate
        self.white, self.fresh = np.empty((2, self.noise.shape[0]))
        self.first, self.second = np.empty((2, self.observed.shape[0]))

    cdef bint condition(self, void* state) noexcept nogil:
        cdef double* values = &(<State> state).values[0]
        self.observe(state, self.surrogate.moves)
        cdef double scale = self.surrogate.apply(values, &(<State> state).solver.rows.response[0])
        if not (<State> state).solver.factor(values, scale, True):
            return False
        (<State> state).marginal = (<State> state).prior + (<State> state).solver.evidence()
        return True

    cdef void weigh(self, void* state) noexcept nogil:
        (<State> state).excess = self.excess(state, &self.noise[0])

    cdef double excess(self, void* state, const double* noise) noexcept nogil:
        return self.excess_at(state, noise, NULL)

    cdef double excess_at(self, void* state, const double* noise, double* force) noexcept nogil:
        cdef int i, n = self.observed.shape[0]
        cdef double* eta = &(<State> state).eta[0]
        cdef double* first = &self.first[0]
        cdef double* gap = &self.second[0]
        cdef const double* offset = &(<State> state).offset[0]
        cdef const double* response = &(<State> state).solver.rows.response[0]
        (<State> state).solver.draw(noise, eta)
        for i in range(n):
            first[i] = eta[i] - response[i]
            eta[i] += offset[i]
        (<State> state).solver.rows.multiply((<State> state).solver.scale, first, gap)
        cdef double total = 0.5 * dot(n, first, gap)
        (<State> state).likelihood = self.likelihood.evaluate(
            &(<State> state).values[self.family_slot], eta, NULL, first if force else NULL, NULL
        )
        if force:
            axpy(n, 1, gap, first)
            (<State> state).solver.pull(first, force)
        return total + (<State> state).likelihood

    cdef bint stretch(self, const double* theta, double log_scale) noexcept nogil:
        """Separated classes bound η's size only from below, which no surrogate can imitate."""
        cdef void* old = self.current
        cdef void* new = self.trial
        cdef double* white = &self.white[0]
        cdef int j, capacity = (<State> old).solver.rows.capacity, p = (<State> old).solver.fixed
        if not ((<State> old).marginal > -INFINITY and self.place(theta)):
            return False
        self.excess_at(old, &self.noise[0], NULL)
        (<State> old).solver.to_prior(&self.noise[0], white)
        cdef double gain = p * log_scale - (<State> old).solver.fixed_log_prior(white)
        for j in range(capacity - p, capacity):
            white[j] *= exp(log_scale)
        random_standard_normal_fill(self.rng, self.noise.shape[0], &self.fresh[0])
        (<State> new).solver.from_prior(white, &self.fresh[0])
        (<State> new).excess = self.excess_at(new, &self.fresh[0], NULL)
        gain += (<State> new).solver.fixed_log_prior(white)
        gain += (<State> new).prior + (<State> new).likelihood
        gain -= (<State> old).prior + (<State> old).likelihood
        if not gain > -random_standard_exponential(self.rng):
            return False
        self.noise[:] = self.fresh
        self.accept()
        return True

    cdef bint hold_eta(self) noexcept nogil:
        if not self.holding and (<State> self.current).marginal > -INFINITY:
            self.excess_at(self.current, &self.noise[0], NULL)
            (<State> self.current).solver.to_prior(&self.noise[0], &self.white[0])
            self.holding = True
        return self.holding

    cdef void release_eta(self) noexcept nogil:
        if self.holding and self.match_noise():
            self.weigh(self.current)

    cdef bint match_noise(self) noexcept nogil:
        cdef void* state = self.current
        cdef int p = (<State> state).solver.fixed, count = (<State> state).solver.count
        cdef double* field = &self.white[0] + (<State> state).solver.rows.capacity
        memcpy(field - p, &(<State> state).solver.coefficients[0] + count - p, p * sizeof(double))
        self.holding = False
        if not self.recondition():
            return False
        if self.sites_move:
            count = (<State> state).dense.count
            memcpy(field, &(<State> state).solver.field[0], count * sizeof(double))
            (<State> state).dense.uncolour(field)
        random_standard_normal_fill(self.rng, self.noise.shape[0], &self.noise[0])
        (<State> state).solver.from_prior(&self.white[0], &self.noise[0])
        return True

    cdef bint draws_eta(self) noexcept nogil:
        return True

    cdef void realise(self) noexcept nogil:
        """The last update of u has left its draw in the state."""


@cython.final
cdef class RefinedTarget(LatentTarget):
    """The surrogate is refined at every θ by Newton's steps, which depend on θ alone.

    Large counts pin each row's probability. As a link's shape changes, the η that gives it moves
    by many standard errors, and each row's precision by a factor of its own, which no fitted
    surrogate can follow. A row of all successes or all failures only bounds η. An expansion at the
    mode misjudges it, so it keeps its fitted z and w.
    """

    cdef double[::1] weights, eta, last  # the fitted surrogate's; the mean, and the one before
    cdef const Py_ssize_t[::1] pinned  # the rows to refine
    cdef double least_curvature

    def __init__(self, pinned, double least_curvature, *arguments):
        super().__init__(*arguments)
        self.pinned, self.least_curvature = pinned, least_curvature
        self.weights = np.array((<State> self.current).solver.rows.weights)
        self.eta, self.last = np.empty((2, self.weights.shape[0]))

    cdef bint condition(self, void* state) noexcept nogil:
        if not self.unrefined(state):
            return False
        return self.refine(state) or self.unrefined(state)

    cdef bint unrefined(self, void* state) noexcept nogil:
        (<State> state).solver.rows.weights[:] = self.weights
        (<State> state).solver.rows.weigh()
        self.observe(state, True)
        return LatentTarget.condition(self, state)

    cdef bint refine(self, void* state) noexcept nogil:
        """False if the steps fail, or do not settle."""
        cdef int i, j, step, n = self.eta.shape[0]
        cdef void* rows = <void*> (<State> state).solver.rows
        cdef double* values = &(<State> state).values[0]
        cdef double* weights = &(<Observations> rows).weights[0]
        cdef const double* offset = &(<State> state).offset[0]
        cdef double length, curvature, scale = (<State> state).solver.scale
        for step in range(MOST_STEPS + 1):
            (<State> state).solver.draw(NULL, &self.eta[0])
            length = 0
            for i in range(n):
                self.eta[i] += offset[i]
                length += scale * weights[i] * (self.eta[i] - self.last[i]) ** 2 if step else 0
                self.last[i] = self.eta[i]
            if step and length < CLOSE:
                (<State> state).marginal = (<State> state).prior + (<State> state).solver.evidence()
                return True
            self.likelihood.evaluate(
                values + self.family_slot, &self.eta[0], NULL, &self.first[0], &self.second[0]
            )
            for j in range(self.pinned.shape[0]):
                i = self.pinned[j]
                curvature = fmax(-self.second[i], self.least_curvature)
                weights[i] = curvature / scale
                (<Observations> rows).response[i] = (
                    self.eta[i] - offset[i] + self.first[i] / curvature
                )
            (<Observations> rows).weigh()
            if not (<State> state).solver.factor(values, scale, True):
                break
        return False
