"""The update of a baseline hazard's curves, with their length-scales and sds.

Given η, one pass over the rows gives each cell's time at risk, weighted by exp(η). Nothing after
that depends on the number of rows. A curve's log likelihood ℓ is then close to its quadratic q
about a fixed reference. Under q the curve is Gaussian, c = m + M v for white noise v, and exactly

    p(scales, v | the rest) ∝ π(scales) p(q | scales) N(v; 0, I) exp(ℓ(c) − q(c)).

So the scales move as if the curve were integrated out, as θ does in latent.pyx.

Where η can imitate a change in the curves, as age at entry can when the clock is age, neither could
move far given the other. A further step then moves both along that ridge.
"""

cimport cython
from libc.math cimport INFINITY, cos, exp, fabs, fmax, fmin, isnan, log, sin, sqrt
from libc.string cimport memcpy
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_normal_fill,
)

import numpy as np

from gpreg._cython.likelihoods.censored cimport Piecewise, curve_root
from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemv, syrk, trmv, trsv
from gpreg._cython.math.slicing cimport MOST_SHRINKS, Bracket, around_circle, next_point, shrink
from gpreg._cython.math.vector cimport vexp
from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.update cimport Update

cdef int SCALE_MOVES = 3, RIDGE_MOVES = 3  # for each curve and each ridge, in a sweep
cdef double WANTED_ACCEPTANCE = 0.35
cdef double FOLLOWING = 0.05  # of the way to the curve, which the reference goes while adapting
cdef int MOST_STEPS = 100
cdef double LONGEST_STEP = 2, SETTLED = 1e-3  # in a log hazard


@cython.final
cdef class Gaussian:
    """A curve c = L a under q. Then a has the precision R R' and the mean R⁻ᵀ `mean`."""

    cdef double[::1] root, factor, mean
    cdef int curve
    cdef double lengthscale, sd, evidence

    def __init__(self, int cells):
        self.root, self.factor = np.empty((2, cells * (cells - 1)))
        self.mean = np.empty(cells - 1)


