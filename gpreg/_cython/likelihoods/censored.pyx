"""Likelihoods of values that are known only within bounds, and of times to an event."""

from libc.math cimport INFINITY, M_PI, NAN, exp, expm1, isfinite, log, sqrt
from libc.string cimport memcmp, memcpy, memset

from gpreg._cython.likelihoods.likelihood cimport Likelihood, add_up
from gpreg._cython.likelihoods.links cimport CHUNK, MOST_POINTS, Link
from gpreg._cython.likelihoods.location_scale cimport cushioned
from gpreg._cython.math.linalg cimport cholesky, dot
from gpreg._cython.math.stirling cimport log_t_peak
from gpreg._cython.math.vector cimport vexp, vlog1p

import numpy as np

cdef double JITTER = 1e-10  # on a correlation matrix's diagonal


cdef inline double weighted(
    const double* weights, Py_ssize_t n, double* value, const double* slope, const double* bend,
    double* rows, double* first, double* second,
) noexcept nogil:
    """Finish a `chunk`, from its rows' unweighted log densities and derivatives."""
    cdef Py_ssize_t i
    rows = rows if rows else value
    for i in range(n):
        rows[i] = weights[i] * value[i]
    for i in range(n if first else 0):
        first[i] = weights[i] * slope[i]
    for i in range(n if second else 0):
        second[i] = weights[i] * bend[i]
    return add_up(rows, n)


# For a row of `Interval`, with ends x = (bound − η)/σ: its log likelihood ℓ, and the derivatives
# of that along the lines on which the ends shift together, and on which they stretch from 0.
cdef struct Terms:
    double[CHUNK] value, shift, stretch, shift_shift, shift_stretch, stretch_stretch


