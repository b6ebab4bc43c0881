"""A mixture of normals about one curve, and the candidates for a column that it models.

A unit's class is its gate's outcome: one of the components or, after those, one of the lumps. In
component k the latent value is normal, with mean η + aₖ and sd sₖ exp(dγ) for a row d of `spreads`.
θ holds η's coefficients, each aₖ, each log sₖ, and γ. Any unit may be a stray, whose sd is several
times that.
"""

cimport cython
from libc.math cimport M_PI, NAN, exp, fabs, floor, isfinite, log, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_gamma, random_standard_normal, random_standard_uniform,
)

from gpreg._cython.selection.augmentation cimport truncated_normal
from gpreg._cython.missing.covariates cimport Column, lay_circle
from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemv, syrk, trsv
from gpreg._cython.missing.regressions cimport Multinomial, Regression
from gpreg._cython.math.vector cimport vexp, vlog, vlog1p

import numpy as np

cdef double ROOT_2PI = sqrt(2 * M_PI)
cdef double FLOOR = -600  # keeps a density from underflowing
cdef double SPREAD = 1.15  # the scale of a lattice, in sds
# Imputed values hold the curve back where none was seen. Adler's overrelaxation doubles its steps.
cdef double RELAXATION = -0.85
cdef double[2] WIDE_CHANCES = [0.05, 0.8]  # of a wide lattice, for an ordinary unit and for a stray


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
    cdef Multinomial gate  # None when there is one class
    cdef int components
    cdef double[::1] classes
    cdef const double[:, ::1] cells  # the latent interval of each value seen on a grid, or no rows
    cdef const int[::1] groups  # of the bends, which share a variance within each
    cdef double bend_scale, offset_sd, noise_shape, stray_chance, stray_width
    cdef double[::1] damping  # 1 / stray_width for a stray, and otherwise 1
    cdef const double[::1] noise_scales
    cdef double[::1] squares, counts
    cdef double[::1, :] scaled, factor, terms
    cdef const double[::1, :] spreads  # scaled so that γ's posterior has about unit covariance
    cdef const double[::1, :] spread_precision
    cdef double[::1] sharpness, trial_sharpness, errors  # the first is exp(−dγ), kept current

    def __init__(
        self, mixture, Multinomial gate, design, spreads, target, weights, cells, int width
    ):
        theta = mixture.theta
        super().__init__(mixture.curve, design, target, weights, theta, np.zeros((0, 0)), width)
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
        self.sharpen(&self.theta[0] + self.columns + 2 * self.components, &self.sharpness[0])

    def arrays(self):
        return *super().arrays(), np.asarray(self.damping)

    def resume(self, state):
        super().resume(state)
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
        if self.cells.shape[0]:
            self.draw_latent(rng)
        if self.components > 1:
            self.draw_classes(rng)
        if self.stray_chance:
            self.draw_strays(rng)
        self.draw_coefficients(rng)
        self.draw_sds(rng)
        if self.spreads.shape[1]:
            self.draw_spread(rng)

    cdef void draw_latent(self, bitgen_t* rng) noexcept nogil:
        cdef int i, k
        cdef double mean, sd
        for k in range(self.components):
            self.squares[k] = exp(self.theta[self.columns + self.components + k])
        for i in range(self.units):
            k = <int> self.classes[i]
            if k < self.components and self.cells[i, 0] < self.cells[i, 1]:  # not NaN
                mean, sd = self.eta[i, 0] + self.theta[self.columns + k], self.squares[k]
                sd /= self.sharpness[i] * self.damping[i]
                self.target[i] = mean + sd * truncated_normal(
                    rng, (self.cells[i, 0] - mean) / sd, (self.cells[i, 1] - mean) / sd
                )

    cdef void draw_classes(self, bitgen_t* rng) noexcept nogil:
        cdef int i, k, n = self.units, count = self.components
        cdef double t, top, offset, log_sd, inverse
        cdef double* terms = &self.terms[0, 0]
        for k in range(count):
            offset, log_sd = self.theta[self.columns + k], self.theta[self.columns + count + k]
            inverse = exp(-log_sd)
            for i in range(n):
                t = (self.target[i] - self.eta[i, 0] - offset) * inverse * self.sharpness[i]
                t *= self.damping[i]
                self.terms[i, k] = (self.gate.eta[i, k - 1] if k else 0) - log_sd - 0.5 * t * t
        for i in range(n):
            top = self.terms[i, 0]
            for k in range(1, count):
                top = max(top, self.terms[i, k])
            for k in range(count):
                self.terms[i, k] = max(self.terms[i, k] - top, FLOOR)
        vexp(terms, terms, <Py_ssize_t> n * count)
        for i in range(n):
            if self.classes[i] < count:
                self.classes[i] = pick(terms + i, count, n, random_standard_uniform(rng))

    cdef void draw_strays(self, bitgen_t* rng) noexcept nogil:
        cdef int i, k, n = self.units, count = self.components
        cdef double t, damped = 1 / self.stray_width
        cdef double at_centre = (1 - self.stray_chance) / (self.stray_chance * damped)
        cdef double* odds = &self.terms[0, 0]  # against being a stray
        for k in range(count):
            self.squares[k] = exp(-self.theta[self.columns + count + k])
        for i in range(n):
            k = min(<int> self.classes[i], count - 1)  # nothing reads the result for one in a lump
            t = self.target[i] - self.eta[i, 0] - self.theta[self.columns + k]
            t *= self.squares[k] * self.sharpness[i]
            odds[i] = max(-0.5 * t * t * (1 - damped * damped), FLOOR)
        vexp(odds, odds, n)
        for i in range(n):
            t = random_standard_uniform(rng) * (1 + at_centre * odds[i])
            self.damping[i] = damped if t < 1 else 1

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

    cdef void draw_coefficients(self, bitgen_t* rng) noexcept nogil:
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
            draw[j] *= 1 - RELAXATION
            draw[j] += sqrt(1 - RELAXATION * RELAXATION) * random_standard_normal(rng)
        trsv(b"T", size, factor, size, draw)
        for j in range(size):
            self.theta[j] = draw[j] + RELAXATION * self.theta[j]
        self.predict(&self.theta[0])

    cdef void draw_sds(self, bitgen_t* rng) noexcept nogil:
        cdef int i, k, count = self.components
        cdef double error
        for k in range(count):
            self.squares[k], self.counts[k] = self.noise_scales[k], self.noise_shape
        for i in range(self.units):
            k = <int> self.classes[i]
            if k < count:
                error = self.target[i] - self.eta[i, 0] - self.theta[self.columns + k]
                error *= self.damping[i]
                self.errors[i] = self.weights[i] * error * error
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
            square = self.errors[i] * sharpness[i] * sharpness[i]
            value -= 0.5 * square
            slopes[i] = square - self.weights[i] * (self.classes[i] < self.components)
        gemv(b"N", size, size, -1, &self.spread_precision[0, 0], size, gamma, 0, gradient)
        value += 0.5 * dot(size, gamma, gradient)
        gemv(b"T", n, size, 1, &self.spreads[0, 0], n, slopes, 1, gradient)
        return value

    cdef void draw_spread(self, bitgen_t* rng) noexcept nogil:
        """A Langevin proposal that a standard normal target would always accept."""
        cdef int i, k, size = self.spreads.shape[1], count = self.components
        cdef double* gamma = &self.theta[self.columns + 2 * count]
        cdef double* trial = &self.trial[0]
        cdef double* gradient = &self.gradient[0]
        cdef double step = 0.01 + 1.2 * random_standard_uniform(rng), sd = sqrt(step * (2 - step))
        for k in range(count):
            self.squares[k] = exp(-2 * self.theta[self.columns + count + k])
        for i in range(self.units):
            k = <int> self.classes[i]
            self.errors[i] = self.errors[i] * self.squares[k] if k < count else 0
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


