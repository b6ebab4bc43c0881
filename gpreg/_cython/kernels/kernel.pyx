"""Covariance functions: sums of products of factors, each product times its own sd²."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport PyObject
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from gpreg._cython.kernels.factors cimport Factor
from gpreg._cython.math.linalg cimport dot, mirror
from gpreg._cython.kernels.panels cimport Panel, Points, longest_run, panel_from, top_row

import numpy as np

from gpreg._cython.kernels.factors import make_factor

# With more inputs than this, matrix products beat passes over the columns.
MOST_DIRECT_INPUTS = 12


cdef void scatter(
    Panel panel, bint lower, double scale, const double* run, bint add, double* out, Py_ssize_t ld
) noexcept nogil:
    """Write or add scale × run to its place in a matrix."""
    cdef Py_ssize_t i, j, top
    cdef const double* source
    cdef double* column
    for j in range(panel.first, panel.last):
        top = top_row(panel, j)
        source, column = run - top, out + j * ld
        run += panel.rows - top
        if add:
            for i in range(j if lower else 0, panel.rows):
                column[i] += scale * source[i]
        else:
            for i in range(j if lower else 0, panel.rows):
                column[i] = scale * source[i]


cdef void gather(
    Panel panel, const double* weight, Py_ssize_t ld, double nugget, double* run
) noexcept nogil:
    """Lay a symmetric matrix's lower triangle in a run. An entry counts for its mirror too."""
    cdef Py_ssize_t i, j, top
    for j in range(panel.first, panel.last):
        top = top_row(panel, j)
        for i in range(top, j):
            run[i - top] = 0
        run[j - top] = (1 + nugget) * weight[j + j * ld]
        for i in range(j + 1, panel.rows):
            run[i - top] = 2 * weight[i + j * ld]
        run += panel.rows - top


cdef Points points(const double[::1, :] x):
    return Points(&x[0, 0], x.shape[0], x.shape[0])


