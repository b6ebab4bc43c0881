"""Move random effects against whatever they can imitate.

Drawn in turn, an intercept and the mean of a term's effects pin each other down, and the more so
the more rows there are (Papaspiliopoulos, Roberts and Zanella 2020). A shift adds δ to some other
part of the model and takes Aδ from the effects, where A leaves η unchanged, or nearly. The
density of δ is then Gaussian, and comes mostly from the priors.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_normal

import numpy as np

from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemv, trsv
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.objects cimport borrowed, length, not_implemented
from gpreg._cython.solvers.expansion cimport Expansion
from gpreg._cython.solvers.solver cimport Solver


cdef class Shift:
    cdef void step(self, Target target, WorkingData data) noexcept nogil:
        not_implemented(<void*> self, "step")


@cython.final
cdef class ColumnShift(Shift):
    """Against q columns of Φ: any of the fixed effects, and whole bases."""

    cdef const int[::1] place  # of each column of Φ among the q, or −1
    cdef const double[::1, :] loadings  # A: (levels × width, q)
    cdef const double[:, :, :, ::1] products  # Σ A[level, a] A[level, b]': (width, width, q, q)
    cdef const double[::1, :] leftover  # the columns less ZA; None if that is zero
    cdef const double[:, ::1] leftover_gram
    cdef int[::1] used  # the solver's positions of those in use
    cdef double[::1] pulls, scores, gradient, shift, white, system, scratch

    def __init__(
        self, Target target, Levels levels, place, loadings, products, leftover, leftover_gram
    ):
        self.levels, self.place, self.loadings, self.products = levels, place, loadings, products
        self.leftover, self.leftover_gram = leftover, leftover_gram
        size, q = loadings.shape
        self.used, self.pulls = np.empty(q, np.intc), np.empty(size)
        self.scores, self.gradient, self.shift, self.white = np.zeros((4, q))
        self.system, self.scratch = np.empty((2, q * q))
        if target.white is None:
            target.white = np.zeros(target.noise.shape[0])

    cdef void step(self, Target target, WorkingData data) noexcept nogil:
        cdef void* solver = <void*> (<State> target.current).solver
        cdef int i, j, m = 0, q = self.shift.shape[0], size = self.pulls.shape[0]
        cdef double* white = &self.white[0]
        cdef double* coloured = &self.scratch[0]
        for j in range((<Solver> solver).count):
            if self.place[(<Solver> solver).columns[j]] >= 0:
                self.used[m], m = j, m + 1
        self.differentiate(data)
        self.assemble(solver, m, data.scale)
        self.add_prior(solver, m, &target.white[0])
        if not cholesky(m, &self.system[0], m):
            return
        trsv(b"N", m, &self.system[0], m, white)
        for i in range(m):
            white[i] += random_standard_normal(target.rng)
        trsv(b"T", m, &self.system[0], m, white)
        memcpy(coloured, white, m * sizeof(double))
        self.apply_roots(solver, b"N", coloured)
        self.shift[:] = 0
        for i in range(m):
            self.shift[self.position(solver, i)] = coloured[i]
        if self.leftover is not None and not self.move_eta(target, data):
            return
        for i in range(m):
            (<Solver> solver).coefficients[self.used[i]] += coloured[i]
            target.white[(<Solver> solver).columns[self.used[i]]] += white[i]
        gemv(
            b"N", size, q, -1, &self.loadings[0, 0], size, &self.shift[0], 1,
            &self.levels.effects[0, 0],
        )

    cdef int position(self, void* solver, int i) noexcept nogil:
        """Among the q, of the ith in use."""
        return self.place[(<Solver> solver).columns[self.used[i]]]

    cdef void differentiate(self, WorkingData data) noexcept nogil:
        """The `gradient` in δ of the effects' prior and of the rows, whose part is `scores`."""
        cdef int i, a, n = data.size, d = self.levels.width
        cdef int size = self.pulls.shape[0], q = self.shift.shape[0]
        if self.leftover is not None:
            for i in range(n):
                data.trial[i] = data.weights[i] * (data.response[i] - data.eta[i])
            gemv(
                b"T", n, q, data.scale, &self.leftover[0, 0], n, &data.trial[0], 0, &self.scores[0]
            )
        for i in range(self.levels.count):
            for a in range(d):
                self.pulls[i * d + a] = self.levels.pull(i, a)
        self.gradient[:] = self.scores
        gemv(b"T", size, q, 1, &self.loadings[0, 0], size, &self.pulls[0], 1, &self.gradient[0])

    cdef void assemble(self, void* solver, int m, double scale) noexcept nogil:
        """That gradient, into `white`, and its curvature, in the bases' white coordinates."""
        cdef int i, j, a, b, row, column
        cdef double total
        for j in range(m):
            column = self.position(solver, j)
            self.white[j] = self.gradient[column]
            for i in range(m):
                row = self.position(solver, i)
                total = scale * self.leftover_gram[column, row]
                for a in range(self.levels.width):
                    for b in range(self.levels.width):
                        total += (
                            self.levels.precisions[self.levels.now, a, b]
                            * self.products[a, b, column, row]
                        )
                self.scratch[i + j * m] = total
            self.apply_roots(solver, b"T", &self.scratch[j * m])
        for j in range(m):
            for i in range(m):
                self.system[i + j * m] = self.scratch[j + i * m]
            self.apply_roots(solver, b"T", &self.system[j * m])
        self.apply_roots(solver, b"T", &self.white[0])

    cdef void add_prior(self, void* solver, int m, const double* white) noexcept nogil:
        cdef int i, j, k, p = (<Solver> solver).fixed, first = (<Solver> solver).count - p
        cdef const double* prior
        for j in range(m):
            k = self.used[j]
            if k < first:
                self.white[j] -= white[(<Solver> solver).columns[k]]
                self.system[j + j * m] += 1
                continue
            prior = &(<Solver> solver).fixed_prior[k - first, 0]
            self.white[j] += prior[p] - dot(p, prior, &(<Solver> solver).coefficients[first])
            for i in range(j, m):
                self.system[i + j * m] += prior[self.used[i] - first]

    cdef void apply_roots(self, void* solver, char op, double* x) noexcept nogil:
        cdef Py_ssize_t t, first = 0
        cdef void* term
        for t in range(length(<void*> (<Solver> solver).expansions)):
            term = borrowed(<void*> (<Solver> solver).expansions, t)
            if self.place[first] >= 0:
                (<Expansion> term).apply(op, x)
                x += (<Expansion> term).count
            first += (<Expansion> term).capacity

    cdef bint move_eta(self, Target target, WorkingData data) noexcept nogil:
        """By what the effects cannot make up for. False if the true likelihood refuses."""
        cdef int j, n = data.size, q = self.shift.shape[0]
        cdef const double* shift = &self.shift[0]
        if data.likelihood is None:
            gemv(b"N", n, q, 1, &self.leftover[0, 0], n, shift, 1, data.eta)
            return True
        memcpy(&data.trial[0], data.eta, n * sizeof(double))
        gemv(b"N", n, q, 1, &self.leftover[0, 0], n, shift, 1, &data.trial[0])
        cdef double gain = data.gain() - dot(q, shift, &self.scores[0])
        for j in range(q):
            gain += data.scale * shift[j] * dot(q, &self.leftover_gram[j, 0], shift) / 2
        if not gain > -random_standard_exponential(target.rng):
            return False
        data.accept()
        return True


