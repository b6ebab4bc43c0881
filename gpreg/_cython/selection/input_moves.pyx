"""Metropolis moves among the sets of a GP's inputs, and of the included inputs' length-scales.

Each is judged as a move of θ is: with the curves integrated out, or for a latent response with
their white noise held. That costs a factorisation, so warm-up learns which moves are worth one. An
input is proposed for inclusion at about the rate of its posterior odds, and for removal at the
inverse, each up to once a sweep (Griffin, Łatuszyński and Steel 2021). Besides those local moves
there are leaps, which replace the whole set.
"""

cimport cython
from libc.math cimport M_PI, exp, exp2, floor, fmax, fmin, log, log1p, log2, pow, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.vector cimport vexp
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.priors.parameter_map cimport ParameterMap
from gpreg._cython.selection.inclusion cimport InclusionField, Setting, jump
from gpreg._cython.selection.input_sets cimport InputSet, SetMixture
from gpreg._cython.selection.judge cimport Judge

cdef double FEWEST_BIRTHS = 3  # proposed in a sweep, however few inputs the prior expects
cdef double RAREST_DEATH = 0.1  # the chance in a sweep, for an input that seems certain
cdef double RAREST_STEP = 0.2  # of a length-scale, for an input that seldom stays
cdef double WEAKER = 1.2  # slab sds; half of the births come from so much longer length-scales
cdef double FAVOURITE = 0.005  # the chance of being offered a place, below which few are its rivals
cdef double WANTED_ACCEPTANCE = 0.33
cdef int FIRST_ROUNDS = 40
cdef int PRUNING = 25  # sweeps of a new chain, before its large set may raise the prior's level
cdef int SLAB_ROUNDS = 4, RIDGE_STEPS = 2, POOL_STEPS = 6  # in a sweep


cdef struct Tuning:
    long sweeps
    double ridge_step


