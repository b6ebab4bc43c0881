"""The factors of a kernel: stationary, periodic and linear."""

from libc.math cimport M_PI, cos, sin, sqrt
from libc.string cimport memcmp, memcpy, memset

from gpreg._cython.kernels cimport distances, profiles
from gpreg._cython.math.linalg cimport cholesky, dot, gemm, syrk, trsm
from gpreg._cython.kernels.panels cimport BLAS_COLUMNS, Panel, Points, longest_run, top_row

import numpy as np

KEPT_POOLS, KEPT_CELLS = 2039, 3_000_000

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
    return (Pooled if layout.pools else Listed if layout.column_slots else kind)(layout, blas)


cdef void squared_norms(
    const double* x, Py_ssize_t count, int features, double* out
) noexcept nogil:
    cdef Py_ssize_t i, q
    memset(out, 0, count * sizeof(double))
    for q in range(features):
        for i in range(count):
            out[i] += x[i + q * count] * x[i + q * count]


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
        cdef double multiplier
        cdef Py_ssize_t i, q
        x = self.features(x, side)
        if side == 0:
            self.raw = x
        self.active = 0
        for q in range(self.width * self.inputs):
            multiplier = self.multiplier(values[self.slots[q // self.width]])
            if multiplier == 0:
                continue
            for i in range(x.count):
                out[i] = multiplier * x.x[i + q * x.stride]
            out += x.count
            self.active += 1
        if self.blas:
            squared_norms(&self.scaled[side, 0], x.count, self.active, &self.norms[side, 0])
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

    def __init__(self, layout, bint blas):
        super().__init__(layout, blas)
        self.column_slots = np.array(layout.column_slots, dtype=np.intc)

    cdef int write_features(
        self, const double* values, Py_ssize_t column, double rate, Points x, double* out
    ) noexcept nogil:
        """Those of one listed input, scaled. It returns how many."""
        cdef Py_ssize_t i
        for i in range(x.count):
            out[i] = rate * x.x[i + column * x.stride]
        return 1

    cdef Points scale(self, const double* values, Points x, int side) noexcept nogil:
        cdef double* out = &self.scaled[side, 0]
        cdef int j
        self.active = 0
        for j in range(self.inputs):
            if values[self.slots[j]]:
                self.active += self.write_features(
                    values, <Py_ssize_t> values[self.column_slots[j]], values[self.slots[j]], x,
                    out + self.active * <Py_ssize_t> x.count,
                )
        if self.blas:
            squared_norms(out, x.count, self.active, &self.norms[side, 0])
        return Points(out, x.count, x.count)

    cdef void adjoint(self, Panel panel, double* weight, double* gradient) noexcept nogil:
        """The list is never in θ, so it needs no gradient."""
        if self.has_shape_slope:
            gradient[self.shape_slot] += dot(panel.size, weight, &self.shape_slope[0])

    cdef double roughness(self, const double* values, int input) noexcept nogil:
        cdef int j
        cdef double w = 0
        for j in range(self.inputs):
            w += (values[self.column_slots[j]] == input) * values[self.slots[j]] ** 2
        return w


cdef class Pooled(Listed):
    """Each listed input stands for a pool of m, with the distance in `kernels/pools.py`."""

    cdef int size_slot
    cdef const int[:, ::1] members
    cdef const double[::1, :] reference
    cdef const double[::1] spreads
    cdef double[::1] gathered, root, system
    # A chain comes back to the same pools at the same points, so their features are kept.
    cdef double[:, ::1] kept
    cdef Py_ssize_t[::1] keys  # of each of those: its listed input and its size, in one number
    cdef double[::1, :] seen  # the points that they are for
    cdef int seen_count

    def __init__(self, layout, bint blas):
        super().__init__(layout, blas)
        self.size_slot, self.members = layout.pools.slot, layout.pools.members
        self.reference, self.spreads = layout.pools.reference, layout.pools.spreads
        rows, largest = self.reference.shape[0], self.members.shape[1]
        self.width = min(rows, largest)
        self.root, self.system = np.empty(rows * largest), np.empty(self.width * self.width)
        places = min(KEPT_POOLS, 1 + KEPT_CELLS // (rows * self.width))
        self.kept, self.keys = np.empty((places, rows * self.width)), np.zeros(places, np.intp)
        self.seen = np.empty(np.shape(self.reference), order="F")

    cdef int reserve(self, int count) except -1:
        self.gathered = np.empty(<Py_ssize_t> count * self.members.shape[1])
        return Stationary.reserve(self, count)

    cdef int pool_size(self, const double* values) noexcept nogil:
        return max(1, min(<int> values[self.size_slot], self.members.shape[1]))

    cdef int find_root(self, Py_ssize_t column, int m) noexcept nogil:
        """Set `root` to A, where the pool's R is A'A, and return its rows: min(n, m)."""
        cdef int i, j, n = self.reference.shape[0]
        cdef double* root = &self.root[0]
        for j in range(m):
            memcpy(root + j * n, &self.reference[0, self.members[column, j]], n * sizeof(double))
        if m >= n:
            return n
        self.factorise(b"T", m, n, 1e-12)  # which allows for exact copies
        for j in range(m):
            for i in range(m):
                root[i + j * m] = self.system[j + i * m] if i <= j else 0
        return m

    cdef void factorise(self, char op, int size, int inner, double ridge) noexcept nogil:
        """Set `system` to L, where LL' = op(A) op(A)' + ridge I."""
        cdef int j, ld = size if op == b"N" else inner
        syrk(op, size, inner, 1, &self.root[0], ld, 0, &self.system[0], size)
        for j in range(size):
            self.system[j * (size + 1)] += ridge
        cholesky(size, &self.system[0], size)

    cdef void project(self, Py_ssize_t column, int m, Points x, double* out) noexcept nogil:
        """The members' features at ℓ = 1. If AA' + λI = LL', R (R + λI)⁻¹ has the root L⁻¹A."""
        cdef int i, j, count = x.count, rank = self.find_root(column, m)
        cdef const double* member
        cdef double* gathered = &self.gathered[0]
        cdef double* root = &self.root[0]
        cdef double factor, ridge = <double> m / rank
        self.factorise(b"N", rank, m, ridge)
        for j in range(m):
            factor = self.spreads[column] / self.spreads[self.members[column, j]]
            member = x.x + self.members[column, j] * x.stride
            for i in range(count):
                gathered[i + j * <Py_ssize_t> count] = factor * member[i]
        factor = sqrt(m + ridge) / m
        gemm(b"N", b"T", count, rank, m, factor, gathered, count, root, rank, 0, out, count)
        trsm(b"R", b"T", count, rank, &self.system[0], rank, out, count)

    cdef void check_seen(self, Py_ssize_t column, int m, Points x) noexcept nogil:
        """Forget all that is kept, unless this pool's members are as they were."""
        cdef Py_ssize_t j, q
        cdef size_t byte_count = x.count * sizeof(double)
        cdef bint same = x.count == self.seen_count
        for j in range(m):
            q = self.members[column, j]
            same = same and not memcmp(&self.seen[0, q], x.x + q * x.stride, byte_count)
        if same:
            return
        self.keys[:] = 0
        self.seen_count = x.count
        for q in range(self.seen.shape[1]):
            memcpy(&self.seen[0, q], x.x + q * x.stride, byte_count)

    cdef int write_features(
        self, const double* values, Py_ssize_t column, double rate, Points x, double* out
    ) noexcept nogil:
        cdef int m = self.pool_size(values), rank = min(m, self.reference.shape[0])
        if m == 1 or not x.count:
            return Listed.write_features(self, values, column, rate, x, out)
        cdef Py_ssize_t j, key = column + m * self.members.shape[0]
        cdef Py_ssize_t place = (column + 37 * m) % self.keys.shape[0]
        cdef double* features = out
        if x.count <= self.reference.shape[0] < 2 * x.count:  # as many as the training sites
            self.check_seen(column, m, x)
            features = &self.kept[place, 0]
            if self.keys[place] != key:
                self.keys[place] = key
                self.project(column, m, x, features)
        else:
            self.project(column, m, x, features)
        for j in range(rank * <Py_ssize_t> x.count):
            out[j] = rate * features[j]
        return rank

    cdef double roughness(self, const double* values, int input) noexcept nogil:
        cdef int j, r, column, m = self.pool_size(values)
        cdef double w = 0
        for j in range(self.inputs):
            column = <int> values[self.column_slots[j]]
            for r in range(m if values[self.slots[j]] else 0):
                if self.members[column, r] == input:
                    w += (values[self.slots[j]] * self.spreads[column]) ** 2 / m
        return w / self.spreads[input] ** 2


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