cdef class Interval(Likelihood):
    """η + σe lies between two bounds, which are equal where it is observed. Here e is normal.

    `constants` adds to the log density of an observed value. With a `knee`, log σ is a second
    predictor. Its curvatures are then those in (η/σ, 1/σ), where ℓ is concave (Olsen 1978). They
    differ from the true ones by multiples of the score.
    """

    cdef Link noise
    cdef const double[::1] lower, upper, constants, weights
    cdef double sign  # of log σ in the log of the family's parameter
    cdef double knee, precision, shape  # the last two are 1/σ, and the noise's own parameter

    def __init__(self, Link noise not None, lower, upper, constants, weights, sign, knee=None):
        self.noise, self.sign, self.size = noise, sign, len(weights)
        self.lower, self.upper, self.constants, self.weights = lower, upper, constants, weights
        self.coupled, self.knee = knee is not None, knee or 0
        self.predictors, self.parameters = 1 + self.coupled, 1 + noise.has_shape - self.coupled

    cdef void prepare(self, const double* values) noexcept nogil:
        self.precision = 1 if self.coupled else values[0] ** -self.sign
        self.shape = values[self.parameters - 1] if self.noise.has_shape else 0

    cdef void observed(
        self, const double* x, Py_ssize_t n, double* value, double* slope, double* bend
    ) noexcept nogil:
        """The log density of e at x, and its two derivatives."""
        cdef double peak = -0.5 * log(2 * M_PI)
        cdef Py_ssize_t i
        for i in range(n):
            value[i], slope[i], bend[i] = peak - 0.5 * x[i] * x[i], -x[i], -1

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const double* lower = &self.lower[start]
        cdef const double* upper = &self.upper[start]
        cdef const double* weights = &self.weights[start]
        cdef double[CHUNK] x, precisions, logs, rates
        cdef double log_precision = log(self.precision)
        cdef Terms own
        cdef Py_ssize_t i, size = self.size
        for i in range(n):
            logs[i], precisions[i] = log_precision, self.precision
        if self.coupled:
            for i in range(n):
                logs[i] = -cushioned(self.sign * eta[size + i], self.knee, &rates[i])
                rates[i] *= self.sign
            vexp(logs, precisions, n)
        for i in range(n):
            x[i] = (lower[i] - eta[i]) * precisions[i] if lower[i] == upper[i] else 0
        self.observed(x, n, own.value, own.shift, own.shift_shift)
        for i in range(n):
            own.value[i] += logs[i] + self.constants[start + i]
        for i in range(n if self.coupled else 0):
            own.stretch[i] = 1 + x[i] * own.shift[i]
            own.shift_stretch[i] = x[i] * own.shift_shift[i]
            own.stretch_stretch[i] = x[i] * own.shift_stretch[i] - 1
        self.censored(lower, upper, eta, precisions, n, &own, first != NULL or second != NULL)
        for i in range(n if self.coupled and first else 0):
            first[size + i] = -weights[i] * rates[i] * own.stretch[i]
        for i in range(n if self.coupled and second else 0):
            second[size + i] = weights[i] * rates[i] * rates[i] * own.stretch_stretch[i]
            second[2 * size + i] = weights[i] * rates[i] * precisions[i] * own.shift_stretch[i]
        for i in range(n):
            own.shift[i] *= -precisions[i]
            own.shift_shift[i] *= precisions[i] * precisions[i]
        return weighted(weights, n, own.value, own.shift, own.shift_shift, rows, first, second)

    cdef void censored(
        self, const double* lower, const double* upper, const double* eta,
        const double* precisions, Py_ssize_t n, Terms* own, bint differentiating,
    ) noexcept nogil:
        """Where the bounds differ, ℓ = log(F(b) − F(a))."""
        cdef double[MOST_POINTS] x, below, above, density, tilt
        cdef Py_ssize_t i, j, k = 0, ends
        cdef double share
        for i in range(n):
            if lower[i] != upper[i] and lower[i] > -INFINITY:
                x[k], k = (lower[i] - eta[i]) * precisions[i], k + 1
            if lower[i] != upper[i] and upper[i] < INFINITY:
                x[k], k = (upper[i] - eta[i]) * precisions[i], k + 1
        self.noise.log_tails(self.shape, x, below, above, k)
        if differentiating:
            self.noise.log_density(self.shape, x, below, above, density, tilt, k)
        k = 0
        for i in range(n):
            if lower[i] == upper[i]:
                continue
            ends = (lower[i] > -INFINITY) + (upper[i] < INFINITY)
            if ends < 2:
                own.value[i] = 0 if not ends else above[k] if upper[i] == INFINITY else below[k]
            elif below[k + 1] < above[k]:  # the difference is taken in the smaller tail
                own.value[i] = below[k + 1] + log(-expm1(below[k] - below[k + 1]))
            else:
                own.value[i] = above[k] + log(-expm1(above[k + 1] - above[k]))
            k += ends
            if not differentiating:
                continue
            own.shift[i] = own.stretch[i] = 0
            own.shift_shift[i] = own.shift_stretch[i] = own.stretch_stretch[i] = 0
            for j in range(k - ends, k):
                share = exp(density[j] - own.value[i])
                share = share if j == k - 1 and upper[i] < INFINITY else -share
                own.shift[i] += share
                own.stretch[i] += share * x[j]
                share = share * tilt[j] if share else 0
                own.shift_shift[i] += share
                own.shift_stretch[i] += share * x[j]
                own.stretch_stretch[i] += share * x[j] * x[j]
            own.shift_shift[i] -= own.shift[i] * own.shift[i]
            own.shift_stretch[i] -= own.shift[i] * own.stretch[i]
            own.stretch_stretch[i] -= own.stretch[i] * own.stretch[i]


cdef class StudentInterval(Interval):
    """The last of `values` is ν."""

    cdef void observed(
        self, const double* x, Py_ssize_t n, double* value, double* slope, double* bend
    ) noexcept nogil:
        cdef double share, df = self.shape, peak = log_t_peak(df)
        cdef Py_ssize_t i
        for i in range(n):
            value[i] = x[i] * x[i] / df
            share = 1 / (1 + value[i])
            slope[i] = -(1 + 1 / df) * share * x[i]
            bend[i] = (1 + 1 / df) * share * (1 - 2 * share)
        vlog1p(value, value, n)
        for i in range(n):
            value[i] = peak - 0.5 * (df + 1) * value[i]


cdef class ExtremeInterval(Interval):
    """exp(e) is exponential."""

    cdef void observed(
        self, const double* x, Py_ssize_t n, double* value, double* slope, double* bend
    ) noexcept nogil:
        cdef Py_ssize_t i
        vexp(x, bend, n)
        for i in range(n):
            value[i], slope[i], bend[i] = x[i] - bend[i], 1 - bend[i], -bend[i]


