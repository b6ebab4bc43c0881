"""The updates of θ, with the curves integrated out or their white noise held."""

cimport cython
from libc.math cimport INFINITY, cos, exp, sin, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t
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
from gpreg._cython.objects cimport borrowed

cdef double LINE_SHARE = 0.25  # of slice steps that follow a line, not an ellipse
cdef double LINE_WIDTH = 8  # in standard deviations
# Among several blocks, some independence steps move only about one, unscreened. Like slice steps
# they free a chain from a point that the proposals make too little of, and are so many times as
# frequent, up to a share.
cdef double MODEST_PER_SLICE = 5, MOST_MODEST = 0.6
cdef int SCREENING_STEPS = 5


@cython.final
cdef class Block:
    """Some coordinates of θ, with a proposal for them and their chance of being in a move."""

    cdef const Py_ssize_t[::1] coordinates
    cdef TMixture proposal
    cdef Emulator emulator  # may be None
    cdef double chance
    cdef int size
    cdef double[::1] point, direction, origin

    def __init__(self, coordinates, TMixture proposal, Emulator emulator, double chance):
        self.coordinates, self.proposal, self.emulator = coordinates, proposal, emulator
        self.size, self.chance = len(coordinates), chance
        self.point, self.direction, self.origin = np.zeros((3, self.size))

    cdef double log_density(self, const double* theta) noexcept nogil:
        """Of the proposal. It leaves these coordinates of θ in `point`."""
        cdef int i
        for i in range(self.size):
            self.point[i] = theta[self.coordinates[i]]
        return self.proposal.log_density(&self.point[0])

    cdef double write(self, double* theta) noexcept nogil:
        """Put `point` into θ, and return the proposal's log density there."""
        cdef int i
        for i in range(self.size):
            theta[self.coordinates[i]] = self.point[i]
        return self.proposal.log_density(&self.point[0])

    cdef double propose(self, bitgen_t* rng, double* theta, bint screened) noexcept nogil:
        """Change these coordinates of θ. Returns the change in the log density of the proposal.

        If `screened`, to the end of a short chain on the emulator (Liu 2001).
        """
        cdef int i, _
        cdef double* other = &self.direction[0]
        cdef double density = self.log_density(theta), first, present, tried, new
        if self.emulator is None or not screened:
            self.proposal.sample(rng, &self.point[0])
            return self.write(theta) - density
        present = self.correction(density)
        first = density + present
        for _ in range(SCREENING_STEPS):
            self.proposal.sample(rng, other)
            tried = self.proposal.log_density(other)
            new = self.correction(tried)
            if new > present - random_standard_exponential(rng):
                density, present = tried, new
                for i in range(self.size):
                    theta[self.coordinates[i]] = other[i]
        return density + present - first

    cdef double correction(self, double density) noexcept nogil:
        """At the point where the proposal has just been found to have this log density."""
        density -= self.proposal.log_volume
        return self.emulator.correction(&self.proposal.straight[0], density)


