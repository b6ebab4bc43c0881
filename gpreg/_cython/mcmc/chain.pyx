"""One Markov chain: the loop that runs whole sweeps of its updates without the GIL."""

cimport cython

from math import ceil

import numpy as np

from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.objects cimport borrowed
from gpreg._cython.solvers.expansion cimport Expansion


@cython.final
cdef class Chain:
    """It records the target's state, and each update records its own."""

    cdef Target target
    cdef tuple updates
    cdef int count, stride
    cdef dict arrays
    cdef double[:, ::1] thetas, coefficients, fields  # the last two may be None
    cdef double[::1] scales  # of the solver's weights
    cdef unsigned char[:, ::1] too_small  # whether each basis lacked columns

    def __init__(self, Target target, updates):
        self.target, self.updates = target, tuple([<Update?> each for each in updates])
        self.count = len(self.updates)

    def begin(self, length, stride, bint with_curves):
        """Start a record of so many draws, with the field at every `stride`th."""
        cdef State state = <State> self.target.current
        self.arrays = arrays = {
            "thetas": np.empty((length, state.theta.shape[0])),
            "scales": np.empty(length),
            "too_small": np.zeros((length, len(state.solver.expansions)), np.uint8),
        }
        if with_curves:
            arrays["coefficients"] = np.zeros((length, state.solver.rows.capacity))
            if self.target.draws_eta() and state.solver.sites.count:
                arrays["fields"] = np.empty((ceil(length / stride), state.solver.sites.count))
        self.stride, self.thetas, self.scales = stride, arrays["thetas"], arrays["scales"]
        self.too_small = arrays["too_small"]
        self.coefficients, self.fields = arrays.get("coefficients"), arrays.get("fields")
        for update in self.updates:
            update.begin(length, stride)

    def draws(self):
        draws = dict(self.arrays)
        for update in self.updates:
            draws.update(update.draws())
        return draws

    def run(self, double thin, Py_ssize_t start, Py_ssize_t end):
        """Fill these rows of the record, one after every `thin` sweeps on average."""
        cdef Py_ssize_t row, _
        with nogil:
            for row in range(start, end):
                for _ in range(<long> ((row + 1) * thin) - <long> (row * thin)):
                    self.sweep()
                self.record(row)

    cpdef int sweep(self) except -1 nogil:
        cdef int k
        cdef void* update
        for k in range(self.count):
            update = borrowed(<void*> self.updates, k)
            if not (<Update> update).given_eta:
                self.target.release_eta()
            elif not self.target.hold_eta():
                continue
            (<Update> update).step()
        self.target.release_eta()
        return 0

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        cdef int j
        cdef void* state = self.target.current
        self.thetas[row, :] = (<State> state).theta
        self.scales[row] = (<State> state).solver.scale
        for j in range(self.too_small.shape[1] if (<State> state).solver.too_small else 0):
            self.too_small[row, j] = (
                (<Expansion> borrowed(<void*> (<State> state).solver.expansions, j)).too_small
            )
        if self.coefficients is not None:
            self.target.realise()
            for j in range((<State> state).solver.count):
                self.coefficients[row, (<State> state).solver.columns[j]] = (
                    (<State> state).solver.coefficients[j]
                )
        if self.fields is not None and row % self.stride == 0:
            self.fields[row // self.stride, :] = (<State> state).solver.field
        for j in range(self.count):
            (<Update> borrowed(<void*> self.updates, j)).record(row)
        return 0
