"""The update of crossed random effects. They reach the rest of the model through the offset."""

cimport cython

import numpy as np

from gpreg._cython.crossed.levels cimport Levels, WorkingData
from gpreg._cython.crossed.shifts cimport Shift
from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.objects cimport borrowed


@cython.final
cdef class CrossedMoves(Update):
    """It must be the last of a sweep's updates, since a shift may move θ."""

    cdef tuple terms, shifts
    cdef tuple data  # for each predictor
    cdef int reading  # the predictor whose data are up to date
    cdef double[::1] gaps, scores  # response − η, and the precisions times that
    cdef double[::1] in_offset, change  # all the terms' effects, one after another
    cdef double[:, ::1] effects, spreads  # the record
    cdef int term_count, shift_count, stride

    def __init__(self, Target target, bint adapting, weights, terms, shifts):
        """`weights` has a row for each predictor."""
        super().__init__(target, adapting, given_eta=True)
        self.terms = tuple([<Levels?> each for each in terms])
        self.shifts = tuple([<Shift?> each for each in shifts])
        self.term_count, self.shift_count = len(terms), len(shifts)
        latent = isinstance(target, LatentTarget)
        likelihood = (<LatentTarget> target).likelihood if latent else None
        self.data = tuple([WorkingData(own, likelihood, k) for k, own in enumerate(weights)])
        self.gaps, self.scores = np.empty((2, weights.size if len(weights) > 1 else 0))
        size = sum([(<Levels> each).count * (<Levels> each).width for each in terms])
        self.in_offset, self.change = np.zeros((2, size))
        self.rewrite_offset()

    def state(self):
        return [each.state() for each in self.terms]

    def begin(self, length, stride):
        kept = 0 if self.adapting else len(range(0, length, stride))
        self.effects, self.stride = np.empty((kept, self.in_offset.shape[0])), stride
        self.spreads = np.empty((length, sum([(<Levels> each).prior.size for each in self.terms])))

    def draws(self):
        """The terms' sds and correlations at every draw, and their effects at some."""
        return {"spreads": np.asarray(self.spreads), "effects": np.asarray(self.effects)}

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        cdef int k, j, column = 0
        cdef void* term
        for k in range(self.term_count):
            term = borrowed(<void*> self.terms, k)
            for j in range((<Levels> term).prior.size):
                self.spreads[row, column] = (<Levels> term).values[(<Levels> term).now, j]
                column += 1
        if not self.adapting and row % self.stride == 0:
            self.effects[row // self.stride, :] = self.in_offset
        return 0

    cdef int step(self) except -1 nogil:
        cdef int k
        cdef void* own
        cdef void* data
        self.reading = -1
        for k in range(self.term_count):
            own = borrowed(<void*> self.terms, k)
            data = self.read_state((<Levels> own).predictor)
            (<Levels> own).step(<WorkingData> data, self.rng, self.adapting)
        for k in range(self.shift_count):
            own = borrowed(<void*> self.shifts, k)
            data = self.read_state((<Shift> own).levels.predictor)
            (<Shift> own).step(self.target, <WorkingData> data)
        self.rewrite_offset()
        return 0

    cdef void* read_state(self, int predictor) noexcept nogil:
        """The working data of one predictor."""
        cdef void* data = borrowed(<void*> self.data, predictor)
        if predictor == self.reading:
            return data
        self.reading = predictor
        cdef void* state = self.target.current
        cdef int i, first = predictor * (<WorkingData> data).size
        cdef const double* centred = &(<State> state).solver.rows.response[0]
        cdef const double* offset = &(<State> state).offset[0]
        cdef double* eta = &(<State> state).eta[0]
        cdef double* response = &(<WorkingData> data).response[0]
        if self.gaps.shape[0]:  # what the other predictors miss tells of this one
            for i in range(self.gaps.shape[0]):
                self.gaps[i] = centred[i] + offset[i] - eta[i]
                (<WorkingData> data).stacked[i] = eta[i]
            (<State> state).solver.rows.multiply(1, &self.gaps[0], &self.scores[0])
            for i in range((<WorkingData> data).size):
                response[i] = eta[first + i]
                response[i] += self.scores[first + i] / (<WorkingData> data).weights[i]
        else:
            for i in range((<WorkingData> data).size):
                response[i] = centred[i] + offset[i]
        (<WorkingData> data).eta = eta + first
        (<WorkingData> data).scale = (<State> state).solver.scale
        if (<WorkingData> data).likelihood is not None:
            (<WorkingData> data).values = &(<State> state).values[self.target.family_slot]
            (<WorkingData> data).likelihood.evaluate(
                (<WorkingData> data).values, eta, &(<WorkingData> data).densities[0], NULL, NULL
            )
        return data

    cdef void rewrite_offset(self) noexcept nogil:
        """By the change in the effects, since other updates have parts of their own in it."""
        cdef int k, j, size, first = 0
        cdef void* term
        cdef const double* effects
        cdef double* known
        for k in range(self.term_count):
            term = borrowed(<void*> self.terms, k)
            effects = &(<Levels> term).effects[0, 0]
            size = (<Levels> term).count * (<Levels> term).width
            for j in range(size):
                self.change[j] = effects[j] - self.in_offset[first + j]
                self.in_offset[first + j] = effects[j]
            known = &self.target.offset.known[(<Levels> term).predictor * (<Levels> term).size]
            (<Levels> term).add(&self.change[0], known, known)
            first += size