cdef class Kernel:
    """Made by `KernelLayout.compile`. Points are given with the layout's centre taken off."""

    def __init__(self, layout):
        self.inputs = len(layout.centre)
        self.blas = self.inputs > MOST_DIRECT_INPUTS
        self.slots_read = max(layout.slots) + 1
        self.summands = len(layout.summands)
        self.owned = [make_factor(f, self.blas) for s in layout.summands for f in s.factors]
        self.starts = np.cumsum([0] + [len(s.factors) for s in layout.summands], dtype=np.intc)
        self.sd_slots = np.array(
            [-1 if s.sd_slot is None else s.sd_slot for s in layout.summands], dtype=np.intc
        )
        self.factors = <PyObject**> PyMem_Malloc(len(self.owned) * sizeof(PyObject*))
        if not self.factors:
            raise MemoryError
        for index, factor in enumerate(self.owned):
            self.factors[index] = <PyObject*> factor
        self.reserve(1)

    def __dealloc__(self):
        PyMem_Free(self.factors)

    cdef int reserve(self, int count) except -1:
        cdef Factor factor
        if count > self.capacity:
            for factor in self.owned:
                factor.reserve(count)
            self.weights, self.run = np.empty((2, longest_run(count, self.blas)))
            self.capacity = count
        return 0

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil:
        cdef int f
        for f in range(self.starts[self.summands]):
            (<Factor> self.factors[f]).prepare(values, a, b)

    cdef double amplitude(self, const double* values, int summand) noexcept nogil:
        return 1 if self.sd_slots[summand] < 0 else values[self.sd_slots[summand]]

    cdef void evaluate(self, int summand, Panel panel, bint slopes) noexcept nogil:
        cdef int f
        for f in range(self.starts[summand], self.starts[summand + 1]):
            (<Factor> self.factors[f]).evaluate(panel, slopes)

    cdef void multiply(self, int summand, int omit, Py_ssize_t size, double* run) noexcept nogil:
        """Multiply a run by the value of each of the summand's factors but one."""
        cdef const double* value
        cdef Py_ssize_t f, i
        for f in range(self.starts[summand], self.starts[summand + 1]):
            if f != omit:
                value = &(<Factor> self.factors[f]).value[0]
                for i in range(size):
                    run[i] *= value[i]

    cdef void fill(
        self, const double* values, Points a, Points b, bint lower, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Panel panel = panel_from(0, a.count, b.count, lower, self.blas)
        cdef double* product
        cdef double sd
        cdef int s
        self.prepare(values, a, b)
        while panel.size:
            for s in range(self.summands):
                self.evaluate(s, panel, False)
                product = &(<Factor> self.factors[self.starts[s]]).value[0]
                self.multiply(s, self.starts[s], panel.size, product)
                sd = self.amplitude(values, s)
                scatter(panel, lower, sd * sd, product, s > 0, out, ld)
            panel = panel_from(panel.last, a.count, b.count, lower, self.blas)

    cdef void gram(
        self, const double* values, Points x, double nugget, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Py_ssize_t i
        self.fill(values, x, x, True, out, ld)
        for i in range(x.count):
            out[i + i * ld] *= 1 + nugget

    cdef void cross(
        self, const double* values, Points a, Points b, double* out, Py_ssize_t ld
    ) noexcept nogil:
        self.fill(values, a, b, False, out, ld)

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        cdef double* product = &self.run[0]
        cdef double sd
        cdef Py_ssize_t f, i, s
        memset(out, 0, x.count * sizeof(double))
        for s in range(self.summands):
            sd = self.amplitude(values, s)
            for i in range(x.count):
                product[i] = sd * sd
            for f in range(self.starts[s], self.starts[s + 1]):
                (<Factor> self.factors[f]).diagonal(values, x, product)
            for i in range(x.count):
                out[i] += product[i]

    cdef void adjoint(
        self, const double* values, Points x, double nugget, const double* weight, Py_ssize_t ld,
        double* gradient,
    ) noexcept nogil:
        cdef Panel panel = panel_from(0, x.count, x.count, True, self.blas)
        cdef double* weights = &self.weights[0]
        cdef double* run = &self.run[0]
        cdef double sd
        cdef Py_ssize_t f, i, s
        self.prepare(values, x, x)
        while panel.size:
            gather(panel, weight, ld, nugget, weights)
            for s in range(self.summands):
                self.evaluate(s, panel, True)
                sd = self.amplitude(values, s)
                for f in range(self.starts[s], self.starts[s + 1]):
                    memcpy(run, weights, panel.size * sizeof(double))
                    self.multiply(s, f, panel.size, run)
                    if f == self.starts[s] and self.sd_slots[s] >= 0:
                        gradient[self.sd_slots[s]] += 2 * sd * dot(
                            panel.size, run, &(<Factor> self.factors[f]).value[0]
                        )
                    for i in range(panel.size):
                        run[i] *= sd * sd
                    (<Factor> self.factors[f]).adjoint(panel, run, gradient)
            panel = panel_from(panel.last, x.count, x.count, True, self.blas)

    cdef void derivative(
        self, const double* values, Points x, int slot, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Panel panel = panel_from(0, x.count, x.count, True, self.blas)
        cdef double* run = &self.run[0]
        cdef double sd
        cdef Py_ssize_t f, i, s
        self.prepare(values, x, x)
        for i in range(x.count):
            memset(out + i + i * ld, 0, (x.count - i) * sizeof(double))
        while panel.size:
            for s in range(self.summands):
                self.evaluate(s, panel, True)
                sd = self.amplitude(values, s)
                for i in range(panel.size):
                    run[i] = 1
                for f in range(self.starts[s], self.starts[s + 1]):
                    if (<Factor> self.factors[f]).tangent(panel, slot, run):
                        self.multiply(s, f, panel.size, run)
                        scatter(panel, True, sd * sd, run, True, out, ld)
                        break  # a slot belongs to one factor
            panel = panel_from(panel.last, x.count, x.count, True, self.blas)

    cdef double shortest_scale(self, const double* values, int input) noexcept nogil:
        # Squared exponentials multiply by adding their 1/ℓ², and a sum is as rough as its worst.
        cdef double product, roughest = 0
        cdef int f, s
        for s in range(self.summands):
            product = 0
            for f in range(self.starts[s], self.starts[s + 1]):
                product += (<Factor> self.factors[f]).roughness(values, input)
            roughest = max(roughest, product)
        return 1 / sqrt(roughest)

    def _checked_values(self, values):
        values = np.ascontiguousarray(values, dtype=float)
        if values.ndim != 1 or values.size < self.slots_read:
            raise ValueError(f"Expected {self.slots_read} values or more, not {values.shape}.")
        return values

    def _reserved_points(self, x):
        x = np.asfortranarray(x, dtype=float)
        if x.ndim != 2 or x.shape[1] != self.inputs:
            raise ValueError(f"Expected points of shape (n, {self.inputs}), not {x.shape}.")
        self.reserve(x.shape[0])
        return x

    def matrix(self, values, a, b=None, double nugget=0.0):
        """K(a, b), or without b, K(a, a) with its diagonal multiplied by 1 + nugget."""
        cdef const double[::1] at = self._checked_values(values)
        cdef bint symmetric = b is None
        a = self._reserved_points(a)
        b = a if symmetric else self._reserved_points(b)
        result = np.empty((len(a), len(b)), order="F")
        if not result.size:
            return result
        cdef double[::1, :] out = result
        cdef Points rows = points(a), columns = points(b)
        with nogil:
            if symmetric:
                self.gram(&at[0], rows, nugget, &out[0, 0], rows.count)
                mirror(rows.count, &out[0, 0], rows.count)
            else:
                self.cross(&at[0], rows, columns, &out[0, 0], rows.count)
        return result

    def variance(self, values, x):
        """The diagonal of K(x, x)."""
        cdef const double[::1] at = self._checked_values(values)
        x = self._reserved_points(x)
        result = np.empty(len(x))
        cdef double[::1] out = result
        cdef Points rows = points(x)
        with nogil:
            self.diagonal(&at[0], rows, &out[0])
        return result

    def gradient(self, values, x, weight, double nugget=0.0):
        """The gradient of Σ weight ∘ K(x, x), for a symmetric weight. Length-scales: in 1/ℓ²."""
        cdef const double[::1] at = self._checked_values(values)
        x = self._reserved_points(x)
        if np.shape(weight) != (len(x), len(x)):
            raise ValueError(f"Expected {len(x)} × {len(x)} weights, not {np.shape(weight)}.")
        cdef const double[::1, :] weights = np.asfortranarray(weight, dtype=float)
        result = np.zeros(at.shape[0])
        cdef double[::1] out = result
        cdef Points rows = points(x)
        with nogil:
            self.adjoint(&at[0], rows, nugget, &weights[0, 0], rows.count, &out[0])
        return result

    def scales(self, values):
        """For each input, the length-scale of a squared exponential that varies as fast."""
        cdef const double[::1] at = self._checked_values(values)
        return np.array([self.shortest_scale(&at[0], q) for q in range(self.inputs)])
