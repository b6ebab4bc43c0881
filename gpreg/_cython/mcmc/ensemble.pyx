"""The posterior for a non-Gaussian response on many small blocks, with each block averaged over.

A surrogate is poor for a subject with few rows, all of one class, and its errors add up over the
subjects until θ can hardly move at a fixed u. But given θ and the coefficients' noise, the blocks
are independent. So each holds K candidates for its own noise, and the target becomes

    π(θ) p(z | θ) N(all the noise; 0, I) ∏ over blocks (1/K) Σ exp(E of the block's kth candidate).

Choosing a candidate in proportion to its term gives an exact draw of u, and given that choice the
others are white noise (Tjelmeland 2004; Neal 2011). The candidates come in opposite pairs, which
cancels the skew that a Gaussian surrogate lacks.
"""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.string cimport memset
from numpy.random.c_distributions cimport random_standard_normal_fill, random_standard_uniform

import numpy as np

from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.likelihoods.likelihood cimport Likelihood
from gpreg._cython.solvers.solver cimport Solver
from gpreg._cython.mcmc.noise_moves cimport NoiseMoves
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.math.vector cimport log_product, vexp

# Far out in θ's tails the surrogate can be so narrow that no fresh candidate ever rivals u.
cdef double HAMILTONIAN_SHARE = 0.15


