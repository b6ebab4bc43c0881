"""Matérn processes of smoothness p − ½ as p states in a cascade, (d/dt + λ) sᵢ = λ sᵢ₊₁.

The process is s₀, and white noise drives the last state. Over a step δ = λ Δt the transition is
Aᵢⱼ = e^−δ δ^(j−i)/(j−i)!. With a = p − 1 − i and b = p − 1 − j, the stationary covariance is
proportional to C(a + b, a)/2^(a+b), and a step adds the share P(a + b + 1, 2δ) of it, where P is
the regularised incomplete gamma function.
"""

cimport cython
from libc.math cimport sqrt

import numpy as np

from gpreg._cython.math.vector cimport vexp, vsqrt

cdef double[3][3] STATIONARY = [[1, 0.5, 0.25], [0.5, 0.5, 0.375], [0.25, 0.375, 0.375]]  # by a, b
cdef double[14] RECIPROCALS = [0] + [1 / k for k in range(1, 14)]


cdef inline void advance(int p, double step, double decay, double* s, int stride) noexcept nogil:
    """s = A s"""
    if p == 3:
        s[0] += step * (s[stride] + 0.5 * step * s[2 * stride])
        s[stride] += step * s[2 * stride]
        s[2 * stride] *= decay
    elif p == 2:
        s[0] += step * s[stride]
    if p > 1:
        s[stride] *= decay
    s[0] *= decay


cdef inline void retreat(int p, double step, double decay, double* s, int stride) noexcept nogil:
    """s = A' s"""
    if p == 3:
        s[2 * stride] = decay * (s[2 * stride] + step * (s[stride] + 0.5 * step * s[0]))
    if p > 1:
        s[stride] = decay * (s[stride] + step * s[0])
    s[0] *= decay


cdef inline void renewed_shares(int p, double step, double decay, double* shares) noexcept nogil:
    """P(k + 1, 2δ) for k < 2p − 1, by a series where subtracting from 1 would lose them."""
    cdef int k, top = 2 * p - 1
    cdef double x = 2 * step, total = 0, series = 1
    cdef double[6] terms
    terms[0] = decay * decay
    for k in range(top):
        total += terms[k]
        terms[k + 1] = terms[k] * x * RECIPROCALS[k + 1]
    for k in range(7, 0, -1):
        series = 1 + series * x * RECIPROCALS[top + k]
    shares[top - 1] = terms[top] * series if x < 0.2 else 1 - total
    for k in range(top - 1, 0, -1):
        shares[k - 1] = shares[k] + terms[k]


cdef struct Arrays:
    int count
    const double* steps
    const double* decays
    double* covariances
    double* inverse_variances
    const double* inverse_sds


cdef inline bint forecast(
    int p, Arrays a, double variance, const double* noise, double nugget
) noexcept nogil:
    cdef int t, i, j
    cdef double[9] state, stationary
    cdef double[5] shares
    cdef double[3] column
    cdef double precision
    cdef bint positive = True
    for i in range(p):
        for j in range(p):
            state[3 * i + j] = 0
            stationary[3 * i + j] = (
                variance * STATIONARY[p - 1 - i][p - 1 - j] / STATIONARY[p - 1][p - 1]
            )
    for t in range(a.count):
        renewed_shares(p, a.steps[t], a.decays[t], shares)
        for i in range(p):
            advance(p, a.steps[t], a.decays[t], &state[i], 3)
        for i in range(p):
            advance(p, a.steps[t], a.decays[t], &state[3 * i], 1)
            for j in range(i + 1):
                state[3 * i + j] += stationary[3 * i + j] * shares[2 * p - 2 - i - j]
            column[i] = a.covariances[p * t + i] = state[3 * i]
        precision = a.inverse_variances[t] = 1 / (column[0] + (noise[t] + nugget))
        positive &= precision >= 0
        for i in range(p):
            for j in range(i + 1):
                state[3 * i + j] -= column[i] * column[j] * precision
                state[3 * j + i] = state[3 * i + j]
    return positive


cdef inline void forwards(int p, Arrays a, bint inverse, double* x, double* means) noexcept nogil:
    cdef int t, i
    cdef double[3] state = [0, 0, 0]
    cdef double innovation
    for t in range(a.count):
        advance(p, a.steps[t], a.decays[t], state, 1)
        if inverse:
            innovation = x[t] - state[0]
            x[t] = innovation * a.inverse_sds[t]
            if means:
                means[t] = state[0]
        else:
            innovation = x[t] / a.inverse_sds[t]
            x[t] = innovation + state[0]
        for i in range(p):
            state[i] += (a.covariances[p * t + i] * a.inverse_variances[t]) * innovation


cdef inline void backwards(int p, Arrays a, bint inverse, double* x, double* means) noexcept nogil:
    cdef int t, i
    cdef double[3] state = [0, 0, 0]
    cdef double later, given
    for t in range(a.count - 1, -1, -1):
        later = 0
        for i in range(p):
            later += (a.covariances[p * t + i] * a.inverse_variances[t]) * state[i]
        if inverse:
            given = x[t] = x[t] * a.inverse_sds[t] - later
        else:
            given, x[t] = x[t], (x[t] + later) / a.inverse_sds[t]
        state[0] += given
        if means:
            for i in range(p):
                means[t] += a.covariances[p * t + i] * state[i]
        retreat(p, a.steps[t], a.decays[t], state, 1)