@cython.final
cdef class GivenEta:
    """The posterior of one curve at a time, given η and the others."""

    cdef Piecewise rows
    cdef int cells, curve
    cdef const double[::1] nodes
    cdef const double[:, ::1] shares  # of each cell, in each curve's average
    cdef const double[:, ::1] deaths  # times each curve's multiplier: (curves, cells)
    cdef double[::1] risks, exposures, others, expected
    cdef double[::1] linear, bends  # q(c) = linear'c − ½ Σ bends c²
    cdef double[::1] work, matrix

    def __init__(self, Piecewise rows, nodes, shares):
        self.rows, self.nodes, self.shares, self.cells = rows, nodes, shares, rows.cells
        self.deaths = np.asarray(rows.multipliers).T @ rows.deaths()
        self.risks = np.empty(rows.size)
        self.exposures, self.others, self.expected = np.empty((3, rows.patterns * rows.cells))
        self.linear, self.bends, self.work = np.empty((3, rows.cells))
        self.matrix = np.empty(rows.cells * rows.cells)

    cdef void observe(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i
        vexp(eta, &self.risks[0], self.rows.size)
        for i in range(self.rows.size):
            self.risks[i] *= self.rows.weights[i]
        self.rows.expose(&self.risks[0], &self.exposures[0])

    cdef void isolate(self, int curve, const double* levels) noexcept nogil:
        """Take the other curves into the exposures."""
        cdef double* others = &self.others[0]
        cdef int p, k, n = self.cells
        self.curve = curve
        self.others[:] = 0
        for p in range(self.rows.patterns):
            for k in range(self.rows.curves):
                if k != curve:
                    axpy(n, self.rows.multipliers[p, k], levels + k * n, others + p * n)
        vexp(others, others, self.others.shape[0])
        for p in range(self.others.shape[0]):
            others[p] *= self.exposures[p]

    cdef double log_likelihood(self, const double* c) noexcept nogil:
        """It leaves exp(multiplier × c) in `expected`."""
        cdef double* rates = &self.expected[0]
        cdef int p, j, n = self.cells, size = self.expected.shape[0]
        for p in range(self.rows.patterns):
            for j in range(n):
                rates[p * n + j] = self.rows.multipliers[p, self.curve] * c[j]
        vexp(rates, rates, size)
        return dot(n, &self.deaths[self.curve, 0], c) - dot(size, rates, &self.others[0])

    cdef void expand(self, const double* reference) noexcept nogil:
        cdef double z, expected
        cdef int p, j, n = self.cells
        self.log_likelihood(reference)
        for j in range(n):
            self.linear[j], self.bends[j] = self.deaths[self.curve, j], 0
        for p in range(self.rows.patterns):
            z = self.rows.multipliers[p, self.curve]
            for j in range(n):
                expected = fmax(self.expected[p * n + j] * self.others[p * n + j], 0)
                self.linear[j] += z * expected * (z * reference[j] - 1)
                self.bends[j] += z * z * expected

    cdef bint condition(self, Gaussian own, const double* scales) noexcept nogil:
        """On q, under this length-scale and sd. False on failure."""
        cdef int i, j, n = self.cells, m = n - 1
        cdef double* root = &own.root[0]
        cdef double* factor = &own.factor[0]
        cdef const double* shares = &self.shares[self.curve, 0]
        if scales[0] != own.lengthscale or scales[1] != own.sd or self.curve != own.curve:
            own.sd = -1
            if not curve_root(n, &self.nodes[0], shares, scales[0], scales[1], root):
                return False
            own.curve, own.lengthscale, own.sd = self.curve, scales[0], scales[1]
        for i in range(n):
            self.work[i] = sqrt(self.bends[i])
        for j in range(m):
            for i in range(n):
                self.matrix[i + j * n] = self.work[i] * root[i + j * n]
        syrk(b"T", m, n, 1, &self.matrix[0], n, 0, factor, m)
        for j in range(m):
            factor[j * (m + 1)] += 1
        if not cholesky(m, factor, m):
            return False
        gemv(b"T", n, m, 1, root, n, &self.linear[0], 0, &own.mean[0])
        trsv(b"N", m, factor, m, &own.mean[0])
        own.evidence = 0.5 * dot(m, &own.mean[0], &own.mean[0])
        for j in range(m):
            own.evidence -= log(factor[j * (m + 1)])
        return True

    cdef double excess(self, Gaussian own, const double* noise, double* c) noexcept nogil:
        """Set c from v, and return ℓ − q there."""
        cdef int j, n = self.cells, m = n - 1
        cdef double* white = &self.work[0]
        for j in range(m):
            white[j] = own.mean[j] + noise[j]
        trsv(b"T", m, &own.factor[0], m, white)
        gemv(b"N", n, m, 1, &own.root[0], n, white, 0, c)
        cdef double total = self.log_likelihood(c)
        for j in range(n):
            total -= c[j] * (self.linear[j] - 0.5 * self.bends[j] * c[j])
        return total

    cdef void to_white(self, Gaussian own, const double* c, double* white) noexcept nogil:
        """The a that gives this curve."""
        cdef int i, j, n = self.cells, m = n - 1
        for j in range(m):
            white[j] = c[j + 1] - c[0]
            for i in range(j, m):
                self.matrix[i + j * m] = own.root[i + 1 + j * n] - own.root[j * n]
        trsv(b"N", m, &self.matrix[0], m, white)

    cdef void to_noise(self, Gaussian own, const double* c, double* noise) noexcept nogil:
        """And the v."""
        cdef int m = self.cells - 1
        self.to_white(own, c, noise)
        trmv(b"T", m, &own.factor[0], m, noise)
        axpy(m, -1, &own.mean[0], noise)

    def mode(self, values, const double[::1] eta):
        """The family's parameters, with the curves at their mode given η and the scales."""
        self.rows.check(len(values), eta.shape[0])
        cdef double[::1] out = np.array(values), zeros = np.zeros(self.cells), goal = zeros.copy()
        cdef Gaussian own = Gaussian(self.cells)
        cdef double* c
        cdef double longest, step
        cdef int j, k, _
        reach = np.abs(self.rows.multipliers).max(axis=0)
        self.observe(&eta[0])
        for _ in range(MOST_STEPS):
            longest = 0
            for k in range(self.rows.curves):
                c = &out[self.rows.first_level + k * self.cells]
                self.isolate(k, &out[self.rows.first_level])
                self.expand(c)
                if not self.condition(own, &out[2 * k]):
                    continue
                self.excess(own, &zeros[0], &goal[0])
                step = reach[k] * max([fabs(goal[j] - c[j]) for j in range(self.cells)])
                for j in range(self.cells):
                    c[j] += fmin(LONGEST_STEP / step, 1) * (goal[j] - c[j])
                longest = fmax(longest, step)
            if longest < SETTLED:
                break
        return np.asarray(out)


@cython.final
cdef class HazardMoves(Update):
    """The target's map of parameters is the chain's own, and holds the levels as fixed values."""

    cdef LatentTarget latent
    cdef GivenEta given
    cdef int first  # the slot of the first level
    cdef const Py_ssize_t[:, ::1] coordinates  # in θ, of each curve's scales; −1 if it is held
    cdef const double[:, :, ::1] roots  # of each curve's covariance of those
    cdef double[::1] step_sizes, reference, theta, values, noise, position, fresh, curve
    cdef double[:, ::1] levels
    cdef list owners
    cdef void** gaussians  # one for each curve, and then a spare
    cdef Py_ssize_t[::1] addresses
    cdef long adapted
    cdef int ridges
    cdef const double[:, ::1] ridge_levels, ridge_rows  # as in `Imitations`
    cdef const double[::1] ridge_shares, ridge_bends
    cdef double[::1] direction, origin, pulled, shifted

    def __init__(
        self, LatentTarget target, bint adapting, GivenEta given, coordinates, roots, imitations,
        step_sizes, reference,
    ):
        """`step_sizes` are for each curve's scales, and then for the ridges."""
        super().__init__(target, adapting)
        self.latent, self.ridges = target, len(imitations[0]) if imitations else 0
        if self.ridges:
            self.ridge_levels, self.ridge_rows, self.ridge_shares, self.ridge_bends = imitations
        self.direction, self.origin = np.empty((2, len(reference)))
        self.pulled, self.shifted = np.empty((2, target.noise.shape[0]))
        self.given, self.coordinates, self.roots = given, coordinates, roots
        self.first = target.family_slot + given.rows.first_level
        self.step_sizes, self.reference = np.array(step_sizes), np.array(reference)
        self.theta, self.values = np.empty(target.parameters.free), np.empty(target.parameters.size)
        self.noise, self.position, self.fresh, self.curve = np.empty((4, given.cells))
        self.owners = [Gaussian(given.cells) for _ in range(given.rows.curves + 1)]
        self.addresses = np.array([<Py_ssize_t> <void*> each for each in self.owners], np.intp)
        self.gaussians = <void**> &self.addresses[0]

    def begin(self, length, stride):
        self.levels = np.empty((length, self.reference.shape[0]))

    def draws(self):
        return {"levels": np.asarray(self.levels)}

    def state(self):
        levels = np.array((<State> self.target.current).values[self.first :])
        return levels, np.asarray(self.step_sizes), np.asarray(self.reference)

    def initialise(self):
        cdef State state = <State> self.target.current
        self.target.realise()
        values = np.asarray(state.values)[self.target.family_slot :]
        values[:] = self.given.mode(values, state.eta)
        self.reference[:] = state.values[self.first :]
        self.settle()
        return True

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        self.levels[row, :] = (<State> self.target.current).values[self.first :]
        return 0

    cdef void settle(self) noexcept nogil:
        """Let the target know the levels that its state now has."""
        cdef int j
        for j in range(self.first, self.values.shape[0]):
            self.target.parameters.slots[j].start = (<State> self.target.current).values[j]
        self.target.weigh(self.target.current)

    cdef int step(self) except -1 nogil:
        cdef void* state = self.target.current
        if not (<State> state).marginal > -INFINITY:
            return 0
        cdef double* levels = &(<State> state).values[self.first]
        cdef const double* scales = &(<State> state).values[self.target.family_slot]
        cdef int j, k, _, n = self.given.cells
        cdef double excess
        self.target.realise()
        self.given.observe(&(<State> state).eta[0])
        for k in range(self.given.rows.curves):
            self.given.isolate(k, levels)
            self.given.expand(&self.reference[k * n])
            if not self.given.condition(<Gaussian> self.gaussians[k], scales + 2 * k):
                continue
            self.given.to_noise(<Gaussian> self.gaussians[k], levels + k * n, &self.noise[0])
            excess = self.move_noise(k, levels + k * n)
            if self.coordinates[k, 0] >= 0 or self.coordinates[k, 1] >= 0:
                for _ in range(SCALE_MOVES):
                    excess = self.move_scales(k, levels + k * n, excess)
        for k in range(self.ridges):
            self.follow_ridge(k, levels, scales)
        for j in range(self.reference.shape[0] if self.adapting else 0):
            self.reference[j] += FOLLOWING * (levels[j] - self.reference[j])
        self.adapted += 1
        self.settle()
        return 0

    cdef double move_noise(self, int k, double* c) noexcept nogil:
        """An elliptical slice step. Returns ℓ − q."""
        cdef int j, _, n = self.given.cells
        cdef double angle, cosine, sine, excess
        cdef double old = self.given.excess(<Gaussian> self.gaussians[k], &self.noise[0], c)
        cdef double height = old - random_standard_exponential(self.rng)
        cdef Bracket bracket = around_circle(self.rng)
        random_standard_normal_fill(self.rng, n - 1, &self.fresh[0])
        for _ in range(MOST_SHRINKS):
            angle = next_point(bracket, self.rng)
            cosine, sine = cos(angle), sin(angle)
            for j in range(n - 1):
                self.position[j] = cosine * self.noise[j] + sine * self.fresh[j]
            excess = self.given.excess(
                <Gaussian> self.gaussians[k], &self.position[0], &self.curve[0]
            )
            if excess > height:
                self.noise[:] = self.position
                memcpy(c, &self.curve[0], n * sizeof(double))
                return excess
            shrink(&bracket, angle)
        return old

    cdef double move_scales(self, int k, double* c, double old) noexcept nogil:
        """A random walk's step with v held. Takes and returns ℓ − q."""
        cdef void* state = self.target.current
        cdef int j, spare = self.given.rows.curves, slot = self.target.family_slot + 2 * k
        cdef double* values = &self.values[0]
        cdef double x = random_standard_normal(self.rng), y = random_standard_normal(self.rng)
        cdef double excess = old, gain = -INFINITY
        cdef double prior = -self.target.parameters.constrain(&(<State> state).theta[0], values)
        self.theta[:] = (<State> state).theta
        for j in range(2):
            if self.coordinates[k, j] >= 0:
                self.theta[self.coordinates[k, j]] += self.step_sizes[k] * (
                    self.roots[k, j, 0] * x + self.roots[k, j, 1] * y
                )
        prior += self.target.parameters.constrain(&self.theta[0], values)
        cdef void* trial = self.gaussians[spare]
        if prior > -INFINITY and self.given.condition(<Gaussian> trial, values + slot):
            excess = self.given.excess(<Gaussian> trial, &self.noise[0], &self.curve[0])
            gain = prior + excess - old + (<Gaussian> trial).evidence
            gain -= (<Gaussian> self.gaussians[k]).evidence
        if not self.accepts(k, gain):
            return old
        self.gaussians[k], self.gaussians[spare] = trial, self.gaussians[k]
        memcpy(c, &self.curve[0], self.given.cells * sizeof(double))
        memcpy(&(<State> state).values[slot], values + slot, 2 * sizeof(double))
        (<State> state).theta[:] = self.theta
        (<State> state).prior = (<State> state).prior + prior
        (<State> state).marginal = (<State> state).marginal + prior
        return excess

    cdef bint accepts(self, int walk, double gain) noexcept nogil:
        """Metropolis's rule. While adapting, it tunes that walk's step."""
        cdef double chance = 0 if isnan(gain) else exp(fmin(gain, 0))
        if self.adapting:
            self.step_sizes[walk] *= exp((chance - WANTED_ACCEPTANCE) / (self.adapted + 10))
        return gain > -random_standard_exponential(self.rng)

    cdef void follow_ridge(self, int ridge, double* levels, const double* scales) noexcept nogil:
        """Walk along a line in the levels and in η's noise u. Only θ sets its direction."""
        cdef void* state = self.target.current
        cdef void* own
        cdef int j, k, _, n = self.given.cells, size = self.origin.shape[0]
        cdef int columns = (<State> state).solver.rows.capacity
        cdef double* step = &self.position[0]
        cdef double* noise = &self.target.noise[0]
        cdef double* pulled = &self.pulled[0]
        cdef double share = 0, slope = 0, bend = 0  # the prior falls by slope t + ½ bend t²
        for k in range(self.given.rows.curves):
            own, self.given.curve = self.gaussians[k], k
            for j in range(n):
                self.given.linear[j] = self.ridge_levels[ridge, k * n + j]
                self.given.bends[j] = self.ridge_bends[k * n + j]
            if not self.given.condition(<Gaussian> own, scales + 2 * k):
                return
            memcpy(step, &(<Gaussian> own).mean[0], (n - 1) * sizeof(double))
            share += dot(n - 1, step, step)
            trsv(b"T", n - 1, &(<Gaussian> own).factor[0], n - 1, step)
            gemv(b"N", n, n - 1, 1, &(<Gaussian> own).root[0], n, step, 0, &self.direction[k * n])
            self.given.to_white(<Gaussian> own, levels + k * n, &self.noise[0])
            slope += dot(n - 1, step, &self.noise[0])
            bend += dot(n - 1, step, step)
        (<State> state).solver.pull(&self.ridge_rows[ridge, 0], pulled)
        slope -= share * dot(columns, pulled, noise)
        bend += share * share * dot(columns, pulled, pulled)

        cdef int walk = self.given.rows.curves + ridge
        cdef double t = 0, trial, density, old = self.latent.excess_at(state, noise, NULL)
        cdef double width = 1 / sqrt(share * (1 - fmin(share, self.ridge_shares[ridge])))
        memcpy(&self.origin[0], levels, size * sizeof(double))
        self.shifted[:] = self.target.noise
        for _ in range(RIDGE_MOVES):
            trial = t + self.step_sizes[walk] * width * random_standard_normal(self.rng)
            for j in range(size):
                levels[j] = self.origin[j] + trial * self.direction[j]
            for j in range(columns):
                self.shifted[j] = noise[j] - trial * share * pulled[j]
            density = self.latent.excess_at(state, &self.shifted[0], NULL)
            density -= trial * (slope + 0.5 * bend * trial)
            if self.accepts(walk, density - old):
                t, old = trial, density
        for j in range(size):
            levels[j] = self.origin[j] + t * self.direction[j]
        axpy(columns, -t * share, pulled, noise)
