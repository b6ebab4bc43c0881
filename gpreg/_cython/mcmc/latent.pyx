"""The posterior for a non-Gaussian response, by surrogate data.

Pseudo-observations z with precisions w, both fixed functions of θ, stand in for the likelihood.
Under them η is Gaussian given θ, so η = m(θ) + M(θ) u for white noise u, and exactly

    p(θ, u | y) ∝ π(θ) p(z | θ) N(u; 0, I) exp(E),   E = log p(y | η) + ½ Σ w (z − η)².

A good surrogate leaves E nearly constant, and then θ and u are nearly independent.
"""

from libc.math cimport INFINITY, M_PI, NAN, ceil, cos, exp, fmax, fmin, isnan, sin, sqrt
from libc.string cimport memcpy
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal_fill, random_standard_uniform,
)

import numpy as np

from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.math.linalg cimport axpy, dot
from gpreg._cython.math.slicing cimport MOST_SHRINKS, Bracket, around_circle, next_point, shrink
from gpreg._cython.mcmc.state cimport State

cdef double SLICE_SHARE = 0.1  # of updates of u that are elliptical slice steps
# Where Hamiltonian steps this long are accepted, most updates can do without their gradients.
cdef double EASY_STEP = 2, FRESH_SHARE = 0.85
cdef double WANTED_ACCEPTANCE = 0.75
cdef int MOST_STEPS = 24


