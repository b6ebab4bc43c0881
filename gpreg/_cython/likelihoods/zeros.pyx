"""Likelihoods with a mass at zero: zero-inflated, hurdle and Tweedie responses."""

cimport cython
from libc.math cimport M_PI, NAN, exp, fabs, floor, log, log1p, sqrt

from gpreg._cython.likelihoods.dispersed cimport Dispersed
from gpreg._cython.likelihoods.likelihood cimport Likelihood, add_up, pair
from gpreg._cython.likelihoods.links cimport CHUNK
from gpreg._cython.likelihoods.numeric cimport Numeric
from gpreg._cython.math.stirling cimport stirling_error
from gpreg._cython.math.vector cimport vexp, vexpm1, vlog, vlog1p

import numpy as np

cdef double TINY = 1e-300


cdef class WithZeros(Likelihood):
    """A base distribution p of one or two predictors, and a probability π of a zero.

    If `inflated`, P(0) = π + (1 − π)p₀ and the rest is (1 − π)p(y). For a hurdle, P(0) = π and the
    rest is (1 − π)p(y)/(1 − p₀). π is the last of the `values`, or logit π is the last predictor.

    `base` and `at_zero` have weights of 1, and give log p(y) and log p₀ in every row. `at_zero` is
    None for a continuous base.
    """

    cdef Likelihood base, at_zero
    cdef const double[::1] y, weights
    cdef bint inflated, modelled
    cdef double log_zero, log_rest  # log π and log(1 − π), unless it is modelled
    cdef double[:, ::1] own, zero  # from the two: the log, two slopes and three curvatures

    def __init__(
        self, y, weights, Likelihood base not None, Likelihood at_zero, bint inflated, bint modelled
    ):
        if not len(y) == len(weights) == base.size == (at_zero or base).size:
            raise ValueError("Each row needs a weight, and a place in both likelihoods.")
        self.y, self.weights, self.base, self.at_zero = y, weights, base, at_zero
        self.inflated, self.modelled, self.size = inflated, modelled, len(y)
        self.parameters = base.parameters + (not modelled)
        self.predictors = base.predictors + modelled
        truncated = at_zero is not None and base.predictors > 1
        self.coupled = self.predictors > 1 and (inflated or truncated or base.coupled)
        self.own, self.zero = np.zeros((2, 6, self.size))

    cdef void fill(
        self, Likelihood part, double[:, ::1] out, const double* values, const double* eta,
        bint differentiating,
    ) noexcept nogil:
        if differentiating:
            part.evaluate(values, eta, &out[0, 0], &out[1, 0], &out[3, 0])
        else:
            part.evaluate(values, eta, &out[0, 0], NULL, NULL)

    cdef double evaluate(
        self, const double* values, const double* eta, double* rows, double* first, double* second
    ) noexcept nogil:
        if self.size == 0:
            return 0
        self.fill(self.base, self.own, values, eta, first or second)
        if self.reads_zero(second):
            self.fill(self.at_zero, self.zero, values, eta, first or second)
        return Likelihood.evaluate(self, values, eta, rows, first, second)

    cdef bint reads_zero(self, double* second) noexcept nogil:
        """Whether p₀ is needed in the rows that are not zero."""
        if self.inflated:
            return second != NULL and self.predictors > 1
        return self.at_zero is not None

    cdef void prepare(self, const double* values) noexcept nogil:
        if not self.modelled:
            self.log_zero = log(values[self.parameters - 1])
            self.log_rest = log1p(-values[self.parameters - 1])

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef const double* own = &self.own[0, start]
        cdef double[CHUNK] log_zero, log_rest, value, positive, zero, rest, work
        cdef Py_ssize_t i
        if self.modelled:
            log_shares(eta + self.base.predictors * self.size, log_zero, log_rest, n)
        else:
            for i in range(n):
                log_zero[i], log_rest[i] = self.log_zero, self.log_rest
        for i in range(n):
            value[i], positive[i] = log_rest[i] + own[i], 1  # the latter is 1 − p₀
        if self.reads_zero(second):
            vexpm1(&self.zero[0, start], positive, n)
            for i in range(n):
                positive[i] = max(-positive[i], TINY)
        if self.inflated:
            log_sum(log_zero, value, work, n)
            for i in range(n):
                if y[i] == 0:
                    work[i], value[i] = value[i] - work[i], work[i]
                else:
                    work[i] = 0
        else:
            vlog(positive, work, n)
            for i in range(n):
                value[i] = log_zero[i] if y[i] == 0 else value[i] - work[i]
        if first or second:
            vexp(work, work, n if self.inflated else 0)
            vexp(log_zero, zero, n)
            vexp(log_rest, rest, n)
            for i in range(n):
                if not self.inflated:
                    work[i] = y[i] != 0
                if first:
                    self.slopes(start + i, work[i], rest[i], positive[i], first + i)
                if second and self.predictors == 1:
                    second[i] = self.weights[start + i] * self.bend(start + i, work[i], positive[i])
                elif second:
                    self.information(start + i, zero[i], rest[i], positive[i], second + i)
        if rows == NULL:
            rows = value
        for i in range(n):
            rows[i] = self.weights[start + i] * value[i]
        return add_up(rows, n)

    # In these, `share` is the probability that the row came from the base, given its response.

    cdef void slopes(
        self, Py_ssize_t row, double share, double rest, double positive, double* out
    ) noexcept nogil:
        cdef Py_ssize_t j, count = self.base.predictors
        cdef double odds = 0 if self.inflated else (1 - positive) / positive
        cdef double weight = self.weights[row]
        for j in range(count):
            out[j * self.size] = 0 if share == 0 else weight * share * (
                self.own[1 + j, row] + (odds * self.zero[1 + j, row] if odds else 0)
            )
        if self.modelled:
            out[count * self.size] = weight * (rest - share)

    cdef double bend(self, Py_ssize_t row, double share, double positive) noexcept nogil:
        """The true second derivative in the base's one predictor."""
        cdef double slope = self.own[1, row], odds = (1 - positive) / positive
        if share == 0:
            return 0
        if self.inflated or odds == 0:
            return share * (self.own[3, row] + (1 - share) * slope * slope)
        slope = odds * self.zero[1, row]
        return self.own[3, row] + odds * self.zero[3, row] + slope * (slope + self.zero[1, row])

    cdef void information(
        self, Py_ssize_t row, double zero, double rest, double positive, double* out
    ) noexcept nogil:
        """That of whether the response is zero, plus that of its value if it is not."""
        cdef Py_ssize_t j, k, count = self.base.predictors, every = self.predictors
        cdef double[3] change  # of P(0) with each predictor
        cdef double[6] total = [0, 0, 0, 0, 0, 0]
        cdef double spread, odds = (1 - positive) / positive
        if self.y[row] != 0:
            for j in range(count):
                total[j] = -self.own[3 + j, row]
            if count == 1 and odds:
                spread = odds * self.zero[1, row]
                total[0] -= odds * self.zero[3, row] + spread * (spread + self.zero[1, row])
            elif odds:  # the base's is the expected information, and has no cross term
                for j in range(2):
                    total[j] -= odds * self.zero[1 + j, row] * self.zero[1 + j, row]
                    total[j] /= positive
                total[every] = -odds * self.zero[1, row] * self.zero[2, row] / positive
            elif self.base.coupled:
                total[every] = -self.own[5, row]
            for j in range(count):
                total[j] = max(total[j], 0)
            if count == 2:
                spread = sqrt(total[0] * total[1])
                total[every] = min(max(total[every], -spread), spread)
        if self.inflated:
            for j in range(count):
                change[j] = rest * (1 - positive) * self.zero[1 + j, row] if odds else 0
            change[count] = zero * rest * positive
            spread = max((zero + rest * (1 - positive)) * rest * positive, TINY)
            for k in range(every):
                for j in range(k + 1):
                    total[pair(every, j, k)] += change[j] * change[k] / spread
        elif self.modelled:
            total[count] = zero * rest
        for j in range(every * (every + 1) // 2 if self.coupled else every):
            out[j * self.size] = -self.weights[row] * total[j]


cdef void log_sum(const double* a, const double* b, double* out, Py_ssize_t n) noexcept nogil:
    """log(eᵃ + eᵇ)"""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = max(-fabs(a[i] - b[i]), -700)
    vexp(out, out, n)
    vlog1p(out, out, n)
    for i in range(n):
        out[i] += a[i] if a[i] > b[i] else b[i]


cdef void log_shares(
    const double* logits, double* log_zero, double* log_rest, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        log_zero[i] = 0
    log_sum(log_zero, logits, log_rest, n)
    for i in range(n):
        log_zero[i], log_rest[i] = logits[i] - log_rest[i], -log_rest[i]


cdef enum:
    NODES = 1024  # that are remembered
    TERMS = 128  # likewise

cdef double NODE_STEP = 0.25  # in (1 + α)u, in which g's derivatives are cumulants of the count
cdef double NEGLIGIBLE = 25  # the log of the ratio of the largest term to the last


@cython.final
cdef class Compound:
    """The Tweedie distribution: the sum of a Poisson number of gamma values of shape α.

    Its mean count is λ = μ^(2 − p)/φ(2 − p), and α = (2 − p)/(p − 1). Let m = exp(u) be λ at μ = y,
    and r = log μ/y. Then log p(0) = −λ, and otherwise

        log p(y) = g(u) − log y − m (expm1((2 − p)r) + α expm1((1 − p)r)).

    Only g is a series (Dunn and Smyth 2005). It is summed at evenly spaced nodes, as they are
    needed, and is a quintic between them. So the rows share a few dozen sums for each power p.
    """

    cdef double power, alpha, step
    cdef double[NODES] places  # the number of the node that each slot holds
    cdef double[NODES][3] nodes  # g and two derivatives, per step
    cdef double[TERMS] errors

    def __cinit__(self):
        self.power = NAN

    cdef void prepare(self, double power) noexcept nogil:
        cdef Py_ssize_t j
        if power != self.power:
            self.power, self.alpha = power, (2 - power) / (power - 1)
            self.step = NODE_STEP / (1 + self.alpha)
            for j in range(NODES):
                self.places[j] = NAN
            for j in range(TERMS):
                self.errors[j] = NAN

    cdef double log_term(self, double count, double m) noexcept nogil:
        cdef double error = self.errors[<Py_ssize_t> count] if count < TERMS else NAN
        if error != error:
            error = stirling_error(count) + stirling_error(count * self.alpha)
            if count < TERMS:
                self.errors[<Py_ssize_t> count] = error
        return -error - (1 + self.alpha) * (count * log1p((count - m) / m) - (count - m))

    cdef void add_up_at(self, double u, double* out) noexcept nogil:
        """g(u) and two derivatives. Over a wide peak, every few terms stand for them all."""
        cdef double alpha = self.alpha, m = exp(u), sd = sqrt(m / (1 + alpha)), excess
        if sd > 100 and m * alpha > 1e4:  # Laplace's method, to order 1/m
            excess = -(1 + 1 / alpha + 0.5 / (1 + alpha)) / (12 * m)
            out[0] = 0.5 * (u + log(alpha / (1 + alpha) / (2 * M_PI))) + excess
            out[1], out[2] = 0.5 - excess, excess
            return
        cdef double stride = floor(0.6 * sd) if sd > 6 else 1, centre = max(floor(m), 1)
        cdef double top = max(self.log_term(centre, m), self.log_term(centre + 1, m))
        cdef double total = 0, first = 0, second = 0, count, term
        cdef int side
        for side in range(2):
            count = centre + side * stride
            while count >= 1:
                term = self.log_term(count, m) - top
                if not term > -NEGLIGIBLE:
                    break
                term, excess = exp(term), count - centre
                total, first = total + term, first + term * excess
                second += term * excess * excess
                count += stride if side else -stride
        first, second = first / total, second / total
        out[0] = top + log(total * stride * sqrt(alpha) / (2 * M_PI))
        out[1] = (1 + alpha) * (first + centre - m)
        out[2] = (1 + alpha) * ((1 + alpha) * (second - first * first) - m)

    cdef const double* node(self, double place) noexcept nogil:
        cdef Py_ssize_t slot = <Py_ssize_t> place & (NODES - 1)
        cdef double* out = self.nodes[slot]
        if self.places[slot] != place:
            self.places[slot] = place
            self.add_up_at(place * self.step, out)
            out[1], out[2] = out[1] * self.step, out[2] * self.step * self.step
        return out

    cdef (double, double, double) series(self, double u) noexcept nogil:
        """g(u) and two derivatives, by Hermite's interpolation."""
        if not fabs(u) < 700:
            return NAN, NAN, NAN
        cdef double place = floor(u / self.step), t = u / self.step - place
        cdef const double* low = self.node(place)
        cdef const double* high = self.node(place + 1)
        # What a parabola from the lower node misses at the upper one
        cdef double a = high[0] - low[0] - low[1] - low[2] / 2
        cdef double b = high[1] - low[1] - low[2], c = high[2] - low[2]
        a, b, c = 10 * a - 4 * b + c / 2, 7 * b - 15 * a - c, 6 * a - 3 * b + c / 2
        return (
            low[0] + t * (low[1] + t * (low[2] / 2 + t * (a + t * (b + t * c)))),
            (low[1] + t * (low[2] + t * (3 * a + t * (4 * b + t * 5 * c)))) / self.step,
            (low[2] + t * (6 * a + t * (12 * b + t * 20 * c))) / (self.step * self.step),
        )

    cdef void terms(
        self, const double* y, const double* log_y, const double* eta, const double* log_phi,
        double* value, double* slope, double* bend, Py_ssize_t n,
    ) noexcept nogil:
        """The log density without g(u) − log y, which is in proportion to 1/φ."""
        cdef double[CHUNK] m, up, down
        cdef double rise = 2 - self.power, fall = self.power - 1, shift = log(rise)
        cdef Py_ssize_t i
        for i in range(n):
            m[i] = rise * (log_y[i] if y[i] > 0 else eta[i]) - log_phi[i] - shift
            up[i], down[i] = rise * (eta[i] - log_y[i]), fall * (log_y[i] - eta[i])
        vexp(m, m, n)
        vexpm1(up, up, n)
        vexpm1(down, down, n)
        for i in range(n):
            if y[i] > 0:
                value[i] = -m[i] * (up[i] + self.alpha * down[i])
                slope[i] = m[i] * rise * (down[i] - up[i])
                bend[i] = -m[i] * rise * (rise * (1 + up[i]) + fall * (1 + down[i]))
            else:
                value[i], slope[i], bend[i] = -m[i], -m[i] * rise, -m[i] * rise * rise


cdef class Tweedie(Numeric):
    """The variance is φμᵖ, for `values` = (φ, p)."""

    cdef Compound compound
    cdef const double[::1] log_y
    cdef double[::1] peaks  # log p(y | μ = y)
    cdef double[CHUNK] log_phi
    cdef double phi

    def __init__(self, y, weights):
        super().__init__(y, weights)
        self.parameters, self.compound, self.phi = 2, Compound(), NAN
        self.log_y, self.peaks = np.log(np.where(y > 0, y, 1)), np.zeros(self.size)

    cdef void prepare(self, const double* values) noexcept nogil:
        if values[0] == self.phi and values[1] == self.compound.power:
            return
        cdef double rise = 2 - values[1], log_phi = log(values[0]), shift = log_phi + log(rise)
        cdef Py_ssize_t i
        self.phi = values[0]
        self.compound.prepare(values[1])
        for i in range(CHUNK):
            self.log_phi[i] = log_phi
        for i in range(self.size):
            if self.y[i] > 0:
                self.peaks[i] = self.compound.series(rise * self.log_y[i] - shift)[0]
                self.peaks[i] -= self.log_y[i]

    cdef void terms(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* value, double* slope,
        double* bend,
    ) noexcept nogil:
        cdef Py_ssize_t i
        self.compound.terms(
            &self.y[start], &self.log_y[start], eta, self.log_phi, value, slope, bend, n
        )
        for i in range(n):
            value[i] += self.peaks[start + i]


cdef class DispersedTweedie(Dispersed):
    """With log φ = η₁ and `values` = (p,). The curvatures are each row's own, if it is concave."""

    cdef Compound compound
    cdef const double[::1] log_y

    def __init__(self, y, weights, double knee):
        super().__init__(y, weights, knee)
        self.parameters, self.compound = 1, Compound()
        self.log_y = np.log(np.where(y > 0, y, 1))

    cdef void prepare(self, const double* values) noexcept nogil:
        self.compound.prepare(values[0])

    cdef void given(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, const double* logs, double* value,
        double* slope, double* bend,
    ) noexcept nogil:
        cdef const double* y = &self.y[start]
        cdef const double* log_y = &self.log_y[start]
        cdef double rise = 2 - self.compound.power, shift = log(rise), g, first, second
        cdef Py_ssize_t i
        self.compound.terms(y, log_y, eta, logs, value, slope, bend, n)
        for i in range(n):
            slope[CHUNK + i], bend[CHUNK + i] = -value[i], value[i]
            if y[i] > 0:
                g, first, second = self.compound.series(rise * log_y[i] - logs[i] - shift)
                value[i] += g - log_y[i]
                slope[CHUNK + i] -= first
                bend[CHUNK + i] = min(bend[CHUNK + i] + second, 0)
