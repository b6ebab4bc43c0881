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
    cdef WorkingData data
    cdef double[::1] in_offset, change  # all the terms' effects, one after another
    cdef double[:, ::1] effects, spreads  # the record
    cdef int term_count, shift_count, stride

    def __init__(self, Target target, bint adapting, weights, terms, shifts):
        super().__init__(target, adapting, given_eta=True)
        self.terms = tuple([<Levels?> each for each in terms])
        self.shifts = tuple([<Shift?> each for each in shifts])
        self.term_count, self.shift_count = len(terms), len(shifts)
        latent = isinstance(target, LatentTarget)
        self.data = WorkingData(weights, (<LatentTarget> target).likelihood if latent else None)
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
        self.read_state()
        for k in range(self.term_count):
            (<Levels> borrowed(<void*> self.terms, k)).step(self.data, self.rng, self.adapting)
        for k in range(self.shift_count):
            (<Shift> borrowed(<void*> self.shifts, k)).step(self.target, self.data)
        self.rewrite_offset()
        return 0

    cdef void read_state(self) noexcept nogil:
        cdef int i
        cdef void* state = self.target.current
        cdef const double* centred = &(<State> state).solver.rows.response[0]
        cdef const double* offset = &(<State> state).offset[0]
        cdef double* response = &self.data.response[0]
        for i in range(self.data.size):
            response[i] = centred[i] + offset[i]
        self.data.eta, self.data.scale = &(<State> state).eta[0], (<State> state).solver.scale
        if self.data.likelihood is not None:
            self.data.values = &(<State> state).values[self.target.family_slot]
            self.data.likelihood.evaluate(
                self.data.values, self.data.eta, &self.data.densities[0], NULL, NULL
            )

    cdef void rewrite_offset(self) noexcept nogil:
        """By the change in the effects, since other updates have parts of their own in it."""
        cdef int k, j, size, first = 0
        cdef void* term
        cdef const double* effects
        cdef double* known = &self.target.offset.known[0]
        for k in range(self.term_count):
            term = borrowed(<void*> self.terms, k)
            effects = &(<Levels> term).effects[0, 0]
            size = (<Levels> term).count * (<Levels> term).width
            for j in range(size):
                self.change[j] = effects[j] - self.in_offset[first + j]
                self.in_offset[first + j] = effects[j]
            (<Levels> term).add(&self.change[0], known, known)
            first += size