cdef inline void information(int p, Arrays a, double* diagonal, double* conditional) noexcept nogil:
    """The backward recursion of the Bryson–Frazier smoother."""
    cdef int t, i, j
    cdef double[9] state = [0, 0, 0, 0, 0, 0, 0, 0, 0]
    cdef double[3] pulled
    cdef double later, precision, kept
    cdef const double* column
    for t in range(a.count - 1, -1, -1):
        column, precision, later = a.covariances + p * t, a.inverse_variances[t], 0
        for i in range(p):
            pulled[i] = 0
            for j in range(p):
                pulled[i] += state[3 * i + j] * column[j]
            later += pulled[i] * column[i]
        diagonal[t] = precision * (1 + precision * later)
        kept = 1 - column[0] * precision
        conditional[t] = kept * (column[0] - kept * later)
        for i in range(p):
            state[i] -= precision * pulled[i]
            state[3 * i] -= precision * pulled[i]
        state[0] += diagonal[t]
        for i in range(p):
            retreat(p, a.steps[t], a.decays[t], &state[i], 3)
        for i in range(p):
            retreat(p, a.steps[t], a.decays[t], &state[3 * i], 1)


cdef inline Arrays arrays(Filter f) noexcept nogil:
    return Arrays(
        f.count, &f.steps[0], &f.decays[0], &f.covariances[0, 0], &f.inverse_variances[0],
        &f.inverse_sds[0],
    )


# Each pass is called with a literal order, so that the compiler unrolls its loops.
@cython.final
cdef class Filter:
    def __init__(self, int order, gaps):
        """`gaps` are the distances from the point before; the first is infinite."""
        self.order, self.count, self.gaps = order, len(gaps), gaps
        self.steps, self.decays, self.inverse_variances, self.inverse_sds = np.empty((4, len(gaps)))
        self.covariances = np.empty((self.count, order))

    cdef bint factor(
        self, double sd, double lengthscale, const double* noise, double nugget
    ) noexcept nogil:
        cdef int t
        cdef double step, rate = sqrt(2 * self.order - 1) / lengthscale, variance = sd * sd
        cdef bint done
        for t in range(self.count):
            step = rate * self.gaps[t]
            self.steps[t] = step if step < 60 else 60
            self.decays[t] = -self.steps[t]
        vexp(&self.decays[0], &self.decays[0], self.count)
        if self.order == 1:
            done = forecast(1, arrays(self), variance, noise, nugget * variance)
        elif self.order == 2:
            done = forecast(2, arrays(self), variance, noise, nugget * variance)
        else:
            done = forecast(3, arrays(self), variance, noise, nugget * variance)
        vsqrt(&self.inverse_variances[0], &self.inverse_sds[0], self.count)
        return done

    cdef void apply(self, bint inverse, bint transposed, double* x, double* means) noexcept nogil:
        if transposed and self.order == 1:
            backwards(1, arrays(self), inverse, x, means)
        elif transposed and self.order == 2:
            backwards(2, arrays(self), inverse, x, means)
        elif transposed:
            backwards(3, arrays(self), inverse, x, means)
        elif self.order == 1:
            forwards(1, arrays(self), inverse, x, means)
        elif self.order == 2:
            forwards(2, arrays(self), inverse, x, means)
        else:
            forwards(3, arrays(self), inverse, x, means)

    cdef void variances(self, double* diagonal, double* conditional) noexcept nogil:
        if self.order == 1:
            information(1, arrays(self), diagonal, conditional)
        elif self.order == 2:
            information(2, arrays(self), diagonal, conditional)
        else:
            information(3, arrays(self), diagonal, conditional)

    def prepare(self, double sd, double lengthscale, const double[::1] noise, double nugget):
        if noise.shape[0] != self.count or not self.factor(sd, lengthscale, &noise[0], nugget):
            raise np.linalg.LinAlgError("the covariance is not positive definite")

    def smooth(self, double[:, ::1] observed):
        """The conditional means given each row, which is overwritten."""
        cdef double[:, ::1] means = np.empty((observed.shape[0], self.count))
        cdef int j
        with nogil:
            for j in range(observed.shape[0]):
                self.apply(True, False, &observed[j, 0], &means[j, 0])
                self.apply(True, True, &observed[j, 0], &means[j, 0])
        return np.asarray(means)

    def colour(self, double[:, ::1] white):
        """Multiply each row by L, in place."""
        cdef int j
        for j in range(white.shape[0]):
            self.apply(False, False, &white[j, 0], NULL)

    def conditional_variances(self):
        cdef double[:, ::1] out = np.empty((2, self.count))
        self.variances(&out[0, 0], &out[1, 0])
        return np.asarray(out[1])
