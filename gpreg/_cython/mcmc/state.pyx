"""A chain's state at one θ."""

cimport cython

import numpy as np


@cython.final
cdef class State:
    def __init__(self, Solver solver, int dimension, int parameters):
        self.solver = solver
        self.theta, self.values = np.zeros(dimension), np.empty(parameters)
        self.offset, self.eta = np.zeros((2, solver.rows.size))

    def require_dense(self):
        self.dense = <Dense?> self.solver.sites
