"""Likelihoods of categorical responses for any link, with closed forms for the logit."""

from libc.math cimport INFINITY, expm1, fabs, log, sqrt

from gpreg._cython.likelihoods.likelihood cimport Likelihood, add_up, advance, pair
from gpreg._cython.likelihoods.links cimport CHUNK, Link
from gpreg._cython.math.vector cimport vexp, vexpm1, vlog, vlog1p

import numpy as np

# Where a bounded link makes a row impossible, its derivatives are those of a parabola with this
# curvature, whose top is one unit of η towards the possible values.
cdef double PULL = 25


cdef inline double times(double factor, double x) noexcept nogil:
    """factor · x, where a zero factor cancels even an infinite x."""
    return factor * x if factor != 0 else 0


cdef inline double sum_log1p(const double* x, Py_ssize_t n) noexcept nogil:
    """Σ log(1 + xᵢ) with one logarithm. For xᵢ ≤ 3 a chunk's product cannot overflow."""
    cdef double a = 1, b = 1, c = 1, d = 1
    cdef Py_ssize_t i
    for i in range(0, n - 3, 4):
        a, b, c, d = a * (1 + x[i]), b * (1 + x[i + 1]), c * (1 + x[i + 2]), d * (1 + x[i + 3])
    for i in range(n - n % 4, n):
        a *= 1 + x[i]
    return log((a * b) * (c * d))


cdef inline double logit_total(
    double* linear, double* excess, const double* weights, bint unweighted, double* rows,
    Py_ssize_t n,
) noexcept nogil:
    """The sum of the terms linearᵢ − weightᵢ log(1 + excessᵢ), which `rows` receives."""
    cdef Py_ssize_t i
    if rows == NULL:
        if unweighted:
            return add_up(linear, n) - sum_log1p(excess, n)
        rows = linear
    vlog1p(excess, excess, n)
    for i in range(n):
        rows[i] = linear[i] - weights[i] * excess[i]
    return add_up(rows, n)


cdef inline double decay(double x) noexcept nogil:
    """−|x|, held above where exp underflows and takes its slow path."""
    return -700 if fabs(x) > 700 else -fabs(x)


cdef inline void pull_back(bint upwards, double* first, double* second) noexcept nogil:
    if first:
        first[0] = PULL if upwards else -PULL
    if second:
        second[0] = -PULL


cdef class Binomial(Likelihood):
    """successes · log p + failures · log(1 − p), for p = 1 − F(−η).

    The counts include any frequency weights. `constants` adds to each row's term.
    """

    cdef Link link
    cdef double shape
    cdef const double[::1] successes, failures, trials
    cdef const double[::1] constants
    cdef bint unweighted, counted

    def __init__(self, Link link not None, successes, failures, constants=None):
        self.constants, self.counted = constants, constants is not None
        trials = np.add(successes, failures)
        self.link, self.parameters, self.size = link, link.has_shape, len(trials)
        self.successes, self.failures, self.trials = successes, failures, trials
        self.unweighted = np.all(trials == 1)

    cdef void prepare(self, const double* values) noexcept nogil:
        if self.link.has_shape:
            self.shape = values[0]

    cdef double evaluate(
        self, const double* values, const double* eta, double* rows, double* first, double* second
    ) noexcept nogil:
        cdef double total = Likelihood.evaluate(self, values, eta, rows, first, second)
        cdef Py_ssize_t i
        if not self.counted:
            return total
        if rows:
            for i in range(self.size):
                rows[i] += self.constants[i]
        return total + add_up(&self.constants[0], self.size)

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const double* yes = &self.successes[start]
        cdef const double* no = &self.failures[start]
        cdef double[CHUNK] x, below, above, density, slope, terms
        cdef Py_ssize_t i
        for i in range(n):
            x[i] = -eta[i]
        self.link.log_tails(self.shape, x, below, above, n)
        if rows == NULL:
            rows = terms
        for i in range(n):
            rows[i] = times(yes[i], above[i]) + times(no[i], below[i])
        if first or second:
            # The tails become the hazards F′/F and F′/(1 − F).
            self.link.log_density(self.shape, x, below, above, density, slope, n)
            for i in range(n):
                below[i], above[i] = density[i] - below[i], density[i] - above[i]
            vexp(below, below, n)
            vexp(above, above, n)
        if first:
            for i in range(n):
                first[i] = times(yes[i], above[i]) - times(no[i], below[i])
        if second:
            for i in range(n):
                second[i] = (
                    times(no[i], times(below[i], slope[i] - below[i]))
                    - times(yes[i], times(above[i], slope[i] + above[i]))
                )
        cdef double total = add_up(rows, n)
        if total == -INFINITY:
            for i in range(n):
                if rows[i] == -INFINITY:
                    pull_back(eta[i] < 0, advance(first, i), advance(second, i))
        return total


