"""The posterior of θ for a Gaussian response, with the linear predictor integrated out."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, isnan, log
from libc.string cimport memcpy
from numpy.random.c_distributions cimport random_standard_normal, random_standard_normal_fill

import numpy as np

from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.mcmc.state cimport State


cdef class Target:
    """The solvers observe the response itself, with precisions weights/σ²."""

    def __init__(
        self, solvers, ParameterMap parameters, JointPrior joint_prior, Offset offset, observed,
        int family_slot, generator,
    ):
        """`solvers` are two alike; the family's parameters start at `family_slot`."""
        cdef State state
        self.parameters, self.joint_prior, self.family_slot = parameters, joint_prior, family_slot
        self.offset, self.observed, self.generator = offset, observed, generator
        self.rng = <bitgen_t*> PyCapsule_GetPointer(generator.capsule, "BitGenerator")
        self.states = tuple([State(each, parameters.free, parameters.size) for each in solvers])
        for state in self.states:
            state.offset[:] = offset.known
        self.current, self.trial = <void*> self.states[0], <void*> self.states[1]
        self.noise, self.white = np.zeros(solvers[0].noise_size), None

    def start(self, theta):
        """Move to θ; False if it has no density."""
        cdef double[::1] own = np.array(theta, float)
        cdef bint possible = self.evaluate(&own[0]) > -INFINITY
        if possible:
            self.accept()
        return possible

    cdef double density(self) noexcept nogil:
        return (<State> self.current).marginal + (<State> self.current).excess

    cdef bint place(self, const double* theta) noexcept nogil:
        cdef double* values = &(<State> self.trial).values[0]
        cdef double density = self.parameters.constrain(theta, values)
        memcpy(&(<State> self.trial).theta[0], theta, self.parameters.free * sizeof(double))
        if density > -INFINITY:
            density += self.joint_prior.log_density(values)
        (<State> self.trial).prior, (<State> self.trial).marginal = density, -INFINITY
        if not density > -INFINITY:
            return False
        self.evaluations += 1
        cdef bint done = self.condition(self.trial)
        self.failures += not done
        return done

    cdef double evaluate(self, const double* theta) noexcept nogil:
        if not self.place(theta):
            return -INFINITY
        self.weigh(self.trial)
        cdef double density = (<State> self.trial).marginal + (<State> self.trial).excess
        self.failures += isnan(density) != 0
        return -INFINITY if isnan(density) else density

    cdef void accept(self) noexcept nogil:
        self.current, self.trial = self.trial, self.current

    cdef bint condition(self, void* state) noexcept nogil:
        cdef double* values = &(<State> state).values[0]
        cdef double sigma = values[self.family_slot]
        self.observe(state, False)
        if not (<State> state).solver.factor(values, 1 / (sigma * sigma), self.rows_change):
            return False
        (<State> state).marginal = (
            (<State> state).prior + (<State> state).solver.evidence()
            - self.observed.shape[0] * log(sigma)
        )
        return True

    cdef void weigh(self, void* state) noexcept nogil:
        (<State> state).excess = 0

    cdef void observe(self, void* state, bint changed) noexcept nogil:
        """Give the state's solver its response, unless that is the same as ever."""
        cdef int i
        cdef double* offset = &(<State> state).offset[0]
        cdef double* response = &(<State> state).solver.rows.response[0]
        if changed or self.offset.varies or self.rows_change:
            self.offset.evaluate(&(<State> state).values[0], offset)
            for i in range(self.observed.shape[0]):
                response[i] = self.observed[i] - offset[i]
            (<State> state).solver.rows.response_stored = False

    cdef bint recondition(self) noexcept nogil:
        """After the rows have changed. On failure the next proposal of θ is accepted."""
        if self.condition(self.current):
            return True
        self.failures += 1
        (<State> self.current).marginal = -INFINITY
        return False

    cdef void draw_eta(self) noexcept nogil:
        cdef void* state = self.current
        random_standard_normal_fill(self.rng, self.noise.shape[0], &self.noise[0])
        (<State> state).solver.draw(&self.noise[0], &(<State> state).eta[0])
        axpy(self.observed.shape[0], 1, &(<State> state).offset[0], &(<State> state).eta[0])
        if self.white is not None:
            (<State> state).solver.to_prior(&self.noise[0], &self.white[0])

    cdef bint hold_eta(self) noexcept nogil:
        if not self.holding and (<State> self.current).marginal > -INFINITY:
            self.draw_eta()
            self.holding = True
        return self.holding

    cdef void release_eta(self) noexcept nogil:
        if self.holding:
            self.holding = False
            self.recondition()

    cdef bint draws_eta(self) noexcept nogil:
        return self.rows_change

    cdef void realise(self) noexcept nogil:
        cdef int j
        cdef void* state = self.current
        if not (<State> state).marginal > -INFINITY:
            return
        if self.rows_change:
            self.draw_eta()
            return
        for j in range((<State> state).solver.count):
            self.noise[(<State> state).solver.columns[j]] = random_standard_normal(self.rng)
        (<State> state).solver.draw_coefficients(&self.noise[0])
