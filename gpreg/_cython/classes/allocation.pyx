"""Draw each subject's class, with its own random effects and curves integrated out.

Given θ and the terms that subjects share, the subjects' Gaussian observations are independent.
Whitened by their covariance, one subject's are r = U'u + white noise, where u holds the white
coefficients of its class's curve. So all that a class needs of its members is the matrix
I + Σ [U; r'] [U; r']', whose Cholesky factor gives both the posterior of u and their likelihood
with u integrated out.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, fmax, log, log1p, sqrt
from libc.string cimport memcpy, memset
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_gamma, random_standard_normal,
    random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.linalg cimport axpy, cholesky, gemm, syrk, trsv
from gpreg._cython.math.slicing cimport MOST_SHRINKS, Bracket, around, next_point, shrink
from gpreg._cython.math.vector cimport log_product
from gpreg._cython.objects cimport borrowed
from gpreg._cython.solvers.dense cimport Dense
from gpreg._cython.solvers.expansion cimport Expansion

cdef double SLICE_WIDTH = 3  # in log odds


cdef inline double log_sum_exp(const double* x, int count, int stride, int omit) noexcept nogil:
    cdef int c
    cdef double top = -INFINITY, total = 0
    for c in range(count):
        if c != omit:
            top = fmax(top, x[c * stride])
    for c in range(count if top > -INFINITY else 0):
        if c != omit:
            total += exp(x[c * stride] - top)
    return top + log(total)


@cython.final
cdef class Shares:
    """Each exp(intercept) has an exponential prior, so that the shares at zero are uniform over
    the simplex. The slopes are normal. No class is a reference, so the labels are exchangeable."""

    def __init__(self, covariates, coefficients, double slope_sd):
        self.covariates, self.coefficients = covariates, np.array(coefficients)
        self.slope_sd = slope_sd
        self.logs = np.empty((len(covariates), len(coefficients)))
        self.odds = np.empty(len(covariates))
        self.find_logs()

    cdef void draw(self, const int* classes, bitgen_t* rng) noexcept nogil:
        cdef int s, c, j, count = self.coefficients.shape[0], columns = self.coefficients.shape[1]
        cdef double shift
        if columns == 1:
            self.coefficients[:, 0] = 1
            for s in range(self.logs.shape[0]):
                if classes[s] >= 0:
                    self.coefficients[classes[s], 0] += 1
            for c in range(count):
                self.coefficients[c, 0] = log(random_standard_gamma(rng, self.coefficients[c, 0]))
        for j in range(columns):
            for c in range(count if columns > 1 and count > 1 else 0):
                self.move(c, j, classes, rng)
            # The likelihood cannot see what all the classes have in common: it has its prior.
            if j == 0:
                shift = log(random_standard_gamma(rng, count))
                shift -= log_sum_exp(&self.coefficients[0, 0], count, columns, -1)
            else:
                shift = self.slope_sd * random_standard_normal(rng) / sqrt(count)
                for c in range(count):
                    shift -= self.coefficients[c, j] / count
            for c in range(count):
                self.coefficients[c, j] += shift
        self.find_logs()

    cdef void move(self, int c, int j, const int* classes, bitgen_t* rng) noexcept nogil:
        """A slice step in one coefficient. `logs` follows it, but is left unnormalised."""
        cdef int s, _, count = self.logs.shape[1]
        cdef double step
        for s in range(self.odds.shape[0]):
            self.odds[s] = self.logs[s, c] - log_sum_exp(&self.logs[s, 0], count, 1, c)
        cdef double level = self.height(c, j, 0, classes) - random_standard_exponential(rng)
        cdef Bracket bracket = around(SLICE_WIDTH, rng)
        for _ in range(MOST_SHRINKS):
            step = next_point(bracket, rng)
            if self.height(c, j, step, classes) > level:
                self.coefficients[c, j] += step
                for s in range(self.odds.shape[0]):
                    self.logs[s, c] += step * self.covariates[s, j]
                return
            shrink(&bracket, step)

    cdef double height(self, int c, int j, double step, const int* classes) noexcept nogil:
        """The log posterior of a logistic regression of class c against all the others."""
        cdef int s
        cdef double odds, total = self.log_prior(j, self.coefficients[c, j] + step)
        for s in range(self.odds.shape[0]):
            if classes[s] >= 0:
                odds = self.odds[s] + step * self.covariates[s, j]
                total -= log1p(exp(-odds if classes[s] == c else odds))
        return total

    cdef double log_prior(self, int j, double x) noexcept nogil:
        return -0.5 * (x / self.slope_sd) ** 2 if j else x - exp(x)

    cdef double log_density(self, const int* classes) noexcept nogil:
        cdef int s, c, j
        cdef double total = 0
        for c in range(self.coefficients.shape[0]):
            for j in range(self.coefficients.shape[1]):
                total += self.log_prior(j, self.coefficients[c, j])
        for s in range(self.logs.shape[0]):
            total += self.logs[s, classes[s]]
        return total

    cdef void shift(self, const double* start, const double* end) noexcept nogil:
        cdef int size = self.coefficients.shape[0] * self.coefficients.shape[1]
        axpy(size, 1, end, &self.coefficients[0, 0])
        axpy(size, -1, start, &self.coefficients[0, 0])
        self.find_logs()

    cdef void find_logs(self) noexcept nogil:
        cdef int s, c, j, count = self.logs.shape[1], columns = self.covariates.shape[1]
        cdef double total
        for s in range(self.logs.shape[0]):
            if s and columns == 1:
                memcpy(&self.logs[s, 0], &self.logs[0, 0], count * sizeof(double))
                continue
            for c in range(count):
                self.logs[s, c] = 0
                for j in range(columns):
                    self.logs[s, c] += self.coefficients[c, j] * self.covariates[s, j]
            total = log_sum_exp(&self.logs[s, 0], count, 1, -1)
            for c in range(count):
                self.logs[s, c] -= total


@cython.final
cdef class Allocation:
    def __init__(self, classes, Shares shares, basis, int first, subject, site, generator):
        """`site` is each row's site in a structure of the subjects' own effects, or None."""
        self.classes, self.shares = np.array(classes, np.intc), shares
        self.subjects, self.count = shares.logs.shape[0], shares.logs.shape[1]
        self.basis, self.first, self.subject = basis, first, np.asarray(subject, np.intc)
        self.generator, self.own_sites = generator, site is not None
        self.rng = <bitgen_t*> PyCapsule_GetPointer(generator.capsule, "BitGenerator")
        self.probabilities = np.zeros((self.subjects, self.count))
        self.densities, self.constants = np.zeros((2, self.subjects))
        rows, width = basis.shape[0], basis.shape[1] + 1
        self.curves, self.rest = np.zeros((self.count + 1, rows)), np.empty(rows)

        # A subject observes its sites' means, and how each row of a tie differs from its mean.
        sizes = np.bincount(site) if self.own_sites else np.zeros(0, int)
        site_subject, tied = np.empty(sizes.size, np.intc), np.ones(rows, bool)
        if self.own_sites:
            site_subject[site], tied = subject, sizes[site] > 1
        owners = np.append(site_subject, subject[tied])
        places = np.argsort(np.argsort(owners, kind="stable")).astype(np.intc)
        row_places = np.full(rows, -1, np.intc)
        row_places[tied] = places[sizes.size:]
        self.site_subject, self.site_places, self.row_places = site_subject, places, row_places
        self.starts = np.append(0, np.bincount(owners, minlength=self.subjects).cumsum()).astype(
            np.intc
        )
        self.whitened = np.empty(owners.size * width)
        self.residuals = np.empty(owners.size * self.count)
        self.work, self.scratch = np.empty((2, rows * width))
        self.means, self.drawn = np.empty(sizes.size * width), np.empty(self.count * width)
        self.own, self.root = np.zeros((2, width * width))
        self.grams = np.empty((self.count, width * width))
        self.scores, self.gains = np.empty((2, self.count))

    cdef void split(self, Solver solver, const double* fitted) noexcept nogil:
        cdef int i, j, c, b, start = 0, rows = self.rest.shape[0]
        cdef void* expansion = borrowed(<void*> solver.expansions, self.first)
        cdef void* dense = <void*> solver.sites
        cdef int size = (<Expansion> expansion).count
        for j in range(self.first):
            start += (<Expansion> borrowed(<void*> solver.expansions, j)).count
        for c in range(self.count):
            memset(&self.curves[c + 1, 0], 0, rows * sizeof(double))
            for j in range(size):
                axpy(
                    rows, solver.coefficients[start + c * size + j],
                    &self.basis[0, (<Expansion> expansion).columns[j]], &self.curves[c + 1, 0],
                )
        for i in range(rows):
            self.rest[i] = solver.rows.response[i] - fitted[i]
            self.rest[i] += self.curves[self.classes[self.subject[i]] + 1, i]
            if self.own_sites:
                self.rest[i] += solver.field[solver.rows.site[i]]
        self.constants[:] = 0
        for b in range((<Dense> dense).blocks if self.own_sites else 0):  # −½ log det (I + D K)
            start, size = (<Dense> dense).starts[b], (<Dense> dense).size(b)
            for j in range(size):
                self.constants[self.site_subject[start + j]] -= 0.5 * log(
                    solver.precision[start + j] * (<Dense> dense).root(b)[j * (size + 1)] ** 2
                )

    cdef int choose(self, int s) noexcept nogil:
        cdef int c, chosen = self.classes[s]
        cdef double* weights = &self.probabilities[s, 0]
        for c in range(self.count):
            weights[c] = weights[c] + self.shares.logs[s, c] if weights[c] < INFINITY else -INFINITY
        cdef double total = log_sum_exp(weights, self.count, 1, -1)
        if not total > -INFINITY:  # nothing could be computed, so it stays where it is
            chosen = max(chosen, 0)
            for c in range(self.count):
                weights[c] = c == chosen
            return chosen
        self.densities[s] = total + self.constants[s]
        cdef double left = random_standard_uniform(self.rng)
        for c in range(self.count):
            weights[c] = exp(weights[c] - total)
            if left >= 0 and weights[c] > 0:
                chosen = c
            left -= weights[c]
        return chosen

    cdef void whiten(self, Solver solver) noexcept nogil:
        cdef Py_ssize_t i, j, rows = self.rest.shape[0], sites = self.site_subject.shape[0]
        cdef void* expansion = borrowed(<void*> solver.expansions, self.first)
        cdef Py_ssize_t size = (<Expansion> expansion).count, width = size + 1
        cdef double* work = &self.work[0]
        cdef double* out
        cdef double root
        self.width = width
        for j in range(size):
            memcpy(
                work + j * rows, &self.basis[0, (<Expansion> expansion).columns[j]],
                rows * sizeof(double),
            )
        (<Expansion> expansion).scale_columns(work, rows, rows, &self.scratch[0])
        memcpy(work + size * rows, &self.rest[0], rows * sizeof(double))
        for j in range(width if sites else 0):
            solver.rows.average(work + j * rows, &self.means[j * sites])
        for i in range(rows):
            if self.row_places[i] >= 0:
                out = &self.whitened[self.row_places[i] * width]
                root = sqrt(solver.scale * solver.rows.weights[i])
                for j in range(width):
                    out[j] = root * work[i + j * rows]
                for j in range(width if sites else 0):
                    out[j] -= root * self.means[solver.rows.site[i] + j * sites]
        if sites:  # a Cholesky factor never mixes subjects, even where they share a block
            (<Dense> solver.sites).whiten(b"N", &self.means[0], width)
        for i in range(sites):
            out = &self.whitened[self.site_places[i] * width]
            for j in range(width):
                out[j] = self.means[i + j * sites]
        self.gather()

    cdef void gather(self) noexcept nogil:
        """Each class's matrix, from its members."""
        cdef int s, c, j
        for c in range(self.count):
            memset(&self.grams[c, 0], 0, self.width * self.width * sizeof(double))
            for j in range(self.width):
                self.grams[c, j * (self.width + 1)] = 1
        for s in range(self.subjects):
            if self.classes[s] >= 0:
                self.add(s, 1, &self.grams[self.classes[s], 0])

    cdef void add(self, int s, double sign, double* gram) noexcept nogil:
        cdef Py_ssize_t start = self.starts[s], size = self.starts[s + 1] - start
        cdef int width = self.width
        if size:
            syrk(b"N", width, size, sign, &self.whitened[start * width], width, 1, gram, width)

    cdef void transfer(self, int s, int c) noexcept nogil:
        if c != self.classes[s]:
            if self.classes[s] >= 0:
                self.add(s, -1, &self.grams[self.classes[s], 0])
            self.add(s, 1, &self.grams[c, 0])
            self.classes[s] = c

    cdef double score(self, int c, double sign) noexcept nogil:
        """The log likelihood of a class's members, once `sign` × `own` is added to its matrix.

        The factor is left in `root`.
        """
        cdef int j, width = self.width
        cdef double* root = &self.root[0]
        cdef const double* gram = &self.grams[c, 0]
        cdef const double* own = &self.own[0]
        for j in range(width * width):
            root[j] = gram[j] + sign * own[j]
        if not cholesky(width, root, width):
            return -INFINITY
        for j in range(width - 1):
            self.scratch[j] = root[j * (width + 1)]
        return (1 - root[width * width - 1] ** 2) / 2 - log_product(&self.scratch[0], width - 1)

    cdef void draw_given_curves(self) noexcept nogil:
        cdef int s, c, j, width = self.width, total = self.starts[self.subjects]
        cdef double* u
        cdef double squares
        self.shares.draw(&self.classes[0], self.rng)
        for c in range(self.count):
            if self.score(c, 0) == -INFINITY:
                return
            u = &self.drawn[c * width]
            for j in range(width - 1):
                u[j] = self.root[width - 1 + j * width] + random_standard_normal(self.rng)
            trsv(b"T", width - 1, &self.root[0], width, u)
            u[width - 1] = -1
        gemm(
            b"T", b"N", self.count, total, width, 1, &self.drawn[0], width, &self.whitened[0],
            width, 0, &self.residuals[0], self.count,
        )
        for s in range(self.subjects):
            for c in range(self.count):
                squares = 0
                for j in range(self.starts[s], self.starts[s + 1]):
                    squares += self.residuals[c + <Py_ssize_t> j * self.count] ** 2
                self.probabilities[s, c] = -squares / 2
            self.transfer(s, self.choose(s))

    cdef double draw_in_turn(self, const int* outcome) noexcept nogil:
        cdef int s, c, old
        cdef double chance = 0
        for c in range(self.count):
            self.scores[c] = self.score(c, 0)
        for s in range(self.subjects):
            old = self.classes[s]
            memset(&self.own[0], 0, self.width * self.width * sizeof(double))
            self.add(s, 1, &self.own[0])
            for c in range(self.count):
                if c == old:
                    self.gains[c] = self.scores[c] - self.score(c, -1)
                else:
                    self.gains[c] = self.score(c, 1) - self.scores[c]
                self.probabilities[s, c] = self.gains[c]
            c = self.choose(s)
            if outcome:
                c = outcome[s]
            chance += log(self.probabilities[s, c])
            if c != old:
                self.scores[c] += self.gains[c]
                if old >= 0:
                    self.scores[old] -= self.gains[old]
                self.transfer(s, c)
        return chance

    def observe(self, Solver solver):
        """For a search: take the shared terms at their means under a conditioned solver."""
        cdef double[::1] fitted = solver.mean()[0]
        self.split(solver, &fitted[0])
        self.whiten(solver)

    def likelihood(self):
        """The log likelihood of the present classes, up to a constant."""
        return sum([self.score(c, 0) for c in range(self.count)])

    def wander(self, classes, int steps):
        """Start from these classes, and end with a draw in turn.

        It returns the log mass of the partitions around the one reached: its likelihood times its
        prior, over the chance of drawing it.
        """
        cdef int s, _
        cdef double mass
        np.copyto(np.asarray(self.classes), classes)
        with nogil:
            self.gather()
            for _ in range(steps):
                self.draw_given_curves()
            mass = -self.draw_in_turn(NULL)
            for s in range(self.subjects):
                mass += self.shares.logs[s, self.classes[s]]
        return mass + self.likelihood()
