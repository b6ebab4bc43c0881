"""The update of curves of a known shape, and of their kernels' parameters φ.

Their coefficients are c = y₊², for y ~ N(μ(φ), L(φ) L(φ)'). With the rest of η integrated out,
the log likelihood is ℓ = b'c − ½ c'Qc. Warm-up fits a quadratic h'y − ½ y'Hy to it, under which
y = m(φ) + M(φ) u for white noise u. As in mcmc/latent.pyx, then, exactly

    p(φ, u | data) ∝ π(φ) p(h | φ) N(u; 0, I) exp(E),   E = ℓ − h'y + ½ y'Hy,

and φ and u move in turn. Under a rough kernel φ also moves with y held.

For a response that is not Gaussian, ℓ is the target's surrogate, and each move is accepted with
the change in the target's own excess as well.
"""

cimport cython
from libc.math cimport INFINITY, ceil, cos, exp, fabs, fmax, fmin, isnan, log, sin, sqrt
from libc.string cimport memcpy
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_gamma, random_standard_normal,
    random_standard_normal_fill, random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.linalg cimport axpy, cholesky, dot, gemv, trmv, trsv
from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.objects cimport borrowed, length
from gpreg._cython.priors.parameter_map cimport ParameterMap
from gpreg._cython.shapes.gaussian cimport (
    Gaussian, as_matrix, condition, from_noise, joint_prior, to_noise,
)
from gpreg._cython.shapes.splines cimport PinnedSolver, Spline

from gpreg._cython.mcmc.latent import LatentTarget

# The sizes that are tuned: of a Hamiltonian step, of its path, and of the two jumps in φ.
cdef enum:
    STEP, PATH, JUMP, CENTRED_JUMP

cdef double[4] ACCEPTANCE = [0.8, 0.6, 0.35, 0.35]
cdef double[4] LARGEST = [0.7, 1, 1.5, 1.5]
# In radians. Tight constraints curve through y, so the quadratic overstates its precision.
cdef double SHORTEST_TURN = 1, LONGEST_TURN = 7
cdef double ENERGY_ERROR = 2.5  # above which a path is followed again, in steps a quarter as long
cdef int LEVELS = 4, MOST_STEPS = 60  # of those tries, and of the steps in the first
cdef double FREEDOM = 6  # of the t distribution about which φ is proposed
cdef double LEAST_VARIANCE = 0.05  # of that distribution, in each coordinate
cdef int NEWTON_STEPS = 12, FIRST_ROUNDS = 30


cdef Gaussian lay_out(double[::1] room, int size, int free) noexcept:
    """Its arrays, one after another, with the parameters last."""
    cdef double* vectors = &room[2 * size * size]
    return Gaussian(
        size, vectors + 2 * size, vectors + 2 * size + free, vectors, &room[0], vectors + size,
        &room[size * size], 0, 0,
    )


