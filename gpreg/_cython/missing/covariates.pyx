"""One chain's completed covariates, and the candidates from which missing values are redrawn."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, fabs, isnan, log
from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_uniform

from gpreg._cython.missing.regressions cimport Regression
from gpreg._cython.math.vector cimport vexp, vlog
from gpreg._cython.objects cimport borrowed

import numpy as np

# A lattice's spacing, as a share of the one that spans the whole line. A quarter are finer, by up
# to a thousand times, for narrow modes.
cdef double[256] SPACINGS
for _slot in range(256):
    SPACINGS[_slot] = 1e-3 ** (max(_slot - 191, 0) / 64.0)

cdef double SPREAD = 0.8  # the logistic's scale, in sds: somewhat wider than the normal
cdef double ANCHORED_SPREAD = 1.3  # times that, to leave the parameters room to move


cdef void lay_circle(bitgen_t* rng, double* u, int count, bint whole) noexcept nogil:
    """u[0]'s place in the lattice is uniform, so every member would have laid the same lattice
    with the same probability, and the members' weights are the density of u.
    """
    cdef uint64_t bits = rng.next_uint64(rng.state)
    cdef int k, place = <int> ((((bits >> 8) & 0xFFFFFFF) * count) >> 28)
    cdef double spacing = 1 if whole else SPACINGS[bits & 255]
    spacing *= (0.85 + 0.3 / 268435456.0 * <int> (bits >> 36)) / count
    for k in range(1, count):
        u[k] = u[0] + 2 + spacing * (k - place - (k <= place))  # positive, so a cast is its floor
        u[k] -= <int> u[k]


cdef class Link:
    def __init__(self, Regression child, int column, bint raw, starts, units, shares):
        self.child, self.column, self.raw = child, column, raw
        self.starts, self.units, self.shares = starts, units, shares
        self.shared = np.bincount(units, minlength=1).max() > 1
        self.taken = np.zeros(child.units, np.uint8)
        child.expose(units)


cdef class Column:
    def __init__(self, model, Regression own, links, limits, z_limits):
        """The limits are the missing units' lowest values and their highest."""
        self.own, self.links, self.link_count = own, tuple(links), len(links)
        self.missing, (self.starts, self.rows) = model.missing, model.missing_rows
        self.levels, self.width, self.logged = len(model.gap.levels), model.width, model.gap.logged
        self.centre, self.scale = model.equations[0].centre, model.equations[0].scale
        (self.lows, self.highs), (self.z_lows, self.z_highs) = limits, z_limits
        self.changes = np.zeros(self.width)
        self.z, self.rest = np.zeros((2, len(model.missing) * self.width))
        self.locations, self.spreads = np.zeros((2, len(model.missing)))
        self.anchors = np.full((len(model.missing), 2), np.nan)

    cdef void anchor(self, int unit, double* location, double* spread) noexcept nogil:
        if not self.anchored:
            return
        if isnan(self.anchors[unit, 0]):
            self.anchors[unit, 0], self.anchors[unit, 1] = location[0], ANCHORED_SPREAD * spread[0]
        location[0], spread[0] = self.anchors[unit, 0], self.anchors[unit, 1]

    cdef double standard_errors(self, int i, double* out) noexcept nogil:
        cdef int k
        cdef double inverse = exp(-self.own.theta[self.own.log_sd])
        for k in range(self.width):
            out[k] = (self.z[i * self.width + k] - self.own.eta[self.missing[i], 0]) * inverse
        return inverse

    cdef void reweigh(self, int i, const double* changes) noexcept nogil:
        """It keeps no weights of its own."""

    cdef double standardise(self, double value) noexcept nogil:
        return ((log(value) if self.logged else value) - self.centre) / self.scale

    cdef void list_levels(self, int first, int count, double* values, double* out) noexcept nogil:
        cdef int i, k, unit, level
        for i in range(count):
            unit = self.missing[first + i]
            level = <int> self.own.target[unit]
            for k in range(i * self.width, (i + 1) * self.width):
                values[k] = level
                out[k] = self.own.eta[unit, level - 1] if level else 0
                level = level + 1 if level + 1 < self.levels else 0

    cdef void lay_lattices(
        self, bitgen_t* rng, int first, int count, double* values, double* out
    ) noexcept nogil:
        """Equally spaced points on the circle of u = logistic((z − location) / spread)."""
        cdef int i, k, unit, width = self.width
        cdef Py_ssize_t at, total = <Py_ssize_t> count * width
        cdef double sd = exp(self.own.theta[self.own.columns]), inverse = 1 / sd
        cdef double mean, beyond, spread, location, t, odds, present, u, low, high
        cdef double* z = &self.z[0]
        cdef double* rest = &self.rest[0]  # 1 − u
        for i in range(count):
            unit, at = self.missing[first + i], <Py_ssize_t> i * width
            low, high = self.z_lows[first + i], self.z_highs[first + i]
            # A mean d sds outside the range leaves an exponential tail of scale sd/d inside.
            mean = self.own.eta[unit, 0]
            beyond = max(low - mean, mean - high, 0.0) * inverse
            spread = min(SPREAD * sd / (1 + SPREAD * beyond), 0.2 * (high - low))
            location = min(max(mean, low + spread), high - spread)
            self.anchor(first + i, &location, &spread)
            self.locations[i], self.spreads[i] = location, spread
            t = (self.own.target[unit] - location) / spread
            odds = exp(-min(fabs(t), 600.0))
            u = 1 / (1 + odds)
            z[at], rest[at] = (u, u * odds) if t > 0 else (u * odds, u)
            lay_circle(rng, z + at, width, self.anchored)
            for k in range(1, width):
                rest[at + k] = 1 - z[at + k]
        vlog(z, z, total)
        vlog(rest, rest, total)
        for i in range(count):
            unit, at = self.missing[first + i], <Py_ssize_t> i * width
            mean, location, spread = self.own.eta[unit, 0], self.locations[i], self.spreads[i]
            present = self.own.target[unit]
            low, high = self.z_lows[first + i], self.z_highs[first + i]
            t = (present - mean) * inverse
            out[at], z[at] = -0.5 * t * t - z[at] - rest[at], present
            for at in range(at + 1, at + width):
                u = location + spread * (z[at] - rest[at])
                t = (u - mean) * inverse
                if low < u < high:
                    out[at], z[at] = -0.5 * t * t - z[at] - rest[at], u
                else:
                    out[at], z[at] = -INFINITY, present
        for at in range(total):
            values[at] = self.centre + self.scale * z[at]
        if self.logged:
            vexp(values, values, total)
        for i in range(count):  # rounding must not take a value out of the range
            low, high = self.lows[first + i], self.highs[first + i]
            for at in range(<Py_ssize_t> i * width, <Py_ssize_t> (i + 1) * width):
                values[at] = min(max(values[at], low), high)

    cdef void settle(self, int unit, double value) noexcept nogil:
        self.own.target[self.missing[unit]] = self.standardise(value)

    cdef void weigh(
        self, Link link, int first, int count, const double* values, double* out
    ) noexcept nogil:
        """Add the log density of the child's units under each candidate."""
        cdef int i, j, k, entry, level, width = self.width
        cdef const double* own
        cdef const double* slopes
        cdef double* shifts
        cdef double* changes = &self.changes[0]
        cdef double share, present
        for i in range(count):
            own = (values if link.raw or self.levels else &self.z[0]) + i * width
            for entry in range(link.starts[first + i], link.starts[first + i + 1]):
                share = link.shares[entry]
                for j in range(link.child.outcomes):
                    slopes = &link.child.theta[link.column + j * link.child.columns]
                    shifts = &link.child.shifts[j * width]
                    if self.levels:
                        present = slopes[<int> own[0] - 1] if own[0] else 0
                        for k in range(width):
                            level = <int> own[k]
                            shifts[k] = share * ((slopes[level - 1] if level else 0) - present)
                    else:
                        for k in range(width):
                            shifts[k] = share * slopes[0] * (own[k] - own[0])
                for j in range(max(self.levels - 1, 1) if link.child.bends else 0):
                    for k in range(width):
                        changes[k] = share * (
                            (own[k] == j + 1) - (own[0] == j + 1) if self.levels
                            else own[k] - own[0]
                        )
                    link.child.bend(link.units[entry], link.column + j, width, changes)
                link.child.weigh(link.units[entry], width, out + i * width)

    cdef void hold_rivals(
        self, Link link, bitgen_t* rng, int first, int count, double* out
    ) noexcept nogil:
        """Units that share a child are weighed given each other, so only one of them may move."""
        cdef int i, k, entry, turn
        cdef double start = count * random_standard_uniform(rng)
        cdef bint rival
        for entry in range(link.starts[first], link.starts[first + count]):
            link.taken[link.units[entry]] = False
        for turn in range(count):
            i, rival = (<int> start + turn) % count, False
            for entry in range(link.starts[first + i], link.starts[first + i + 1]):
                rival |= link.taken[link.units[entry]]
                link.taken[link.units[entry]] = True
            if rival:
                for k in range(1, self.width):
                    out[i * self.width + k] = -INFINITY

    cdef void pass_on(self, Link link, int unit, double old, double new) noexcept nogil:
        cdef int entry, child
        for entry in range(link.starts[unit], link.starts[unit + 1]):
            child = link.units[entry]
            if not self.levels:
                link.child.move(child, link.column, link.shares[entry] * (new - old))
                continue
            if old:
                link.child.move(child, link.column + <int> old - 1, -link.shares[entry])
            if new:
                link.child.move(child, link.column + <int> new - 1, link.shares[entry])


