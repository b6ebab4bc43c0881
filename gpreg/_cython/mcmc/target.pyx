"""Posteriors over θ, and the one for a Gaussian response, with the linear predictor integrated."""

cimport cython
from libc.math cimport INFINITY, isnan, log
from numpy.random.c_distributions cimport random_standard_normal, random_standard_normal_fill

import numpy as np

from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.mcmc.state cimport State

cdef double IGNORED = 1e-6  # scales the weights of rows that are to tell next to nothing


cdef class Target:
    def __init__(
        self, solvers, ParameterMap parameters, JointPrior joint_prior, Offset offset, observed,
        Imputer imputer, int family_slot, Selector selector=None,
    ):
        """`solvers` are two alike; the family's parameters start at `family_slot`."""
        cdef State state
        self.parameters, self.joint_prior, self.family_slot = parameters, joint_prior, family_slot
        self.offset, self.observed, self.imputer = offset, observed, imputer
        self.selector, self.rows_change = selector, imputer is not None or selector is not None
        self.states = tuple([State(solver, parameters.size) for solver in solvers])
        for state in self.states:
            state.offset[:] = offset.known
        self.current, self.trial = <void*> self.states[0], <void*> self.states[1]
        self.noise = np.zeros(solvers[0].noise_size)

    cdef bint place(self, const double* theta) noexcept nogil:
        cdef double* values = &(<State> self.trial).values[0]
        cdef double density = self.parameters.constrain(theta, values)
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

    cdef void draw_eta(self, bitgen_t* rng) noexcept nogil:
        cdef void* state = self.current
        random_standard_normal_fill(rng, self.noise.shape[0], &self.noise[0])
        (<State> state).solver.draw(&self.noise[0], &(<State> state).eta[0])
        axpy(self.observed.shape[0], 1, &(<State> state).offset[0], &(<State> state).eta[0])

    cdef void seed_gaps(self, bitgen_t* rng) noexcept nogil:
        cdef int _
        self.imputer.scale_weights(self.current, IGNORED)
        cdef bint drawn = self.recondition()
        if drawn:
            self.draw_eta(rng)
        self.imputer.scale_weights(self.current, 1 / IGNORED)
        if drawn:
            self.imputer.sweep(self.current, &self.noise[0], self.offset, rng, True)
        self.noise[:] = 0
        if self.recondition():
            self.weigh(self.current)

    cdef void resume(self, bitgen_t* rng) noexcept nogil:
        pass

    cdef void accept(self) noexcept nogil:
        self.current, self.trial = self.trial, self.current

    cdef double stretch(self, const double* theta, double log_scale, bitgen_t* rng) noexcept nogil:
        return -INFINITY

    cdef double refresh(self, bitgen_t* rng, bint adapting) noexcept nogil:
        return -INFINITY

    cdef void realise(self, bitgen_t* rng) noexcept nogil:
        pass

    cdef bint condition(self, void* state) noexcept nogil:
        return False

    cdef void weigh(self, void* state) noexcept nogil:
        pass


@cython.final
cdef class GaussianTarget(Target):
    """The solvers observe the response itself, with precisions weights/σ²."""

    cdef double count

    def __init__(self, double count, *arguments):
        """`count` is the number of observations, each of which contributes a factor 1/σ."""
        super().__init__(*arguments)
        self.count = count

    cdef bint condition(self, void* state) noexcept nogil:
        cdef double* values = &(<State> state).values[0]
        cdef double sigma = values[self.family_slot]
        self.observe(state, False)
        if not (<State> state).solver.factor(values, 1 / (sigma * sigma), self.rows_change):
            return False
        (<State> state).marginal = (
            (<State> state).prior + (<State> state).solver.evidence() - self.count * log(sigma)
        )
        return True

    cdef double refresh(self, bitgen_t* rng, bint adapting) noexcept nogil:
        cdef void* state = self.current
        cdef double* fixed = &(<State> state).solver.coefficients[0]
        if self.rows_change and (<State> state).marginal > -INFINITY:
            self.draw_eta(rng)
            if self.imputer is not None:
                self.imputer.sweep(state, &self.noise[0], self.offset, rng, adapting)
            else:
                fixed += (<State> state).solver.count - (<State> state).solver.fixed
                self.selector.sweep(state, fixed, self.offset, rng)
            self.recondition()
        return (<State> self.current).marginal

    cdef void realise(self, bitgen_t* rng) noexcept nogil:
        cdef int j
        cdef void* state = self.current
        if not (<State> state).marginal > -INFINITY:
            return
        if self.rows_change:
            self.draw_eta(rng)
            return
        for j in range((<State> state).solver.count):
            self.noise[(<State> state).solver.columns[j]] = random_standard_normal(rng)
        (<State> state).solver.draw_coefficients(&self.noise[0])