cdef class LogitBinomial(Binomial):
    """log p = min(η, 0) − log(1 + e) and log(1 − p) = min(−η, 0) − log(1 + e), e = exp(−|η|)."""

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const double* yes = &self.successes[start]
        cdef const double* no = &self.failures[start]
        cdef const double* trials = &self.trials[start]
        cdef double[CHUNK] e, linear
        cdef double positive, negative
        cdef Py_ssize_t i
        for i in range(n):
            e[i] = decay(eta[i])
            positive, negative = -no[i], yes[i]
            linear[i] = times(positive if eta[i] > 0 else negative, eta[i])
        vexp(e, e, n)
        if first:
            for i in range(n):
                positive, negative = yes[i] * e[i] - no[i], yes[i] - no[i] * e[i]
                first[i] = (positive if eta[i] > 0 else negative) / (1 + e[i])
        if second:
            for i in range(n):
                second[i] = -trials[i] * e[i] / ((1 + e[i]) * (1 + e[i]))
        return logit_total(linear, e, trials, self.unweighted, rows, n)


cdef class Ordinal(Likelihood):
    """weight · log(F(b) − F(a)), where a and b are the cutpoints around a row's level, less η.

    `values` holds the levels − 1 cutpoints, then any shape of the link.
    """

    cdef Link link
    cdef double shape
    cdef Py_ssize_t levels
    cdef const Py_ssize_t[::1] codes
    cdef const double[::1] weights
    cdef bint unweighted
    cdef double[::1] edges  # the cutpoints, between −∞ and ∞

    def __init__(self, Link link not None, codes, weights, Py_ssize_t levels):
        if len(codes) != len(weights) or np.any((codes < 0) | (codes >= levels)):
            raise ValueError(f"Each row needs a weight, and a code from 0 to {levels - 1}.")
        self.link, self.levels, self.codes, self.weights = link, levels, codes, weights
        self.parameters, self.size = levels - 1 + link.has_shape, len(codes)
        self.unweighted = np.all(weights == 1)
        self.edges = np.full(levels + 1, INFINITY)
        self.edges[0] = -INFINITY

    cdef void prepare(self, const double* values) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.levels - 1):
            self.edges[j + 1] = values[j]
        if self.link.has_shape:
            self.shape = values[self.levels - 1]

    cdef void ends(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* x
    ) noexcept nogil:
        """n values of a, and then n of b."""
        cdef const Py_ssize_t* codes = &self.codes[start]
        cdef Py_ssize_t i
        for i in range(n):
            x[i], x[n + i] = self.edges[codes[i]] - eta[i], self.edges[codes[i] + 1] - eta[i]

    cdef double between(
        self, Py_ssize_t start, Py_ssize_t n, const double* x, double* rows, double* ratio,
        double* slope,
    ) noexcept nogil:
        """The rows' terms and their sum. Unless NULL, `ratio` gets F′/p and `slope` F″/F′ at x."""
        cdef double[2 * CHUNK] below, above
        cdef double[CHUNK] log_p, rest
        cdef Py_ssize_t i
        self.link.log_tails(self.shape, x, below, above, 2 * n)
        # p = F(b) (1 − F(a)/F(b)), or its mirror image if the upper tail is the smaller
        for i in range(n):
            if below[n + i] < above[i]:
                log_p[i], rest[i] = below[n + i], below[i] - below[n + i]
            else:
                log_p[i], rest[i] = above[i], above[n + i] - above[i]
            rest[i] = -700 if rest[i] < -700 or log_p[i] == -INFINITY else rest[i]
        vexpm1(rest, rest, n)
        for i in range(n):
            rest[i] = -rest[i]
        vlog(rest, rest, n)
        for i in range(n):
            log_p[i] += rest[i]
            rows[i] = self.weights[start + i] * log_p[i]
        if ratio:
            self.link.log_density(self.shape, x, below, above, ratio, slope, 2 * n)
            for i in range(n):
                ratio[i], ratio[n + i] = ratio[i] - log_p[i], ratio[n + i] - log_p[i]
            vexp(ratio, ratio, 2 * n)
        return add_up(rows, n)

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const double* weights = &self.weights[start]
        cdef double[2 * CHUNK] x, ratio, slope
        cdef double[CHUNK] terms
        cdef double score, total
        cdef Py_ssize_t i
        if rows == NULL:
            rows = terms
        self.ends(start, n, eta, x)
        total = self.between(start, n, x, rows, &ratio[0] if first or second else NULL, slope)
        if first:
            for i in range(n):
                first[i] = weights[i] * (ratio[i] - ratio[n + i])
        if second:
            for i in range(n):
                score = ratio[i] - ratio[n + i]
                second[i] = weights[i] * (
                    times(ratio[n + i], slope[n + i]) - times(ratio[i], slope[i]) - score * score
                )
        if total == -INFINITY:
            for i in range(n):
                if rows[i] == -INFINITY:
                    pull_back(x[i] > 0, advance(first, i), advance(second, i))
        return total