@cython.final
cdef class EnsembleTarget(LatentTarget):
    """Arrays over candidates have the K of one row, site or block side by side."""

    cdef Likelihood repeated
    cdef void* first_state
    cdef int pairs, columns  # u starts with the noise of so many coefficients
    cdef bint stale  # whether u has left its candidates, until `release_eta`
    cdef const int[::1] starts, block_of_row
    cdef double[:, ::1] candidates  # (the sites' noise, pairs); u's own is the first
    cdef double[:, :, ::1] deviations  # for each state, what they add to f: (sites, pairs)
    cdef double[:, :, ::1] shares  # for each state, their shares of each block's sum
    cdef double[:, ::1] etas, terms
    cdef double[::1] mean, sums

    def __init__(self, Likelihood repeated, *arguments):
        """`repeated` is the likelihood of each row K times over."""
        super().__init__(*arguments)
        cdef Solver solver = (<State> self.current).solver
        for state in self.states:
            state.require_dense()
        cdef Dense dense = (<State> self.current).dense
        rows, count = solver.rows.size, repeated.size // solver.rows.size
        self.repeated, self.pairs, self.columns = repeated, count // 2, solver.rows.capacity
        self.starts, self.first_state = dense.starts, self.current
        blocks = np.repeat(np.arange(dense.blocks, dtype=np.intc), np.diff(dense.starts))
        self.block_of_row = blocks[np.asarray(solver.rows.site)]
        self.candidates = np.zeros((dense.noise_size, self.pairs))
        self.deviations = np.empty((2, dense.count, self.pairs))
        self.shares = np.empty((2, dense.blocks, count))
        self.etas, self.terms = np.empty((2, rows, count))
        self.mean, self.sums = np.empty(rows), np.empty(dense.blocks)

    cdef int index(self, void* state) noexcept nogil:
        return state != self.first_state

    cdef void renew(self) noexcept nogil:
        """Surround u with fresh candidates."""
        cdef Py_ssize_t j
        for j in range(self.candidates.shape[0]):
            self.candidates[j, 0] = self.noise[self.columns + j]
            random_standard_normal_fill(self.rng, self.pairs - 1, &self.candidates[j, 1])

    cdef void choose(self) noexcept nogil:
        """Set u to one candidate of each block."""
        cdef Py_ssize_t b, j, k, sites = self.deviations.shape[1]
        cdef double* noise = &self.noise[self.columns]
        cdef double left, sign
        cdef const double* shares
        for b in range(self.shares.shape[1]):
            shares = &self.shares[self.index(self.current), b, 0]
            k, left = 0, random_standard_uniform(self.rng) - shares[0]
            while left >= 0 and k < 2 * self.pairs - 1:
                k += 1
                left -= shares[k]
            sign, k = 1 if k < self.pairs else -1, k % self.pairs
            for j in range(self.starts[b], self.starts[b + 1]):
                noise[j] = sign * self.candidates[j, k]
                noise[sites + j] = sign * self.candidates[sites + j, k]

    cdef void weigh(self, void* state) noexcept nogil:
        (<State> state).dense.deviate(
            &self.candidates[0, 0], self.pairs, &self.deviations[self.index(state), 0, 0]
        )
        (<State> state).excess = self.excess(state, &self.noise[0])

    cdef double excess(self, void* state, const double* noise) noexcept nogil:
        """Only the coefficients' part of `noise` counts."""
        cdef Py_ssize_t i, k, pairs = self.pairs, count = 2 * pairs, n = self.mean.shape[0]
        cdef const double* offset = &(<State> state).offset[0]
        cdef const double* weights = &(<State> state).solver.rows.weights[0]
        cdef const double* response = &(<State> state).solver.rows.response[0]
        cdef const int* site = &(<State> state).solver.rows.site[0]
        cdef const double* deviations = &self.deviations[self.index(state), 0, 0]
        cdef double* shares = &self.shares[self.index(state), 0, 0]
        cdef const double* deviation
        cdef const double* own
        cdef double* eta
        cdef double* share
        cdef double centre, precision, scale = (<State> state).solver.scale
        (<State> state).solver.draw_coefficients(noise)
        (<State> state).solver.complete(NULL, &self.mean[0])
        for i in range(n):
            eta, deviation = &self.etas[i, 0], deviations + site[i] * pairs
            centre = self.mean[i] + offset[i]
            for k in range(pairs):
                eta[k], eta[pairs + k] = centre + deviation[k], centre - deviation[k]
        self.repeated.evaluate(
            &(<State> state).values[self.family_slot], &self.etas[0, 0], &self.terms[0, 0],
            NULL, NULL,
        )
        memset(shares, 0, self.sums.shape[0] * count * sizeof(double))
        for i in range(n):
            eta, own = &self.etas[i, 0], &self.terms[i, 0]
            share = shares + self.block_of_row[i] * count
            centre, precision = response[i] + offset[i], scale * weights[i]
            for k in range(count):
                share[k] += own[k] + 0.5 * precision * (eta[k] - centre) * (eta[k] - centre)
        return self.normalise(shares)

    cdef double normalise(self, double* shares) noexcept nogil:
        """Turn each block's log terms into shares, and return the sum of the logs of their sums."""
        cdef Py_ssize_t b, k, count = 2 * self.pairs, blocks = self.sums.shape[0]
        cdef double largest, total = 0
        cdef double* own
        for b in range(blocks):
            own, largest = shares + b * count, -INFINITY
            for k in range(count):
                largest = max(largest, own[k])
            if largest == -INFINITY:
                return -INFINITY
            for k in range(count):
                own[k] = max(own[k] - largest, -700)  # below which exp takes its slow path
            total += largest
        vexp(shares, shares, blocks * count)
        for b in range(blocks):
            own, largest = shares + b * count, 0
            for k in range(count):
                largest += own[k]
            for k in range(count):
                own[k] /= largest
            self.sums[b] = largest
        return total + log_product(&self.sums[0], blocks)

    cdef bint stretch(self, const double* theta, double log_scale) noexcept nogil:
        if not (<State> self.current).marginal > -INFINITY:
            return False
        self.choose()
        if not LatentTarget.stretch(self, theta, log_scale):
            return False
        self.renew()
        self.weigh(self.current)
        return True

    cdef bint hold_eta(self) noexcept nogil:
        if not self.stale and (<State> self.current).marginal > -INFINITY:
            self.choose()
            self.stale = True
        return LatentTarget.hold_eta(self)

    cdef void release_eta(self) noexcept nogil:
        if self.stale and (not self.holding or self.match_noise()):
            self.renew()
            self.weigh(self.current)
        self.stale = False

    cdef void realise(self) noexcept nogil:
        if (<State> self.current).marginal > -INFINITY:
            self.excess_at(self.current, &self.noise[0], NULL)


@cython.final
cdef class EnsembleMoves(NoiseMoves):
    """Move the coefficients' noise with the blocks averaged over, and then choose their own."""

    cdef EnsembleTarget ensemble

    def __init__(self, EnsembleTarget target, bint adapting, state):
        super().__init__(target, adapting, state)
        self.ensemble, self.moving = target, target.columns
        target.renew()

    cdef int step(self) except -1 nogil:
        if not (<State> self.target.current).marginal > -INFINITY:
            return 0
        if self.moving:
            self.elliptical_step()
        self.ensemble.choose()
        if self.adapting or random_standard_uniform(self.rng) < HAMILTONIAN_SHARE:
            if not isnan(self.hamiltonian_step()):
                self.noise[:] = self.position
        self.ensemble.stale = True
        return 0
