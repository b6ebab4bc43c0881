"""The part of the linear predictor that is a known function of the parameters."""

cimport cython
from libc.string cimport memset

import numpy as np

from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.math.program cimport Cases


@cython.final
cdef class Offset:
    def __init__(self, known, Shift linear, Program nonlinear, int nonlinear_slot, completed):
        """`nonlinear` may be None. `completed` holds the present values of the gaps."""
        self.known, self.linear = np.array(known), linear
        self.nonlinear, self.nonlinear_slot, self.completed = nonlinear, nonlinear_slot, completed
        self.varies = linear.count or nonlinear is not None

    cdef void evaluate(self, const double* values, double* out) noexcept nogil:
        cdef int n = self.known.shape[0]
        if self.nonlinear is None:
            memset(out, 0, n * sizeof(double))
        else:
            self.nonlinear.run(
                values + self.nonlinear_slot, Cases(NULL, n, &self.completed[0, 0], n, -1, NULL),
                out, n,
            )
        axpy(n, 1, &self.known[0], out)
        self.linear.add(values, out)

    def __call__(self, const double[::1] values):
        cdef double[::1] out = np.empty(self.known.shape[0])
        self.evaluate(&values[0], &out[0])
        return np.asarray(out)
