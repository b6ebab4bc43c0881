"""A mixture of normals about one curve.

A unit's class is its gate's outcome: one of the components or, after those, one of the lumps. In
component k the latent value is normal, with mean η + aₖ and sd sₖ exp(dγ) for a row d of `spreads`.
θ holds η's coefficients, each aₖ, each log sₖ, and γ. Any unit may be a stray, whose sd is several
times that.
"""

cimport cython
from libc.math cimport exp, log, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_gamma, random_standard_normal, random_standard_uniform,
)

from gpreg._cython.selection.augmentation cimport truncated_normal
from gpreg._cython.math.linalg cimport cholesky, dot, gemv, syrk, trsv
from gpreg._cython.missing.regressions cimport Multinomial, Regression
from gpreg._cython.math.vector cimport vexp

import numpy as np

cdef double FLOOR = -600  # keeps a density from underflowing
# Imputed values hold the curve back where none was seen. Adler's overrelaxation doubles its steps.
cdef double RELAXATION = -0.85


cdef inline int pick(const double* weights, int count, Py_ssize_t step, double u) noexcept nogil:
    """Invert the distribution with these weights at u."""
    cdef int k
    cdef double left = 0
    for k in range(count):
        left += weights[k * step]
    left *= u
    for k in range(count - 1):
        left -= weights[k * step]
        if left < 0:
            return k
    return count - 1


cdef inline void multiply(int n, const double* a, const double* b, double* out) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] = a[i] * b[i]


