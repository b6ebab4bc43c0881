"""The parts of a chain's state."""

cimport cython

import numpy as np

from gpreg._cython.math.linalg cimport axpy


@cython.final
cdef class Shift:
    def __init__(self, columns, slots, centre):
        self.columns = np.array(columns, order="F")
        self.slots = np.asarray(slots, np.intc)
        self.centre = np.ascontiguousarray(centre)
        self.count = len(slots)

    cdef void add(self, const double* values, double* out) noexcept nogil:
        cdef int j
        for j in range(self.count):
            axpy(
                self.columns.shape[0], values[self.slots[j]] - self.centre[j], &self.columns[0, j],
                out,
            )


@cython.final
cdef class State:
    def __init__(self, Solver solver, int dimension, int parameters):
        self.solver = solver
        self.theta, self.values = np.zeros(dimension), np.empty(parameters)
        self.offset, self.eta = np.zeros((2, solver.rows.size))

    def require_dense(self):
        self.dense = <Dense?> self.solver.sites