cdef class Hazard(Likelihood):
    """With a baseline hazard of 1."""

    def __init__(self, events, weights, exposure):
        self.events, self.weights, self.size = events, weights, len(weights)
        self.exposure, self.log_hazard = np.array(exposure), np.zeros(self.size)

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const double* events = &self.events[start]
        cdef const double* exposure = &self.exposure[start]
        cdef const double* log_hazard = &self.log_hazard[start]
        cdef double[CHUNK] value, slope, bend
        cdef Py_ssize_t i
        vexp(eta, bend, n)
        for i in range(n):
            bend[i] *= -exposure[i]
            value[i] = events[i] * (eta[i] + log_hazard[i]) + bend[i]
            slope[i] = events[i] + bend[i]
        return weighted(&self.weights[start], n, value, slope, bend, rows, first, second)


cdef class Weibull(Hazard):
    """The baseline hazard is k (t/unit)^(k − 1), for `values` = (k,)."""

    cdef const double[::1] log_exit, log_entry  # of t/unit
    cdef double[::1] before
    cdef double unit, shape

    def __init__(self, events, weights, log_exit, log_entry, double unit):
        super().__init__(events, weights, log_exit)
        self.log_exit, self.log_entry, self.unit = log_exit, log_entry, unit
        self.parameters, self.shape = 1, NAN
        self.before = np.zeros(self.size * np.isfinite(log_entry).any())

    cdef void prepare(self, const double* values) noexcept nogil:
        cdef double k = values[0], log_k = log(k)
        cdef Py_ssize_t i, late = self.before.shape[0]
        if k == self.shape or not self.size:
            return
        self.shape = k
        for i in range(self.size):
            self.exposure[i] = k * self.log_exit[i]
            self.log_hazard[i] = log_k + (k - 1) * self.log_exit[i] if self.events[i] else 0
        vexp(&self.exposure[0], &self.exposure[0], self.size)
        if late:
            for i in range(late):
                self.before[i] = k * self.log_entry[i]
            vexp(&self.before[0], &self.before[0], late)
        for i in range(self.size):
            self.exposure[i] = self.unit * (self.exposure[i] - (self.before[i] if late else 0))