cdef class LatentTarget(Target):
    def __init__(self, Likelihood likelihood, SurrogateData following, *arguments):
        super().__init__(*arguments)
        self.likelihood, self.following = likelihood, following
        self.position, self.momentum, self.force = np.empty((3, self.noise.shape[0]))
        self.first, self.second = np.empty((2, likelihood.size))
        self.step_size, self.moving = M_PI / 2, self.noise.shape[0]

    @property
    def white_noise(self):
        """u, as a writable view."""
        return np.asarray(self.noise)

    cdef bint condition(self, void* state) noexcept nogil:
        cdef double* values = &(<State> state).values[0]
        self.observe(state, self.following.count)
        cdef double scale = self.following.apply(values, &(<State> state).solver.rows.response[0])
        if not (<State> state).solver.factor(values, scale, True):
            return False
        (<State> state).marginal = (<State> state).prior + (<State> state).solver.evidence()
        return True

    cdef void weigh(self, void* state) noexcept nogil:
        (<State> state).excess = self.excess(state, &self.noise[0])

    cdef double excess(self, void* state, const double* noise) noexcept nogil:
        return self.excess_at(state, noise, NULL)

    cdef double excess_at(self, void* state, const double* noise, double* force) noexcept nogil:
        cdef int i, n = self.likelihood.size
        cdef double* eta = &(<State> state).eta[0]
        cdef double* first = &self.first[0]
        cdef double* gap = &self.second[0]
        cdef const double* offset = &(<State> state).offset[0]
        cdef const double* weights = &(<State> state).solver.rows.weights[0]
        cdef const double* response = &(<State> state).solver.rows.response[0]
        cdef double scale = (<State> state).solver.scale
        (<State> state).solver.draw(noise, eta)
        for i in range(n):
            first[i] = eta[i] - response[i]
            gap[i] = scale * weights[i] * first[i]
            eta[i] += offset[i]
        cdef double total = 0.5 * dot(n, first, gap)
        (<State> state).likelihood = self.likelihood.evaluate(
            &(<State> state).values[self.family_slot], eta, NULL, first if force else NULL, NULL
        )
        if force:
            axpy(n, 1, gap, first)
            (<State> state).solver.pull(first, force)
        return total + (<State> state).likelihood

    cdef double stretch(self, const double* theta, double log_scale, bitgen_t* rng) noexcept nogil:
        """Separated classes bound η's size only from below, which no surrogate can imitate."""
        cdef void* old = self.current
        cdef void* new = self.trial
        cdef double* white = &self.momentum[0]
        cdef int j, capacity = (<State> old).solver.rows.capacity, p = (<State> old).solver.fixed
        if not ((<State> old).marginal > -INFINITY and self.place(theta)):
            return -INFINITY
        self.excess_at(old, &self.noise[0], NULL)
        (<State> old).solver.to_prior(&self.noise[0], white)
        cdef double gain = p * log_scale - (<State> old).solver.fixed_log_prior(white)
        for j in range(capacity - p, capacity):
            white[j] *= exp(log_scale)
        random_standard_normal_fill(rng, self.noise.shape[0], &self.position[0])
        (<State> new).solver.from_prior(white, &self.position[0])
        (<State> new).excess = self.excess_at(new, &self.position[0], NULL)
        gain += (<State> new).solver.fixed_log_prior(white)
        gain += (<State> new).prior + (<State> new).likelihood
        gain -= (<State> old).prior + (<State> old).likelihood
        if not gain > -random_standard_exponential(rng):
            return -INFINITY
        self.noise[:] = self.position
        return (<State> new).marginal + (<State> new).excess

    cdef double refresh(self, bitgen_t* rng, bint adapting) noexcept nogil:
        cdef void* state = self.current
        if not (<State> state).marginal > -INFINITY:
            return -INFINITY
        cdef double excess, choice = random_standard_uniform(rng)
        if choice < SLICE_SHARE:
            self.elliptical_step(rng)
        elif choice < FRESH_SHARE and self.step_size > EASY_STEP:
            self.independence_step(rng)
        else:
            excess = self.hamiltonian_step(rng, adapting)
            self.settle(not isnan(excess), excess)
        if self.rows_change and self.change_rows(rng, adapting):
            self.weigh(state)
        return (<State> state).marginal + (<State> state).excess

    cdef bint change_rows(self, bitgen_t* rng, bint adapting) noexcept nogil:
        """The curves stay as they are, or follow a gap, so u must change to match the rows."""
        cdef void* state = self.current
        cdef double* white = &self.momentum[0]
        cdef double* field = white + (<State> state).solver.rows.capacity
        self.excess_at(state, &self.noise[0], NULL)
        (<State> state).solver.to_prior(&self.noise[0], white)
        if self.imputer is not None:
            self.imputer.sweep(state, &self.noise[0], self.offset, rng, adapting)
            if self.imputer.white is not None:
                self.momentum[:] = self.imputer.white
        else:
            self.selector.sweep(state, field - (<State> state).solver.fixed, self.offset, rng)
        if not self.recondition():
            return False
        if self.imputer is not None and self.imputer.mover is not None:
            memcpy(
                field, &(<State> state).solver.field[0],
                (<State> state).solver.sites.count * sizeof(double),
            )
            (<Dense> (<State> state).solver.sites).uncolour(field)
        random_standard_normal_fill(rng, self.noise.shape[0], &self.noise[0])
        (<State> state).solver.from_prior(white, &self.noise[0])
        return True

    cdef void settle(self, bint moved, double excess) noexcept nogil:
        """Keep `position` as u, or else put the state's η back."""
        if moved:
            memcpy(&self.noise[0], &self.position[0], self.moving * sizeof(double))
        else:
            excess = self.excess(self.current, &self.noise[0])
        (<State> self.current).excess = excess

    cdef void independence_step(self, bitgen_t* rng) noexcept nogil:
        cdef double height = (<State> self.current).excess - random_standard_exponential(rng)
        random_standard_normal_fill(rng, self.moving, &self.position[0])
        cdef double excess = self.excess(self.current, &self.position[0])
        self.settle(excess > height, excess)

    cdef void elliptical_step(self, bitgen_t* rng) noexcept nogil:
        """Murray, Adams and MacKay (2010)."""
        cdef int i, _
        cdef double angle, cosine, sine, excess
        cdef double height = (<State> self.current).excess - random_standard_exponential(rng)
        cdef Bracket bracket = around_circle(rng)
        random_standard_normal_fill(rng, self.moving, &self.momentum[0])
        for _ in range(MOST_SHRINKS):
            angle = next_point(bracket, rng)
            cosine, sine = cos(angle), sin(angle)
            for i in range(self.moving):
                self.position[i] = cosine * self.noise[i] + sine * self.momentum[i]
            excess = self.excess(self.current, &self.position[0])
            if excess > height:
                break
            shrink(&bracket, angle)
        self.settle(excess > height, excess)

    cdef double hamiltonian_step(self, bitgen_t* rng, bint adapting) noexcept nogil:
        """A quarter turn of the ellipse, bent by kicks from E (Shahbaba et al. 2014).

        A slice step shrinks to nothing when E varies over many dimensions; this does not.
        """
        cdef int i, _, size = self.noise.shape[0]
        cdef int steps = <int> fmin(ceil(M_PI / 2 / self.step_size), MOST_STEPS)
        cdef double angle = fmin(M_PI / 2 / steps, self.step_size)
        angle *= 0.8 + 0.4 * random_standard_uniform(rng)
        cdef double cosine = cos(angle), sine = sin(angle), turned, excess = 0, gain
        cdef double* u = &self.position[0]
        cdef double* p = &self.momentum[0]
        cdef double* force = &self.force[0]
        self.position[:] = self.noise
        random_standard_normal_fill(rng, size, p)
        gain = 0.5 * (dot(size, u, u) + dot(size, p, p)) - self.excess_at(self.current, u, force)
        for _ in range(steps):
            axpy(size, angle / 2, force, p)
            for i in range(size):
                turned = cosine * u[i] + sine * p[i]
                p[i] = cosine * p[i] - sine * u[i]
                u[i] = turned
            excess = self.excess_at(self.current, u, force)
            axpy(size, angle / 2, force, p)
        gain += excess - 0.5 * (dot(size, u, u) + dot(size, p, p))
        cdef bint moved = gain > -random_standard_exponential(rng)
        if adapting:
            gain = 0 if isnan(gain) else exp(fmin(gain, 0))
            self.step_size *= exp((gain - WANTED_ACCEPTANCE) / sqrt(self.adapted + 4))
            self.step_size = fmax(1e-3, fmin(self.step_size, 3))
            self.adapted += 1
        return excess if moved else NAN
