"""The update of a latent chain's white noise u, given θ. latent.pyx defines u and E."""

from libc.math cimport INFINITY, M_PI, NAN, ceil, cos, exp, fmax, fmin, isnan, sin, sqrt
from libc.string cimport memcpy
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal_fill, random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.linalg cimport axpy, dot
from gpreg._cython.math.slicing cimport MOST_SHRINKS, Bracket, around_circle, next_point, shrink
from gpreg._cython.mcmc.state cimport State

cdef double SLICE_SHARE = 0.1  # of updates of u that are elliptical slice steps
# Where Hamiltonian steps this long are accepted, most updates can do without their gradients.
cdef double EASY_STEP = 2, FRESH_SHARE = 0.85
cdef double WANTED_ACCEPTANCE = 0.75
cdef int MOST_STEPS = 24


cdef class NoiseMoves(Update):
    """While adapting it records η, to which the next surrogate is fitted."""

    def __init__(self, LatentTarget target, bint adapting, state):
        super().__init__(target, adapting)
        self.latent, self.noise, self.moving = target, target.noise, target.noise.shape[0]
        self.position, self.momentum, self.force = np.empty((3, self.moving))
        noise, self.step_size = state or ((), M_PI / 2)
        if len(noise) == self.moving:  # or else the plan has changed
            np.copyto(np.asarray(self.noise), noise)

    def begin(self, length, stride):
        kept = len(range(0, length, stride)) if self.adapting else 0
        self.etas, self.stride = np.empty((kept, self.latent.observed.shape[0])), stride

    def draws(self):
        return {"etas": np.asarray(self.etas)} if self.adapting else {}

    def state(self):
        return np.asarray(self.noise), self.step_size

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        if self.adapting and row % self.stride == 0:
            self.target.realise()
            self.etas[row // self.stride, :] = (<State> self.target.current).eta
        return 0

    cdef int step(self) except -1 nogil:
        if not (<State> self.target.current).marginal > -INFINITY:
            return 0
        cdef double excess, choice = random_standard_uniform(self.rng)
        if choice < SLICE_SHARE:
            self.elliptical_step()
        elif choice < FRESH_SHARE and self.step_size > EASY_STEP:
            self.independence_step()
        else:
            excess = self.hamiltonian_step()
            self.settle(not isnan(excess), excess)
        return 0

    cdef void settle(self, bint moved, double excess) noexcept nogil:
        """Keep `position` as u, or else put the state's η back."""
        cdef void* state = self.target.current
        if moved:
            memcpy(&self.noise[0], &self.position[0], self.moving * sizeof(double))
        else:
            excess = self.latent.excess(state, &self.noise[0])
        (<State> state).excess = excess

    cdef void independence_step(self) noexcept nogil:
        cdef void* state = self.target.current
        cdef double height = (<State> state).excess - random_standard_exponential(self.rng)
        random_standard_normal_fill(self.rng, self.moving, &self.position[0])
        cdef double excess = self.latent.excess(state, &self.position[0])
        self.settle(excess > height, excess)

    cdef void elliptical_step(self) noexcept nogil:
        """Murray, Adams and MacKay (2010)."""
        cdef void* state = self.target.current
        cdef int i, _
        cdef double angle, cosine, sine, excess
        cdef double height = (<State> state).excess - random_standard_exponential(self.rng)
        cdef Bracket bracket = around_circle(self.rng)
        random_standard_normal_fill(self.rng, self.moving, &self.momentum[0])
        for _ in range(MOST_SHRINKS):
            angle = next_point(bracket, self.rng)
            cosine, sine = cos(angle), sin(angle)
            for i in range(self.moving):
                self.position[i] = cosine * self.noise[i] + sine * self.momentum[i]
            excess = self.latent.excess(state, &self.position[0])
            if excess > height:
                break
            shrink(&bracket, angle)
        self.settle(excess > height, excess)

    cdef double hamiltonian_step(self) noexcept nogil:
        """A quarter turn of the ellipse, bent by kicks from E (Shahbaba et al. 2014).

        A slice step shrinks to nothing when E varies over many dimensions; this does not.
        """
        cdef void* state = self.target.current
        cdef int i, _, size = self.noise.shape[0]
        cdef int steps = <int> fmin(ceil(M_PI / 2 / self.step_size), MOST_STEPS)
        cdef double angle = fmin(M_PI / 2 / steps, self.step_size)
        angle *= 0.8 + 0.4 * random_standard_uniform(self.rng)
        cdef double cosine = cos(angle), sine = sin(angle), turned, excess = 0, gain
        cdef double* u = &self.position[0]
        cdef double* p = &self.momentum[0]
        cdef double* force = &self.force[0]
        self.position[:] = self.noise
        random_standard_normal_fill(self.rng, size, p)
        gain = 0.5 * (dot(size, u, u) + dot(size, p, p)) - self.latent.excess_at(state, u, force)
        for _ in range(steps):
            axpy(size, angle / 2, force, p)
            for i in range(size):
                turned = cosine * u[i] + sine * p[i]
                p[i] = cosine * p[i] - sine * u[i]
                u[i] = turned
            excess = self.latent.excess_at(state, u, force)
            axpy(size, angle / 2, force, p)
        gain += excess - 0.5 * (dot(size, u, u) + dot(size, p, p))
        cdef bint moved = gain > -random_standard_exponential(self.rng)
        if self.adapting:
            gain = 0 if isnan(gain) else exp(fmin(gain, 0))
            self.step_size *= exp((gain - WANTED_ACCEPTANCE) / sqrt(self.adapted + 4))
            self.step_size = fmax(1e-3, fmin(self.step_size, 3))
            self.adapted += 1
        return excess if moved else NAN
