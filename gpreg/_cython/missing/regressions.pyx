"""The regressions that make up the covariate models, and the updates of their parameters."""

from libc.math cimport (
    INFINITY, M_PI, M_SQRT1_2, ceil, erfc, exp, fabs, isfinite, isnan, log, log1p, sqrt,
)
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_normal, random_standard_uniform,
)

from gpreg._cython.priors.densities cimport compile_density, log_density
from gpreg._cython.math.linalg cimport cholesky, dot, gemv, trsv
from gpreg._cython.math.slicing cimport MOST_SHRINKS, Bracket, around, next_point, shrink
from gpreg._cython.math.vector cimport vexp, vlog
from gpreg._cython.objects cimport not_implemented

import numpy as np

cdef double LOG_ROOT_2PI = 0.5 * log(2 * M_PI)
cdef double FAR = 7  # a bound this many sds away cuts off nothing
cdef double TRAJECTORY = 1.5  # about a quarter turn, which makes a normal's draws independent
cdef double ACCEPTANCE = 0.8
cdef double MOST_LEAPS = 12


cdef inline double bent(
    double knot, bint alone, double x, double other, double change
) noexcept nogil:
    """The change in a product, a square or |x − knot| when x moves."""
    if not alone:
        return change * other
    if isnan(knot):
        return change * (2 * x + change)
    return fabs(x + change - knot) - fabs(x - knot)


cdef inline void add_to_design(
    Regression regression, int unit, int column, double change
) noexcept nogil:
    cdef int j
    regression.design[unit, column] += change
    for j in range(regression.outcomes):
        regression.eta[unit, j] += change * regression.theta[column + j * regression.columns]


