"""Moves of many missing values at once, for a column that enters η linearly.

Drawn in turn, the values hold back their own model where none was seen, and a few whose responses
are precise hold back the response's slope. In both moves here the coefficients of η are integrated
out, as they are in a move of θ, and the target's density decides.
"""

cimport cython
from libc.math cimport INFINITY, exp, fmax, fmin, pow, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_uniform,
)

import numpy as np

from gpreg._cython.mcmc.state cimport State
from gpreg._cython.mcmc.target cimport Target
from gpreg._cython.mcmc.update cimport Update
from gpreg._cython.missing.covariates cimport Covariates
from gpreg._cython.missing.experts cimport Experts
from gpreg._cython.missing.mixture_column cimport MixtureColumn

cdef double WANTED_ACCEPTANCE = 0.4


@cython.final
cdef class Entries:
    """Those of an array that change with the units' values, and at what rates."""

    cdef const Py_ssize_t[::1] places, units
    cdef const double[::1] slopes

    def __init__(self, places, units, slopes):
        self.places, self.units, self.slopes = places, units, slopes

    cdef void add(self, double* array, const double* changes, double sign) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.places.shape[0]):
            array[self.places[j]] += sign * self.slopes[j] * changes[self.units[j]]


@cython.final
cdef class ColumnMoves(Update):
    """Of the last column, on which no other's model depends."""

    cdef MixtureColumn column
    cdef Experts experts
    cdef double[::1] completed
    cdef double[::1, :] basis
    cdef Entries in_basis, in_offset
    # For each unit: the precision that its response gives its latent value, up to a constant, and
    # the latent change that would double its distance from the column's centre.
    cdef const double[::1] grips, stretches, ranked
    cdef double holding, stretch_step, carry_share, stretch_share
    cdef double[::1] old_theta, errors, changes, precisions
    cdef int units, tuned
    cdef long accepted, proposed

    def __init__(
        self, Target target, bint adapting, Covariates covariates, basis, Entries in_basis,
        Entries in_offset, shares, state,
    ):
        """The two moves are made in these `shares` of the sweeps."""
        super().__init__(target, adapting)
        last = len(covariates.columns) - 1
        self.column, self.completed = covariates.columns[last], covariates.values[:, last]
        self.experts, self.units = self.column.experts, self.column.missing.shape[0]
        self.basis, self.in_basis, self.in_offset = basis, in_basis, in_offset
        self.grips, self.stretches, self.holding, self.stretch_step = state
        self.ranked = -np.sort(-np.asarray(self.grips))
        self.carry_share, self.stretch_share = shares
        self.old_theta = np.empty(self.experts.size)
        self.errors, self.changes, self.precisions = np.empty((3, self.units))

    def begin(self, length, stride):
        self.accepted = self.proposed = 0

    def draws(self):
        return {"column_acceptance": self.accepted / <double> max(self.proposed, 1)}

    def state(self):
        return np.asarray(self.grips), np.asarray(self.stretches), self.holding, self.stretch_step

    cdef int record(self, Py_ssize_t row) except -1 nogil:
        return 0

    cdef int step(self) except -1 nogil:
        if not (<State> self.target.current).marginal > -INFINITY:
            return 0
        if random_standard_uniform(self.rng) < self.carry_share:
            self.holding /= self.tuning(self.carry())
        if random_standard_uniform(self.rng) < self.stretch_share:
            self.stretch_step = fmin(self.stretch_step * self.tuning(self.stretch()), 1)
        return 0

    cdef double tuning(self, bint accepted) noexcept nogil:
        """The factor by which a move should be bolder."""
        self.accepted += accepted
        self.proposed += 1
        if not self.adapting:
            return 1
        self.tuned += 1
        return exp(3 * (accepted - WANTED_ACCEPTANCE) / sqrt(self.tuned + 9))

    cdef void standardise(self) noexcept nogil:
        """Set each unit's `precisions` to 1 / sd, and `changes` to its mean. A lump has neither."""
        cdef int i, k, unit, first = self.experts.columns, count = self.experts.components
        cdef double* inverses = &self.experts.squares[0]
        for k in range(count):
            inverses[k] = exp(-self.experts.theta[first + count + k])
        for i in range(self.units):
            unit = self.column.missing[i]
            k = <int> self.experts.classes[unit]
            self.changes[i], self.precisions[i] = 0, 0
            if k < count:
                self.changes[i] = self.experts.eta[unit, 0] + self.experts.theta[first + k]
                self.precisions[i] = (
                    inverses[k] * self.experts.sharpness[unit] * self.experts.damping[unit]
                )

    cdef bint carry(self) noexcept nogil:
        """Redraw the mixture's parameters without some of the units, whose standardised errors
        are then kept. The firmer a response's grip, the likelier that its unit stays put."""
        cdef int i, unit
        cdef double* z = &self.column.latent[0]
        self.standardise()
        for i in range(self.units):
            unit = self.column.missing[i]
            z[i] = self.experts.target[unit]
            self.errors[i] = (z[i] - self.changes[i]) * self.precisions[i]
            if random_standard_uniform(self.rng) * (1 + self.holding * self.grips[i]) < 1:
                self.experts.counted[unit] = self.precisions[i] == 0
        self.old_theta[:] = self.experts.theta
        self.redraw_parameters()
        self.standardise()
        for i in range(self.units):
            unit = self.column.missing[i]
            if not self.experts.counted[unit]:
                z[i] = self.changes[i] + self.errors[i] / self.precisions[i]
            self.experts.counted[unit] = 1
        if self.try_latent(0):
            return True
        self.experts.theta[:] = self.old_theta
        self.experts.refresh()
        return False

    cdef void redraw_parameters(self) noexcept nogil:
        """In one order or its reverse, so that the whole is reversible."""
        if random_standard_uniform(self.rng) < 0.5:
            self.experts.draw_coefficients(self.rng, 0)
            self.experts.square_errors()
            self.experts.draw_sds(self.rng)
            self.experts.draw_spread(self.rng)
        else:
            self.experts.square_errors()
            self.experts.draw_spread(self.rng)
            self.experts.draw_sds(self.rng)
            self.experts.draw_coefficients(self.rng, 0)

    cdef bint stretch(self) noexcept nogil:
        """Move the most firmly gripped values in or out together, for which the slope makes up."""
        cdef int i, rank = <int> pow(self.units, random_standard_uniform(self.rng))
        cdef double before, after, gain = 0, half = self.ranked[min(rank, self.units - 1)]
        cdef double step = self.stretch_step * random_standard_normal(self.rng)
        cdef double* z = &self.column.latent[0]
        self.standardise()
        for i in range(self.units):
            z[i] = self.experts.target[self.column.missing[i]]
            if self.precisions[i]:
                before = (z[i] - self.changes[i]) * self.precisions[i]
                z[i] += step * self.stretches[i] / (1 + half / self.grips[i])
                after = (z[i] - self.changes[i]) * self.precisions[i]
                gain += 0.5 * (before * before - after * after)
        return self.try_latent(gain)

    cdef bint try_latent(self, double gain) noexcept nogil:
        """Accept the column's `latent` values or not. `gain` is the rest of the log ratio."""
        cdef int i, j
        cdef const double* z = &self.column.latent[0]
        cdef double* values = &self.column.offered[0]
        cdef double present
        self.column.restore(self.units)
        for i in range(self.units):
            present = self.completed[self.column.rows[self.column.starts[i]]]
            if z[i] == self.experts.target[self.column.missing[i]]:
                values[i] = present
            elif not self.column.z_lows[i] < z[i] < self.column.z_highs[i]:
                return False
            values[i] = fmin(fmax(values[i], self.column.lows[i]), self.column.highs[i])
            self.changes[i] = values[i] - present
        gain -= self.target.density()
        self.shift_rows(1)
        gain += self.target.evaluate(&(<State> self.target.current).theta[0])
        if not gain > -random_standard_exponential(self.rng):
            self.shift_rows(-1)
            return False
        self.target.accept()
        for i in range(self.units):
            self.experts.target[self.column.missing[i]] = z[i]
            for j in range(self.column.starts[i], self.column.starts[i + 1]):
                self.completed[self.column.rows[j]] = values[i]
        return True

    cdef void shift_rows(self, double sign) noexcept nogil:
        self.in_basis.add(&self.basis[0, 0], &self.changes[0], sign)
        self.in_offset.add(&self.target.offset.known[0], &self.changes[0], sign)