@cython.final
cdef class Curves(Update):
    """Some curves that move together. `places` are their coefficients' among the `pinned`."""

    cdef ParameterMap parameters
    cdef tuple splines
    cdef double[:, ::1] room
    cdef Gaussian[2] gaussians
    cdef Gaussian* current
    cdef Gaussian* trial
    cdef int size, free, centred_moves
    cdef bint is_latent  # whether the target has an excess of its own
    cdef bint is_coloured  # whether `centre` and `colouring` are those of the current φ
    cdef const int[::1] places
    cdef double[::1] pinned, y, u, pull, linear, centre
    cdef double[::1, :] precision, curvature, colouring  # Q, H and M
    cdef double[::1] new_y, start, end, force, coefficients, score, slope, white
    cdef double excess, new_excess  # E
    # What warm-up learns: running means of H, y, ∇ℓ and φ, and the sizes of the moves.
    cdef double[::1] mean_y, mean_slope, mean_phi, sizes
    cdef double[::1, :] spread, spread_root
    cdef long learned

    def __init__(
        self, Target target, bint adapting, ParameterMap parameters, splines, places, pinned,
        int centred_moves, state,
    ):
        """`state` is φ alone in a new chain."""
        super().__init__(target, adapting)
        self.is_latent, self.centred_moves = isinstance(target, LatentTarget), centred_moves
        self.parameters, self.splines, self.pinned = parameters, tuple(splines), pinned
        self.places, self.size, self.free = np.array(places, np.intc), len(places), parameters.free
        self.room = np.zeros((2, 2 * self.size * (self.size + 1) + self.free + parameters.size))
        self.gaussians[0] = lay_out(self.room[0], self.size, self.free)
        self.gaussians[1] = lay_out(self.room[1], self.size, self.free)
        self.current, self.trial = &self.gaussians[0], &self.gaussians[1]
        vectors = np.zeros((12, self.size))
        self.y, self.u, self.pull, self.linear, self.centre = vectors[:5]
        self.new_y, self.force, self.coefficients = vectors[5:8]
        self.start, self.end = np.zeros((2, 2 * self.size))  # of a path: u, and then its momentum
        self.score, self.slope, self.mean_y, self.mean_slope = vectors[8:]
        self.precision, self.curvature, self.colouring = [
            np.zeros((self.size, self.size), order="F") for _ in range(3)
        ]
        self.white, self.mean_phi = np.zeros(self.free), np.array(state[0])
        self.spread, self.spread_root = [np.eye(self.free, order="F") / 2 for _ in range(2)]
        self.sizes = np.array(LARGEST) / 2
        for mine, given in zip(self.arrays(), state):
            np.copyto(mine, given)
        self.learned = state[len(state) - 1] if len(state) > 1 else 0
        if not (self.place(self.current) and self.refit()):
            raise np.linalg.LinAlgError("the prior covariance is not positive definite")
        if len(state) == 1:  # so that the curves start with a slope
            axpy(self.size, 3, self.current.prior_mean, &self.y[0])
        self.publish(&self.y[0])

    def arrays(self):
        cdef int first = self.current - self.gaussians, start = 2 * self.size * (self.size + 1)
        cdef list own = [self.room[first, start:start + self.free], self.y, self.curvature]
        own += [self.mean_y, self.mean_slope, self.mean_phi, self.spread, self.sizes]
        return list(map(np.asarray, own))

    def state(self):
        return *self.arrays(), self.learned

    cdef bint place(self, Gaussian* g) noexcept nogil:
        """Find the prior at its φ. False if that has no density."""
        cdef int j, first = 0, n = self.size
        cdef void* spline
        g.prior = self.parameters.constrain(g.phi, g.values)
        if not g.prior > -INFINITY:
            return False
        for j in range(length(<void*> self.splines)):
            spline = borrowed(<void*> self.splines, j)
            if not (<Spline> spline).latent_prior(
                g.values, g.prior_mean + first, g.prior_root + first * (n + 1), n
            ):
                return False
            first += (<Spline> spline).constrained
        return True

    cdef bint refit(self) noexcept nogil:
        """Take up the running means, with y as it is."""
        cdef int i, j, n = self.size
        self.linear[:] = self.mean_slope
        gemv(b"N", n, n, 1, &self.curvature[0, 0], n, &self.mean_y[0], 1, &self.linear[0])
        for j in range(self.free):
            for i in range(j, self.free):
                self.spread_root[i, j] = self.spread[i, j] + LEAST_VARIANCE * (i == j)
        cholesky(self.free, &self.spread_root[0, 0], self.free)
        return self.whiten()

    cdef bint whiten(self) noexcept nogil:
        """Condition at the current φ, and find the u that gives y."""
        self.is_coloured = False
        if not condition(self.current, &self.curvature[0, 0], &self.linear[0]):
            return False
        to_noise(self.current, &self.y[0], &self.u[0])
        return True

    cdef void colour(self) noexcept nogil:
        as_matrix(self.current, &self.centre[0], &self.colouring[0, 0])
        self.is_coloured = True

    cdef void observe(self) noexcept nogil:
        """Find Q and b, given the other curves."""
        cdef void* solver = <void*> (<State> self.target.current).solver
        cdef int i, j, pins = self.pinned.shape[0]
        cdef const double* column
        for j in range(self.size):
            column = &(<PinnedSolver> solver).pinned_precision[self.places[j] * pins]
            for i in range(self.size):
                self.precision[i, j] = column[self.places[i]]
            self.pull[j] = (<PinnedSolver> solver).pinned_pull[self.places[j]]
            if pins > self.size:
                self.pull[j] -= dot(pins, column, &self.pinned[0])
                for i in range(self.size):
                    self.pull[j] += self.precision[i, j] * self.pinned[self.places[i]]
        self.excess = self.excess_at(&self.y[0])

    cdef double excess_at(self, const double* y) noexcept nogil:
        """E. It leaves the gradients of ℓ in `score`, and of E in `slope`."""
        cdef int j, n = self.size
        cdef double total = 0
        cdef double* c = &self.coefficients[0]
        cdef double* score = &self.score[0]
        cdef double* slope = &self.slope[0]
        for j in range(n):
            c[j] = y[j] * y[j] if y[j] > 0 else 0
        gemv(b"N", n, n, 1, &self.precision[0, 0], n, c, 0, score)
        gemv(b"N", n, n, 1, &self.curvature[0, 0], n, y, 0, slope)
        for j in range(n):
            total += c[j] * (self.pull[j] - score[j] / 2) - y[j] * (self.linear[j] - slope[j] / 2)
            score[j] = 2 * y[j] * (self.pull[j] - score[j]) if y[j] > 0 else 0
            slope[j] += score[j] - self.linear[j]
        return total

    cdef double excess_of_noise(self, const double* u) noexcept nogil:
        """E at u. It leaves y in `new_y`, and the gradient in `force`."""
        cdef int n = self.size
        memcpy(&self.new_y[0], &self.centre[0], n * sizeof(double))
        gemv(b"N", n, n, 1, &self.colouring[0, 0], n, u, 1, &self.new_y[0])
        cdef double excess = self.excess_at(&self.new_y[0])
        gemv(b"T", n, n, 1, &self.colouring[0, 0], n, &self.slope[0], 0, &self.force[0])
        return excess

    cdef void publish(self, const double* y) noexcept nogil:
        cdef int j
        for j in range(self.size):
            self.pinned[self.places[j]] = y[j] * y[j] if y[j] > 0 else 0

    cdef double tell_target(self, const double* y) noexcept nogil:
        """Give it these curves, and return the change in its excess."""
        cdef void* state = self.target.current
        cdef double before = (<State> state).excess
        self.publish(y)
        cdef double rest = (<State> state).marginal - (<State> state).solver.evidence()
        (<PinnedSolver> (<State> state).solver).repin()
        (<State> state).marginal = rest + (<State> state).solver.evidence()
        self.target.weigh(state)
        return (<State> state).excess - before

    cdef bint accepts(self, double gain, double excess, double* further) noexcept nogil:
        """Whether to move to `new_y`. `further` gets what the target's excess adds to the gain."""
        cdef double height = -random_standard_exponential(self.rng)
        further[0] = 0
        if not gain > -INFINITY:
            return False
        if self.is_latent or gain > height:
            further[0] = self.tell_target(&self.new_y[0])
        if gain + further[0] > height:
            self.y[:] = self.new_y
            self.excess = excess
            return True
        if self.is_latent:
            self.tell_target(&self.y[0])
        return False

    cdef void tune(self, int move, double gain, double rate) noexcept nogil:
        """Enlarge a move if one with this log ratio was likelier to be accepted than is wanted."""
        cdef double chance = 0 if isnan(gain) else exp(fmin(gain, 0))
        cdef double size = self.sizes[move] * exp((chance - ACCEPTANCE[move]) * rate)
        self.sizes[move] = fmin(fmax(size, 1e-3), LARGEST[move])

    cdef double follow(self, const double* start, double turn, int steps) noexcept nogil:
        """Turn the ellipse from this u and momentum, bent by kicks from E, and return the gain in
        log density. It leaves the end in `end` and `new_y`, and E there in `new_excess`."""
        cdef int j, _, n = self.size
        cdef double angle = turn / steps, cosine = cos(angle), sine = sin(angle), turned
        cdef double* u = &self.end[0]
        cdef double* p = u + n
        cdef double* force = &self.force[0]
        memcpy(u, start, 2 * n * sizeof(double))
        cdef double before = self.excess_of_noise(u) - dot(2 * n, u, u) / 2
        for _ in range(steps):
            for j in range(n):
                p[j] += angle / 2 * force[j]
                turned = cosine * u[j] + sine * p[j]
                p[j] = cosine * p[j] - sine * u[j]
                u[j] = turned
            self.new_excess = self.excess_of_noise(u)
            for j in range(n):
                p[j] += angle / 2 * force[j]
        return self.new_excess - dot(2 * n, u, u) / 2 - before

    cdef void move_noise(self, double rate) noexcept nogil:
        """A Hamiltonian move. Where the likelihood is stiffer than on average, its steps are made
        finer until the path keeps its energy. The reverse path must then need as many."""
        cdef int level, coarser, n = self.size
        cdef double gain = 0, further, turn = SHORTEST_TURN
        turn += (LONGEST_TURN - SHORTEST_TURN) * random_standard_uniform(self.rng)
        turn *= self.sizes[PATH]
        cdef int steps = <int> fmin(ceil(turn / self.sizes[STEP]), MOST_STEPS)
        cdef double* start = &self.start[0]
        if not self.is_coloured:
            self.colour()
        memcpy(start, &self.u[0], n * sizeof(double))
        random_standard_normal_fill(self.rng, n, start + n)
        for level in range(LEVELS):
            gain = self.follow(start, turn, steps << 2 * level)
            if not level:
                self.tune(STEP, -fabs(gain), rate)
            if fabs(gain) < ENERGY_ERROR:
                break
        else:
            return
        self.start[:] = self.end
        for coarser in range(level):
            if fabs(self.follow(start, -turn, steps << 2 * coarser)) < ENERGY_ERROR:
                return
        if level:
            self.new_excess = self.excess_of_noise(start)
        if self.accepts(gain, self.new_excess, &further):
            memcpy(&self.u[0], start, n * sizeof(double))
        self.tune(PATH, further, rate)

    cdef double propose(self, double jump) noexcept nogil:
        """Place the trial φ, and return the proposal's part of the log ratio.

        The step is autoregressive and keeps a t distribution. At a `jump` of 1 it is a fresh draw.
        """
        cdef int j, d = self.free
        cdef double before, spread, gain
        cdef double* z = &self.white[0]
        jump *= exp(-2 * random_standard_uniform(self.rng) ** 3)  # now and then a much shorter one
        for j in range(d):
            z[j] = self.current.phi[j] - self.mean_phi[j]
        trsv(b"N", d, &self.spread_root[0, 0], d, z)
        before, jump = FREEDOM + dot(d, z, z), fmin(jump, 1)
        spread = jump * sqrt(before / 2 / random_standard_gamma(self.rng, (FREEDOM + d) / 2))
        for j in range(d):
            z[j] = sqrt(1 - jump * jump) * z[j] + spread * random_standard_normal(self.rng)
        gain = (FREEDOM + d) / 2 * log((FREEDOM + dot(d, z, z)) / before)
        trmv(b"N", d, &self.spread_root[0, 0], d, z)
        for j in range(d):
            self.trial.phi[j] = self.mean_phi[j] + z[j]
        return gain if self.place(self.trial) else -INFINITY

    cdef void move_centred(self, double rate) noexcept nogil:
        """Move φ with y held, which needs no help from a quadratic that fits poorly."""
        cdef int _
        cdef bint moved = False
        cdef double gain, there = 0, here = joint_prior(self.current, &self.y[0], &self.force[0])
        for _ in range(self.centred_moves):
            gain = self.propose(self.sizes[CENTRED_JUMP])
            if gain > -INFINITY:
                there = joint_prior(self.trial, &self.y[0], &self.force[0])
                gain += there - here
            if gain > -random_standard_exponential(self.rng):
                self.current, self.trial, here, moved = self.trial, self.current, there, True
            self.tune(CENTRED_JUMP, gain, rate)
        if moved:
            self.whiten()

    cdef void move_parameters(self, double rate) noexcept nogil:
        """Move φ with u held."""
        cdef double further, excess = 0, gain = self.propose(self.sizes[JUMP])
        if gain > -INFINITY and condition(self.trial, &self.curvature[0, 0], &self.linear[0]):
            from_noise(self.trial, &self.u[0], &self.new_y[0])
            excess = self.excess_at(&self.new_y[0])
            gain += self.trial.marginal + excess
            gain -= self.current.marginal + self.excess
        else:
            gain = -INFINITY
        if self.accepts(gain, excess, &further):
            self.current, self.trial, self.is_coloured = self.trial, self.current, False
        self.tune(JUMP, gain + further, rate)

    cdef void expand(self, double share) noexcept nogil:
        """Give the Gauss–Newton expansion of ℓ at y this share in the quadratic."""
        cdef int i, j
        self.excess_at(&self.y[0])
        for j in range(self.size):
            self.slope[j] = 2 * fmax(self.y[j], 0)
        for j in range(self.size):
            self.mean_y[j] += share * (self.y[j] - self.mean_y[j])
            self.mean_slope[j] += share * (self.score[j] - self.mean_slope[j])
            for i in range(self.size):
                self.curvature[i, j] += share * (
                    self.slope[i] * self.precision[i, j] * self.slope[j] - self.curvature[i, j]
                )
        if not self.refit():  # rounding has left Q short of positive, so do without it
            self.curvature[:, :] = 0
            self.refit()
        self.excess = self.excess_at(&self.y[0])

    cdef void learn(self) noexcept nogil:
        """The shares fall so that the first draws are soon forgotten."""
        cdef int i, j
        cdef double share = 3.0 / (self.learned + 20)
        for j in range(self.free):
            self.white[j] = self.current.phi[j] - self.mean_phi[j]
        for j in range(self.free):
            self.mean_phi[j] += share * self.white[j]
            for i in range(self.free):
                self.spread[i, j] += share * (self.white[i] * self.white[j] - self.spread[i, j])
        self.expand(share)
        self.learned += 1

    cdef void climb(self) noexcept nogil:
        """Damped Gauss–Newton steps to the mode of y, at the present φ."""
        cdef int j, halving, _, n = self.size
        self.observe()
        for _ in range(NEWTON_STEPS):
            self.expand(1)
            self.colour()
            for halving in range(20):
                for j in range(n):
                    self.end[j] = (1 - 0.5**halving) * self.u[j]
                if (
                    self.excess_of_noise(&self.end[0]) - dot(n, &self.end[0], &self.end[0]) / 2
                    > self.excess - dot(n, &self.u[0], &self.u[0]) / 2
                ):
                    self.y[:] = self.new_y
                    break
        self.expand(1)
        self.tell_target(&self.y[0])

    cdef void advance(self, int rounds, bint adapting) noexcept nogil:
        cdef int _
        cdef double rate = 1 / sqrt(self.learned + 4.0) if adapting else 0
        self.observe()
        for _ in range(rounds):
            self.move_noise(rate)
            if self.free:
                self.move_parameters(rate)
                self.move_centred(rate)
        if adapting:
            self.learn()