cdef class ScaledOrdinal(Ordinal):
    """a and b are divided by a scale, whose log is the second predictor.

    The information is the Hessian in a and b, carried to the predictors by their first derivatives.
    It is right on average, and is positive for a log-concave link (Pratt 1981).
    """

    def __init__(self, Link link not None, codes, weights, Py_ssize_t levels):
        super().__init__(link, codes, weights, levels)
        self.predictors, self.coupled = 2, True

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef double[2 * CHUNK] x, ratio, slope
        cdef double[CHUNK] terms, sharpness
        cdef double total, weight, a, b, aa, ab, bb, own, other, cross
        cdef Py_ssize_t i, size = self.size
        if rows == NULL:
            rows = terms
        self.ends(start, n, eta, x)
        for i in range(n):
            sharpness[i] = -eta[size + i]
        vexp(sharpness, sharpness, n)
        for i in range(n):
            x[i], x[n + i] = x[i] * sharpness[i], x[n + i] * sharpness[i]
        total = self.between(start, n, x, rows, &ratio[0] if first or second else NULL, slope)
        for i in range(n if first or second else 0):
            weight, a, b = self.weights[start + i], x[i], x[n + i]
            if rows[i] == -INFINITY:
                ratio[i] = ratio[n + i] = 0
            a, b = (a if ratio[i] else 0), (b if ratio[n + i] else 0)
            if first:
                first[i] = weight * sharpness[i] * (ratio[i] - ratio[n + i])
                first[size + i] = weight * (a * ratio[i] - b * ratio[n + i])
            if second:
                aa = weight * times(ratio[i], ratio[i] + slope[i])
                bb = weight * times(ratio[n + i], ratio[n + i] - slope[n + i])
                ab = -weight * ratio[i] * ratio[n + i]
                own = max(aa + 2 * ab + bb, 0) * sharpness[i] * sharpness[i]
                other = max(aa * a * a + 2 * ab * a * b + bb * b * b, 0)
                cross = (aa * a + ab * (a + b) + bb * b) * sharpness[i]
                second[i], second[size + i] = -own, -other
                second[2 * size + i] = -min(max(cross, -sqrt(own * other)), sqrt(own * other))
            if rows[i] == -INFINITY:
                pull_back(x[i] > 0, advance(first, i), advance(second, i))
        return total


