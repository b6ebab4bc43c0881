"""Posteriors over θ, and the one for a Gaussian response, with the linear predictor integrated."""

cimport cython
from libc.math cimport INFINITY, isnan, log
from libc.string cimport memcpy
from numpy.random.c_distributions cimport random_standard_normal

import numpy as np

from .linalg cimport axpy


@cython.final
cdef class Shift:
    def __init__(self, columns, slots, centre):
        self.columns = np.asfortranarray(columns)
        self.slots = np.asarray(slots, np.intc)
        self.centre = np.ascontiguousarray(centre)
        self.count = len(slots)

    cdef void add(self, const double* values, double sign, double* out) noexcept nogil:
        cdef int j
        for j in range(self.count):
            axpy(
                self.columns.shape[0], sign * (values[self.slots[j]] - self.centre[j]),
                &self.columns[0, j], out,
            )


@cython.final
cdef class State:
    def __init__(self, Solver solver, int parameters):
        self.solver = solver
        self.values = np.empty(parameters)
        self.offset, self.eta = np.empty((2, solver.rows.size))


cdef class Target:
    def __init__(
        self, solvers, ParameterMap parameters, JointPrior joint_prior, Shift coefficients,
        int family_slot,
    ):
        """`solvers` are two alike; the family's parameters start at `family_slot`."""
        self.parameters, self.joint_prior = parameters, joint_prior
        self.coefficients, self.family_slot = coefficients, family_slot
        self.states = tuple([State(solver, parameters.size) for solver in solvers])
        self.current, self.trial = <void*> self.states[0], <void*> self.states[1]
        self.noise = np.zeros(solvers[0].noise_size)

    cdef double evaluate(self, const double* theta) noexcept nogil:
        cdef double* values = &(<State> self.trial).values[0]
        cdef double density = self.parameters.constrain(theta, values)
        if density > -INFINITY:
            density += self.joint_prior.log_density(values)
        (<State> self.trial).prior, (<State> self.trial).marginal = density, -INFINITY
        if not density > -INFINITY:
            return -INFINITY
        self.evaluations += 1
        if self.condition():
            density += (<State> self.trial).marginal
            (<State> self.trial).marginal = density
            density += (<State> self.trial).excess
            if not isnan(density):
                return density
        self.failures += 1
        return -INFINITY

    cdef void accept(self) noexcept nogil:
        self.current, self.trial = self.trial, self.current

    cdef double stretch(self, const double* theta, double log_scale, bitgen_t* rng) noexcept nogil:
        return -INFINITY

    cdef double refresh(self, bitgen_t* rng, bint adapting) noexcept nogil:
        return (<State> self.current).marginal

    cdef void realise(self, bitgen_t* rng) noexcept nogil:
        pass

    cdef bint condition(self) noexcept nogil:
        return False


@cython.final
cdef class GaussianTarget(Target):
    """The solvers observe the response itself, with precisions weights/σ²."""

    cdef const double[::1] response
    cdef double observed

    def __init__(self, response, double observed, *arguments):
        """`observed` is the number of observations, each of which contributes a factor 1/σ."""
        super().__init__(*arguments)
        self.response, self.observed = response, observed

    cdef bint condition(self) noexcept nogil:
        cdef void* state = self.trial
        cdef double* values = &(<State> state).values[0]
        cdef double* response = &(<State> state).solver.rows.response[0]
        cdef double sigma = values[self.family_slot]
        if self.coefficients.count:
            memcpy(response, &self.response[0], self.response.shape[0] * sizeof(double))
            self.coefficients.add(values, -1, response)
            (<State> state).solver.rows.response_stored = False
        if not (<State> state).solver.factor(values, 1 / (sigma * sigma), False):
            return False
        (<State> state).marginal = (<State> state).solver.evidence() - self.observed * log(sigma)
        return True

    cdef void realise(self, bitgen_t* rng) noexcept nogil:
        cdef int j
        cdef void* state = self.current
        for j in range((<State> state).solver.count):
            self.noise[(<State> state).solver.columns[j]] = random_standard_normal(rng)
        (<State> state).solver.draw_coefficients(&self.noise[0])
