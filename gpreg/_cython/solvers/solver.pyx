"""Join the expanded terms and the structured part, by the Woodbury identity.

With C the covariance of the structured part plus the noise, and a = L u, the white coefficients
u have precision B = I + L'Φ'C⁻¹ΦL and mean B⁻¹L'Φ'C⁻¹z. The fixed effects come last, with L = I
and their own prior in place of the identity, so the leading block of B's factor is what remains
when they are held fixed.
"""

from libc.math cimport isfinite, log
from libc.string cimport memcpy

import numpy as np

from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.math.linalg cimport cholesky, copy_transposed, dot, gemv, mirror, trmv, trsv
from gpreg._cython.objects cimport borrowed, length

# A process can imitate a fixed effect so well that what is left of its precision is lost in
# rounding. This share of that precision is added back.
cdef double ROUNDING = 2e-14


cdef void transpose(Py_ssize_t n, double* a, Py_ssize_t ld) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(n):
        for i in range(j):
            a[i + j * ld], a[j + i * ld] = a[j + i * ld], a[i + j * ld]


cdef class Solver:
    def __init__(self, Observations rows, expansions, Covariance sites, fixed_prior):
        """The fixed effects' log prior is −½ [a, −1]' fixed_prior [a, −1]."""
        self.rows, self.expansions, self.sites = rows, tuple(expansions), sites
        self.fixed_prior = fixed_prior
        self.fixed = len(fixed_prior) - 1
        self.noise_size = rows.capacity + sites.noise_size
        width = rows.capacity + 1
        self.columns = np.empty(width, np.intc)
        self.system, self.scratch = np.empty((2, width * width))
        self.means, self.white_means = np.empty((2, sites.count * width))
        self.white_mean, self.coefficients = np.empty((2, width))
        self.precision, self.field = np.empty((2, sites.count))

    cdef bint factor(self, const double* values, double scale, bint draws) noexcept nogil:
        cdef Py_ssize_t i, j, t, first = 0, m = 0, ld, random, sites = self.sites.count
        cdef double* system = &self.system[0]
        cdef void* term
        cdef bint merged = self.sites.is_merged
        self.scale = scale
        self.too_small = False
        for t in range(length(<void*> self.expansions)):
            term = borrowed(<void*> self.expansions, t)
            if not (<Expansion> term).select(values, scale * self.rows.total_for(first)):
                return False
            self.too_small |= (<Expansion> term).too_small
            for j in range((<Expansion> term).count):
                self.columns[m + j] = first + (<Expansion> term).columns[j]
            m += (<Expansion> term).count
            first += (<Expansion> term).capacity
        random = m
        for j in range(self.fixed + 1):
            self.columns[m + j] = first + j
        m = self.count = m + self.fixed
        ld = m + 1

        # [Φ, z]' C⁻¹ [Φ, z] has a part within the sites and a part between them.
        self.rows.summarise(&self.columns[0], m, NULL if merged else &self.means[0], system)
        if sites:
            for i in range(sites):
                self.precision[i] = scale * self.rows.site_weights[i]
            if not self.sites.factor(values, &self.precision[0], draws):
                return False
            if merged:
                self.sites.add_merged_gram(
                    &self.columns[0], ld, scale, &self.white_means[0], system
                )
            else:
                memcpy(&self.white_means[0], &self.means[0], sites * ld * sizeof(double))
                self.sites.add_gram(&self.white_means[0], ld, scale, system)
        elif scale != 1:
            for j in range(ld):
                for i in range(j, ld):
                    system[i + j * ld] *= scale

        self.whiten_system(ld)
        for j in range(random):
            system[j * (ld + 1)] += 1
        for j in range(random, m):
            system[j * (ld + 1)] *= 1 + ROUNDING
        for j in range(self.fixed + 1):
            for i in range(j, self.fixed + 1):
                system[random + i + (random + j) * ld] += self.fixed_prior[i, j]

        if not cholesky(m, system, ld):
            return False
        self.log_determinant, self.fixed_log_determinant = self.sites.log_determinant, 0
        for j in range(m):
            self.white_mean[j] = system[m + j * ld]
            if j < random:
                self.log_determinant += 2 * log(system[j * (ld + 1)])
            else:
                self.fixed_log_determinant += 2 * log(system[j * (ld + 1)])
        trsv(b"N", m, system, ld, &self.white_mean[0])
        self.quadratic = system[ld * ld - 1] - dot(m, &self.white_mean[0], &self.white_mean[0])
        return isfinite(self.evidence())

    cdef void whiten_system(self, Py_ssize_t ld) noexcept nogil:
        """The lower triangle of `system` becomes that of L' system L, for the block diagonal L.

        The blocks above the diagonal are multiplied on the right and reflected, and then those
        below it are multiplied on the right.
        """
        cdef Py_ssize_t t, first = 0, last, top
        cdef double* system = &self.system[0]
        cdef double* scratch = &self.scratch[0]
        cdef void* term
        mirror(ld, system, ld)
        for t in range(length(<void*> self.expansions)):
            term = borrowed(<void*> self.expansions, t)
            last = first + (<Expansion> term).count
            top = first if (<Expansion> term).is_large else last
            if top:
                (<Expansion> term).scale_columns(system + first * ld, top, ld, scratch)
            transpose(top - first, system + first * (ld + 1), ld)
            copy_transposed(first, last - first, system + first * ld, system + first, ld)
            first = last
        first = 0
        for t in range(length(<void*> self.expansions)):
            term = borrowed(<void*> self.expansions, t)
            last = first + (<Expansion> term).count
            top = last if (<Expansion> term).is_large else first
            if (<Expansion> term).is_large:
                (<Expansion> term).scale_both_sides(system + first * (ld + 1), ld)
            (<Expansion> term).scale_columns(system + top + first * ld, ld - top, ld, scratch)
            first = last

    cdef double evidence(self) noexcept nogil:
        return -0.5 * (self.quadratic + self.log_determinant + self.fixed_log_determinant)

    cdef void apply_roots(self, char op, double* x) noexcept nogil:
        cdef Py_ssize_t t
        cdef void* term
        for t in range(length(<void*> self.expansions)):
            term = borrowed(<void*> self.expansions, t)
            (<Expansion> term).apply(op, x)
            x += (<Expansion> term).count

    cdef void colour(self) noexcept nogil:
        """coefficients = L R⁻ᵀ coefficients, where B = R R'."""
        trsv(b"T", self.count, &self.system[0], self.count + 1, &self.coefficients[0])
        self.apply_roots(b"N", &self.coefficients[0])

    cdef void subtract_fit(self) noexcept nogil:
        """field −= the sites' means of Φa."""
        cdef int sites = self.sites.count
        if sites:
            gemv(
                b"N", sites, self.count, -1, &self.means[0], sites, &self.coefficients[0], 1,
                &self.field[0],
            )

    cdef void draw_coefficients(self, const double* noise) noexcept nogil:
        cdef int j
        for j in range(self.count):
            self.coefficients[j] = self.white_mean[j] + (noise[self.columns[j]] if noise else 0)
        self.colour()

    cdef void draw_field(self, const double* noise) noexcept nogil:
        cdef Py_ssize_t sites = self.sites.count
        memcpy(&self.field[0], &self.means[self.count * sites], sites * sizeof(double))
        self.subtract_fit()
        if noise:
            self.sites.draw(&self.field[0], noise + self.rows.capacity)
        else:
            self.sites.smooth(&self.field[0])

    cdef void draw(self, const double* noise, double* eta) noexcept nogil:
        self.draw_coefficients(noise)
        self.complete(noise, eta)

    cdef void complete(self, const double* noise, double* eta) noexcept nogil:
        self.draw_field(noise)
        self.rows.expand(&self.columns[0], self.count, &self.coefficients[0], &self.field[0], eta)

    cdef void to_prior(self, const double* noise, double* white) noexcept nogil:
        cdef int j, capacity = self.rows.capacity
        cdef double* used = &self.scratch[0]
        for j in range(self.count):
            used[j] = self.white_mean[j] + noise[self.columns[j]]
        trsv(b"T", self.count, &self.system[0], self.count + 1, used)
        memcpy(white, noise, capacity * sizeof(double))
        for j in range(self.count):
            white[self.columns[j]] = used[j]
        self.sites.to_prior(noise + capacity, white + capacity)

    cdef void from_prior(self, const double* white, double* noise) noexcept nogil:
        cdef int j, capacity = self.rows.capacity
        cdef double* used = &self.scratch[0]
        for j in range(self.count):
            used[j] = white[self.columns[j]]
        trmv(b"T", self.count, &self.system[0], self.count + 1, used)
        memcpy(noise, white, capacity * sizeof(double))
        for j in range(self.count):
            noise[self.columns[j]] = used[j] - self.white_mean[j]
        self.draw_coefficients(noise)
        self.draw_field(noise)
        self.sites.from_prior(white + capacity, noise + capacity)

    cdef double fixed_log_prior(self, const double* white) noexcept nogil:
        cdef int j, p = self.fixed
        cdef const double* gamma = white + self.rows.capacity - p
        cdef double total = 0
        for j in range(p):
            total += gamma[j] * self.fixed_prior[j, p]
            total -= gamma[j] * dot(p, &self.fixed_prior[j, 0], gamma) / 2
        return total

    cdef void pull_coefficients(self, const double* gradient, double* noise) noexcept nogil:
        """The gradient in the coefficients' noise goes to `scratch`, and the sites' to `noise`."""
        cdef int m = self.count, sites = self.sites.count
        cdef double* out = &self.scratch[0]
        cdef double* site_sums = &self.white_means[0]
        self.rows.collect(&self.columns[0], m, gradient, out, site_sums)
        if sites:
            self.sites.pull(site_sums, noise)
            gemv(b"T", sites, m, -1, &self.means[0], sites, site_sums, 1, out)
        self.apply_roots(b"T", out)
        trsv(b"N", m, &self.system[0], m + 1, out)

    cdef void pull(self, const double* gradient, double* noise) noexcept nogil:
        cdef int j
        self.pull_coefficients(gradient, noise + self.rows.capacity)
        for j in range(self.rows.capacity):
            noise[j] = 0
        for j in range(self.count):
            noise[self.columns[j]] = self.scratch[j]

    def condition(self, const double[::1] values, double scale=1):
        """Condition on the rows; False if a factorisation fails."""
        cdef bint done
        with nogil:
            done = self.factor(&values[0], scale, False)
        return done

    def mean(self):
        """The conditional means of η and of the coefficients in use."""
        cdef double[::1] eta = np.empty(self.rows.size)
        with nogil:
            self.draw(NULL, &eta[0])
        return np.asarray(eta), np.array(self.coefficients[:self.count])

    def coefficient_draws(self, const double[:, ::1] noise):
        """A draw of the coefficients in use for each row of white noise, as wide as Φ."""
        cdef double[:, ::1] out = np.empty((noise.shape[0], self.count))
        cdef Py_ssize_t i
        for i in range(noise.shape[0] if self.count else 0):
            self.draw_coefficients(&noise[i, 0])
            out[i, :] = self.coefficients[:self.count]
        return np.asarray(out)

    def covariance_times(self, const double[::1] vector):
        """cov(η) times a vector over the rows, and cov(coefficients in use, η) times it."""
        cdef double[::1] out = np.empty(self.rows.size)
        cdef int i
        with nogil:
            self.pull_coefficients(&vector[0], NULL)
            memcpy(&self.coefficients[0], &self.scratch[0], self.count * sizeof(double))
            self.colour()
            self.rows.collect(NULL, 0, &vector[0], NULL, &self.field[0])
            for i in range(self.sites.count):
                self.field[i] /= self.precision[i]
            self.subtract_fit()
            self.sites.smooth(&self.field[0])
            self.rows.expand(
                &self.columns[0], self.count, &self.coefficients[0], &self.field[0], &out[0]
            )
        return np.asarray(out), np.array(self.coefficients[:self.count])

    def coloured(self, white):
        """L times each row."""
        cdef double[:, ::1] out = np.array(white, order="C").reshape(len(white), self.count)
        cdef Py_ssize_t i
        for i in range(out.shape[0]):
            self.apply_roots(b"N", &out[i, 0])
        return np.asarray(out)

    @property
    def active(self):
        """The columns of Φ in use."""
        return np.asarray(self.columns)[:self.count].copy()

    @property
    def root(self):
        """R, where B = R R'."""
        cdef Py_ssize_t ld = self.count + 1
        return np.triu(np.asarray(self.system)[:ld * ld].reshape(ld, ld)[:ld - 1, :ld - 1]).T

    @property
    def site_means(self):
        """The weighted means of [Φ in use, response] within each site."""
        shape = self.count + 1, self.sites.count
        return np.asarray(self.means)[:shape[0] * shape[1]].reshape(shape).T

    @property
    def site_values(self):
        """f, in the last mean or draw."""
        return np.array(self.field)

    @property
    def site_precisions(self):
        return np.asarray(self.precision)