cdef class LogitOrdinal(Ordinal):
    """F(b) − F(a) = F(b) F(−a) (1 − exp(a − b)), and the last factor does not depend on η."""

    cdef double[::1] log_gaps  # the log of that factor, for each level

    def __init__(self, Link link not None, codes, weights, Py_ssize_t levels):
        super().__init__(link, codes, weights, levels)
        self.log_gaps = np.zeros(levels)

    cdef void prepare(self, const double* values) noexcept nogil:
        cdef Py_ssize_t j
        Ordinal.prepare(self, values)
        for j in range(1, self.levels - 1):
            self.log_gaps[j] = log(-expm1(values[j - 1] - values[j]))

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const Py_ssize_t* codes = &self.codes[start]
        cdef const double* weights = &self.weights[start]
        cdef const double* edges = &self.edges[0]
        cdef const double* log_gaps = &self.log_gaps[0]
        cdef double[CHUNK] a, b, ea, eb, linear, excess
        cdef double below, above
        cdef Py_ssize_t i
        for i in range(n):
            a[i], b[i] = edges[codes[i]] - eta[i], edges[codes[i] + 1] - eta[i]
            linear[i] = log_gaps[codes[i]]
        for i in range(n):
            ea[i], eb[i] = decay(a[i]), decay(b[i])
            below, above = (b[i] if b[i] < 0 else 0), (a[i] if a[i] > 0 else 0)
            linear[i] = weights[i] * (linear[i] + below - above)
        vexp(ea, ea, n)
        vexp(eb, eb, n)
        for i in range(n):
            excess[i] = ea[i] + eb[i] * (1 + ea[i])  # (1 + ea)(1 + eb) − 1
        if first:  # F(a) − F(−b)
            for i in range(n):
                below = (ea[i] if a[i] < 0 else 1) * (1 + eb[i])
                above = (eb[i] if b[i] > 0 else 1) * (1 + ea[i])
                first[i] = weights[i] * (below - above) / (1 + excess[i])
        if second:  # −F′(a) − F′(b)
            for i in range(n):
                below, above = 1 + ea[i], 1 + eb[i]
                second[i] = -weights[i] * (ea[i] / (below * below) + eb[i] / (above * above))
        return logit_total(linear, excess, weights, self.unweighted, rows, n)


cdef class Nominal(Likelihood):
    """The multinomial logit. A row's code is its level's predictor, or −1 for the reference."""

    cdef const Py_ssize_t[::1] codes
    cdef const double[::1] weights
    cdef double[:, ::1] chances  # of each predictor's level, and then of the reference

    def __init__(self, codes, weights, Py_ssize_t predictors):
        if len(codes) != len(weights) or np.any((codes < -1) | (codes >= predictors)):
            raise ValueError(f"Each row needs a weight, and a code from -1 to {predictors - 1}.")
        self.codes, self.weights, self.size = codes, weights, len(codes)
        self.predictors, self.coupled = predictors, predictors > 1
        self.chances = np.empty((predictors + 1, CHUNK))

    cdef double chunk(
        self, Py_ssize_t start, Py_ssize_t n, const double* eta, double* rows, double* first,
        double* second,
    ) noexcept nogil:
        cdef const Py_ssize_t* codes = &self.codes[start]
        cdef const double* weights = &self.weights[start]
        cdef double[CHUNK] top, total, terms
        cdef double* p
        cdef double* q
        cdef double* out
        cdef Py_ssize_t i, j, k, size = self.size, count = self.predictors
        for i in range(n):
            top[i] = total[i] = 0
        for k in range(count):
            for i in range(n):
                top[i] = eta[k * size + i] if eta[k * size + i] > top[i] else top[i]
        for k in range(count + 1):
            p = &self.chances[k, 0]
            for i in range(n):
                p[i] = decay((eta[k * size + i] if k < count else 0) - top[i])
            vexp(p, p, n)
            for i in range(n):
                total[i] += p[i]
        if rows == NULL:
            rows = terms
        vlog(total, rows, n)
        for i in range(n):
            rows[i] = (eta[codes[i] * size + i] if codes[i] >= 0 else 0) - top[i] - rows[i]
            rows[i] *= weights[i]
        for k in range(count if first or second else 0):
            p = &self.chances[k, 0]
            for i in range(n):
                p[i] /= total[i]
            for i in range(n if first else 0):
                first[k * size + i] = weights[i] * ((codes[i] == k) - p[i])
            for j in range(k + 1 if second else 0):
                q, out = &self.chances[j, 0], second + pair(count, j, k) * size
                for i in range(n):
                    out[i] = weights[i] * p[i] * (q[i] - (j == k))
        return add_up(rows, n)
