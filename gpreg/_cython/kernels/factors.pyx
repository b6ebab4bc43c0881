"""The factors of a kernel: stationary, periodic and linear."""

from libc.math cimport M_PI, cos, sin, sqrt
from libc.string cimport memcpy, memset

from gpreg._cython.kernels cimport distances, profiles
from gpreg._cython.math.linalg cimport dot
from gpreg._cython.kernels.panels cimport BLAS_COLUMNS, Panel, Points, longest_run, top_row

import numpy as np

PROFILES = {
    "se": profiles.SE,
    "periodic": profiles.SE,
    "matern12": profiles.MATERN12,
    "matern32": profiles.MATERN32,
    "matern52": profiles.MATERN52,
    "matern": profiles.SE,  # its limit; a `Matern` gives the values
    "powexp": profiles.POWEXP,
    "rq": profiles.RQ,
    "spherical": profiles.SPHERICAL,
}


def make_factor(layout, bint blas):
    kind = {"linear": Factor, "periodic": Periodic}.get(layout.name, Stationary)
    return (Listed if layout.column_slots else kind)(layout, blas)


cdef class Factor:
    """The inner product of scaled inputs, which is the linear kernel. The others build on it."""

    def __init__(self, layout, bint blas):
        self.slots = np.array(layout.slots, dtype=np.intc)
        self.inputs = len(layout.slots)
        self.blas = blas
        self.width = 1

    cdef int reserve(self, int count) except -1:
        cdef Py_ssize_t features = self.width * self.inputs
        self.scaled = np.empty((2, count * features))
        self.norms = np.empty((2, count))
        self.value = np.empty(longest_run(count, self.blas))
        self.sums = np.empty(features)
        self.work = np.empty(count + BLAS_COLUMNS * features if self.blas else 1)
        return 0

    cdef double multiplier(self, double value) noexcept nogil:
        return sqrt(value)

    cdef Points features(self, Points x, int side) noexcept nogil:
        return x

    cdef Points scale(self, const double* values, Points x, int side) noexcept nogil:
        cdef double* out = &self.scaled[side, 0]
        cdef double* norms = &self.norms[side, 0]
        cdef double multiplier
        cdef Py_ssize_t i, q
        x = self.features(x, side)
        if side == 0:
            self.raw = x
        if self.blas:
            memset(norms, 0, x.count * sizeof(double))
        self.active = 0
        for q in range(self.width * self.inputs):
            multiplier = self.multiplier(values[self.slots[q // self.width]])
            if multiplier == 0:
                continue
            for i in range(x.count):
                out[i] = multiplier * x.x[i + q * x.stride]
            if self.blas:
                for i in range(x.count):
                    norms[i] += out[i] * out[i]
            out += x.count
            self.active += 1
        return Points(&self.scaled[side, 0], x.count, x.count)

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil:
        cdef bint same = a.x == b.x and a.count == b.count and a.stride == b.stride
        self.a = self.scale(values, a, 0)
        self.b = self.a if same else self.scale(values, b, 1)

    cdef void evaluate(self, Panel panel, bint slopes) noexcept nogil:
        distances.inner_products(panel, self.a, self.b, self.active, &self.value[0])

    cdef void adjoint(self, Panel panel, double* weight, double* gradient) noexcept nogil:
        cdef int q
        distances.weighted_products(
            panel, self.raw, self.inputs, weight, &self.work[0], &self.sums[0]
        )
        for q in range(self.inputs):
            gradient[self.slots[q]] += self.sums[q]

    cdef bint tangent(self, Panel panel, int slot, double* out) noexcept nogil:
        return False

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        cdef double total
        cdef Py_ssize_t i, q
        for i in range(x.count):
            total = 0
            for q in range(self.inputs):
                total += values[self.slots[q]] * x.x[i + q * x.stride] * x.x[i + q * x.stride]
            out[i] *= total

    cdef double roughness(self, const double* values, int input) noexcept nogil:
        return 0


cdef class Stationary(Factor):
    """φ(s), with s = Σ w_q Δx_q² and w = 1/ℓ²."""

    def __init__(self, layout, bint blas):
        super().__init__(layout, blas)
        self.profile = PROFILES[layout.name]
        self.shape_slot = -1 if layout.shape_slot is None else layout.shape_slot
        self.has_shape_slope = layout.name in ("powexp", "rq", "periodic")
        self.matern = Matern() if layout.name == "matern" else None

    cdef int reserve(self, int count) except -1:
        Factor.reserve(self, count)
        self.distance, self.slope, self.shape_slope = np.empty((3, self.value.shape[0]))
        return 0

    cdef double multiplier(self, double value) noexcept nogil:
        return 1 / value

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil:
        if self.shape_slot >= 0:
            self.shape = values[self.shape_slot]
        Factor.prepare(self, values, a, b)

    cdef void evaluate(self, Panel panel, bint slopes) noexcept nogil:
        cdef double* s = &self.distance[0]
        if self.blas:
            distances.squared_distances_blas(
                panel, self.a, self.b, self.active, &self.norms[0, 0],
                &self.norms[<int> (self.a.x != self.b.x), 0], s,
            )
        else:
            distances.squared_distances(panel, self.a, self.b, self.active, s)
        cdef double* slope = &self.slope[0] if slopes else NULL
        if self.matern is not None:
            self.matern.evaluate(self.shape, s, panel.size, &self.value[0], slope)
        else:
            profiles.correlate(
                self.profile, self.shape, s, panel.size, &self.value[0], slope, &self.shape_slope[0]
            )

    cdef void adjoint(self, Panel panel, double* weight, double* gradient) noexcept nogil:
        # ∂φ/∂w_q = φ′(s) Δx_q²
        cdef const double* slope = &self.slope[0]
        cdef int features = self.width * self.inputs
        cdef Py_ssize_t i, q
        if self.has_shape_slope:
            gradient[self.shape_slot] += dot(panel.size, weight, &self.shape_slope[0])
        for i in range(panel.size):
            weight[i] *= slope[i]
        if self.blas:
            distances.weighted_squares_blas(
                panel, self.raw, features, weight, &self.work[0], &self.sums[0]
            )
        else:
            distances.weighted_squares(panel, self.raw, features, weight, &self.sums[0])
        for q in range(features):
            gradient[self.slots[q // self.width]] += self.sums[q]

    cdef bint tangent(self, Panel panel, int slot, double* out) noexcept nogil:
        cdef double* squares = &self.distance[0]
        cdef const double* slope = &self.slope[0]
        cdef Py_ssize_t i, first = 0, last
        if self.has_shape_slope and slot == self.shape_slot:
            for i in range(panel.size):
                out[i] *= self.shape_slope[i]
            return True
        # Inputs that share a length-scale are next to each other.
        while first < self.inputs and self.slots[first] != slot:
            first += 1
        if first == self.inputs:
            return False
        last = first + 1
        while last < self.inputs and self.slots[last] == slot:
            last += 1
        cdef Points x = self.raw
        x.x += first * self.width * x.stride
        distances.squared_distances(panel, x, x, (last - first) * self.width, squares)
        for i in range(panel.size):
            out[i] *= slope[i] * squares[i]
        return True

    cdef void diagonal(self, const double* values, Points x, double* out) noexcept nogil:
        pass

    cdef double roughness(self, const double* values, int input) noexcept nogil:
        cdef double w = 1 / (values[self.slots[input]] * values[self.slots[input]])
        # rq mixes squared exponentials, and a small α brings in much shorter ones.
        return w * (1 + 5 / values[self.shape_slot]) if self.profile == profiles.RQ else w


cdef class Listed(Stationary):
    """φ(s) over a few of many inputs. The parameters list their columns, and 1/ℓ for each."""

    cdef int[::1] column_slots
    cdef const double* values
    cdef double[:, ::1] gathered

    def __init__(self, layout, bint blas):
        super().__init__(layout, blas)
        self.column_slots = np.array(layout.column_slots, dtype=np.intc)

    cdef int reserve(self, int count) except -1:
        Stationary.reserve(self, count)
        self.gathered = np.zeros(np.shape(self.scaled))
        return 0

    cdef double multiplier(self, double value) noexcept nogil:
        return value

    cdef Points features(self, Points x, int side) noexcept nogil:
        cdef Py_ssize_t j, column
        for j in range(self.inputs):
            if self.values[self.slots[j]]:
                column = <Py_ssize_t> self.values[self.column_slots[j]]
                memcpy(
                    &self.gathered[side, j * x.count], x.x + column * x.stride,
                    x.count * sizeof(double),
                )
        return Points(&self.gathered[side, 0], x.count, x.count)

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil:
        self.values = values
        Stationary.prepare(self, values, a, b)

    cdef double roughness(self, const double* values, int input) noexcept nogil:
        cdef int j
        cdef double w = 0
        for j in range(self.inputs):
            w += (values[self.column_slots[j]] == input) * values[self.slots[j]] ** 2
        return w


cdef class Periodic(Stationary):
    """The squared exponential on (cos t, sin t), t = 2πx/period, where s = Σ 4 w sin²(Δt/2)."""

    def __init__(self, layout, bint blas):
        super().__init__(layout, blas)
        self.width = 2
        self.precisions = np.empty(self.inputs)

    cdef int reserve(self, int count) except -1:
        Stationary.reserve(self, count)
        self.circle = np.empty_like(self.scaled)
        return 0

    cdef Points features(self, Points x, int side) noexcept nogil:
        cdef double* out = &self.circle[side, 0]
        cdef double angle
        cdef Py_ssize_t i, q
        for q in range(self.inputs):
            for i in range(x.count):
                angle = 2 * M_PI / self.shape * x.x[i + q * x.stride]
                out[i + 2 * q * x.count] = cos(angle)
                out[i + (2 * q + 1) * x.count] = sin(angle)
        return Points(out, x.count, x.count)

    cdef void prepare(self, const double* values, Points a, Points b) noexcept nogil:
        cdef int q
        self.points = a
        for q in range(self.inputs):
            self.precisions[q] = 1 / (values[self.slots[q]] * values[self.slots[q]])
        Stationary.prepare(self, values, a, b)

    cdef void evaluate(self, Panel panel, bint slopes) noexcept nogil:
        Stationary.evaluate(self, panel, slopes)
        if not slopes:
            return
        # ∂φ/∂period = φ Σ w sin(Δt) Δt / period
        cdef const double* x
        cdef const double* cosine
        cdef const double* sine
        cdef double* out
        cdef double rate
        cdef Py_ssize_t i, j, q, top
        memset(&self.shape_slope[0], 0, panel.size * sizeof(double))
        for q in range(self.inputs):
            x = self.points.x + q * self.points.stride
            cosine = self.raw.x + 2 * q * self.raw.stride
            sine = cosine + self.raw.stride
            rate = 2 * M_PI * self.precisions[q] / (self.shape * self.shape)
            out = &self.shape_slope[0]
            for j in range(panel.first, panel.last):
                top = top_row(panel, j)
                for i in range(top, panel.rows):
                    out[i - top] += (
                        rate * (x[i] - x[j]) * (sine[i] * cosine[j] - cosine[i] * sine[j])
                    )
                out += panel.rows - top
        for i in range(panel.size):
            self.shape_slope[i] *= self.value[i]

    cdef double roughness(self, const double* values, int input) noexcept nogil:
        # However long ℓ is, the curve still turns once in each period.
        cdef double frequency = 2 * M_PI / values[self.shape_slot]
        return frequency * frequency * (1 + Stationary.roughness(self, values, input))