cdef class Regression:
    def __init__(self, equation, design, target, weights, theta, root, int width):
        """`root` times its transpose is roughly θ's covariance; `width` is the most candidates."""
        self.design = np.array(design, dtype=float, order="F")
        self.units, self.columns = design.shape
        self.outcomes, self.size, self.steady = equation.outcomes, len(theta), equation.steady
        self.target, self.theta = np.array(target, dtype=float), np.array(theta, dtype=float)
        self.weights = np.ascontiguousarray(weights, dtype=float)
        self.eta = np.zeros((self.units, self.outcomes), order="F")
        self.residual = np.zeros((self.units, self.outcomes), order="F")
        self.gradient, self.trial, self.momentum = np.zeros((3, self.size))
        self.shifts = np.zeros(width * self.outcomes)
        self.precision, self.pull = np.asfortranarray(equation.precision), equation.pull
        self.centres, self.factors = equation.centres, equation.scale / equation.scales
        self.centre, self.scale, self.fixed = equation.centre, equation.scale, equation.fixed
        self.root = np.asfortranarray(root)
        self.named, self.rate = equation.named, equation.rate
        self.firsts, self.seconds = equation.basis.firsts, equation.basis.seconds
        self.knots, self.bends = equation.basis.knots, len(equation.basis)
        self.step = min(0.8, 1.2 / sqrt(sqrt(self.size)))
        self.predict(&self.theta[0])

    @property
    def reads_gaps(self):
        return self.columns > self.steady

    def plain_coordinates(self):
        """The free ones among θ's linear terms and any log sd."""
        return np.flatnonzero(np.isnan(self.fixed))

    def arrays(self):
        """Views of all that sampling changes, but for the step size."""
        design = np.asarray(self.design)[:, self.steady:]
        return design, np.asarray(self.eta), np.asarray(self.target), np.asarray(self.theta)

    def state(self):
        return [array.copy() for array in self.arrays()], self.step, self.adapted

    def resume(self, state):
        saved, self.step, self.adapted = state
        for array, values in zip(self.arrays(), saved):
            array[...] = values

    def evaluate(self, const double[::1] theta):
        """The log posterior density of θ, and its gradient."""
        value = self.posterior(&theta[0], &self.gradient[0])
        self.predict(&self.theta[0])
        return value, np.array(self.gradient)

    cdef void predict(self, const double* theta) noexcept nogil:
        cdef int j
        for j in range(self.outcomes):
            gemv(
                b"N", self.units, self.columns, 1, &self.design[0, 0], self.units,
                theta + j * self.columns, 0, &self.eta[0, j],
            )

    cdef double likelihood(self, const double* theta, double* gradient) noexcept nogil:
        """All but the coefficients' prior. Leaves its derivatives in η in `residual`."""
        not_implemented(<void*> self, "likelihood")
        return 0

    cdef double posterior(self, const double* theta, double* gradient) noexcept nogil:
        cdef int j, count = self.columns * self.outcomes
        self.predict(theta)
        cdef double value = self.likelihood(theta, gradient)
        gemv(b"N", count, count, -1, &self.precision[0, 0], count, theta, 0, gradient)
        for j in range(count):
            value += theta[j] * (self.pull[j] + 0.5 * gradient[j])
            gradient[j] += self.pull[j]
        for j in range(self.outcomes):
            gemv(
                b"T", self.units, self.columns, 1, &self.design[0, 0], self.units,
                &self.residual[0, j], 1, gradient + j * self.columns,
            )
        return value

    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil:
        """One Hamiltonian trajectory, in the coordinates that `root` whitens."""
        cdef int j, size = self.size, free = self.root.shape[1]
        if free == 0:
            return
        cdef const double* root = &self.root[0, 0]
        cdef double* trial = &self.trial[0]
        cdef double* gradient = &self.gradient[0]
        cdef double* momentum = &self.momentum[0]
        cdef int leaps = <int> min(ceil(TRAJECTORY / self.step), MOST_LEAPS)
        cdef double step = self.step * (0.6 + 0.6 * random_standard_uniform(rng))
        for j in range(size):
            trial[j] = self.theta[j]
        for j in range(free):
            momentum[j] = random_standard_normal(rng)
        cdef double value = self.posterior(trial, gradient)
        cdef double gain = 0.5 * dot(free, momentum, momentum) - value
        for j in range(leaps):
            gemv(b"T", size, free, step if j else step / 2, root, size, gradient, 1, momentum)
            gemv(b"N", size, free, step, root, size, momentum, 1, trial)
            value = self.posterior(trial, gradient)
        gemv(b"T", size, free, step / 2, root, size, gradient, 1, momentum)
        gain += value - 0.5 * dot(free, momentum, momentum)
        cdef double chance = exp(min(gain, 0.0)) if isfinite(gain) else 0
        if random_standard_uniform(rng) < chance:
            for j in range(size):
                self.theta[j] = trial[j]
        else:
            self.predict(&self.theta[0])
        if adapting:
            self.adapted += 1
            self.step *= exp((chance - ACCEPTANCE) / sqrt(self.adapted + 4.0))
            self.step = min(self.step, TRAJECTORY)

    def expose(self, units):
        """Note that these units have an imputed predictor."""

    cdef void update_exposed(self, bitgen_t* rng) noexcept nogil:
        pass

    cdef void weigh(self, int unit, int width, double* out) noexcept nogil:
        not_implemented(<void*> self, "weigh")

    cdef void bend(self, int unit, int column, int width, const double* changes) noexcept nogil:
        cdef int b, j, k
        cdef double slope, other, x = self.design[unit, column]
        cdef double* shifts
        for b in range(self.bends):
            if self.firsts[b] != column and self.seconds[b] != column:
                continue
            other = self.design[unit, self.firsts[b] + self.seconds[b] - column]
            for j in range(self.outcomes):
                slope = self.theta[(j + 1) * self.columns - self.bends + b]
                shifts = &self.shifts[j * width]
                for k in range(width):
                    shifts[k] += slope * bent(
                        self.knots[b], self.firsts[b] == self.seconds[b], x, other, changes[k]
                    )

    cdef void move(self, int unit, int column, double change) noexcept nogil:
        cdef int b
        cdef double other, x = self.design[unit, column]
        for b in range(self.bends):
            if self.firsts[b] == column or self.seconds[b] == column:
                other = self.design[unit, self.firsts[b] + self.seconds[b] - column]
                add_to_design(
                    self, unit, self.columns - self.bends + b,
                    bent(self.knots[b], self.firsts[b] == self.seconds[b], x, other, change),
                )
        add_to_design(self, unit, column, change)

    cdef void report(self, double* out) noexcept nogil:
        cdef int i, j, first
        if not self.named:
            for i in range(self.size):
                out[i] = self.theta[i]
            return
        for j in range(self.outcomes):
            first = j * self.columns
            out[first] = self.centre + self.scale * self.theta[first]
            for i in range(1, self.columns):
                out[first + i] = self.theta[first + i] * self.factors[i]
                out[first] -= out[first + i] * self.centres[i]
        for i in range(self.outcomes * self.columns, self.size):
            out[i] = self.scale * exp(self.theta[i])
        for i in range(self.size):
            if not isnan(self.fixed[i]):
                out[i] = self.fixed[i]


cdef inline double log_far_tail(double z) noexcept nogil:
    """log Φ(z) for z < −30"""
    return -0.5 * z * z - log(-z) - LOG_ROOT_2PI + log1p((3 / (z * z) - 1) / (z * z))


