"""The part of the linear predictor that is a known function of the parameters."""

cimport cython
from libc.string cimport memset

import numpy as np

from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.math.program cimport Cases


@cython.final
cdef class Offset:
    def __init__(
        self, known, columns, slots, Program nonlinear=None, int nonlinear_slot=0, completed=None
    ):
        """`completed` holds the present values of the gaps, which `nonlinear` reads."""
        self.known, self.columns = np.array(known), np.array(columns, order="F")
        self.slots = np.asarray(slots, np.intc)
        self.nonlinear, self.nonlinear_slot, self.completed = nonlinear, nonlinear_slot, completed
        self.varies = len(slots) or nonlinear is not None

    cdef void evaluate(self, const double* values, double* out) noexcept nogil:
        cdef int j, rows, n = self.known.shape[0]
        memset(out, 0, n * sizeof(double))
        if self.nonlinear is not None:  # which belongs to the first predictor
            rows = self.completed.shape[0]
            self.nonlinear.run(
                values + self.nonlinear_slot,
                Cases(NULL, rows, &self.completed[0, 0], rows, -1, NULL), out, rows,
            )
        axpy(n, 1, &self.known[0], out)
        for j in range(self.slots.shape[0]):
            axpy(n, values[self.slots[j]], &self.columns[0, j], out)

    def __call__(self, const double[::1] values):
        cdef double[::1] out = np.empty(self.known.shape[0])
        self.evaluate(&values[0], &out[0])
        return np.asarray(out)
