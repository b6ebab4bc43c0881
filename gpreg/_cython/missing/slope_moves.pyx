"""A joint move for a free `mnar` slope and the missing values.

Given the missing values the slope is known well, and given the slope so is their mean, but the
data say little about the two together. So each unit keeps a whole lattice of candidates, and a
Hamiltonian step moves the parameters φ of the column's own regression and its selection model in

    p(φ | completed data) ∏ over units Σₖ exp(restₖ + tₖ(φ) − t₀(φ)).

Here tₖ is the part of candidate k's log weight that depends on φ, and candidate 0 is the present
value. Each unit then chooses among its candidates, as it does in any other sweep.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, isfinite, isnan, log, sqrt
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal_fill, random_standard_uniform,
)

import numpy as np

from gpreg._cython.math.linalg cimport dot, gemv
from gpreg._cython.math.vector cimport vexp, vlog1p
from gpreg._cython.missing.covariates cimport Covariates

# Steps are in sds given the completed data, of which the slope's range takes about ten.
cdef int FEWEST_LEAPS = 10, MOST_LEAPS = 26
cdef double FLOOR = -600  # below which exp takes its slow path


cdef metric(Regression regression):
    """A root of the covariance, given the completed data, of its linear terms and any log sd."""
    theta = np.array(regression.theta)
    axes = np.eye(theta.size)[regression.plain_coordinates()]
    gradient = regression.evaluate(theta)[1]
    changes = [gradient - regression.evaluate(theta + 1e-6 * axis)[1] for axis in axes]
    hessian = axes @ np.reshape(changes, axes.shape).T / 1e-6
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    return axes.T @ directions / np.sqrt(np.maximum(abs(curvatures), 1e-2))


@cython.final
cdef class SlopeMoves:
    def __init__(self, Covariates covariates, int gap):
        cdef Link link
        self.column = covariates.columns[gap]
        for link in self.column.links:
            if link.raw:
                self.link = link
        self.own, self.selection = self.column.own, self.link.child
        self.units, self.width = self.column.missing.shape[0], self.column.width
        first, second = metric(self.own), metric(self.selection)
        root = np.zeros(np.add(first.shape, second.shape), order="F")
        root[:first.shape[0], :first.shape[1]] = first
        root[first.shape[0]:, first.shape[1]:] = second
        self.root, self.momentum = root, np.empty(root.shape[1])
        self.theta, self.gradient = np.zeros((2, root.shape[0]))
        self.means, self.sharpness = np.empty((2, self.units))
        self.origins, self.changes, self.rest, self.terms, self.errors, self.chances = np.empty(
            (6, self.units, self.width)
        )

    cdef void move(self, bitgen_t* rng, const double* values, double* weights) noexcept nogil:
        cdef int i, k, leap, width = self.width, split = self.own.size
        cdef int size = self.root.shape[0], free = self.root.shape[1]
        cdef const double* root = &self.root[0, 0]
        cdef double* momentum = &self.momentum[0]
        cdef double* weight
        cdef double error
        self.theta[:split] = self.own.theta
        self.theta[split:] = self.selection.theta
        for i in range(self.units):
            self.means[i] = self.own.eta[self.column.missing[i], 0]
            self.sharpness[i] = self.column.standard_errors(i, &self.origins[i, 0])
            for k in range(width):
                weight = weights + i * width + k
                self.changes[i, k] = self.link.shares[i] * (
                    values[i * width + k] - values[i * width]
                )
                if isnan(self.origins[i, k] + weight[0]):
                    self.origins[i, k], weight[0] = 0, -INFINITY
        self.weigh()
        for i in range(self.units):
            for k in range(width):
                self.rest[i, k] = weights[i * width + k] - self.terms[i, k]

        cdef int leaps = FEWEST_LEAPS + <int> (
            (MOST_LEAPS - FEWEST_LEAPS) * random_standard_uniform(rng)
        )
        cdef double step = (0.5 + 0.7 * random_standard_uniform(rng)) / sqrt(sqrt(free))
        random_standard_normal_fill(rng, free, momentum)
        cdef double density = self.evaluate()
        cdef double gain = 0.5 * dot(free, momentum, momentum) - density
        for leap in range(leaps):
            if not isfinite(density):
                break
            gemv(b"T", size, free, step if leap else step / 2, root, size, &self.gradient[0], 1,
                 momentum)
            gemv(b"N", size, free, step, root, size, momentum, 1, &self.theta[0])
            density = self.evaluate()
        gemv(b"T", size, free, step / 2, root, size, &self.gradient[0], 1, momentum)
        gain += density - 0.5 * dot(free, momentum, momentum)

        self.proposed += 1
        if not (isfinite(gain) and gain > -random_standard_exponential(rng)):
            self.own.predict(&self.own.theta[0])
            self.selection.predict(&self.selection.theta[0])
            return
        self.accepted += 1
        for i in range(self.units):
            for k in range(width):
                weights[i * width + k] = self.rest[i, k] + self.terms[i, k]
                error = self.errors[i, k]
                self.chances[i, k] = 0.5 * (self.origins[i, k] ** 2 - error * error)
            self.column.reweigh(i, &self.chances[i, 0])
        self.own.theta[:] = self.theta[:split]
        self.selection.theta[:] = self.theta[split:]

    cdef void weigh(self) noexcept nogil:
        """Set `terms` to t, `errors` to the standardised errors and `chances` to those of being
        seen, from `theta` and the regressions' linear predictors."""
        cdef int i, k, unit, width = self.width, total = self.units * self.width
        cdef int log_sd = self.own.log_sd
        cdef double shift, eta, weight, x, ratio = exp(self.own.theta[log_sd] - self.theta[log_sd])
        cdef double slope = self.theta[self.own.size + self.link.column]
        cdef double* terms
        cdef double* errors
        cdef double* chances
        cdef const double* changes
        for i in range(self.units):
            eta = self.selection.eta[self.column.missing[i], 0]
            changes, chances = &self.changes[i, 0], &self.chances[i, 0]
            for k in range(width):
                chances[k] = max(-fabs(eta + slope * changes[k]), FLOOR)
        vexp(&self.chances[0, 0], &self.chances[0, 0], total)
        vlog1p(&self.chances[0, 0], &self.terms[0, 0], total)
        for i in range(self.units):
            unit = self.column.missing[i]
            eta, weight = self.selection.eta[unit, 0], self.selection.weights[unit]
            shift = (self.own.eta[unit, 0] - self.means[i]) * self.sharpness[i]
            changes, chances = &self.changes[i, 0], &self.chances[i, 0]
            terms, errors = &self.terms[i, 0], &self.errors[i, 0]
            for k in range(width):
                x = eta + slope * changes[k]
                errors[k] = (self.origins[i, k] - shift) * ratio
                terms[k] = weight * (min(x, 0.0) - terms[k]) - 0.5 * errors[k] * errors[k]
                chances[k] = (chances[k] if x > 0 else 1) / (1 + chances[k])

    cdef double evaluate(self) noexcept nogil:
        """The log density at `theta`, and its `gradient`."""
        cdef int i, j, k, unit, width = self.width, split = self.own.size
        cdef double* gradient = &self.gradient[0]
        cdef double density = self.own.posterior(&self.theta[0], gradient)
        density += self.selection.posterior(&self.theta[split], gradient + split)
        self.weigh()
        cdef double ratio = exp(self.own.theta[self.own.log_sd] - self.theta[self.own.log_sd])
        cdef double top, total, share, in_mean, in_sd, in_eta, in_slope
        cdef double* weights = &self.column.changes[0]
        cdef const double* errors
        cdef const double* chances
        for i in range(self.units):
            top = -INFINITY
            for k in range(width):
                weights[k] = self.rest[i, k] + self.terms[i, k]
                top = max(top, weights[k])
            for k in range(width):
                weights[k] = max(weights[k] - top, FLOOR)
            vexp(weights, weights, width)
            unit, errors, chances = self.column.missing[i], &self.errors[i, 0], &self.chances[i, 0]
            total = in_mean = in_sd = in_eta = in_slope = 0
            for k in range(width):
                share = weights[k]
                total += share
                in_mean += share * errors[k]
                in_sd += share * errors[k] * errors[k]
                in_eta += share * chances[k]
                in_slope += share * chances[k] * self.changes[i, k]
            density += top + log(total) - self.terms[i, 0]
            in_mean = (in_mean / total - errors[0]) * ratio * self.sharpness[i]
            in_eta = (in_eta / total - chances[0]) * self.selection.weights[unit]
            gradient[self.own.log_sd] += in_sd / total - errors[0] * errors[0]
            gradient[split + self.link.column] += in_slope / total * self.selection.weights[unit]
            for j in range(self.own.columns):
                gradient[j] += in_mean * self.own.design[unit, j]
            for j in range(self.selection.columns):
                gradient[split + j] += in_eta * self.selection.design[unit, j]
        return density