@cython.final
cdef class InputMoves(Update):
    cdef InclusionField field
    cdef ParameterMap slab_prior
    cdef InputSet now, new
    cdef int count, capacity, first, written  # `first` is the slot of the list
    cdef int[::1] places  # of each input in `now`, or −1
    cdef double spread  # the slab's sd
    cdef double coordinate, centre, prior  # of the slab's median: its log, and its log density
    cdef double handings
    cdef const double[::1] spreads, boosts, rivals
    cdef const Py_ssize_t[::1] order  # in which a sweep visits the inputs
    cdef const int[:, ::1] neighbours
    cdef const double[:, ::1] likeness
    cdef double[::1] odds, cumulative
    cdef ParameterMap pool_prior  # of no parameter, without pools
    cdef int pool_slot
    cdef double pool_coordinate, pool_size
    cdef Judge judge
    cdef double* theta  # the judge's proposal
    cdef const Py_ssize_t[::1] sds, scales  # coordinates of θ; the second starts with the first
    cdef const double[:, ::1] following
    cdef SetMixture mixture
    cdef int leaps_each
    cdef long leaps, landings  # that were tried, and accepted
    cdef double local_chance, level_slope
    cdef double[::1] shares, steps  # learnt for each input: its share of the draws, and its step
    cdef double[:, ::1] sums  # for each input, of 1, x, y, x² and xy, for x = log sd and y = log ℓ
    cdef double[:, ::1] scale_steps  # learnt for each scale: alone, and with the others following
    cdef Tuning learnt
    cdef double[:, ::1] kept

    def __init__(
        self, Target target, bint adapting, InclusionField field, ParameterMap slab_prior,
        double spread, slots, ParameterMap pool_prior, int pool_slot, spreads, scales, pace, boosts,
        rivals, double handings, neighbours, likeness, order, double coordinate,
        double pool_coordinate, inputs, logs, tuning,
    ):
        """It writes the list into those `slots` of the target's map, which must be its own.

        `boosts` multiply the prior's odds in proposals, and average 1. Each included input's place
        is offered to one drawn from `rivals`, up to `handings` times a sweep. `likeness` is the
        chance of trying each of its `neighbours` there, and is the same both ways. `scales` and
        `pace` are as in `mcmc/updates/input_moves.py`.
        """
        super().__init__(target, adapting)
        self.field, self.slab_prior, self.spread = field, slab_prior, spread
        self.first, self.capacity = slots.start, (slots.stop - slots.start) // 2
        self.spreads, self.boosts, self.count = spreads, boosts, len(boosts)
        self.rivals, self.handings = rivals, handings
        self.neighbours, self.likeness, self.order = neighbours, likeness, order
        self.now, self.new = [InputSet(self.capacity, inputs, logs) for _ in range(2)]
        self.places = places = np.full(self.count, -1, np.intc)
        places[inputs] = np.arange(len(inputs))
        self.coordinate, self.prior = coordinate, self.slab_at(coordinate, &self.centre)
        self.odds, self.cumulative = np.zeros((2, self.count))
        self.pool_prior, self.pool_slot = pool_prior, pool_slot
        self.pool_coordinate = pool_coordinate
        self.judge = Judge(target, scales.direction, scales.noise)
        self.theta = &self.judge.proposal[0]
        self.sds, self.scales = scales.sds, scales.stepped
        self.following, self.level_slope = pace.following, pace.level_slope
        self.mixture = SetMixture(pace.mixture) if pace.mixture else None
        self.leaps_each, self.local_chance = pace.leaps, pace.local_chance
        self.learnt = tuning[0] if tuning else Tuning(0, 0.5)
        self.shares = np.array(tuning[1]) if tuning else np.zeros(self.count)
        self.steps = np.array(tuning[2]) if tuning else np.ones(self.count)
        self.sums = np.array(tuning[3]) if tuning else np.zeros((self.count, 5))
        self.scale_steps = np.array(tuning[4]) if tuning else np.full((len(pace.following), 2), 0.5)
        self.written = self.capacity
        self.write(self.now)
        self.write_pool(pool_coordinate)

    def initialise(self):
        """Find the scales that suit the first set, before any input is judged under them."""
        with nogil:
            self.judge.begin()
            for _ in range(FIRST_ROUNDS):
                self.move_scales()
            self.judge.finish()
        return False

    def state(self):
        inputs, logs = np.array(self.now.inputs), np.array(self.now.logs)
        tuning = self.learnt, *map(np.array, (self.shares, self.steps, self.sums, self.scale_steps))
        coordinates, size = (self.coordinate, self.pool_coordinate), self.now.size
        return *coordinates, inputs[:size], logs[:size], tuning, self.field.state()

    def begin(self, length, stride):
        width = 3 + self.field.structured + self.pool_prior.size + 2 * self.capacity
        self.kept = np.empty((length, width))

    def draws(self):
        """A selection's parameters, and then the list."""
        return {"inputs": np.asarray(self.kept), "leaps": self.leaps, "landings": self.landings}

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        cdef int j
        cdef double* out = &self.kept[row, 0]
        out[0], out[2] = self.now.size, self.field.now.level
        self.slab_prior.constrain(&self.coordinate, out + 1)
        if self.field.structured:
            out[3] = self.field.lengthscales[self.field.now.grid]
        out += 3 + self.field.structured
        if self.pool_prior.size:
            out[0] = self.pool_size
            out += 1
        for j in range(2 * self.capacity):
            out[j] = self.target.parameters.slots[self.first + j].start
        return 0

    cdef int step(self) except -1 nogil:
        cdef int _
        self.judge.begin()
        if self.chance(self.local_chance):
            self.move_locally()
        cdef bint pruned = not (self.adapting and self.learnt.sweeps < PRUNING)
        for _ in range(self.leaps_each * pruned):
            self.leap()
        for _ in range(POOL_STEPS * self.pool_prior.free * pruned):
            self.move_pool()
        self.judge.finish()
        for _ in range(SLAB_ROUNDS * self.slab_prior.free):
            self.move_slab()
        if pruned:
            self.mark(self.now)
            self.field.update(self.rng)
        if self.adapting:
            self.learn()
        return 0

    cdef void move_locally(self) noexcept nogil:
        cdef int j, q, _
        cdef double total = 0
        vexp(&self.field.log_odds[0], &self.odds[0], self.count)
        for q in range(self.count):
            total += self.favour(q)
            self.cumulative[q] = total
        for j in range(self.count):
            q = self.order[j]
            if self.places[q] < 0:
                if self.chance(self.birth_rate(q)):
                    self.birth(q)
            elif self.chance(self.death_rate(q)):
                self.death(q)
            if self.places[q] >= 0 and self.chance(fmax(self.shares[q], RAREST_STEP)):
                self.rescale(q)
        for _ in range(self.now.size):
            self.hand_to_neighbour(self.any_place())
        # Large pools overlap, so that few sets of them are rivals.
        cdef double handings = self.handings / pow(self.pool_size, 0.25)
        for _ in range(<int> (self.now.size * handings + random_standard_uniform(self.rng))):
            self.hand_to_favourite(self.any_place())
        self.move_scales()

    cdef void learn(self) noexcept nogil:
        cdef int j, q
        self.learnt.sweeps += 1
        cdef double x, y, weight = 2.0 / (self.learnt.sweeps + 10)  # so the start is forgotten
        for q in range(self.count):
            self.shares[q] += weight * ((self.places[q] >= 0) - self.shares[q])
        if self.learnt.sweeps < 2 * PRUNING or not self.sds.shape[0]:
            return
        for j in range(self.now.size):
            q, x, y = self.now.inputs[j], self.theta[self.sds[0]], self.now.logs[j]
            self.sums[q, 0] += 1
            self.sums[q, 1] += x
            self.sums[q, 2] += y
            self.sums[q, 3] += x * x
            self.sums[q, 4] += x * y

    cdef bint chance(self, double probability) noexcept nogil:
        return self.rng.next_double(self.rng.state) < probability

    cdef int any_place(self) noexcept nogil:
        return <int> (self.now.size * random_standard_uniform(self.rng))

    cdef double birth_rate(self, int q) noexcept nogil:
        cdef double unseen = fmax(self.odds[q], FEWEST_BIRTHS / self.count) * self.boosts[q]
        return fmin(1, unseen + self.shares[q] / (1 - self.shares[q]))

    cdef double death_rate(self, int q) noexcept nogil:
        return 1 if self.shares[q] < 0.5 else fmax(1 / self.shares[q] - 1, RAREST_DEATH)

    cdef double favour(self, int q) noexcept nogil:
        """In proportion to its chance of being offered another's place."""
        return self.rivals[q] + self.shares[q] * (1 - self.shares[q])

    cdef void write(self, InputSet own) noexcept nogil:
        """Make it the list that the target's kernel reads at its next θ."""
        cdef int j, q
        for j in range(max(own.size, self.written)):
            q = own.inputs[j] if j < own.size else 0
            self.target.parameters.slots[self.first + j].start = q
            self.target.parameters.slots[self.first + self.capacity + j].start = (
                exp(-own.logs[j]) / self.spreads[q] if j < own.size else 0
            )
        self.written = own.size

    cdef bint attempt(self, double gain) noexcept nogil:
        """Move to `new` and `theta`, or put them back. `gain` is the rest of the log ratio."""
        cdef int j
        self.write(self.new)
        if not self.judge.attempt(gain):
            self.new.copy(self.now)
            self.write(self.now)
            return False
        for j in range(self.now.size):
            self.places[self.now.inputs[j]] = -1
        self.now.copy(self.new)
        for j in range(self.now.size):
            self.places[self.now.inputs[j]] = j
        return True

    cdef double birth_gain(self, int q, double log_lengthscale) noexcept nogil:
        """The log ratio, but for the likelihood's part. A death has its negative."""
        cdef double z = (log_lengthscale - self.centre) / self.spread
        cdef double proposal = log1p(exp(WEAKER * (z - WEAKER / 2))) - log(2)  # over the slab
        return self.field.log_odds[q] + log(self.death_rate(q) / self.birth_rate(q)) - proposal

    cdef void birth(self, int q) noexcept nogil:
        cdef int j = self.new.size
        cdef double z = random_standard_normal(self.rng) + WEAKER * self.chance(0.5)
        if j < self.capacity:
            self.new.inputs[j], self.new.logs[j] = q, self.centre + self.spread * z
            self.new.size += 1
            self.attempt(self.birth_gain(q, self.new.logs[j]))

    cdef void death(self, int q) noexcept nogil:
        cdef int j = self.places[q], last = self.new.size - 1
        self.new.inputs[j], self.new.logs[j] = self.new.inputs[last], self.new.logs[last]
        self.new.size = last
        self.attempt(-self.birth_gain(q, self.now.logs[j]))

    cdef double stride(self) noexcept nogil:
        """Near ±1. It wastes fewer evaluations on tiny steps than a normal does."""
        return (0.95 if self.chance(0.5) else -0.95) + 0.3 * random_standard_normal(self.rng)

    cdef void tune(self, double* step, bint moved) noexcept nogil:
        if self.adapting:
            step[0] *= exp((moved - WANTED_ACCEPTANCE) * self.learning_rate())

    cdef double learning_rate(self) noexcept nogil:
        return 1.5 / sqrt(self.learnt.sweeps + 10)

    cdef void rescale(self, int q) noexcept nogil:
        cdef int j = self.places[q]
        cdef double before = (self.now.logs[j] - self.centre) / self.spread
        self.new.logs[j] += self.steps[q] * self.stride()
        cdef double after = (self.new.logs[j] - self.centre) / self.spread
        self.tune(&self.steps[q], self.attempt((before * before - after * after) / 2))

    cdef void hand(self, int j, int heir, double gain) noexcept nogil:
        """Give an input's place, with its length-scale, to one that is out.

        Births and deaths could exchange two near copies only by way of a set with both or neither.
        """
        if self.places[heir] < 0:
            self.new.inputs[j] = heir
            self.attempt(gain + self.field.log_odds[heir] - self.field.log_odds[self.now.inputs[j]])

    cdef double handing_rate(self, int q) noexcept nogil:
        """An input that is in by chance, or is certain, seldom has a rival."""
        return fmin(1, self.favour(q) / FAVOURITE) * self.death_rate(q)

    cdef void hand_to_favourite(self, int j) noexcept nogil:
        """Where prior odds are long, two that each explain the response are never in together."""
        cdef int middle, q = self.now.inputs[j], heir = 0, last = self.count - 1
        cdef double point = self.cumulative[last] * random_standard_uniform(self.rng)
        while heir < last:
            middle = (heir + last) // 2
            if self.cumulative[middle] > point:
                last = middle
            else:
                heir = middle + 1
        cdef double there = self.handing_rate(q) * self.favour(heir)
        if self.chance(self.handing_rate(q)):
            self.hand(j, heir, log(self.handing_rate(heir) * self.favour(q) / there))

    cdef void hand_to_neighbour(self, int j) noexcept nogil:
        """Neighbour r, from 0, has the chance log((r + 2)/(r + 1)), up to a factor."""
        cdef int back, q = self.now.inputs[j], width = self.neighbours.shape[1]
        cdef int r = min(<int> pow(width + 1, random_standard_uniform(self.rng)), width) - 1
        cdef int heir = self.neighbours[q, r]
        if not self.chance(self.likeness[q, r]):
            return
        if self.places[heir] >= 0:
            self.trade(j, self.places[heir])
            return
        for back in range(width):
            if self.neighbours[heir, back] == q and self.likeness[heir, back] > 0:
                self.hand(j, heir, log(log1p(1.0 / (back + 1)) / log1p(1.0 / (r + 1))))

    cdef void trade(self, int j, int k) noexcept nogil:
        """Change the ratio of two relevances. Of near copies the data fix little but their sum."""
        cdef double total = exp(-2 * self.now.logs[j]) + exp(-2 * self.now.logs[k])
        cdef double gap = self.now.logs[j] - self.now.logs[k] + self.spread * self.stride()
        self.new.logs[k] = (log1p(exp(-2 * gap)) - log(total)) / 2
        self.new.logs[j] = self.new.logs[k] + gap
        self.attempt(
            self.slab_density(self.new, self.centre) - self.slab_density(self.now, self.centre)
        )

    cdef double slab_at(self, double coordinate, double* centre) noexcept nogil:
        """The log prior density of the slab's coordinate. It sets the log of the median."""
        cdef double prior = self.slab_prior.constrain(&coordinate, centre)
        centre[0] = log(centre[0])
        return prior

    cdef double slab_density(self, InputSet own, double centre) noexcept nogil:
        cdef int j
        cdef double total = 0
        for j in range(own.size):
            total -= ((own.logs[j] - centre) / self.spread) ** 2 / 2
        return total

    cdef void move_slab(self) noexcept nogil:
        """Its median, given the length-scales."""
        cdef double centre, step = 4 * self.spread * jump(self.rng) / sqrt(self.now.size + 1)
        cdef double prior = self.slab_at(self.coordinate + step, &centre)
        cdef double gain = prior + self.slab_density(self.now, centre)
        gain -= self.prior + self.slab_density(self.now, self.centre)
        if gain > -random_standard_exponential(self.rng):
            self.coordinate, self.centre, self.prior = self.coordinate + step, centre, prior

    cdef double write_pool(self, double coordinate) noexcept nogil:
        """Give any pools the size for this coordinate, and return its log prior density.

        The size is a power of two, so that the kernel can use a pool's features again.
        """
        cdef double size = 1, prior = self.pool_prior.constrain(&coordinate, &size)
        self.pool_size = exp2(floor(log2(size)))
        if self.pool_prior.size:
            self.target.parameters.slots[self.pool_slot].start = self.pool_size
        return prior

    cdef void move_pool(self) noexcept nogil:
        cdef double coordinate = self.pool_coordinate + 2 * random_standard_normal(self.rng)
        cdef double before = self.write_pool(self.pool_coordinate), size = self.pool_size
        cdef double gain = self.write_pool(coordinate) - before
        if self.chance(exp(gain)) and (self.pool_size == size or self.attempt(0)):
            self.pool_coordinate = coordinate
        self.write_pool(self.pool_coordinate)

    cdef void move_scales(self) noexcept nogil:
        cdef int k, _
        for k in range(1 + self.scales.shape[0]):
            self.move_scale(k, False)
            if self.scales.shape[0]:
                self.move_scale(k, True)
        for _ in range(RIDGE_STEPS if self.sds.shape[0] else 0):
            self.follow_ridge()

    cdef bint attempt_with_slab(self, double step, double gain=0) noexcept nogil:
        """Move to `new` and `theta`, with this step in the slab's coordinate."""
        cdef double centre, prior = self.slab_at(self.coordinate + step, &centre)
        gain += prior + self.slab_density(self.new, centre)
        if not self.attempt(gain - self.prior - self.slab_density(self.now, self.centre)):
            return False
        self.coordinate, self.centre, self.prior = self.coordinate + step, centre, prior
        return True

    cdef double ridge_slope(self, int q) noexcept nogil:
        """Of log ℓ on log sd in warm-up, shrunk towards a half."""
        cdef const double* sums = &self.sums[q, 0]
        cdef double mean = sums[1] / fmax(sums[0], 1)
        return (sums[4] - mean * sums[2] + 1) / (sums[3] - mean * sums[1] + 2)

    cdef void follow_ridge(self) noexcept nogil:
        """Move the sd, and each length-scale at its own rate.

        The data fix little but sd/ℓ for a nearly straight effect, sd/ℓ² for a parabola, and so on.
        """
        cdef int j
        cdef double change, mean = 0, step = self.learnt.ridge_step * self.stride()
        for j in range(self.sds.shape[0]):
            self.theta[self.sds[j]] += step
        for j in range(self.new.size):
            change = step * self.ridge_slope(self.new.inputs[j])
            self.new.logs[j] += change
            mean += change / self.new.size
        self.tune(&self.learnt.ridge_step, self.attempt_with_slab(mean))

    cdef void move_scale(self, int k, bint followed) noexcept nogil:
        """Step one of θ's scales or, after those, all the length-scales and the slab's median."""
        cdef int j, last = self.scales.shape[0]
        cdef double change, step = self.scale_steps[k, followed] * self.stride()
        for j in range(last + 1):
            change = step * self.following[k, j] if followed else step * (j == k)
            if j < last:
                self.theta[self.scales[j]] += change
        for j in range(self.new.size):
            self.new.logs[j] += change
        self.tune(&self.scale_steps[k, followed], self.attempt_with_slab(change))

    cdef void leap(self) noexcept nogil:
        """To a set, length-scales and scales from the mixture, wherever they are now.

        The slab's median follows the length-scales, and the prior's level follows the set's size.
        """
        cdef int j
        self.leaps += 1
        if not self.now.size:
            return
        cdef double gain = -self.leap_weight(self.now, self.field.now)
        if not self.mixture.draw(self.rng, self.new):
            self.new.copy(self.now)
            return
        for j in range(self.scales.shape[0]):
            self.theta[self.scales[j]] = self.mixture.point[j] + self.origin(j)
        cdef double rise = self.level_slope * (sqrt(self.new.size) - sqrt(self.now.size))
        cdef Setting setting = self.field.with_level(self.field.now.theta + rise)
        gain += self.leap_weight(self.new, setting)
        if self.attempt_with_slab(self.new.mean() - self.now.mean(), gain):
            self.landings += 1
            self.field.now = setting

    cdef double leap_weight(self, InputSet own, Setting setting) noexcept nogil:
        """log(prior/proposal) of a set with `theta`, but for what `attempt_with_slab` adds."""
        cdef int j
        self.mark(own)
        cdef double total = setting.prior + self.field.likelihood(setting, &self.field.local[0])
        total -= own.size * log(self.spread * sqrt(2 * M_PI))
        for j in range(self.scales.shape[0]):
            self.mixture.point[j] = self.theta[self.scales[j]] - self.origin(j)
        return total - self.mixture.log_density(own)

    cdef double origin(self, int j) noexcept nogil:
        """Where the judge sets the overall scale, what counts is each sd's ratio to σ."""
        return log(self.judge.sigma()) if self.judge.noise >= 0 and j < self.sds.shape[0] else 0

    cdef void mark(self, InputSet own) noexcept nogil:
        """Tell the field which inputs are in."""
        cdef int j
        self.field.signs[:] = -1
        for j in range(own.size):
            self.field.signs[own.inputs[j]] = 1
