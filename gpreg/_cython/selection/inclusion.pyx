"""The inclusion field g = level + √c × common + local, and its update given who is included.

c is the correlation that all units share. `local` is a sparse autoregression on white noise, with
a set of slopes for each length-scale on a grid. The level and the length-scale move with that
noise held, because a few inclusions among thousands of units say little about it.
Without a structure g is integrated out, and every probability is Φ(level/√2).
"""

cimport cython
from libc.math cimport INFINITY, M_PI, M_SQRT1_2, cos, exp, log, sin, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal_fill, random_standard_uniform,
)

import numpy as np

from gpreg._cython.likelihoods.links cimport MOST_POINTS
from gpreg._cython.math.linalg cimport axpy, dot
from gpreg._cython.math.vector cimport vexp

cdef int LEAPS = 4  # in one Hamiltonian step
cdef int ROUNDS = 3  # of proposals for the level and the length-scale


@cython.final
cdef class InclusionField:
    def __init__(self, Link probit, ParameterMap level_prior, int units, factors, state):
        """`factors` is None without a structure."""
        self.probit, self.level_prior, self.units = probit, level_prior, units
        self.structured = factors is not None
        theta, common, grid, noise = state
        self.now.common, self.now.grid, self.noise = common, grid, np.array(noise)
        self.now = self.with_level(theta)
        self.local, self.position, self.moved, self.momentum, self.force = np.zeros((5, units))
        self.g, self.below, self.above, self.signs, self.log_odds = np.zeros((5, units))
        if self.structured:
            self.order, self.neighbours = factors.order, factors.neighbours
            self.slopes, self.spreads, self.shared = factors.slopes, factors.spreads, factors.shared
            self.log_masses, self.lengthscales = factors.log_masses, factors.lengthscales
            self.colour(grid, &self.noise[0], &self.local[0])
        self.set_odds()

    def state(self):
        return self.now.theta, self.now.common, self.now.grid, np.array(self.noise)

    cdef Setting with_level(self, double theta) noexcept nogil:
        cdef Setting new = self.now
        new.theta = theta
        new.prior = self.level_prior.constrain(&theta, &new.level)
        return new

    cdef void colour(self, int grid, const double* noise, double* out) noexcept nogil:
        cdef int i, j, m = self.neighbours.shape[1]
        cdef const int* near = &self.neighbours[0, 0]
        cdef const double* slopes = &self.slopes[grid, 0, 0]
        cdef double even, odd
        for i in range(self.units):
            even, odd = self.spreads[grid, i] * noise[i], 0
            for j in range(i * m, (i + 1) * m, 2):
                even += slopes[j] * out[near[j]]
                odd += slopes[j + 1] * out[near[j + 1]]
            out[self.order[i]] = even + odd

    cdef double likelihood(self, Setting at, const double* local) noexcept nogil:
        """Σ log Φ(±g). It leaves ±g in `g`, and the terms in `below`."""
        cdef int j, first = 0, k = self.units
        cdef double x, total = 0
        if not self.structured:
            x = at.level * M_SQRT1_2
            self.probit.log_tails(0, &x, &self.below[0], &self.above[0], 1)
            for j in range(k):
                first += self.signs[j] > 0
            return first * self.below[0] + (k - first) * self.above[0]
        x = at.level + self.shared[at.grid] * at.common
        for j in range(k):
            self.g[j] = self.signs[j] * (x + local[j])
        while first < k:
            self.probit.log_tails(
                0, &self.g[first], &self.below[first], &self.above[first],
                min(<int> MOST_POINTS, k - first),
            )
            first += MOST_POINTS
        for j in range(k):
            total += self.below[j]
        return total

    cdef void pull(self) noexcept nogil:
        """Set `force` to the gradient, in the noise, of the likelihood last evaluated."""
        cdef int i, j, grid = self.now.grid, m = self.neighbours.shape[1]
        cdef const int* near = &self.neighbours[0, 0]
        cdef const double* slopes = &self.slopes[grid, 0, 0]
        cdef double* slope = &self.above[0]
        cdef double own, constant = 0.5 * log(2 * M_PI)
        for j in range(self.units):
            slope[j] = -0.5 * self.g[j] * self.g[j] - constant - self.below[j]
        vexp(slope, slope, self.units)
        for j in range(self.units):
            slope[j] *= self.signs[j]
        for i in range(self.units - 1, -1, -1):
            own = slope[self.order[i]]
            self.force[i] = self.spreads[grid, i] * own
            for j in range(i * m, (i + 1) * m):
                slope[near[j]] += slopes[j] * own

    cdef void hamiltonian_step(self, bitgen_t* rng) noexcept nogil:
        """Turns of the prior's ellipse between kicks from the likelihood (Shahbaba et al. 2014)."""
        cdef int i, _, k = self.units
        cdef double angle = 0.55 * exp(-1.5 * random_standard_uniform(rng) ** 2)
        cdef double cosine = cos(angle), sine = sin(angle), turned, density = self.density
        cdef double* u = &self.position[0]
        cdef double* p = &self.momentum[0]
        self.position[:] = self.noise
        random_standard_normal_fill(rng, k, p)
        cdef double gain = 0.5 * (dot(k, u, u) + dot(k, p, p)) - density
        self.pull()
        for _ in range(LEAPS):
            axpy(k, angle / 2, &self.force[0], p)
            for i in range(k):
                turned = cosine * u[i] + sine * p[i]
                p[i] = cosine * p[i] - sine * u[i]
                u[i] = turned
            self.colour(self.now.grid, u, &self.moved[0])
            density = self.likelihood(self.now, &self.moved[0])
            self.pull()
            axpy(k, angle / 2, &self.force[0], p)
        gain += density - 0.5 * (dot(k, u, u) + dot(k, p, p))
        if gain > -random_standard_exponential(rng):
            self.noise[:] = self.position
            self.local[:] = self.moved
            self.density = density

    cdef void attempt(self, bitgen_t* rng, Setting new) noexcept nogil:
        """A Metropolis step to a setting that was proposed symmetrically."""
        cdef bint regridded = new.grid != self.now.grid
        cdef double gain = new.prior - self.now.prior + (self.now.common**2 - new.common**2) / 2
        if not gain > -INFINITY:
            return
        if regridded:
            gain += self.log_masses[new.grid] - self.log_masses[self.now.grid]
            self.colour(new.grid, &self.noise[0], &self.moved[0])
        cdef double density = self.likelihood(new, &self.moved[0] if regridded else &self.local[0])
        if gain + density - self.density > -random_standard_exponential(rng):
            self.now, self.density = new, density
            if regridded:
                self.local[:] = self.moved

    cdef void trade_level(self, bitgen_t* rng) noexcept nogil:
        """The level and the common part act only through their sum, which this holds."""
        cdef Setting new = self.with_level(self.now.theta + 2 * jump(rng))
        new.common -= (new.level - self.now.level) / self.shared[new.grid]
        cdef double gain = new.prior - self.now.prior + (self.now.common**2 - new.common**2) / 2
        if gain > -random_standard_exponential(rng):
            self.now = new

    cdef void update(self, bitgen_t* rng) noexcept nogil:
        cdef int _, step
        cdef Setting new
        self.density = self.likelihood(self.now, &self.local[0])
        if self.structured:
            self.hamiltonian_step(rng)
        for _ in range(ROUNDS if self.structured else 2 * ROUNDS):
            if self.level_prior.free:
                self.attempt(rng, self.with_level(self.now.theta + 1.5 * jump(rng)))
            if not self.structured:
                continue
            new, step = self.now, 1 + <int> (4 * random_standard_uniform(rng) ** 2)
            new.grid += step if random_standard_uniform(rng) < 0.5 else -step
            if 0 <= new.grid < self.shared.shape[0]:
                self.attempt(rng, new)
            if self.shared[self.now.grid] > 0 and self.level_prior.free:
                self.trade_level(rng)
        if self.structured and self.shared[self.now.grid] > 0:
            new = self.now
            new.common += jump(rng) / sqrt(0.1 + self.shared[new.grid] ** 2)
            self.attempt(rng, new)
        self.set_odds()

    cdef void set_odds(self) noexcept nogil:
        cdef int j
        self.signs[:] = 1
        self.likelihood(self.now, &self.local[0])
        for j in range(self.units):
            self.log_odds[j] = self.below[j * self.structured] - self.above[j * self.structured]