@cython.final
cdef class ShapeMoves(Update):
    """It makes so many `rounds` of moves for each set of `Curves`, and records their φ."""

    cdef tuple sets
    cdef int rounds
    cdef double[:, ::1] phis

    def __init__(self, Target target, bint adapting, sets, pinned, int rounds):
        super().__init__(target, adapting)
        self.sets, self.rounds = tuple([<Curves?> each for each in sets]), rounds
        for state in target.states:
            (<PinnedSolver?> (<State> state).solver).pin(pinned)

    def begin(self, draws, stride):
        self.phis = np.empty((draws, sum([(<Curves> each).free for each in self.sets])))

    def draws(self):
        return {"shapes": np.asarray(self.phis)}

    def state(self):
        return [each.state() for each in self.sets]

    def initialise(self):
        cdef Curves curves
        for curves in self.sets:
            curves.climb()
        for _ in range(FIRST_ROUNDS):
            for curves in self.sets:
                curves.advance(1, True)
        return True

    cdef int step(self) except -1 nogil:
        cdef int k
        if (<State> self.target.current).marginal > -INFINITY:
            for k in range(length(<void*> self.sets)):
                (<Curves> borrowed(<void*> self.sets, k)).advance(self.rounds, self.adapting)
        return 0

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        cdef int j, k, first = 0
        cdef void* curves
        for k in range(length(<void*> self.sets)):
            curves = borrowed(<void*> self.sets, k)
            for j in range((<Curves> curves).free):
                self.phis[row, first + j] = (<Curves> curves).current.phi[j]
            first += (<Curves> curves).free
        return 0