cdef class Piecewise(Hazard):
    """Within each cell of follow-up, the log baseline is Σ multiplier × that curve's level.

    `values` has a length-scale and an sd for each curve, and then each curve's levels. Cumulative
    sums make the cost that of the rows plus that of one table.
    """

    def __init__(self, events, weights, multipliers, widths, exits, entries):
        """`exits` and `entries` are pairs of places and parts. Entries may be empty."""
        super().__init__(events, weights, weights)
        self.multipliers, self.widths, self.cells = multipliers, widths, len(widths)
        self.patterns, self.curves = multipliers.shape
        (self.exits, self.exit_parts), (self.entries, self.entry_parts) = exits, entries
        self.first_level, self.parameters = 2 * self.curves, self.curves * (2 + self.cells)
        self.levels = np.full(self.curves * self.cells, np.nan)
        self.log_rates, self.rates, self.sums = np.empty((3, self.patterns * self.cells))

    cdef void prepare(self, const double* values) noexcept nogil:
        cdef const double* levels = values + self.first_level
        cdef size_t length = self.levels.shape[0] * sizeof(double)
        cdef Py_ssize_t i, j, k, p, cells = self.cells
        if not (self.size and memcmp(levels, &self.levels[0], length)):
            return
        memcpy(&self.levels[0], levels, length)
        self.log_rates[:] = 0
        for p in range(self.patterns):
            for k in range(self.curves):
                for j in range(cells):
                    self.log_rates[p * cells + j] += self.multipliers[p, k] * levels[k * cells + j]
        vexp(&self.log_rates[0], &self.rates[0], self.rates.shape[0])
        self.integrate(&self.rates[0], &self.exposure[0])
        for i in range(self.size):
            self.log_hazard[i] = self.log_rates[self.exits[i]]

    cdef void integrate(self, const double* table, double* out) noexcept nogil:
        cdef double* sums = &self.sums[0]
        cdef double total
        cdef Py_ssize_t i, j, p
        for p in range(self.patterns):
            total = 0
            for j in range(self.cells):
                sums[p * self.cells + j] = total
                total += table[p * self.cells + j] * self.widths[j]
        for i in range(self.size):
            out[i] = sums[self.exits[i]] + table[self.exits[i]] * self.exit_parts[i]
        for i in range(self.entries.shape[0]):
            out[i] -= sums[self.entries[i]] + table[self.entries[i]] * self.entry_parts[i]

    cdef void expose(self, const double* x, double* table) noexcept nogil:
        cdef double* leaving = &self.sums[0]
        cdef double staying
        cdef Py_ssize_t i, j, p
        memset(leaving, 0, self.sums.shape[0] * sizeof(double))
        memset(table, 0, self.sums.shape[0] * sizeof(double))
        for i in range(self.size):
            leaving[self.exits[i]] += x[i]
            table[self.exits[i]] += x[i] * self.exit_parts[i]
        for i in range(self.entries.shape[0]):
            leaving[self.entries[i]] -= x[i]
            table[self.entries[i]] -= x[i] * self.entry_parts[i]
        for p in range(self.patterns):
            staying = 0
            for j in range(self.cells - 1, -1, -1):
                table[p * self.cells + j] += staying * self.widths[j]
                staying += leaving[p * self.cells + j]

    def integrals(self, const double[:, ::1] table):
        """`integrate`, for a table of (patterns, cells)."""
        if table.shape[0] != self.patterns or table.shape[1] != self.cells:
            raise ValueError(f"Expected a table of {self.patterns} × {self.cells}.")
        cdef double[::1] out = np.empty(self.size)
        self.integrate(&table[0, 0], &out[0])
        return out.base

    def exposures(self, const double[::1] x):
        """`expose`, as (patterns, cells)."""
        self.check(self.parameters, x.shape[0])
        cdef double[:, ::1] out = np.empty((self.patterns, self.cells))
        self.expose(&x[0], &out[0, 0])
        return out.base

    def deaths(self):
        """The weighted number of events, as (patterns, cells)."""
        counts = np.bincount(self.exits, np.multiply(self.events, self.weights), len(self.sums))
        return counts.reshape(self.patterns, self.cells)


cdef bint curve_root(
    int n, const double* nodes, const double* shares, double lengthscale, double sd, double* root
) noexcept nogil:
    """A Matérn-3/2 process, less its mean under `shares`, and scaled to that root mean square.

    Each row less the first gives a lower triangle: the root for the differences from node 0.
    """
    cdef double[MOST_POINTS] gaps, correlations, with_first
    cdef double mean, variance = 0, rate = sqrt(3) / lengthscale
    cdef double* column
    cdef int i, j
    for j in range(n):
        for i in range(j, n):
            gaps[i] = rate * (nodes[j] - nodes[i])
        vexp(gaps + j, correlations + j, n - j)
        if j == 0:
            for i in range(n):
                with_first[i] = (1 - gaps[i]) * correlations[i]
            continue
        column = root + (j - 1) * n
        memset(column, 0, j * sizeof(double))
        for i in range(j, n):
            column[i] = (1 - gaps[i]) * correlations[i] - with_first[i] - with_first[j] + 1
        column[j] += JITTER
    if not cholesky(n - 1, root + 1, n):
        return False
    for j in range(n - 1):
        column = root + j * n
        mean = dot(n, shares, column)
        for i in range(n):
            column[i] -= mean
            variance += shares[i] * column[i] * column[i]
    sd /= sqrt(variance)
    for i in range(n * (n - 1)):
        root[i] *= sd
    return isfinite(sd)


def root_of_curve(const double[::1] nodes, const double[::1] shares, double lengthscale, double sd):
    """`curve_root`, which is NaN if it fails. The nodes increase."""
    cdef int n = nodes.shape[0]
    if not 1 < n == shares.shape[0] <= MOST_POINTS:
        raise ValueError(f"Expected 2 to {MOST_POINTS} nodes, each with a share.")
    cdef double[::1, :] root = np.empty((n, n - 1), order="F")
    if not curve_root(n, &nodes[0], &shares[0], lengthscale, sd, &root[0, 0]):
        root[:, :] = NAN
    return root.base
