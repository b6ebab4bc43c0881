"""The update of the subjects' classes in a chain. It writes them into Φ."""

cimport cython
from libc.math cimport INFINITY, M_PI, log
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_uniform

import numpy as np

from gpreg._cython.classes.allocation cimport Allocation
from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.solvers.solver cimport Solver

cdef int CHEAP_STEPS = 3  # given the curves, before each pass with them integrated out
cdef double JUMP_SHARE = 0.25  # of the sweeps
cdef double CERTAIN = 65535  # a probability of 1, as it is recorded


cdef class ClassMoves(Update):
    """For a Gaussian response, whose class curves and subjects' effects are all integrated out."""

    cdef Allocation allocation
    cdef double[::1, :] columns  # those of Φ that belong to the classes, one after another
    cdef int[::1] written  # the classes that they show
    cdef double[::1] fitted
    cdef dict arrays
    cdef int stride
    cdef short[:, ::1] classes
    cdef unsigned short[:, :, ::1] probabilities
    cdef double[:, :, ::1] coefficients
    cdef float[:, ::1] densities

    def __init__(self, Target target, Allocation allocation, columns):
        # It holds a draw of η for itself, since it leaves none that another update could use.
        super().__init__(target, False)
        target.rows_change = True
        self.allocation, self.columns = allocation, columns
        self.written, self.fitted = np.array(allocation.classes), np.empty(len(columns))
        for state in target.states if allocation.own_sites else ():
            state.require_dense()

    def begin(self, length, stride):
        subjects, count = self.allocation.subjects, self.allocation.count
        shape = np.shape(self.allocation.shares.coefficients)
        self.arrays = arrays = {
            "classes": np.empty((length, subjects), np.short),
            "class_probabilities": np.empty((length, subjects, count), np.ushort),
            "class_coefficients": np.empty((length, *shape)),
            "subject_densities": np.empty((len(range(0, length, stride)), subjects), np.single),
        }
        self.classes, self.probabilities, self.coefficients, self.densities = arrays.values()
        self.stride = stride

    def draws(self):
        return self.arrays

    def state(self):
        return np.array(self.written), np.array(self.allocation.shares.coefficients)

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        cdef int s, c
        self.coefficients[row, :, :] = self.allocation.shares.coefficients
        for s in range(self.allocation.subjects):
            self.classes[row, s] = self.written[s]
            for c in range(self.allocation.count):
                self.probabilities[row, s, c] = <unsigned short> (
                    CERTAIN * self.allocation.probabilities[s, c] + 0.5
                )
            if row % self.stride == 0:
                self.densities[row // self.stride, s] = self.allocation.densities[s]
        return 0

    cdef int step(self) except -1 nogil:
        cdef int i
        cdef void* state = self.target.current
        if not self.target.hold_eta():
            return 0
        for i in range(self.fitted.shape[0]):
            self.fitted[i] = (<State> state).eta[i] - (<State> state).offset[i]
        self.allocation.split((<State> state).solver, &self.fitted[0])
        self.draw_classes((<State> state).solver)
        self.write()
        self.target.release_eta()
        return 0

    cdef void draw_classes(self, Solver solver) noexcept nogil:
        cdef int i, _
        for i in range(self.fitted.shape[0]):
            self.allocation.constants[self.allocation.subject[i]] += 0.5 * log(
                solver.scale * solver.rows.weights[i] / (2 * M_PI)
            )
        self.allocation.whiten(solver)
        for _ in range(CHEAP_STEPS):
            self.allocation.draw_given_curves()
        self.allocation.draw_in_turn(NULL)

    cdef void write(self) noexcept nogil:
        cdef int i, j, old, new, size = self.allocation.basis.shape[1]
        for i in range(self.columns.shape[0]):
            old = self.written[self.allocation.subject[i]]
            new = self.allocation.classes[self.allocation.subject[i]]
            for j in range(size if old != new else 0):
                if old >= 0:
                    self.columns[i, old * size + j] = 0
                self.columns[i, new * size + j] = self.allocation.basis[i, j]
        self.written[:] = self.allocation.classes


@cython.final
cdef class JumpingClassMoves(ClassMoves):
    """It also jumps between partitions that single subjects' moves would never connect.

    Each has a landing: typical classes, θ and coefficients of the shares. From near one landing, a
    jump shifts θ and the coefficients by the difference to another, and draws the classes in one
    pass that starts from that other's, as in Jain and Neal (2004).
    """

    cdef const int[:, ::1] partitions
    cdef const double[:, ::1] thetas
    cdef const double[:, :, ::1] shares
    cdef int[::1] old
    cdef double[::1] theta

    def __init__(self, Target target, Allocation allocation, columns, partitions, thetas, shares):
        super().__init__(target, allocation, columns)
        self.partitions, self.thetas, self.shares = partitions.astype(np.intc), thetas, shares
        self.old, self.theta = np.array(allocation.classes), np.empty(thetas.shape[1])

    cdef int step(self) except -1 nogil:
        if random_standard_uniform(self.rng) < JUMP_SHARE and self.target.density() > -INFINITY:
            self.jump()
        return ClassMoves.step(self)

    cdef void jump(self) noexcept nogil:
        cdef void* state = self.target.current
        cdef int j, count = self.partitions.shape[0], start = self.nearest()
        cdef int end = (start + 1 + <int> ((count - 1) * random_standard_uniform(self.rng))) % count
        cdef int* classes = &self.allocation.classes[0]
        self.old[:] = self.written
        cdef double gain = -self.target.density() - self.allocation.shares.log_density(classes)
        gain += self.land(start, &(<State> state).theta[0], &self.old[0])
        for j in range(self.theta.shape[0]):
            self.theta[j] = (<State> state).theta[j] + self.thetas[end, j] - self.thetas[start, j]
        self.allocation.shares.shift(&self.shares[start, 0, 0], &self.shares[end, 0, 0])
        cdef double chance = self.land(end, &self.theta[0], NULL)
        if chance > -INFINITY and self.nearest() == end:  # or else it could not jump back
            self.write()
            gain += self.target.evaluate(&self.theta[0]) - chance
            gain += self.allocation.shares.log_density(classes)
            if gain > -random_standard_exponential(self.rng):
                self.target.accept()
                return
        self.allocation.shares.shift(&self.shares[end, 0, 0], &self.shares[start, 0, 0])
        self.allocation.classes[:] = self.old
        self.write()

    cdef double land(self, int landing, const double* theta, const int* outcome) noexcept nogil:
        """The log chance of the classes drawn, with the shared terms at the landing's means."""
        cdef void* trial = self.target.trial
        self.allocation.classes[:] = self.partitions[landing]
        self.write()
        if not self.target.place(theta):
            return -INFINITY
        (<State> trial).solver.draw(NULL, &self.fitted[0])
        self.allocation.split((<State> trial).solver, &self.fitted[0])
        self.allocation.whiten((<State> trial).solver)
        return self.allocation.draw_in_turn(outcome)

    cdef int nearest(self) noexcept nogil:
        """The landing that has the most subjects in their present classes."""
        cdef int s, landing, same, most = -1, best = 0
        for landing in range(self.partitions.shape[0]):
            same = 0
            for s in range(self.partitions.shape[1]):
                same += self.partitions[landing, s] == self.allocation.classes[s]
            if same > most:
                most, best = same, landing
        return best


@cython.final
cdef class LatentClassMoves(ClassMoves):
    """For any other response, given the class curves.

    Under the surrogate, a subject's own effects are their conditional mean in its class, plus a
    deviation that is alike in every class. With that deviation held, the class has probabilities
    in proportion to prior × p(z | class) × exp(E), with z and E as in latent.pyx.
    """

    cdef double[:, ::1] smoothed  # the own effects' conditional means: (classes + 1, sites)
    cdef double[::1] errors, eta, terms

    def __init__(self, LatentTarget target, Allocation allocation, columns):
        super().__init__(target, allocation, columns)
        target.sites_move |= allocation.own_sites
        self.smoothed = np.zeros((allocation.count + 1, allocation.site_subject.shape[0]))
        self.errors, self.eta, self.terms = np.empty((3, len(columns)))

    cdef void draw_classes(self, Solver solver) noexcept nogil:
        cdef int i, s, c, new
        self.allocation.shares.draw(&self.allocation.classes[0], self.rng)
        for c in range(self.allocation.count + 1 if self.allocation.own_sites else 0):
            for i in range(self.errors.shape[0]):
                self.errors[i] = self.allocation.rest[i] - self.allocation.curves[c, i]
            solver.rows.average(&self.errors[0], &self.smoothed[c, 0])
            solver.sites.smooth(&self.smoothed[c, 0])
        self.allocation.probabilities[:, :] = 0
        for c in range(self.allocation.count):
            self.weigh(solver, c)
        for s in range(self.allocation.subjects):
            self.allocation.classes[s] = self.allocation.choose(s)
        for i in range(self.smoothed.shape[1]):
            s = self.allocation.site_subject[i]
            new = self.allocation.classes[s]
            solver.field[i] += self.smoothed[new + 1, i] - self.smoothed[self.written[s] + 1, i]

    cdef void weigh(self, Solver solver, int c) noexcept nogil:
        """Add each subject's log likelihood, were it in class c, to its `probabilities`."""
        cdef int i, s, old, site
        cdef void* state = self.target.current
        cdef double error, change, unexplained, gap
        for i in range(self.eta.shape[0]):
            s = self.allocation.subject[i]
            old = self.written[s] + 1
            unexplained = error = self.allocation.rest[i] - self.allocation.curves[c + 1, i]
            change = self.allocation.curves[c + 1, i] - self.allocation.curves[old, i]
            if self.allocation.own_sites:
                site = solver.rows.site[i]
                unexplained -= self.smoothed[c + 1, site]
                change += self.smoothed[c + 1, site] - self.smoothed[old, site]
            self.eta[i] = (<State> state).eta[i] + change
            gap = solver.rows.response[i] - self.fitted[i] - change
            self.allocation.probabilities[s, c] += (
                solver.scale * solver.rows.weights[i] * (gap * gap - error * unexplained) / 2
            )
        (<LatentTarget> self.target).likelihood.evaluate(
            &(<State> state).values[self.target.family_slot], &self.eta[0], &self.terms[0], NULL,
            NULL,
        )
        for i in range(self.eta.shape[0]):
            self.allocation.probabilities[self.allocation.subject[i], c] += self.terms[i]