cdef inline void propose_column(
    Column column, const double* completed, bitgen_t* rng, int first, int count,
    double* values, double* out,
) noexcept nogil:
    cdef int i
    if column.levels:
        column.list_levels(first, count, values, out)
    else:
        column.lay_lattices(rng, first, count, values, out)
        for i in range(count):
            values[i * column.width] = completed[column.rows[column.starts[first + i]]]
    for i in range(column.link_count):
        link = borrowed(<void*> column.links, i)
        column.weigh(<Link> link, first, count, values, out)
        if count > 1 and (<Link> link).shared:
            column.hold_rivals(<Link> link, rng, first, count, out)


cdef inline void assign_column(
    Column column, double* completed, int unit, double value
) noexcept nogil:
    cdef double old = completed[column.rows[column.starts[unit]]]
    column.settle(unit, value)
    if value == old:
        return
    cdef int i
    for i in range(column.starts[unit], column.starts[unit + 1]):
        completed[column.rows[i]] = value
    for i in range(column.link_count):
        link = borrowed(<void*> column.links, i)
        if (<Link> link).raw:
            column.pass_on(<Link> link, unit, old, value)
        else:
            column.pass_on(
                <Link> link, unit, column.standardise(old),
                column.standardise(value),
            )


cdef class Covariates:
    def __init__(self, completed, columns, regressions):
        self.completed = np.array(completed, dtype=float, order="F")
        self.columns, self.regressions = tuple(columns), tuple(regressions)
        self.regression_count = len(regressions)
        self.parameter_count = sum([(<Regression> each).size for each in regressions])

    @property
    def values(self):
        """The completed data themselves, not a copy."""
        return np.asarray(self.completed)

    def state(self):
        return self.values.copy(), [each.state() for each in self.regressions]

    def resume(self, state):
        self.values[...] = state[0]
        for regression, saved in zip(self.regressions, state[1]):
            regression.resume(saved)

    def warm_up(self, generator, int updates):
        """Let the parameters that have no names settle on the data as they are completed."""
        cdef bitgen_t* rng = <bitgen_t*> PyCapsule_GetPointer(
            generator.bit_generator.capsule, "BitGenerator"
        )
        cdef Regression regression
        for _ in range(updates):
            for regression in self.regressions:
                if not regression.named:
                    regression.update(rng, True)

    def sweep(self, generator, bint adapting=False, log_likelihood=None):
        """Update the parameters and then every missing value, and return the parameters.

        `log_likelihood(gap, candidates)` maps an array of units × candidates to another.
        """
        cdef bitgen_t* rng = <bitgen_t*> PyCapsule_GetPointer(
            generator.bit_generator.capsule, "BitGenerator"
        )
        cdef double[:, ::1] values, weights
        cdef double[::1] out = np.empty(self.parameter_count)
        cdef Column column
        cdef int gap, unit, choice
        self.update(rng, adapting)
        for gap, column in enumerate(self.columns):
            count = column.missing.shape[0]
            values, weights = np.empty((2, count, column.width))
            self.propose(rng, gap, 0, count, &values[0, 0], &weights[0, 0])
            scores = generator.gumbel(size=(count, column.width)) + weights
            if log_likelihood is not None:
                scores += log_likelihood(gap, np.asarray(values))
            for unit, choice in enumerate(scores.argmax(axis=1).tolist()):
                self.assign(gap, unit, values[unit, choice])
        self.report(&out[0])
        return np.asarray(out)

    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil:
        cdef int i
        cdef double rate
        for i in range(self.regression_count):
            regression = borrowed(<void*> self.regressions, i)
            rate = (<Regression> regression).rate
            if rate == 1 or random_standard_uniform(rng) < rate:
                (<Regression> regression).update(rng, adapting)
            else:
                (<Regression> regression).update_exposed(rng)

    cdef void propose(
        self, bitgen_t* rng, int gap, int first, int count, double* candidates, double* log_weights
    ) noexcept nogil:
        cdef void* column = borrowed(<void*> self.columns, gap)
        propose_column(
            <Column> column, &self.completed[0, gap], rng, first, count,
            candidates, log_weights,
        )

    cdef void assign(self, int gap, int unit, double value) noexcept nogil:
        cdef void* column = borrowed(<void*> self.columns, gap)
        assign_column(<Column> column, &self.completed[0, gap], unit, value)

    cdef void report(self, double* out) noexcept nogil:
        cdef int i
        for i in range(self.regression_count):
            regression = borrowed(<void*> self.regressions, i)
            (<Regression> regression).report(out)
            out += (<Regression> regression).size