@cython.final
cdef class MixtureColumn(Column):
    """A unit's candidates are a lattice of latent values and then every lump.

    The lattice is on the circle of u = F(t), for Student's F with 2 degrees of freedom, whose tails
    are heavier than any mixture's. A unit that is in a lump lays it from a uniform u.

    A stray needs a wider lattice. Whether a unit gets one is drawn given whether it is a stray, and
    each candidate's weight includes its own chance of that draw, which keeps the update exact.
    """

    cdef Experts experts
    cdef const double[::1] lumps
    cdef double lower, upper, softness, latent_centre, latent_scale, least, most  # of `Support`
    cdef double origin, step  # of its grid
    cdef int first  # of the units that were last given candidates
    cdef double[::1] latent, offered, uniforms, chances, sds
    cdef int sources  # the components, and then each again for strays if there can be any
    cdef double[::1] terms  # for each of those units, source and lattice point, its weight
    cdef unsigned char[::1] wide  # whether each of those units has a wide lattice

    def __init__(self, model, Experts own, links, limits, z_limits, support):
        super().__init__(model, own, links, limits, z_limits)
        self.experts, self.lumps, (self.origin, self.step) = own, support.lumps, support.grid
        self.lower, self.upper, self.softness = support.lower, support.upper, support.softness
        self.least, self.most = support.inner
        self.latent_centre, self.latent_scale = support.centre, support.scale
        units, classes = len(model.missing), own.components + len(support.lumps)
        self.latent, self.offered = np.zeros((2, units * self.width))
        self.sources = own.components * (2 if own.stray_chance else 1)
        self.uniforms, self.terms = np.zeros(units), np.zeros(units * self.width * self.sources)
        self.wide = np.zeros(units, np.uint8)
        self.chances, self.sds = np.zeros(units * classes), np.zeros(own.components)

    cdef void restore(self, int count) noexcept nogil:
        """`offered`, from so many latent values."""
        cdef int i, side
        cdef double bound, sign, c = self.softness, inverse = 1 / c
        cdef double centre = self.latent_centre, scale = self.latent_scale
        cdef double least = self.least, most = self.most, origin = self.origin, step = self.step
        cdef const double* z = &self.latent[0]
        cdef double* x = &self.offered[0]
        cdef double* work = &self.rest[0]
        # softplus(t) = max(t, 0) + log(1 + exp(−|t|)), and the first parts only clip.
        for i in range(count):
            x[i] = min(max(centre + scale * z[i], self.lower), self.upper)
        for side in range(2):
            bound, sign = self.upper if side else self.lower, 1 - 2 * side
            if isfinite(bound):
                for i in range(count):
                    work[i] = max(-fabs(centre + scale * z[i] - bound) * inverse, FLOOR)
                vexp(work, work, count)
                vlog1p(work, work, count)
                axpy(count, sign * c, work, x)
        if step:
            for i in range(count):
                x[i] = origin + step * floor((x[i] - origin) / step + 0.5)
        for i in range(count):
            x[i] = min(max(x[i], least), most)

    cdef void find_chances(self, int first, int count, int classes) noexcept nogil:
        cdef int i, k
        cdef double total
        cdef double* chances = &self.chances[0]
        for i in range(count):
            total = chances[i * classes] = 0
            for k in range(1, classes):
                chances[i * classes + k] = self.experts.gate.eta[self.missing[first + i], k - 1]
                total = max(total, chances[i * classes + k])
            for k in range(classes):
                chances[i * classes + k] = max(chances[i * classes + k] - total, -80.0)
        vexp(chances, chances, count * classes)

    cdef void lay_lattices(
        self, bitgen_t* rng, int first, int count, double* values, double* out
    ) noexcept nogil:
        cdef int i, j, k, unit, held, width = self.width, components = self.experts.components
        cdef int lumps = self.lumps.shape[0], points = width - lumps, classes = components + lumps
        cdef const double* offsets = &self.own.theta[self.own.columns]
        cdef double total, mean, sd, low, high, location, spread, t, u, inverse, sharpness
        cdef double* chances
        cdef double* z
        cdef double* terms
        self.first = first
        self.find_chances(first, count, classes)
        for k in range(components):
            self.sds[k] = exp(offsets[components + k])
        for i in range(count):
            unit, chances = self.missing[first + i], &self.chances[i * classes]
            z, low, high = &self.latent[i * width], self.z_lows[first + i], self.z_highs[first + i]
            total, mean, sd, sharpness = 0, 0, 0, self.experts.sharpness[unit]
            for k in range(components):
                total, mean = total + chances[k], mean + chances[k] * offsets[k]
            mean /= total
            for k in range(components):
                sd += chances[k] / total * (self.sds[k] / sharpness + fabs(offsets[k] - mean))
            mean += self.own.eta[unit, 0]
            held = self.experts.classes[unit] < components
            if self.experts.stray_chance:
                u = WIDE_CHANCES[held and self.experts.damping[unit] < 1]
                self.wide[i] = random_standard_uniform(rng) < u
                sd *= self.experts.stray_width if self.wide[i] else 1
            spread = SPREAD * sd / (1 + SPREAD * max(low - mean, mean - high, 0.0) / sd)
            spread = min(spread, 0.2 * (high - low)) if high > low else 1
            location = min(max(mean, low + spread), high - spread)
            self.anchor(first + i, &location, &spread)
            t = (self.own.target[unit] - location) / spread
            z[0] = 0.5 + 0.5 * t / sqrt(2 + t * t) if held else random_standard_uniform(rng)
            lay_circle(rng, z, points, self.anchored)
            for j in range(points):
                u = max(2 * z[j] * (1 - z[j]), 1e-30)
                t = 1 / sqrt(u)  # its cube is dt/du
                z[j] = location + spread * (2 * z[j] - 1) * t
                out[i * width + j] = t * t * t * (spread * sharpness / (points * ROOT_2PI))
            if held:
                z[0] = self.own.target[unit]
            for k in range(self.sources):
                terms = &self.terms[(i * self.sources + k) * points]
                inverse = sharpness / self.sd(k)
                mean = self.own.eta[unit, 0] + offsets[k % components]
                for j in range(points):
                    t = (z[j] - mean) * inverse
                    terms[j] = max(-0.5 * t * t, FLOOR)
            self.uniforms[i] = random_standard_uniform(rng)
        vexp(&self.terms[0], &self.terms[0], count * self.sources * points)
        self.restore(count * width)
        for i in range(count):
            self.offer(i, values + i * width, out + i * width)
        vlog(out, out, count * width)
        if self.link_count:
            for i in range(count * width):
                self.z[i] = self.standardise(values[i])

    cdef inline double sd(self, int source) noexcept nogil:
        cdef int k = source - self.experts.components
        return self.sds[source] if k < 0 else self.sds[k] * self.experts.stray_width

    cdef inline double lattice_chance(self, int i, bint stray) noexcept nogil:
        """Of the kind of lattice that the i-th unit has, were it a stray or were it not."""
        return WIDE_CHANCES[stray] if self.wide[i] else 1 - WIDE_CHANCES[stray]

    cdef void offer(self, int i, double* values, double* weights) noexcept nogil:
        """The values and weights for the i-th unit of a batch, with its present value first."""
        cdef int j, k, width = self.width, components = self.experts.components
        cdef int lumps = self.lumps.shape[0], points = width - lumps, unit = self.first + i
        cdef int present = <int> self.experts.classes[self.missing[unit]] - components
        cdef const double* chances = &self.chances[i * (components + lumps)]
        cdef const double* z = &self.latent[i * width]
        cdef double* terms = &self.terms[i * self.sources * points]
        cdef double* offered = &self.offered[i * width]
        cdef double z_low = self.z_lows[unit], z_high = self.z_highs[unit]
        cdef double share, low = self.lows[unit], high = self.highs[unit]
        # Relative to a lump, in which no unit is a stray.
        cdef double ordinary = 1 - self.experts.stray_chance, stray = self.experts.stray_chance
        stray *= self.lattice_chance(i, True) / self.lattice_chance(i, False)
        for j in range(points):
            if not (z_low < z[j] < z_high or (j == 0 and present < 0)):
                weights[j] = 0
            values[j] = offered[j] = min(max(offered[j], low), high)
        for k in range(self.sources):
            share = chances[k % components] * (ordinary if k < components else stray) / self.sd(k)
            for j in range(points):
                terms[k * points + j] *= share * weights[j]
        for j in range(points):
            weights[j] = 0
            for k in range(self.sources):
                weights[j] += terms[k * points + j]
        for k in range(lumps):
            values[points + k] = min(max(self.lumps[k], low), high)
            weights[points + k] = chances[components + k] if low <= self.lumps[k] <= high else 0
        if present >= 0:
            j = points + present
            values[0], values[j] = values[j], values[0]
            weights[0], weights[j] = weights[j], weights[0]

    cdef double standard_errors(self, int i, double* out) noexcept nogil:
        cdef int j, unit = self.missing[self.first + i], points = self.width - self.lumps.shape[0]
        cdef double mean = self.own.eta[unit, 0] + self.own.theta[self.own.columns]
        cdef double inverse = self.experts.sharpness[unit] / self.sds[0]
        if self.experts.classes[unit]:  # it stays in its lump
            points, inverse = 1, 0
        for j in range(self.width):
            out[j] = (self.latent[i * self.width + j] - mean) * inverse if j < points else NAN
        return inverse

    cdef void reweigh(self, int i, const double* changes) noexcept nogil:
        cdef int j, points = self.width - self.lumps.shape[0]
        for j in range(points if self.step else 0):  # only on a grid has a value several sources
            self.terms[i * points + j] *= exp(min(changes[j], -FLOOR))

    cdef void settle(self, int unit, double value) noexcept nogil:
        """All else depends on the value alone, so the own weights choose among its sources."""
        cdef int j, k, i = unit - self.first, components = self.experts.components
        cdef int points = self.width - self.lumps.shape[0]
        cdef double* terms = &self.terms[i * self.sources * points]
        cdef bint found = False
        for k in range(self.lumps.shape[0]):
            if value == self.lumps[k]:
                self.experts.classes[self.missing[unit]] = components + k
                return
        for j in range(points):
            for k in range(self.sources):
                if self.offered[i * self.width + j] != value:
                    terms[k * points + j] = 0
                found |= terms[k * points + j] > 0
        if found:  # if not, it stays, and its value has only been rounded on the way
            j = pick(terms, self.sources * points, 1, self.uniforms[i])
            k = j // points
            self.experts.classes[self.missing[unit]] = k % components
            self.experts.damping[self.missing[unit]] = self.sds[k % components] / self.sd(k)
            self.own.target[self.missing[unit]] = self.latent[i * self.width + j % points]
