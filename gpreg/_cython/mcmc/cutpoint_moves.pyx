"""A Hamiltonian update of an ordinal response's cutpoints, whose cost grows gently with them.

Given η they could hardly move, since η must shift and stretch with them. The surrogate says how:
z = z₀ + S c, and so η gains M M' W S Δc. A trajectory follows that line without a factorisation,
by keeping z and adding M' W S Δc to the white noise u instead. latent.pyx defines z, W, M and E.
"""

cimport cython
from libc.math cimport M_PI, ceil, exp, fmax, fmin, isfinite, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal_fill, random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.linalg cimport axpy, dot, gemv
from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.solvers.solver cimport Solver

cdef double WANTED_ACCEPTANCE = 0.7
cdef int MOST_STEPS = 24


@cython.final
cdef class CutpointMoves(Update):
    cdef LatentTarget latent
    cdef int first, count  # their coordinates in θ, which are consecutive
    cdef const Py_ssize_t[::1] slots  # of all the cutpoints, the fixed ones too
    cdef const double[::1, :] root  # times its transpose is about their covariance in θ
    cdef double step_size
    cdef long adapted, proposed, accepted
    cdef double[::1] theta, gradient, momentum, values, slopes, origin, noise, force, zeros
    cdef double[::1] mean, eta, scores, terms, nudged

    def __init__(self, LatentTarget target, bint adapting, int first, slots, root, state):
        super().__init__(target, adapting)
        self.latent, self.first, self.count = target, first, len(root)
        self.slots, self.root = slots, np.asfortranarray(root)
        self.step_size = state or self.count ** -0.25
        self.theta, self.gradient = np.empty((2, target.parameters.free))
        self.momentum = np.empty(self.count)
        self.values, self.slopes, self.origin = np.empty((3, target.parameters.size))
        self.noise, self.force, self.zeros = np.zeros((3, target.noise.shape[0]))
        self.mean, self.eta, self.scores, self.terms, self.nudged = np.empty(
            (5, target.observed.shape[0])
        )

    def begin(self, length, stride):
        self.proposed = self.accepted = 0

    def draws(self):
        return {"cutpoint_acceptance": self.accepted / <double> max(self.proposed, 1)}

    def state(self):
        return self.step_size

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        return 0

    cdef int step(self) except -1 nogil:
        if not self.target.hold_eta():
            return 0
        cdef void* state = self.target.current
        cdef double prior, gain = self.trajectory(state)
        self.proposed += 1
        if gain > -random_standard_exponential(self.rng):
            self.accepted += 1
            prior = self.target.parameters.constrain(&self.theta[0], &self.values[0])
            prior -= self.target.parameters.constrain(&(<State> state).theta[0], &self.values[0])
            (<State> state).prior = (<State> state).prior + prior
            (<State> state).theta[:] = self.theta
            self.target.noise[:] = self.noise
        else:
            (<State> state).values[:] = self.origin
        if self.adapting:
            gain = exp(fmin(gain, 0)) if isfinite(gain) else 0
            self.step_size *= exp((gain - WANTED_ACCEPTANCE) / sqrt(self.adapted + 4))
            self.step_size = fmax(1e-3, fmin(self.step_size, M_PI / 2))
            self.adapted += 1
        # Hold the η that this noise gives, and let z catch up with the cutpoints.
        self.target.holding = False
        self.target.hold_eta()
        self.target.release_eta()
        return 0

    cdef double trajectory(self, void* state) noexcept nogil:
        """A quarter turn, were the posterior normal. Returns the log of the acceptance ratio."""
        cdef int leap, k = self.count
        cdef int leaps = <int> fmin(ceil(M_PI / 2 / self.step_size), MOST_STEPS)
        cdef double step = self.step_size * (0.7 + 0.5 * random_standard_uniform(self.rng))
        cdef double* momentum = &self.momentum[0]
        cdef const double* root = &self.root[0, 0]
        self.theta[:] = (<State> state).theta
        self.origin[:] = (<State> state).values
        (<State> state).solver.draw(&self.zeros[0], &self.mean[0])
        random_standard_normal_fill(self.rng, k, momentum)
        cdef double density = self.follow(state)
        cdef double gain = 0.5 * dot(k, momentum, momentum) - density
        for leap in range(leaps):
            gemv(
                b"T", k, k, step if leap else step / 2, root, k, &self.gradient[self.first], 1,
                momentum,
            )
            gemv(b"N", k, k, step, root, k, momentum, 1, &self.theta[self.first])
            density = self.follow(state)
            if not isfinite(density):
                break
        gemv(b"T", k, k, step / 2, root, k, &self.gradient[self.first], 1, momentum)
        return gain + density - 0.5 * dot(k, momentum, momentum)

    cdef double follow(self, void* state) noexcept nogil:
        """Give the state the values at `theta`. Returns the log density; sets `gradient`."""
        cdef void* solver = <void*> (<State> state).solver
        cdef int i, side, slot, n = self.eta.shape[0], size = self.noise.shape[0]
        cdef double* values = &(<State> state).values[0]
        cdef double* eta = &self.eta[0]
        cdef double* pulled = &self.scores[0]
        cdef double* miss = &self.terms[0]
        cdef double* weighted = &self.nudged[0]
        cdef const double* response = &(<Solver> solver).rows.response[0]
        cdef double scale = (<Solver> solver).scale
        cdef double density = self.target.parameters.constrain(&self.theta[0], values)
        if not isfinite(density):
            return density

        for i in range(self.values.shape[0]):
            self.values[i] = values[i] - self.origin[i]
        self.scores[:] = 0
        self.latent.surrogate.follow_cutpoints(&self.values[0], pulled)
        (<Solver> solver).rows.multiply(scale, pulled, weighted)
        (<Solver> solver).pull(weighted, &self.noise[0])
        axpy(size, 1, &self.target.noise[0], &self.noise[0])
        (<Solver> solver).draw(&self.noise[0], eta)
        axpy(n, 1, &(<State> state).offset[0], eta)

        density += self.differentiate(values) - 0.5 * dot(size, &self.noise[0], &self.noise[0])
        for i in range(n):
            miss[i] = eta[i] - (<State> state).offset[i] - response[i]
        (<Solver> solver).rows.multiply(scale, miss, weighted)
        for i in range(n):
            density += 0.5 * weighted[i] * miss[i]
            pulled[i] += weighted[i]

        # The gradient in u reaches the cutpoints by S' W M.
        (<Solver> solver).pull(pulled, &self.force[0])
        axpy(size, -1, &self.noise[0], &self.force[0])
        (<Solver> solver).draw(&self.force[0], eta)
        axpy(n, -1, &self.mean[0], eta)
        (<Solver> solver).rows.multiply(scale, eta, weighted)
        for side in range(2):
            for i in range(n):
                slot = self.latent.surrogate.beside[side, i]
                self.slopes[slot] += self.latent.surrogate.shares[side, i] * weighted[i]
        self.target.parameters.differentiate(
            &self.theta[0], values, &self.slopes[0], &self.gradient[0]
        )
        return density

    cdef double differentiate(self, const double* values) noexcept nogil:
        """The log likelihood at `eta`, with its derivatives in `scores` and `slopes`.

        A row's derivatives in its first η and in its even and odd cutpoints add up to zero.
        """
        cdef int i, j, family = self.target.family_slot
        cdef double even, step = 1
        cdef double total = self.latent.likelihood.evaluate(
            values + family, &self.eta[0], &self.terms[0], &self.scores[0], NULL
        )
        for j in range(1, self.slots.shape[0]):
            step = fmin(step, values[self.slots[j]] - values[self.slots[j - 1]])
        step *= 1e-4
        for j in range(self.values.shape[0]):
            self.values[j], self.slopes[j] = values[j], 0
        for j in range(0, self.slots.shape[0], 2):
            self.values[self.slots[j]] += step
        self.latent.likelihood.evaluate(
            &self.values[family], &self.eta[0], &self.nudged[0], NULL, NULL
        )
        for i in range(self.latent.likelihood.size):
            even = (self.nudged[i] - self.terms[i]) / step
            self.slopes[self.latent.surrogate.beside[0, i]] += even
            self.slopes[self.latent.surrogate.beside[1, i]] -= even + self.scores[i]
        return total