@cython.final
cdef class Experts(Regression):
    def __init__(
        self, mixture, Multinomial gate, design, spreads, target, weights, cells, int width
    ):
        theta = mixture.theta
        super().__init__(mixture.curve, design, target, weights, theta, np.zeros((0, 0)), width)
        self.weights = self.counted = np.array(weights, float)
        self.gate, self.components, self.cells = gate, mixture.components, cells
        self.classes = np.zeros(self.units) if gate is None else gate.target
        self.groups = mixture.curve.basis.groups
        self.bend_scale, self.offset_sd, self.noise_shape, self.noise_scales = mixture.prior[:4]
        self.stray_chance, self.stray_width = mixture.prior[4:]
        size = self.columns + self.components
        self.log_sd = size
        self.squares, self.counts = np.zeros((2, size))
        self.scaled = np.zeros((self.units, size), order="F")
        self.factor = np.zeros((size, size), order="F")
        self.terms = np.zeros((self.units, 1 if gate is None else gate.outcomes + 1), order="F")
        self.spreads = np.asfortranarray(spreads)
        self.spread_precision = np.asfortranarray(mixture.spread.precision)
        self.sharpness, self.trial_sharpness, self.errors, self.damping = np.ones((4, self.units))
        self.everyone, self.exposed = np.arange(self.units, dtype=np.intc), np.zeros(0, np.intc)
        self.refresh()

    def arrays(self):
        return *super().arrays(), np.asarray(self.damping)

    def resume(self, state):
        super().resume(state)
        self.refresh()

    cdef void refresh(self) noexcept nogil:
        self.predict(&self.theta[0])
        self.sharpen(&self.theta[0] + self.columns + 2 * self.components, &self.sharpness[0])

    def plain_coordinates(self):
        return np.append(np.arange(self.columns - self.bends), self.log_sd)

    cdef double likelihood(self, const double* theta, double* gradient) noexcept nogil:
        """For a single component and no strays, as a function of the plain coordinates alone."""
        cdef int i
        cdef double error, weight, log_sd = theta[self.log_sd], precision = exp(-2 * log_sd)
        cdef double squares = 2 * self.noise_scales[0] * precision, count = 2 * self.noise_shape
        for i in range(self.units):
            error = self.target[i] - self.eta[i, 0] - theta[self.columns]
            weight = self.weights[i] * (self.classes[i] == 0)
            self.residual[i, 0] = weight * precision * self.sharpness[i] ** 2 * error
            squares += self.residual[i, 0] * error
            count += weight
        gradient[self.log_sd] = squares - count
        return -0.5 * squares - count * log_sd

    cdef double sharpen(self, const double* gamma, double* out) noexcept nogil:
        """out = exp(−dγ). Returns the sum of its logs over the units that are in no lump."""
        cdef int i, n = self.units
        cdef double total = 0
        if self.spreads.shape[1]:
            gemv(b"N", n, self.spreads.shape[1], -1, &self.spreads[0, 0], n, gamma, 0, out)
            for i in range(n):
                total += self.weights[i] * out[i] * (self.classes[i] < self.components)
            vexp(out, out, n)
        return total

    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil:
        self.draw_sources(rng, &self.everyone[0], self.units)
        self.draw_coefficients(rng, RELAXATION)
        self.square_errors()
        self.draw_sds(rng)
        self.draw_spread(rng)

    def expose(self, units):
        self.exposed = np.union1d(self.exposed, units).astype(np.intc)

    cdef void update_exposed(self, bitgen_t* rng) noexcept nogil:
        """A unit's component holds its imputed predictors near where they are."""
        if self.exposed.shape[0]:
            self.draw_sources(rng, &self.exposed[0], self.exposed.shape[0])

    cdef void draw_sources(self, bitgen_t* rng, const int* units, int n) noexcept nogil:
        if self.cells.shape[0]:
            self.draw_latent(rng, units, n)
        if self.components > 1:
            self.draw_classes(rng, units, n)
        if self.stray_chance:
            self.draw_strays(rng, units, n)

    cdef void draw_latent(self, bitgen_t* rng, const int* units, int n) noexcept nogil:
        cdef int i, j, k
        cdef double mean, sd
        for k in range(self.components):
            self.squares[k] = exp(self.theta[self.columns + self.components + k])
        for j in range(n):
            i = units[j]
            k = <int> self.classes[i]
            if k < self.components and self.cells[i, 0] < self.cells[i, 1]:  # not NaN
                mean, sd = self.eta[i, 0] + self.theta[self.columns + k], self.squares[k]
                sd /= self.sharpness[i] * self.damping[i]
                self.target[i] = mean + sd * truncated_normal(
                    rng, (self.cells[i, 0] - mean) / sd, (self.cells[i, 1] - mean) / sd
                )

    cdef void draw_classes(self, bitgen_t* rng, const int* units, int n) noexcept nogil:
        cdef Py_ssize_t i, j, k, count = self.components
        cdef double t, top, offset, log_sd, inverse
        cdef double* terms = &self.terms[0, 0]
        for k in range(count):
            offset, log_sd = self.theta[self.columns + k], self.theta[self.columns + count + k]
            inverse = exp(-log_sd)
            for j in range(n):
                i = units[j]
                t = (self.target[i] - self.eta[i, 0] - offset) * inverse * self.sharpness[i]
                t *= self.damping[i]
                terms[j + k * n] = (self.gate.eta[i, k - 1] if k else 0) - log_sd - 0.5 * t * t
        for j in range(n):
            top = terms[j]
            for k in range(1, count):
                top = max(top, terms[j + k * n])
            for k in range(count):
                terms[j + k * n] = max(terms[j + k * n] - top, FLOOR)
        vexp(terms, terms, n * count)
        for j in range(n):
            if self.classes[units[j]] < count:
                self.classes[units[j]] = pick(terms + j, count, n, random_standard_uniform(rng))

    cdef void draw_strays(self, bitgen_t* rng, const int* units, int n) noexcept nogil:
        cdef int i, j, k, count = self.components
        cdef double t, damped = 1 / self.stray_width
        cdef double at_centre = (1 - self.stray_chance) / (self.stray_chance * damped)
        cdef double* odds = &self.terms[0, 0]  # against being a stray
        for k in range(count):
            self.squares[k] = exp(-self.theta[self.columns + count + k])
        for j in range(n):
            i = units[j]
            k = min(<int> self.classes[i], count - 1)  # nothing reads the result for one in a lump
            t = self.target[i] - self.eta[i, 0] - self.theta[self.columns + k]
            t *= self.squares[k] * self.sharpness[i]
            odds[j] = max(-0.5 * t * t * (1 - damped * damped), FLOOR)
        vexp(odds, odds, n)
        for j in range(n):
            t = random_standard_uniform(rng) * (1 + at_centre * odds[j])
            self.damping[units[j]] = damped if t < 1 else 1

    cdef void gather(self, double* moments) noexcept nogil:
        """X'WX, into `factor`, and X'Wz, where X has the design and the components' indicators."""
        cdef int i, j, k, n = self.units, p = self.columns, size = p + self.components
        cdef double* roots = &self.residual[0, 0]
        for k in range(self.components):
            self.squares[k] = exp(-self.theta[size + k])
        for i in range(n):
            k = <int> self.classes[i]
            roots[i] = sqrt(self.weights[i]) * self.squares[k] if k < self.components else 0
            roots[i] *= self.sharpness[i] * self.damping[i]
        for j in range(p):
            multiply(n, roots, &self.design[0, j], &self.scaled[0, j])
        for k in range(self.components):
            for i in range(n):
                self.scaled[i, p + k] = roots[i] if self.classes[i] == k else 0
        for i in range(n):
            roots[i] *= self.target[i]
        syrk(b"T", size, n, 1, &self.scaled[0, 0], n, 0, &self.factor[0, 0], size)
        gemv(b"T", n, size, 1, &self.scaled[0, 0], n, roots, 0, moments)

    cdef void draw_coefficients(self, bitgen_t* rng, double relaxation) noexcept nogil:
        """Each group of bends' variance, and then the coefficients and offsets together."""
        cdef int i, j, k, p = self.columns, size = p + self.components, first = p - self.bends
        cdef double* draw = &self.trial[0]
        cdef double* factor = &self.factor[0, 0]
        self.gather(draw)
        for j in range(p):
            draw[j] += self.pull[j]
            for i in range(j, p):
                self.factor[i, j] += self.precision[i, j]
        for j in range(p, size):
            self.factor[j, j] += 1 / (self.offset_sd * self.offset_sd)
        for j in range(self.bends):
            self.squares[j], self.counts[j] = self.bend_scale * self.bend_scale, 1
        for j in range(self.bends):
            self.squares[self.groups[j]] += self.theta[first + j] * self.theta[first + j]
            self.counts[self.groups[j]] += 1
        for j in range(self.bends):
            k = self.groups[j]
            if j == 0 or k != self.groups[j - 1]:
                self.counts[k] = 2 * random_standard_gamma(rng, self.counts[k] / 2)
            self.factor[first + j, first + j] += self.counts[k] / self.squares[k]
        if not cholesky(size, factor, size):
            return
        trsv(b"N", size, factor, size, draw)
        for j in range(size):
            draw[j] *= 1 - relaxation
            draw[j] += sqrt(1 - relaxation * relaxation) * random_standard_normal(rng)
        trsv(b"T", size, factor, size, draw)
        for j in range(size):
            self.theta[j] = draw[j] + relaxation * self.theta[j]
        self.predict(&self.theta[0])

    cdef void square_errors(self) noexcept nogil:
        """Weighted, and zero in a lump."""
        cdef int i, k
        cdef double error
        for i in range(self.units):
            k, error = <int> self.classes[i], 0
            if k < self.components:
                error = self.target[i] - self.eta[i, 0] - self.theta[self.columns + k]
            self.errors[i] = self.weights[i] * (error * self.damping[i]) ** 2

    cdef void draw_sds(self, bitgen_t* rng) noexcept nogil:
        cdef int i, k, count = self.components
        for k in range(count):
            self.squares[k], self.counts[k] = self.noise_scales[k], self.noise_shape
        for i in range(self.units):
            k = <int> self.classes[i]
            if k < count:
                self.squares[k] += 0.5 * self.errors[i] * self.sharpness[i] * self.sharpness[i]
                self.counts[k] += 0.5 * self.weights[i]
        for k in range(count):
            self.theta[self.columns + count + k] = 0.5 * log(
                self.squares[k] / random_standard_gamma(rng, self.counts[k])
            )

    cdef double spread_density(
        self, const double* gamma, const double* sharpness, double* gradient
    ) noexcept nogil:
        """γ's log density, but for the sum that `sharpen` returns, and the gradient of both."""
        cdef int i, n = self.units, size = self.spreads.shape[1]
        cdef double square, value = 0
        cdef double* slopes = &self.residual[0, 0]
        for i in range(n):
            square = self.squares[min(<int> self.classes[i], self.components - 1)]
            square *= self.errors[i] * sharpness[i] * sharpness[i]
            value -= 0.5 * square
            slopes[i] = square - self.weights[i] * (self.classes[i] < self.components)
        gemv(b"N", size, size, -1, &self.spread_precision[0, 0], size, gamma, 0, gradient)
        value += 0.5 * dot(size, gamma, gradient)
        gemv(b"T", n, size, 1, &self.spreads[0, 0], n, slopes, 1, gradient)
        return value

    cdef void draw_spread(self, bitgen_t* rng) noexcept nogil:
        """A Langevin proposal that a standard normal target would always accept."""
        cdef int i, k, size = self.spreads.shape[1], count = self.components
        if not size:
            return
        cdef double* gamma = &self.theta[self.columns + 2 * count]
        cdef double* trial = &self.trial[0]
        cdef double* gradient = &self.gradient[0]
        cdef double step = 0.01 + 1.2 * random_standard_uniform(rng), sd = sqrt(step * (2 - step))
        for k in range(count):
            self.squares[k] = exp(-2 * self.theta[self.columns + count + k])
        cdef double noise, gain = -self.sharpen(gamma, &self.sharpness[0])
        gain -= self.spread_density(gamma, &self.sharpness[0], gradient)
        for k in range(size):
            noise = random_standard_normal(rng)
            trial[k] = gamma[k] + step * gradient[k] + sd * noise
            gain += 0.5 * noise * noise
        gain += self.sharpen(trial, &self.trial_sharpness[0])
        gain += self.spread_density(trial, &self.trial_sharpness[0], gradient)
        for k in range(size):
            noise = (gamma[k] - trial[k] - step * gradient[k]) / sd
            gain -= 0.5 * noise * noise
        if log(random_standard_uniform(rng)) < gain:
            for k in range(size):
                gamma[k] = trial[k]
            for i in range(self.units):
                self.sharpness[i] = self.trial_sharpness[i]

    cdef void weigh(self, int unit, int width, double* out) noexcept nogil:
        cdef int j, k = <int> self.classes[unit]
        if k >= self.components:
            return
        cdef double error = self.target[unit] - self.eta[unit, 0] - self.theta[self.columns + k]
        cdef double half = 0.5 * self.weights[unit] * self.sharpness[unit] * self.sharpness[unit]
        half *= self.damping[unit] * self.damping[unit]
        half *= exp(-2 * self.theta[self.columns + self.components + k])
        for j in range(width):
            out[j] -= half * (error - self.shifts[j]) * (error - self.shifts[j])