cdef inline double log_mass(double a, double b) noexcept nogil:
    """log(Φ(b) − Φ(a)), taken in the lower tail, where Φ is accurate."""
    if a < -FAR and b > FAR:
        return 0
    if a + b > 0:
        a, b = -b, -a
    if b > -30:
        return log(0.5 * (erfc(-b * M_SQRT1_2) - erfc(-a * M_SQRT1_2)))
    return log_far_tail(b) + log1p(-exp(log_far_tail(a) - log_far_tail(b)))


cdef class Normal(Regression):
    """A normal linear regression, truncated to the equation's bounds."""

    def __init__(self, equation, design, target, weights, theta, root, int width):
        super().__init__(equation, design, target, weights, theta, root, width)
        self.log_sd, (self.lower, self.upper) = self.columns, equation.bounds
        self.bounded = isfinite(self.lower) or isfinite(self.upper)
        self.total_weight = weights.sum()
        self.sd_prior = compile_density(equation.parameters[self.size - 1].prior)
        self.least_log_sd = log(equation.least_sd)
        self.gram = np.asfortranarray((design.T * weights) @ design)
        self.factor = np.zeros((self.columns, self.columns), order="F")

    cdef double sd_density(self, double log_sd, double squares, double* slope) noexcept nogil:
        """The log density of log sd without truncation, given the residuals' sum of squares."""
        cdef double sd = exp(log_sd)
        cdef double value = log_density(&self.sd_prior, self.scale * sd, slope)
        if not isnan(self.fixed[self.columns]):
            value = 0
        elif log_sd < self.least_log_sd:
            value = -INFINITY
        squares /= sd * sd
        slope[0] = slope[0] * self.scale * sd + 1 - self.total_weight + squares
        return value + (1 - self.total_weight) * log_sd - 0.5 * squares

    cdef double likelihood(self, const double* theta, double* gradient) noexcept nogil:
        cdef double inverse = exp(-theta[self.columns]), mean = INFINITY
        cdef double squares = 0, value = 0, sd_slope = 0
        cdef double a, b, error, height, mass = 0, in_mean = 0, in_sd = 0
        cdef int i
        for i in range(self.units):
            if self.eta[i, 0] != mean:  # with no predictors, one constant serves every unit
                mean = self.eta[i, 0]
                a, b = (self.lower - mean) * inverse, (self.upper - mean) * inverse
                mass, in_mean, in_sd = log_mass(a, b), 0, 0
                if mass != 0 and isfinite(a):
                    height = exp(-0.5 * a * a - LOG_ROOT_2PI - mass)
                    in_mean, in_sd = height, a * height
                if mass != 0 and isfinite(b):
                    height = exp(-0.5 * b * b - LOG_ROOT_2PI - mass)
                    in_mean, in_sd = in_mean - height, in_sd - b * height
            error = self.target[i] - mean
            squares += self.weights[i] * error * error
            value -= self.weights[i] * mass
            sd_slope -= self.weights[i] * in_sd
            self.residual[i, 0] = self.weights[i] * (error * inverse - in_mean) * inverse
        value += self.sd_density(theta[self.columns], squares, gradient + self.columns)
        gradient[self.columns] += sd_slope
        return value

    cdef void update(self, bitgen_t* rng, bint adapting) noexcept nogil:
        if self.bounded:
            Regression.update(self, rng, adapting)
            return
        self.draw_coefficients(rng)
        if isnan(self.fixed[self.columns]):
            self.draw_sd(rng)

    cdef void draw_coefficients(self, bitgen_t* rng) noexcept nogil:
        cdef int i, j, n = self.units, p = self.columns
        cdef double inverse = exp(-2 * self.theta[p])
        cdef double* weighted = &self.residual[0, 0]
        cdef double* draw = &self.trial[0]
        cdef const double* design = &self.design[0, 0]
        # The upper triangle of X'WX is kept current.
        for j in range(self.steady, p):
            for i in range(n):
                weighted[i] = self.weights[i] * self.design[i, j]
            gemv(b"T", n, j + 1, 1, design, n, weighted, 0, &self.gram[0, j])
        for i in range(n):
            weighted[i] = self.weights[i] * self.target[i]
        for j in range(p):
            draw[j] = self.pull[j]
            for i in range(j, p):
                self.factor[i, j] = inverse * self.gram[j, i] + self.precision[i, j]
        gemv(b"T", n, p, inverse, design, n, weighted, 1, draw)
        # Condition on the fixed coefficients, and cut them out of the system.
        for j in range(p):
            if not isnan(self.fixed[j]):
                for i in range(p):
                    draw[i] -= self.factor[max(i, j), min(i, j)] * self.theta[j]
                    self.factor[max(i, j), min(i, j)] = i == j
        if not cholesky(p, &self.factor[0, 0], p):
            return
        trsv(b"N", p, &self.factor[0, 0], p, draw)
        for j in range(p):
            draw[j] += random_standard_normal(rng)
        trsv(b"T", p, &self.factor[0, 0], p, draw)
        for j in range(p):
            if isnan(self.fixed[j]):
                self.theta[j] = draw[j]
        self.predict(&self.theta[0])

    cdef void draw_sd(self, bitgen_t* rng) noexcept nogil:
        cdef double* errors = &self.residual[0, 0]
        cdef double slope, move, log_sd = self.theta[self.columns]
        cdef int i
        for i in range(self.units):
            errors[i] = (self.target[i] - self.eta[i, 0]) * (self.target[i] - self.eta[i, 0])
        cdef double squares = dot(self.units, errors, &self.weights[0])
        cdef double height = self.sd_density(log_sd, squares, &slope)
        height -= random_standard_exponential(rng)
        cdef Bracket bracket = around(8 / sqrt(self.total_weight), rng)
        for _ in range(MOST_SHRINKS):
            move = next_point(bracket, rng)
            if self.sd_density(log_sd + move, squares, &slope) > height:
                self.theta[self.columns] += move
                return
            shrink(&bracket, move)

    cdef void weigh(self, int unit, int width, double* out) noexcept nogil:
        cdef double inverse = exp(-self.theta[self.columns]), weight = self.weights[unit]
        cdef double z, mean = self.eta[unit, 0], error = self.target[unit] - mean
        cdef int k
        for k in range(width):
            z = (error - self.shifts[k]) * inverse
            out[k] -= 0.5 * weight * z * z
        if self.bounded:
            for k in range(width):
                z = mean + self.shifts[k]
                out[k] -= weight * log_mass((self.lower - z) * inverse, (self.upper - z) * inverse)