@cython.final
cdef class NestedShift(Shift):
    """Against each level of a term in whose groups these nest, for an input that both have."""

    cdef Levels outer
    cdef const int[::1] parents  # each level's in the outer term
    cdef int column, outer_column
    cdef double[::1] sizes, shifts

    def __init__(self, Levels levels, Levels outer, parents, int column, int outer_column):
        self.levels, self.outer, self.parents = levels, outer, parents
        self.column, self.outer_column = column, outer_column
        self.sizes = np.bincount(parents, minlength=outer.count).astype(float)
        self.shifts = np.empty(outer.count)

    cdef void step(self, Target target, WorkingData data) noexcept nogil:
        cdef int j, a = self.column, b = self.outer_column
        cdef double* shifts = &self.shifts[0]
        cdef double precision
        memset(shifts, 0, self.outer.count * sizeof(double))
        for j in range(self.levels.count):
            shifts[self.parents[j]] += self.levels.pull(j, a)
        for j in range(self.outer.count):
            precision = self.sizes[j] * self.levels.precisions[self.levels.now, a, a]
            precision += self.outer.precisions[self.outer.now, b, b]
            shifts[j] += sqrt(precision) * random_standard_normal(target.rng)
            shifts[j] = (shifts[j] - self.outer.pull(j, b)) / precision
            self.outer.effects[j, b] += shifts[j]
        for j in range(self.levels.count):
            self.levels.effects[j, a] -= shifts[self.parents[j]]


@cython.final
cdef class ThetaShift(Shift):
    """Against an unbounded coordinate of θ: a coefficient's, or that of all the cutpoints.

    It leaves the working data out of date, so it comes last.
    """

    cdef int coordinate
    cdef double unit, lift
    cdef const double[:, ::1] loadings
    cdef double[::1] theta, values

    def __init__(
        self, Target target, Levels levels, int coordinate, double unit, loadings, double lift
    ):
        """A step of δ/`unit` in the coordinate goes with `lift` × δ in η."""
        self.levels, self.coordinate, self.unit = levels, coordinate, unit
        self.loadings, self.lift = loadings, lift
        self.theta, self.values = np.empty(target.parameters.free), np.empty(target.parameters.size)

    cdef void step(self, Target target, WorkingData data) noexcept nogil:
        cdef void* state = target.current
        cdef int j, a, b, d = self.levels.width
        cdef double shift = 0, precision = 0
        for j in range(self.levels.count):
            for a in range(d):
                shift += self.loadings[j, a] * self.levels.pull(j, a)
                for b in range(d):
                    precision += (
                        self.loadings[j, a] * self.loadings[j, b]
                        * self.levels.precisions[self.levels.now, a, b]
                    )
        shift = (shift + sqrt(precision) * random_standard_normal(target.rng)) / precision
        self.theta[:] = (<State> state).theta
        self.theta[self.coordinate] += shift / self.unit
        cdef double prior = target.parameters.constrain(&self.theta[0], &self.values[0])
        prior += target.joint_prior.log_density(&self.values[0])
        if not prior - (<State> state).prior > -random_standard_exponential(target.rng):
            return
        (<State> state).theta[:] = self.theta
        (<State> state).values[:] = self.values
        (<State> state).prior = prior
        axpy(self.levels.count * d, -shift, &self.loadings[0, 0], &self.levels.effects[0, 0])
        for j in range(data.size if self.lift else 0):
            data.eta[j] += self.lift * shift
