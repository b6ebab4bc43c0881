"""One random-effect term given the rest of η, in a few passes over the rows.

Under Gaussian observations the levels are independent. With P = Σ w z z' and h = Σ w z r over a
level's rows, where r is the residual without this term, its effects have precision
R R' = Σ⁻¹ + P and are R⁻ᵀ(R⁻¹h + e) for white noise e. So Σ can move with them integrated out.

Where the observations are a surrogate, Σ moves with e held, each level proposes a new e, and both
are corrected by the excess E that latent.pyx defines.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, log, sqrt
from libc.string cimport memcpy, memset
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_normal_fill,
    random_standard_uniform,
)

import numpy as np

from gpreg._cython.likelihoods.likelihood cimport add_up
from gpreg._cython.math.linalg cimport cholesky, cholesky_inverse, mirror, trmv, trsv

cdef int FREE_ROUNDS = 3  # of steps for Σ, where they need no pass over the rows
cdef double WANTED_ACCEPTANCE = 0.55
cdef double WALK_SHARE = 0.15  # of levels that take a random step, which can leave a heavy tail


@cython.final
cdef class WorkingData:
    def __init__(self, weights, Likelihood likelihood=None, int predictor=0):
        self.size, self.weights, self.likelihood = len(weights), weights, likelihood
        self.response, self.densities, self.trial_densities = np.empty((3, self.size))
        self.stacked = np.empty(self.size * (1 if likelihood is None else likelihood.predictors))
        self.trial = self.stacked[predictor * self.size:(predictor + 1) * self.size]

    cdef double gain(self) noexcept nogil:
        cdef double* rows = &self.trial_densities[0]
        cdef const double* eta = &self.stacked[0]
        cdef double total = self.likelihood.evaluate(self.values, eta, rows, NULL, NULL)
        return total - add_up(&self.densities[0], self.size)

    cdef void accept(self) noexcept nogil:
        memcpy(self.eta, &self.trial[0], self.size * sizeof(double))
        memcpy(&self.densities[0], &self.trial_densities[0], self.size * sizeof(double))


@cython.final
cdef class Levels:
    def __init__(self, level, inputs, grams, ParameterMap prior, state, int predictor):
        """`grams` holds each level's P, for the weights that it will be given."""
        self.level, self.inputs, self.grams, self.prior = level, inputs, grams, prior
        self.predictor = predictor
        self.size, self.count, self.width = len(level), grams.shape[0], grams.shape[1]
        self.effects, self.theta, self.steps = [np.array(each) for each in state]
        shape = self.count, self.width
        self.sums, self.white, self.proposed, self.change = np.empty((4, *shape))
        self.gains, self.values = np.empty(self.count), np.empty((2, prior.size))
        self.precisions = np.empty((2, self.width, self.width))
        self.centres, self.roots = np.empty((2, *shape)), np.empty((2, *shape, self.width))
        self.use(self.now)

    def state(self):
        """The effects, Σ's coordinates, and the next step in each of those."""
        return np.array(self.effects), np.array(self.theta), np.array(self.steps)

    def draw(self, const double[::1] weights, response, double[::1] eta, generator):
        """One step while adapting, for Gaussian observations of `eta`, which is kept in step."""
        cdef WorkingData data = WorkingData(weights)
        data.response, data.eta, data.scale = response, &eta[0], 1
        self.step(data, <bitgen_t*> PyCapsule_GetPointer(generator.capsule, "BitGenerator"), True)

    cdef void step(self, WorkingData data, bitgen_t* rng, bint adapting) noexcept nogil:
        cdef int k, rounds = FREE_ROUNDS if data.likelihood is None else 1
        self.gather(data)
        cdef double density = self.condition(self.now, data.scale)
        if not density > -INFINITY:
            return
        if data.likelihood is not None:
            self.whiten()
        for k in range(rounds * self.prior.free):
            density = self.move_spread(data, rng, k % self.prior.free, density, adapting)
        self.adapted += adapting
        if data.likelihood is not None:
            self.move_levels(data, rng)
            return
        random_standard_normal_fill(rng, self.count * self.width, &self.white[0, 0])
        self.propose(self.now)
        self.add(&self.change[0, 0], data.eta, data.eta)
        self.effects[:, :] = self.proposed

    cdef void add(self, const double* effects, const double* start, double* out) noexcept nogil:
        cdef Py_ssize_t i, a, d = self.width
        cdef const int* level = &self.level[0]
        cdef double total
        if self.inputs is None:
            for i in range(self.size):
                out[i] = start[i] + effects[level[i]]
            return
        for i in range(self.size):
            total = start[i]
            for a in range(d):
                total += self.inputs[i, a] * effects[level[i] * d + a]
            out[i] = total

    cdef double pull(self, int level, int column) noexcept nogil:
        cdef int b
        cdef double total = 0
        for b in range(self.width):
            total += self.precisions[self.now, column, b] * self.effects[level, b]
        return total

    cdef void gather(self, WorkingData data) noexcept nogil:
        """Each level's h, without the scale."""
        cdef Py_ssize_t i, j, a, b, d = self.width
        cdef const int* level = &self.level[0]
        cdef const double* weights = &data.weights[0]
        cdef const double* response = &data.response[0]
        cdef const double* eta = data.eta
        cdef double* sums = &self.sums[0, 0]
        cdef double score
        memset(sums, 0, self.count * d * sizeof(double))
        if self.inputs is None:
            for i in range(self.size):
                sums[level[i]] += weights[i] * (response[i] - eta[i])
        else:
            for i in range(self.size):
                score = weights[i] * (response[i] - eta[i])
                for a in range(d):
                    sums[level[i] * d + a] += score * self.inputs[i, a]
        for j in range(self.count):
            for a in range(d):
                for b in range(d):
                    sums[j * d + a] += self.grams[j, a, b] * self.effects[j, b]

    cdef double use(self, int side) noexcept nogil:
        """Set Σ⁻¹ from `theta`. Returns its log prior, less ½ log det Σ for each level."""
        cdef int a, b, d = self.width
        cdef double* values = &self.values[side, 0]
        cdef double* matrix = &self.precisions[side, 0, 0]
        cdef double density = self.prior.constrain(&self.theta[0], values)
        for a in range(d):
            matrix[a + a * d] = values[a] * values[a]
            for b in range(a):
                matrix[a + b * d] = values[a] * values[b] * values[d + a * (a - 1) // 2 + b]
        if not cholesky(d, matrix, d):
            return -INFINITY
        for a in range(d):
            density -= self.count * log(matrix[a + a * d])
        cholesky_inverse(d, matrix, d)
        mirror(d, matrix, d)
        return density

    cdef double condition(self, int side, double scale) noexcept nogil:
        """Set each R and R⁻¹h. Returns the log density of `theta` with the effects integrated."""
        cdef Py_ssize_t j, a, d = self.width
        cdef double density = self.use(side), product = 1, squares = 0
        cdef const double* precision = &self.precisions[side, 0, 0]
        cdef const double* grams = &self.grams[0, 0, 0]
        cdef const double* sums = &self.sums[0, 0]
        cdef double* roots = &self.roots[side, 0, 0, 0]
        cdef double* centres = &self.centres[side, 0, 0]
        if not density > -INFINITY:
            return -INFINITY
        if d == 1:
            for j in range(self.count):
                roots[j] = sqrt(precision[0] + scale * grams[j])
                centres[j] = scale * sums[j] / roots[j]
        for j in range(self.count if d > 1 else 0):
            for a in range(d * d):
                roots[j * d * d + a] = precision[a] + scale * grams[j * d * d + a]
            for a in range(d):
                centres[j * d + a] = scale * sums[j * d + a]
            if not cholesky(d, roots + j * d * d, d):
                return -INFINITY
            trsv(b"N", d, roots + j * d * d, d, centres + j * d)
        for j in range(self.count):
            for a in range(d):
                squares += centres[j * d + a] * centres[j * d + a]
                product *= roots[j * d * d + a * (d + 1)]
                if not 1e-100 < product < 1e100:  # one log serves many levels
                    density, product = density - log(product), 1
        return density - log(product) + squares / 2

    cdef void whiten(self) noexcept nogil:
        """Find the e of the present effects."""
        cdef int j, a, d = self.width
        self.white[:, :] = self.effects
        for j in range(self.count):
            trmv(b"T", d, &self.roots[self.now, j, 0, 0], d, &self.white[j, 0])
            for a in range(d):
                self.white[j, a] -= self.centres[self.now, j, a]

    cdef void propose(self, int side) noexcept nogil:
        """The effects that `white` gives, and their change from the present ones."""
        cdef int j, a, d = self.width
        for j in range(self.count):
            for a in range(d):
                self.proposed[j, a] = self.centres[side, j, a] + self.white[j, a]
            trsv(b"T", d, &self.roots[side, j, 0, 0], d, &self.proposed[j, 0])
            for a in range(d):
                self.change[j, a] = self.proposed[j, a] - self.effects[j, a]

    cdef double excess(self, int level, double scale) noexcept nogil:
        """What the proposed change adds to ½ Σ w (response − η)² over a level's rows."""
        cdef int a, b
        cdef double slope, total = 0
        for a in range(self.width):
            slope = -self.sums[level, a]
            for b in range(self.width):
                slope += self.grams[level, a, b] * (
                    self.effects[level, b] + self.change[level, b] / 2
                )
            total += slope * self.change[level, a]
        return scale * total

    cdef double move_spread(
        self, WorkingData data, bitgen_t* rng, int coordinate, double density, bint adapting
    ) noexcept nogil:
        """A guided walk (Gustafson 1998), which turns round when it is refused.

        `density` is that of `condition` at the present Σ. Returns the same after the step.
        """
        cdef int j, other = 1 - self.now
        cdef double old = self.theta[coordinate]
        self.theta[coordinate] += self.steps[coordinate] * (0.5 + random_standard_uniform(rng))
        cdef double new = self.condition(other, data.scale), gain = new - density
        if data.likelihood is not None and new > -INFINITY:
            self.propose(other)
            self.add(&self.change[0, 0], data.eta, &data.trial[0])
            gain += data.gain()
            for j in range(self.count):
                gain += self.excess(j, data.scale)
        cdef bint moved = gain > -random_standard_exponential(rng)
        if adapting:
            self.steps[coordinate] *= exp((moved - WANTED_ACCEPTANCE) / sqrt(self.adapted + 9))
        if not moved:
            self.theta[coordinate], self.steps[coordinate] = old, -self.steps[coordinate]
            return density
        self.now = other
        if data.likelihood is not None:
            data.accept()
            self.effects[:, :] = self.proposed
        return new

    cdef void move_levels(self, WorkingData data, bitgen_t* rng) noexcept nogil:
        """A Metropolis step for every level, from one pass of the likelihood."""
        cdef int i, j, a
        cdef double size, step
        cdef double* gains = &self.gains[0]
        cdef const int* level = &self.level[0]
        for j in range(self.count):
            gains[j] = random_standard_exponential(rng)
            if random_standard_uniform(rng) > WALK_SHARE:
                for a in range(self.width):
                    self.white[j, a] = random_standard_normal(rng)
                continue
            size = exp(3 * random_standard_uniform(rng) - 1.5)
            for a in range(self.width):
                step = size * random_standard_normal(rng)
                gains[j] -= step * (self.white[j, a] + step / 2)
                self.white[j, a] += step
        self.propose(self.now)
        self.add(&self.change[0, 0], data.eta, &data.trial[0])
        data.gain()
        for i in range(self.size):
            gains[level[i]] += data.trial_densities[i] - data.densities[i]
        for j in range(self.count):
            gains[j] += self.excess(j, data.scale)
            for a in range(self.width if gains[j] > 0 else 0):
                self.effects[j, a] = self.proposed[j, a]
        for i in range(self.size):
            if gains[level[i]] > 0:
                data.eta[i], data.densities[i] = data.trial[i], data.trial_densities[i]