cdef void normalise(
    const double* eta, Py_ssize_t n, int outcomes, double* terms, double* largest, double* total,
    double* out,
) noexcept nogil:
    """out = log(1 + Σⱼ exp ηⱼ) for n rows, with probabilities terms / total. `out` is no input."""
    cdef Py_ssize_t i, j
    for i in range(n):
        largest[i] = 0
    for j in range(outcomes):
        for i in range(n):
            largest[i] = max(largest[i], eta[i + j * n])
    for i in range(n):
        total[i] = -largest[i]
    vexp(total, total, n)
    for j in range(outcomes):
        for i in range(n):
            terms[i + j * n] = eta[i + j * n] - largest[i]
    vexp(terms, terms, n * outcomes)
    for j in range(outcomes):
        for i in range(n):
            total[i] += terms[i + j * n]
    vlog(total, out, n)
    for i in range(n):
        out[i] += largest[i]


cdef class Multinomial(Regression):
    """A multinomial logit for codes from 0, with an outcome for each level but the first."""

    def __init__(self, equation, design, target, weights, theta, root, int width):
        super().__init__(equation, design, target, weights, theta, root, width)
        self.largest, self.total, self.spare = np.zeros((3, max(self.units, width)))

    cdef double likelihood(self, const double* theta, double* gradient) noexcept nogil:
        cdef int i, j, n = self.units
        normalise(
            &self.eta[0, 0], n, self.outcomes, &self.residual[0, 0], &self.largest[0],
            &self.total[0], &self.spare[0],
        )
        cdef double value = -dot(n, &self.spare[0], &self.weights[0])
        for j in range(self.outcomes):
            for i in range(n):
                self.residual[i, j] *= -self.weights[i] / self.total[i]
        for i in range(n):
            j = <int> self.target[i] - 1
            if j >= 0:
                value += self.weights[i] * self.eta[i, j]
                self.residual[i, j] += self.weights[i]
        return value

    cdef void weigh(self, int unit, int width, double* out) noexcept nogil:
        cdef int j, k, outcome = <int> self.target[unit] - 1
        cdef double* eta = &self.shifts[0]
        for j in range(self.outcomes):
            for k in range(width):
                eta[k + j * width] += self.eta[unit, j]
        if outcome >= 0:
            for k in range(width):
                out[k] += self.weights[unit] * eta[k + outcome * width]
        normalise(eta, width, self.outcomes, eta, &self.largest[0], &self.total[0], &self.spare[0])
        for k in range(width):
            out[k] -= self.weights[unit] * self.spare[k]
