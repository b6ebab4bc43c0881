"""The updates of θ, with the curves integrated out or their white noise held."""

cimport cython
from libc.math cimport INFINITY, cos, exp, sin, sqrt
from numpy.random.c_distributions cimport (
    random_chisquare, random_standard_exponential, random_standard_normal, random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.slicing cimport (
    MOST_SHRINKS, Bracket, around, around_circle, next_point, shrink,
)
from gpreg._cython.mcmc.emulator cimport Emulator
from gpreg._cython.mcmc.latent cimport LatentTarget
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.t_mixture cimport TMixture
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update

cdef double LINE_SHARE = 0.25  # of slice steps that follow a line, not an ellipse
cdef double LINE_WIDTH = 8  # in standard deviations
cdef int SCREENING_STEPS = 8


@cython.final
cdef class ThetaMoves(Update):
    """Move all of θ at once, by an independence proposal or a slice step."""

    cdef TMixture proposal
    cdef Emulator emulator  # may be None
    cdef LatentTarget latent  # the target again, if there is a `scaling`
    cdef const double[::1] scaling
    cdef double slice_share, tried
    cdef int repeats
    cdef double[::1] theta, trial, direction, origin
    cdef double[::1] last  # the last independence proposal, and then its log density
    cdef double[:, ::1] proposals
    cdef long proposed, accepted

    def __init__(
        self, Target target, TMixture proposal, Emulator emulator, double slice_share, scaling,
        int repeats,
    ):
        """`scaling` is the direction of θ that scales a latent η up, or None for no such move."""
        super().__init__(target, False)
        self.proposal, self.emulator, self.slice_share = proposal, emulator, slice_share
        self.scaling, self.repeats = scaling, repeats
        self.latent = None if scaling is None else <LatentTarget?> target
        self.last = np.full(proposal.dimension + 1, -np.inf)
        self.theta, self.trial, self.direction, self.origin = np.zeros((4, proposal.dimension))

    def begin(self, length, stride):
        self.proposals = np.empty((length, self.last.shape[0]))

    def draws(self):
        """Each proposal is θ and its log density, which is −∞ where none was made."""
        acceptance = self.accepted / <double> max(self.proposed, 1)
        return {"proposals": np.asarray(self.proposals), "acceptance": acceptance}

    def state(self):
        return None

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        self.proposals[row, :] = self.last
        self.last[self.proposal.dimension] = -INFINITY
        return 0

    cdef int step(self) except -1 nogil:
        cdef int _
        self.theta[:] = (<State> self.target.current).theta
        for _ in range(self.repeats):
            self.move()
        return 0

    cdef void move(self) noexcept nogil:
        cdef double choice = random_standard_uniform(self.rng)
        if self.proposal.dimension == 0:
            pass
        elif choice >= self.slice_share:
            self.independence_step()
        elif choice >= self.slice_share * LINE_SHARE:
            self.elliptical_step()
        else:
            self.line_step()
        if self.scaling is not None and random_standard_uniform(self.rng) < self.slice_share:
            self.stretch_step()

    cdef double slice_height(self) noexcept nogil:
        """Under the ratio of the posterior to the proposal."""
        return (
            self.target.density() - self.proposal.log_density(&self.theta[0])
            - random_standard_exponential(self.rng)
        )

    cdef bint try_above(self, double height, bint relative) noexcept nogil:
        """Move to `trial` if the posterior, or its ratio to the proposal, is above the height."""
        cdef double density = self.target.evaluate(&self.trial[0])
        self.tried = density
        if relative:
            height += self.proposal.log_density(&self.trial[0])
        if density > height:
            self.target.accept()
            self.theta[:] = self.trial
        return density > height

    cdef void independence_step(self) noexcept nogil:
        cdef int d = self.proposal.dimension
        cdef double height = self.slice_height()
        if self.emulator is None:
            self.proposal.sample(self.rng, &self.trial[0])
        else:
            height += self.screen()
        self.proposed += 1
        self.accepted += self.try_above(height, True)
        self.last[:d] = self.trial
        self.last[d] = self.tried

    cdef double correction(self, const double* theta) noexcept nogil:
        cdef double density = self.proposal.log_density(theta)
        density -= self.proposal.log_volume
        return self.emulator.correction(&self.proposal.straight[0], density)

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
            self.proposal.sample(self.rng, other)
            new = self.correction(other)
            if new > present - random_standard_exponential(self.rng):
                self.trial[:] = self.direction
                present = new
        return present - first

    cdef void elliptical_step(self) noexcept nogil:
        """Nishihara, Murray and Adams (2014): given a component and its scale, it is normal."""
        cdef int i, _, d = self.proposal.dimension
        cdef double angle, height = self.slice_height()
        cdef int k = self.proposal.choose(self.rng, &self.proposal.shares[0])
        cdef double degrees = self.proposal.degrees[k]
        cdef double variance = (
            (degrees + self.proposal.distances[k]) / random_chisquare(self.rng, degrees + d)
        )
        self.proposal.deviate(self.rng, k, sqrt(variance), &self.direction[0])
        cdef Bracket bracket = around_circle(self.rng)
        self.origin[:] = self.proposal.straight
        for _ in range(MOST_SHRINKS):
            angle = next_point(bracket, self.rng)
            for i in range(d):
                self.trial[i] = (
                    self.proposal.centres[k, i] + sin(angle) * self.direction[i]
                    + cos(angle) * (self.origin[i] - self.proposal.centres[k, i])
                )
            self.proposal.warp.bend(&self.trial[0])
            if self.try_above(height, True):
                return
            shrink(&bracket, angle)

    cdef void stretch_step(self) noexcept nogil:
        cdef int i
        cdef double distance = random_standard_normal(self.rng)
        distance *= exp(-3.5 * random_standard_uniform(self.rng))  # many rows allow only a little
        for i in range(self.proposal.dimension):
            self.trial[i] = self.theta[i] + distance * self.scaling[i]
        if self.latent.stretch(&self.trial[0], distance):
            self.theta[:] = self.trial

    cdef void line_step(self) noexcept nogil:
        """A plain slice step in a random direction. It follows ridges that others miss."""
        cdef int i, _, d = self.proposal.dimension
        cdef double distance, height = self.target.density() - random_standard_exponential(self.rng)
        cdef int k = self.proposal.choose(self.rng, &self.proposal.weights[0])
        self.proposal.deviate(self.rng, k, 1 / sqrt(d), &self.direction[0])
        cdef Bracket bracket = around(LINE_WIDTH, self.rng)
        for _ in range(MOST_SHRINKS):
            distance = next_point(bracket, self.rng)
            for i in range(d):
                self.trial[i] = self.theta[i] + distance * self.direction[i]
            if self.try_above(height, False):
                return
            shrink(&bracket, distance)


@cython.final
cdef class ThetaPath(Update):
    """Instead of sampling θ, give it the path's rows in turn, one for each draw."""

    cdef const double[:, ::1] path
    cdef Py_ssize_t wanted, taken

    def __init__(self, Target target, path):
        super().__init__(target, False)
        self.path = path

    def begin(self, length, stride):
        self.wanted, self.taken = 0, -1

    def draws(self):
        return {}

    def state(self):
        return None

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        self.wanted = row + 1
        return 0

    cdef int step(self) except -1 nogil:
        cdef const double* theta = &self.path[self.wanted % self.path.shape[0], 0]
        if self.taken != self.wanted and self.target.evaluate(theta) > -INFINITY:
            self.target.accept()
        self.taken = self.wanted
        return 0
