"""One Markov chain: the moves of θ, and the loop that runs whole sweeps without the GIL."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, cos, exp, sin, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_chisquare, random_standard_exponential, random_standard_normal, random_standard_uniform,
)

import numpy as np

from gpreg._cython.mcmc.emulator cimport Emulator
from gpreg._cython.mcmc.t_mixture cimport TMixture
from gpreg._cython.math.slicing cimport (
    MOST_SHRINKS, Bracket, around, around_circle, next_point, shrink,
)
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target

cdef double LINE_SHARE = 0.25  # of slice steps that follow a line, not an ellipse
cdef double LINE_WIDTH = 8  # in standard deviations
cdef int SCREENING_STEPS = 8
cdef int CHEAP_MOVES = 3, FEW_COLUMNS = 30


@cython.final
cdef class Record:
    """The arrays that a run fills, a row for each draw. The last four may be None."""

    cdef double[:, ::1] thetas, proposals
    cdef double[::1] scales  # of the solver's weights
    cdef double[:, ::1] coefficients, imputations
    cdef double[:, ::1] fields, etas  # a row for every `stride` draws
    cdef int stride

    def __init__(
        self, int stride, thetas, proposals, scales, coefficients, imputations, fields, etas
    ):
        self.stride, self.thetas, self.proposals, self.scales = stride, thetas, proposals, scales
        self.coefficients, self.imputations = coefficients, imputations
        self.fields, self.etas = fields, etas


@cython.final
cdef class Chain:
    """Each sweep moves θ by an independence proposal or a slice step, then refreshes the rest."""

    cdef Target target
    cdef TMixture guide
    cdef Emulator emulator  # may be None
    cdef object generator
    cdef bitgen_t* rng
    cdef double slice_share, density, tried
    cdef bint adapting
    cdef double[::1] theta, trial, direction, origin
    cdef double[::1] proposal  # the last independence proposal, and then its log density
    cdef const double[::1] scaling
    cdef readonly long proposed, accepted, too_small

    def __init__(
        self, Target target, TMixture guide, Emulator emulator, generator, double slice_share,
        bint adapting, scaling,
    ):
        """`scaling` is the direction of θ that scales η up, or None to leave out that move."""
        self.scaling, self.emulator = scaling, emulator
        self.proposal = np.full(guide.dimension + 1, -np.inf)
        self.target, self.guide, self.generator = target, guide, generator
        self.rng = <bitgen_t*> PyCapsule_GetPointer(generator.capsule, "BitGenerator")
        self.slice_share, self.adapting = slice_share, adapting
        self.theta, self.trial, self.direction, self.origin = np.zeros((4, guide.dimension))
        target.resume(self.rng)

    def start(self, theta):
        """Move to θ; False if it has no density."""
        np.copyto(np.asarray(self.trial), theta)
        cdef double density = self.target.evaluate(&self.trial[0])
        if density > -INFINITY:
            self.move(density)
        return density > -INFINITY

    def seed_gaps(self):
        self.target.seed_gaps(self.rng)
        self.density = self.target.refresh(self.rng, self.adapting)

    def run(
        self, Record record, double thin, Py_ssize_t start, Py_ssize_t end,
        const double[:, ::1] path=None,
    ):
        """Fill these rows of the record, one after every `thin` sweeps. That may be a fraction
        if the state has nothing but θ.

        Given a `path`, θ takes its rows in turn and the sweeps only refresh the rest.
        """
        cdef Py_ssize_t row, j, _, d = self.guide.dimension
        cdef void* state
        with nogil:
            for row in range(start, end):
                if path is None:
                    for _ in range(<long> ((row + 1) * thin) - <long> (row * thin)):
                        self.sweep()
                else:
                    self.trial[:] = path[row % path.shape[0], :]
                    self.try_above(-INFINITY, False)
                    for _ in range(<long> thin):
                        self.density = self.target.refresh(self.rng, self.adapting)
                record.thetas[row, :] = self.theta
                record.proposals[row, :] = self.proposal
                self.proposal[d] = -INFINITY
                state = self.target.current
                self.too_small += (<State> state).solver.too_small
                record.scales[row] = (<State> state).solver.scale
                if record.coefficients is not None or record.etas is not None:
                    self.target.realise(self.rng)
                if record.coefficients is not None:
                    if self.target.selector is not None:
                        self.target.selector.record()
                    for j in range((<State> state).solver.count):
                        record.coefficients[row, (<State> state).solver.columns[j]] = (
                            (<State> state).solver.coefficients[j]
                        )
                if record.imputations is not None:
                    self.target.imputer.record(state, &record.imputations[row, 0])
                if record.fields is not None and row % record.stride == 0:
                    record.fields[row // record.stride, :] = (<State> state).solver.field
                if record.etas is not None and row % record.stride == 0:
                    record.etas[row // record.stride, :] = (<State> state).eta

    cdef void sweep(self) noexcept nogil:
        cdef int _
        cdef void* state = self.target.current
        cdef bint cheap = (  # beside the refreshing of a selection
            self.target.selector is not None and not (<State> state).solver.sites.count
            and (<State> state).solver.rows.capacity <= FEW_COLUMNS
        )
        for _ in range(CHEAP_MOVES if cheap else 1):
            self.move_theta()
        self.density = self.target.refresh(self.rng, self.adapting)

    cdef void move_theta(self) noexcept nogil:
        cdef double choice = random_standard_uniform(self.rng)
        if self.guide.dimension == 0:
            pass
        elif choice >= self.slice_share:
            self.independence_step()
        elif choice >= self.slice_share * LINE_SHARE:
            self.elliptical_step()
        else:
            self.line_step()
        if self.scaling is not None and random_standard_uniform(self.rng) < self.slice_share:
            self.stretch_step()

    cdef void move(self, double density) noexcept nogil:
        self.target.accept()
        self.theta[:] = self.trial
        self.density = density

    cdef double slice_height(self) noexcept nogil:
        """Under the ratio of the posterior to the guide."""
        return (
            self.density - self.guide.log_density(&self.theta[0])
            - random_standard_exponential(self.rng)
        )

    cdef bint try_above(self, double height, bint guided) noexcept nogil:
        """Move to `trial` if the posterior, or its ratio to the guide, is above the height."""
        cdef double density = self.target.evaluate(&self.trial[0])
        self.tried = density
        if guided:
            height += self.guide.log_density(&self.trial[0])
        if density > height:
            self.move(density)
        return density > height

    cdef void independence_step(self) noexcept nogil:
        cdef int d = self.guide.dimension
        cdef double height = self.slice_height()
        if self.emulator is None:
            self.guide.sample(self.rng, &self.trial[0])
        else:
            height += self.screen()
        self.proposed += 1
        self.accepted += self.try_above(height, True)
        self.proposal[:d] = self.trial
        self.proposal[d] = self.tried

    cdef double correction(self, const double* theta) noexcept nogil:
        cdef double guide = self.guide.log_density(theta)
        return self.emulator.correction(&self.guide.straight[0], guide - self.guide.log_volume)

    cdef double screen(self) noexcept nogil:
        """Propose the end of a short chain on the emulator (Liu 2001, surrogate transitions).

        Returns the change in the emulator's correction, which the acceptance ratio must undo.
        """
        cdef int _
        cdef double* other = &self.direction[0]
        cdef double first = self.correction(&self.theta[0])
        cdef double present = first, new
        self.trial[:] = self.theta
        for _ in range(SCREENING_STEPS):
            self.guide.sample(self.rng, other)
            new = self.correction(other)
            if new > present - random_standard_exponential(self.rng):
                self.trial[:] = self.direction
                present = new
        return present - first

    cdef void elliptical_step(self) noexcept nogil:
        """Nishihara, Murray and Adams (2014): given a component and its scale, it is normal."""
        cdef int i, _, d = self.guide.dimension
        cdef double angle, height = self.slice_height()
        cdef int k = self.guide.choose(self.rng, &self.guide.shares[0])
        cdef double degrees = self.guide.degrees[k]
        cdef double variance = (
            (degrees + self.guide.distances[k]) / random_chisquare(self.rng, degrees + d)
        )
        self.guide.deviate(self.rng, k, sqrt(variance), &self.direction[0])
        cdef Bracket bracket = around_circle(self.rng)
        self.origin[:] = self.guide.straight
        for _ in range(MOST_SHRINKS):
            angle = next_point(bracket, self.rng)
            for i in range(d):
                self.trial[i] = (
                    self.guide.centres[k, i] + sin(angle) * self.direction[i]
                    + cos(angle) * (self.origin[i] - self.guide.centres[k, i])
                )
            self.guide.warp.bend(&self.trial[0])
            if self.try_above(height, True):
                return
            shrink(&bracket, angle)

    cdef void stretch_step(self) noexcept nogil:
        cdef int i
        cdef double distance = random_standard_normal(self.rng)
        distance *= exp(-3.5 * random_standard_uniform(self.rng))  # many rows allow only a little
        for i in range(self.guide.dimension):
            self.trial[i] = self.theta[i] + distance * self.scaling[i]
        cdef double density = self.target.stretch(&self.trial[0], distance, self.rng)
        if density > -INFINITY:
            self.move(density)

    cdef void line_step(self) noexcept nogil:
        """A plain slice step in a random direction. It follows ridges that the guide misses."""
        cdef int i, _, d = self.guide.dimension
        cdef double distance, height = self.density - random_standard_exponential(self.rng)
        cdef int k = self.guide.choose(self.rng, &self.guide.weights[0])
        self.guide.deviate(self.rng, k, 1 / sqrt(d), &self.direction[0])
        cdef Bracket bracket = around(LINE_WIDTH, self.rng)
        for _ in range(MOST_SHRINKS):
            distance = next_point(bracket, self.rng)
            for i in range(d):
                self.trial[i] = self.theta[i] + distance * self.direction[i]
            if self.try_above(height, False):
                return
            shrink(&bracket, distance)
