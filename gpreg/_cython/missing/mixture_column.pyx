"""The candidates for a column that a mixture models: a lattice of latent values, then every lump.

The lattice is on the circle of u = F(t), for Student's F with 2 degrees of freedom, whose tails
are heavier than any mixture's. A unit that is in a lump lays it from a uniform u.

A stray needs a wider lattice. Whether a unit gets one is drawn given whether it is a stray, and
each candidate's weight includes its own chance of that draw, which keeps the update exact.
"""

cimport cython
from libc.math cimport M_PI, NAN, exp, fabs, floor, isfinite, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_uniform

from gpreg._cython.math.linalg cimport axpy
from gpreg._cython.math.vector cimport vexp, vlog, vlog1p
from gpreg._cython.missing.covariates cimport lay_circle

import numpy as np

cdef double ROOT_2PI = sqrt(2 * M_PI)
cdef double FLOOR = -600  # keeps a density from underflowing
cdef double SPREAD = 1.15  # the scale of a lattice, in sds
cdef double[2] WIDE_CHANCES = [0.05, 0.8]  # of a wide lattice, for an ordinary unit and for a stray


cdef inline int component(int source, int components) noexcept nogil:
    return source if source < components else source - components


@cython.final
cdef class MixtureColumn(Column):
    def __init__(self, model, Experts own, links, limits, z_limits, support):
        super().__init__(model, own, links, limits, z_limits)
        self.experts, self.lumps, grid = own, support.lumps, support.grid
        self.origin, self.step, self.points = grid.origin, grid.step, np.array(grid.points, float)
        self.lower, self.upper, self.softness = support.lower, support.upper, support.softness
        self.least, self.most = support.inner
        self.latent_centre, self.latent_scale = support.centre, support.scale
        units, classes = len(model.missing), own.components + len(support.lumps)
        self.latent, self.offered = np.zeros((2, units * self.width))
        self.sources = own.components * (2 if own.stray_chance else 1)
        self.uniforms, self.terms = np.zeros(units), np.zeros(units * self.width * self.sources)
        self.wide = np.zeros(units, np.uint8)
        self.chances, self.sds = np.zeros(units * classes), np.zeros(self.sources)

    cdef void restore(self, int count) noexcept nogil:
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
        if self.points.shape[0]:
            for i in range(count):
                x[i] = self.nearest_point(x[i])
        elif step:
            for i in range(count):
                x[i] = origin + step * floor((x[i] - origin) / step + 0.5)
        for i in range(count):
            x[i] = min(max(x[i], least), most)

    cdef double nearest_point(self, double x) noexcept nogil:
        cdef Py_ssize_t middle, low = 0, high = self.points.shape[0] - 1
        while low < high:
            middle = (low + high) // 2
            if self.points[middle] + self.points[middle + 1] < 2 * x:
                low = middle + 1
            else:
                high = middle
        return self.points[low]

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
        for k in range(self.sources):
            self.sds[k] = exp(offsets[components + component(k, components)])
            self.sds[k] *= 1 if k < components else self.experts.stray_width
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
                inverse = sharpness / self.sds[k]
                mean = self.own.eta[unit, 0] + offsets[component(k, components)]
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
        if self.wide[i]:
            stray *= WIDE_CHANCES[1] / WIDE_CHANCES[0]
        else:
            stray *= (1 - WIDE_CHANCES[1]) / (1 - WIDE_CHANCES[0])
        for j in range(points):
            if not (z_low < z[j] < z_high or (j == 0 and present < 0)):
                weights[j] = 0
            values[j] = offered[j] = min(max(offered[j], low), high)
        for k in range(self.sources):
            share = chances[component(k, components)] * (ordinary if k < components else stray)
            share /= self.sds[k]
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
        cdef const double* offered = &self.offered[i * self.width]
        cdef double left, total = 0
        cdef int point = 0, source = 0
        for k in range(self.lumps.shape[0]):
            if value == self.lumps[k]:
                self.experts.classes[self.missing[unit]] = components + k
                return
        for j in range(points):
            for k in range(self.sources if offered[j] == value else 0):
                total += terms[k * points + j]
        left = total * self.uniforms[i]
        for j in range(points):
            for k in range(self.sources if offered[j] == value else 0):
                if terms[k * points + j] > 0 and left >= 0:
                    point, source = j, k
                    left -= terms[k * points + j]
        if total > 0:  # if not, it stays, and its value has only been rounded on the way
            k = component(source, components)
            self.experts.classes[self.missing[unit]] = k
            self.experts.damping[self.missing[unit]] = self.sds[k] / self.sds[source]
            self.own.target[self.missing[unit]] = self.latent[i * self.width + point]