@cython.final
cdef class ThetaMoves(Update):
    """Move a random set of blocks by independence proposals, or one block by a slice step."""

    cdef tuple blocks
    cdef ThetaMoves follower  # may be None
    cdef LatentTarget latent  # the target again, if there is a `scaling`
    cdef const double[::1] scaling
    cdef double slice_share, tried, chances, moves, owed
    cdef int dimension, moving, count  # of θ's coordinates, those in the blocks, and the blocks
    cdef double[::1] theta, trial
    cdef double[::1] last  # of the last independence step: both ends, and the rise in log density
    cdef double[:, ::1] proposals
    cdef long proposed, accepted

    def __init__(
        self, Target target, blocks, double slice_share, scaling, double moves, ThetaMoves follower
    ):
        """`scaling` is the direction of θ that scales a latent η up, or None for no such move.
        A `follower` takes a step after each of its own, and keeps no record."""
        cdef Block block
        super().__init__(target, False)
        self.blocks, self.slice_share, self.follower = tuple(blocks), slice_share, follower
        self.scaling, self.moves, self.count = scaling, moves, len(self.blocks)
        self.dimension = target.parameters.free
        for block in self.blocks:
            self.moving += block.size
            self.chances += block.chance
        self.latent = None if scaling is None else <LatentTarget?> target
        self.last = np.full(2 * self.dimension + 1, -np.inf)
        self.theta, self.trial = np.zeros((2, self.dimension))

    def begin(self, length, stride):
        self.proposals = np.empty((length, self.last.shape[0]))

    def draws(self):
        """A proposal's rise in log density is −∞ where none was made."""
        acceptance = self.accepted / <double> max(self.proposed, 1)
        return {"proposals": np.asarray(self.proposals), "acceptance": acceptance}

    def state(self):
        return None

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        self.proposals[row, :] = self.last
        self.last[2 * self.dimension] = -INFINITY
        return 0

    cdef int step(self) except -1 nogil:
        self.copy(&self.theta[0], &(<State> self.target.current).theta[0])
        self.owed += self.moves
        while self.owed >= 1 and self.moving:
            self.move()
            self.owed -= 1
        return 0 if self.follower is None else self.follower.step()

    cdef void copy(self, double* to, const double* theta) noexcept nogil:
        memcpy(to, theta, self.dimension * sizeof(double))

    cdef void move(self) noexcept nogil:
        cdef double choice = random_standard_uniform(self.rng)
        self.copy(&self.trial[0], &self.theta[0])
        if choice >= self.slice_share:
            self.independence_step()
        elif choice >= self.slice_share * LINE_SHARE:
            self.elliptical_step(<Block> self.any_block())
        else:
            self.line_step(<Block> self.any_block())
        if self.scaling is not None and random_standard_uniform(self.rng) < self.slice_share:
            self.stretch_step()

    cdef void* any_block(self) noexcept nogil:
        """In proportion to their chances."""
        cdef int k
        cdef double left = self.chances * random_standard_uniform(self.rng)
        for k in range(self.count - 1):
            left -= (<Block> borrowed(<void*> self.blocks, k)).chance
            if left < 0:
                return borrowed(<void*> self.blocks, k)
        return borrowed(<void*> self.blocks, self.count - 1)

    cdef double slice_height(self) noexcept nogil:
        return self.target.density() - random_standard_exponential(self.rng)

    cdef bint try_above(self, double height) noexcept nogil:
        """Move to `trial` if the posterior there is above the height."""
        self.tried = self.target.evaluate(&self.trial[0])
        if self.tried > height:
            self.target.accept()
            self.copy(&self.theta[0], &self.trial[0])
        return self.tried > height

    cdef void independence_step(self) noexcept nogil:
        """Which blocks move does not depend on θ, so each set's step is reversible by itself."""
        cdef int k
        cdef void* block
        cdef bint empty = True
        cdef double density = self.target.density(), height = self.slice_height()
        cdef double share = min(MODEST_PER_SLICE * self.slice_share, MOST_MODEST)
        cdef bint modest = self.count > 1 and random_standard_uniform(self.rng) < share
        cdef double divisor = self.chances if modest else 1
        while empty:
            for k in range(self.count):
                block = borrowed(<void*> self.blocks, k)
                if divisor * random_standard_uniform(self.rng) < (<Block> block).chance:
                    height += (<Block> block).propose(self.rng, &self.trial[0], not modest)
                    empty = False
        self.proposed += 1
        self.copy(&self.last[0], &self.theta[0])
        self.copy(&self.last[self.dimension], &self.trial[0])
        self.accepted += self.try_above(height)
        self.last[2 * self.dimension] = self.tried - density

    cdef void elliptical_step(self, Block block) noexcept nogil:
        """Nishihara, Murray and Adams (2014): given a component and its scale, it is normal."""
        cdef int i, _, d = block.size
        cdef double angle, height = self.slice_height() - block.log_density(&self.theta[0])
        cdef int k = block.proposal.choose(self.rng, &block.proposal.shares[0])
        cdef const double* centre = &block.proposal.centres[k, 0]
        cdef double degrees = block.proposal.degrees[k]
        cdef double variance = (
            (degrees + block.proposal.distances[k]) / random_chisquare(self.rng, degrees + d)
        )
        block.proposal.deviate(self.rng, k, sqrt(variance), &block.direction[0])
        cdef Bracket bracket = around_circle(self.rng)
        memcpy(&block.origin[0], &block.proposal.straight[0], d * sizeof(double))
        for _ in range(MOST_SHRINKS):
            angle = next_point(bracket, self.rng)
            for i in range(d):
                block.point[i] = (
                    centre[i] + sin(angle) * block.direction[i]
                    + cos(angle) * (block.origin[i] - centre[i])
                )
            block.proposal.warp.bend(&block.point[0])
            if self.try_above(height + block.write(&self.trial[0])):
                return
            shrink(&bracket, angle)

    cdef void stretch_step(self) noexcept nogil:
        cdef int i
        cdef double distance = random_standard_normal(self.rng)
        distance *= exp(-3.5 * random_standard_uniform(self.rng))  # many rows allow only a little
        for i in range(self.dimension):
            self.trial[i] = self.theta[i] + distance * self.scaling[i]
        if self.latent.stretch(&self.trial[0], distance):
            self.copy(&self.theta[0], &self.trial[0])

    cdef void line_step(self, Block block) noexcept nogil:
        """A plain slice step in a random direction. It follows ridges that others miss."""
        cdef int i, _
        cdef double distance, height = self.slice_height()
        cdef int k = block.proposal.choose(self.rng, &block.proposal.weights[0])
        block.proposal.deviate(self.rng, k, 1 / sqrt(block.size), &block.direction[0])
        cdef Bracket bracket = around(LINE_WIDTH, self.rng)
        for _ in range(MOST_SHRINKS):
            distance = next_point(bracket, self.rng)
            for i in range(block.size):
                self.trial[block.coordinates[i]] = (
                    self.theta[block.coordinates[i]] + distance * block.direction[i]
                )
            if self.try_above(height):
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
