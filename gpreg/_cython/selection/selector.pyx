"""One sweep of the spike and slab.

The selection is updated with its coefficients and the fixed effects integrated out, and then
those are drawn together. Their part of η reaches the rest of the model through the offset.
"""

cimport cython
from libc.math cimport INFINITY, log, log1p, pow, sqrt
from libc.stdlib cimport free, realloc
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_normal_fill,
    random_standard_uniform,
)

import numpy as np

from gpreg._cython.selection.inclusion cimport jump
from gpreg._cython.math.linalg cimport axpy, dot
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.math.vector cimport vexp

cdef int BLOCK = 128  # units whose odds are computed at once, until one of them changes
cdef int ROUNDS = 4  # of Metropolis steps for the slab's sd
cdef double CERTAIN = 60  # log odds beyond which nothing changes in double precision
cdef int MOST_TRIES = 400, TRIED_ROWS = 20_000  # in one `wander`
cdef int MOST_WANDERS = 8, SCAN_COST = 3  # a scan costs about one try for so many columns
cdef int HEAD = 5  # numbers in the log before a draw's coefficients


@cython.final
cdef class Selector(Update):
    def __init__(
        self, Target target, ActiveSet active, InclusionField field, Augmentation augmentation,
        ParameterMap slab_prior, observed, bint steady, bint columns_change, double theta,
        coefficients,
    ):
        """`steady` says that nothing but the selection and the fixed effects moves η, and
        `columns_change` that another update may rewrite the fixed effects' columns."""
        super().__init__(target, False, given_eta=True)
        self.active, self.field, self.augmentation = active, field, augmentation
        self.slab_prior, self.observed = slab_prior, observed
        self.steady, self.columns_change, self.theta = steady, columns_change, theta
        self.prior = slab_prior.constrain(&self.theta, &self.slab)
        self.coefficients = np.zeros(active.capacity)
        np.asarray(self.coefficients)[active.fixed:active.size] = coefficients
        self.effect, self.rest, self.response, self.eta, self.trial = np.zeros((5, active.rows))
        lone, single = np.full(active.width, -1, np.intc), np.diff(active.starts) == 1
        lone[np.asarray(active.starts)[:active.units][single]] = np.flatnonzero(single)
        self.lone = lone
        centred = np.asarray(observed) - np.mean(observed)
        slopes = centred @ np.asarray(active.x)
        order = np.argsort(np.where(lone < 0, np.inf, -np.abs(slopes)), kind="stable")
        self.ranked, self.ranks = order[:single.sum()], np.argsort(order)
        self.directions = np.where(slopes < 0, -1.0, 1.0)
        self.tries = min(MOST_TRIES, 10 * active.units, 10 + TRIED_ROWS // active.rows)
        self.rounds = min(1 + active.width // (SCAN_COST * self.tries), MOST_WANDERS)
        if field.structured:  # whose update costs as much as the scan
            self.rounds = 1
        self.odds, self.totals = np.zeros((2, active.units))
        self.replace_effect()

    def __dealloc__(self):
        free(self.log)

    def state(self):
        """The slab's coordinate, the active columns, their coefficients, and the field's state."""
        own = slice(self.active.fixed, self.active.size)
        columns = np.array(self.active.columns)[own] - self.active.fixed
        return self.theta, columns, np.array(self.coefficients)[own], self.field.state()

    def begin(self, length, stride):
        self.totals[:] = 0
        self.sweeps = self.logged = 0

    def draws(self):
        """The mean probabilities of inclusion; for each draw its number of columns and the four
        parameters; and all the draws' pairs of column and coefficient."""
        cdef Py_ssize_t at = 0
        kept = np.array(<double[:self.logged]> self.log) if self.logged else np.zeros(0)
        in_head = np.zeros(self.logged, bool)
        while at < self.logged:
            in_head[at:at + HEAD] = True
            at += HEAD + 2 * <Py_ssize_t> self.log[at]
        inclusion = np.asarray(self.totals) / max(self.sweeps, 1)
        heads, entries = kept[in_head].reshape(-1, HEAD), kept[~in_head].reshape(-1, 2)
        return {"models": (inclusion, heads, entries)}

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        cdef int j, p = self.active.fixed, m = self.active.size - p
        cdef double* out
        if self.room < self.logged + HEAD + 2 * m:
            self.room = 2 * (self.logged + HEAD + 2 * m)
            out = <double*> realloc(self.log, self.room * sizeof(double))
            if not out:
                raise MemoryError("There is no room for the draws of spike_slab().")
            self.log = out
        out = self.log + self.logged
        out[0], out[1], out[2], out[3] = m, self.count(), self.slab, self.field.now.level
        out[4] = self.field.lengthscales[self.field.now.grid] if self.field.structured else 0
        for j in range(m):
            out[HEAD + 2 * j] = self.active.columns[p + j] - p
            out[HEAD + 2 * j + 1] = self.coefficients[p + j]
        self.logged += HEAD + 2 * m
        return 0

    cdef int step(self) except -1 nogil:
        """The fixed effects are drawn anew with the selection, and the offset is rewritten."""
        cdef int _, i, j, n = self.active.rows, p = self.active.fixed
        cdef bitgen_t* rng = self.rng
        cdef void* state = self.target.current
        cdef double* fixed = &(<State> state).solver.coefficients[0]
        fixed += (<State> state).solver.count - p
        cdef const double* values = &(<State> state).values[self.target.family_slot]
        cdef double* eta = &(<State> state).eta[0]
        cdef double* rest = &self.rest[0]
        cdef double scale = 1
        if self.columns_change:
            j = (<State> state).solver.rows.capacity - p
            self.active.replace_fixed(&(<State> state).solver.rows.basis[0, j])
        if self.augmentation is None:
            self.response[:] = self.observed
            scale = 1 / (values[0] * values[0])
        else:
            self.augmentation.draw(rng, values, eta, &self.response[0], &self.active.weights[0])
            if self.active.reweighted:
                self.active.weigh()
        if not (self.steady and self.seen):
            for i in range(n):
                rest[i] = eta[i] - self.effect[i]
            for j in range(p):
                axpy(n, -fixed[j], &self.active.x[0, j], rest)
            axpy(n, -1, rest, &self.response[0])
            self.active.observe(&self.response[0])
            self.seen = True
        if not self.active.factor(scale, 1 / (self.slab * self.slab)):
            return 0

        self.scan(rng)
        self.swap(rng)
        random_standard_normal_fill(rng, self.active.size, &self.coefficients[0])
        self.active.colour(&self.coefficients[0])
        if self.augmentation is not None:
            self.eta[:] = self.rest
            self.add_columns(0, 1, &self.eta[0])
            self.likelihood = self.augmentation.likelihood.evaluate(
                values, &self.eta[0], NULL, NULL, NULL
            )
        for _ in range(1 if self.augmentation is None else self.rounds):
            if self.augmentation is not None:
                self.wander(rng, values)
                for j in range(2 * ROUNDS * self.slab_prior.free):
                    self.stretch(rng, values, j % 2)
            if self.slab_prior.free:
                self.update_slab(rng)
            self.update_field(rng)
        self.replace_effect()
        for i in range(n):
            eta[i] = rest[i] + self.effect[i]
        for j in range(p):
            fixed[j] = self.coefficients[j]
            axpy(n, fixed[j], &self.active.x[0, j], eta)
        return 0

    cdef void update_field(self, bitgen_t* rng) noexcept nogil:
        cdef int j
        for j in range(self.active.units):
            self.field.signs[j] = 1 if self.active.holds(j) else -1
        self.field.update(rng)

    cdef void scan(self, bitgen_t* rng) noexcept nogil:
        """Draw each unit in turn. The mean of these probabilities estimates its inclusion."""
        cdef int i, j, last = 0
        cdef double chance
        cdef double* odds = &self.odds[0]
        for j in range(self.active.units):
            if j == last:
                last = min(j + BLOCK, self.active.units)
                self.active.gains(j, last, odds)
                for i in range(j, last):
                    odds[i] = max(-CERTAIN * 10, min(odds[i] + self.field.log_odds[i], CERTAIN))
                vexp(odds + j, odds + j, last - j)
            chance = odds[j] / (1 + odds[j])
            self.totals[j] += chance
            if (rng.next_double(rng.state) < chance) != self.active.holds(j):
                if self.active.holds(j):
                    self.active.remove(j)
                else:
                    self.active.add(j)
                last = j + 1
        self.sweeps += 1

    cdef int count(self) noexcept nogil:
        cdef int j, total = 0
        for j in range(self.active.units):
            total += self.active.holds(j)
        return total

    cdef void swap(self, bitgen_t* rng) noexcept nogil:
        """Take a random unit out, and draw its replacement from all that are out.

        A scan alone could exchange two near copies only by way of a model with both or neither.
        """
        cdef int j, out = 0, new, k = self.active.units, count = self.count()
        cdef double* odds = &self.odds[0]
        cdef double left = 0, top = -INFINITY
        if not count:
            return
        count = <int> (count * random_standard_uniform(rng))
        for out in range(k):
            count -= self.active.holds(out)
            if count < 0:
                break
        self.active.remove(out)
        self.active.gains(0, k, odds)
        for j in range(k):
            odds[j] = -INFINITY if self.active.holds(j) else odds[j] + self.field.log_odds[j]
            top = max(top, odds[j])
        for j in range(k):
            odds[j] = max(odds[j] - top, -CERTAIN * 10)
        vexp(odds, odds, k)
        for j in range(k):
            left += odds[j]
        left, new = left * random_standard_uniform(rng), out
        for j in range(k):
            left -= odds[j]
            if left < 0:
                new = j
                break
        self.active.add(new)

    cdef void add_columns(self, int first, double factor, double* out) noexcept nogil:
        """Add factor × the effect of the active columns from this position on."""
        cdef int j
        for j in range(first, self.active.size):
            axpy(
                self.active.rows, factor * self.coefficients[j],
                &self.active.x[0, self.active.columns[j]], out,
            )

    cdef void replace_effect(self) noexcept nogil:
        """In the offset too, where other updates have parts of their own."""
        axpy(self.active.rows, -1, &self.effect[0], &self.target.offset.known[0])
        self.effect[:] = 0
        self.add_columns(self.active.fixed, 1, &self.effect[0])
        axpy(self.active.rows, 1, &self.effect[0], &self.target.offset.known[0])

    cdef void update_slab(self, bitgen_t* rng) noexcept nogil:
        """Its sd, given the coefficients."""
        cdef int _, m = self.active.size - self.active.fixed
        cdef const double* own = &self.coefficients[0] + self.active.fixed
        cdef double theta, slab, prior, gain, squares = dot(m, own, own)
        for _ in range(ROUNDS):
            theta = self.theta + 1.7 * random_standard_normal(rng) / sqrt(m + 1)
            prior = self.slab_prior.constrain(&theta, &slab)
            gain = prior - self.prior - m * log(slab / self.slab)
            gain -= 0.5 * squares * (1 / (slab * slab) - 1 / (self.slab * self.slab))
            if gain > -random_standard_exponential(rng):
                self.theta, self.slab, self.prior = theta, slab, prior

    cdef double fixed_density(self, double factor) noexcept nogil:
        """The log prior of the fixed effects, each times `factor`."""
        cdef int j, p = self.active.fixed
        cdef const double* own = &self.coefficients[0]
        cdef double total = 0
        for j in range(p):
            total += own[j] * (
                self.active.fixed_prior[j, p]
                - factor * dot(p, &self.active.fixed_prior[j, 0], own) / 2
            )
        return factor * total

    cdef bint attempt(self, bitgen_t* rng, const double* values, double gain) noexcept nogil:
        """Move η to `trial` by Metropolis's rule, under the response's own likelihood."""
        cdef double new = self.augmentation.likelihood.evaluate(
            values, &self.trial[0], NULL, NULL, NULL
        )
        if not new - self.likelihood + gain > -random_standard_exponential(rng):
            return False
        self.likelihood = new
        self.eta[:] = self.trial
        return True

    cdef bint attempt_column(
        self, bitgen_t* rng, const double* values, int column, double change, double gain
    ) noexcept nogil:
        cdef int i
        for i in range(self.active.rows):
            self.trial[i] = self.eta[i] + change * self.active.x[i, column]
        return self.attempt(rng, values, gain)

    cdef void exchange(self, bitgen_t* rng, const double* values) noexcept nogil:
        """Hand one coefficient to another column, chosen with chance about 1/rank.

        Where one column separates the classes it cannot die, and a rival is seldom born.
        """
        cdef int i, p = self.active.fixed, count = self.ranked.shape[0]
        cdef int j = p + <int> ((self.active.size - p) * random_standard_uniform(rng))
        cdef int rank = min(<int> pow(count + 1, random_standard_uniform(rng)), count) - 1
        cdef int old = self.active.columns[j]
        if self.lone[old] < 0 or self.active.place[self.ranked[rank]] >= 0:
            return
        cdef int new = self.ranked[rank]
        cdef double before = self.coefficients[j]
        cdef double after = before * self.directions[old] * self.directions[new]
        cdef double gain = log(log1p(1.0 / (self.ranks[old] + 1)) / log1p(1.0 / (rank + 1)))
        gain += self.field.log_odds[self.lone[new]] - self.field.log_odds[self.lone[old]]
        for i in range(self.active.rows):
            self.trial[i] = (
                self.eta[i] + after * self.active.x[i, new] - before * self.active.x[i, old]
            )
        if self.attempt(rng, values, gain):
            self.active.columns[j], self.coefficients[j] = new, after
            self.active.place[old], self.active.place[new] = -1, j

    cdef void wander(self, bitgen_t* rng, const double* values) noexcept nogil:
        """Births from the slab, deaths, exchanges and steps of a coefficient, with no latent data.

        When the classes are nearly separated, latent data pin η far more tightly than they do.
        """
        cdef int _, j, m, unit, column, p = self.active.fixed, k = self.active.units
        cdef double choice, old, new, gain, step
        cdef double* own = &self.coefficients[0]
        for _ in range(self.tries):
            choice, m = 4 * random_standard_uniform(rng), self.active.size
            if choice < 1:
                unit = <int> (k * random_standard_uniform(rng))
                column, new = self.active.starts[unit], self.slab * random_standard_normal(rng)
                if m == self.active.capacity or self.active.holds(unit) or self.lone[column] < 0:
                    continue
                gain = self.field.log_odds[unit] + log(k / (m - p + 1.0))
                if self.attempt_column(rng, values, column, new, gain):
                    self.active.columns[m], self.active.place[column], own[m] = column, m, new
                    self.active.size += 1
            elif choice < 2 and m > p:
                j = p + <int> ((m - p) * random_standard_uniform(rng))
                column = self.active.columns[j]
                if self.lone[column] < 0:
                    continue
                gain = -self.field.log_odds[self.lone[column]] - log(k / <double> (m - p))
                if self.attempt_column(rng, values, column, -own[j], gain):
                    self.active.columns[j], own[j] = self.active.columns[m - 1], own[m - 1]
                    self.active.place[self.active.columns[j]] = j
                    self.active.place[column], self.active.size = -1, m - 1
            elif choice >= 3 and m > p:
                self.exchange(rng, values)
            elif 2 <= choice < 3 and m:
                j = <int> (m * random_standard_uniform(rng))
                old, step = own[j], 2 * self.slab * jump(rng)
                gain = -self.fixed_density(1) if j < p else 0
                own[j] += step
                gain += self.fixed_density(1) if j < p else (old**2 - own[j]**2) / 2 / self.slab**2
                if not self.attempt_column(rng, values, self.active.columns[j], step, gain):
                    own[j] = old

    cdef void stretch(self, bitgen_t* rng, const double* values, bint with_fixed) noexcept nogil:
        """Scale the coefficients with the slab. Latent data would let them grow only slowly."""
        cdef int j, first = 0 if with_fixed else self.active.fixed
        cdef double slab, theta = self.theta + jump(rng)
        cdef double prior = self.slab_prior.constrain(&theta, &slab)
        cdef double factor = slab / self.slab, gain = prior - self.prior
        if with_fixed:
            gain += self.fixed_density(factor) - self.fixed_density(1)
            gain += self.active.fixed * log(factor)
        self.trial[:] = self.eta
        self.add_columns(first, factor - 1, &self.trial[0])
        if self.attempt(rng, values, gain):
            self.theta, self.slab, self.prior = theta, slab, prior
            for j in range(first, self.active.size):
                self.coefficients[j] *= factor
