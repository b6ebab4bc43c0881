"""The penalised likelihood, and its local maxima on working sets of inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.marginal.base import Marginal
from gpreg.marginal.likelihood import marginal_for
from gpreg.marginal.starts import first_demand
from gpreg.optimise.penalised.penalties import Penalty
from gpreg.optimise.penalised.problem import SparseProblem
from gpreg.solvers.conditional import Conditional

BASIS_TOLERANCE = 1e-5
TOLERANCE = 1e-4  # the gain in one iteration at which a climb stops
FEWEST_ENTRANTS = 8
SATURATION = 0.6  # effective degrees of freedom for each row
MOST_ROUNDS = 25
# The share of the total relevance below which a climb is linear in w. A precise fit can hang on far
# smaller relevances than categories or counts can.
GRAIN, LATENT_GRAIN = 1e-3, 0.1
NUGGET = 1e-14  # for a Gaussian response, where the usual one would pass for noise at a large sd
MOST_ITERATIONS = 300
MOST_RELEVANCE = 1e6
REACH = 14.0  # of θ from its start
SCALE_REACH = 2.5  # of the log of the units: further, all the relevances could vanish in one step
LEVEL = 1e5  # L-BFGS-B's tolerance is relative, so each climb's loss starts from this constant


@dataclass(frozen=True, eq=False)
class Point:
    w: Floats
    theta: Floats  # the other parameters
    height: float = -np.inf  # the log likelihood plus the log prior, with no penalty
    converged: bool = True

    @property
    def support(self) -> Integers:
        return np.flatnonzero(self.w)

    @property
    def typical(self) -> float:
        """The relevance at which a new input would matter."""
        return float(np.median(self.w[self.w > 0])) if self.w.any() else 0.03


class Surface:
    """For one thread. `method` says whether priors count and fixed effects are integrated."""

    def __init__(self, problem: SparseProblem, method: str) -> None:
        self.problem, self.method, self.count = problem, method, problem.count
        self.plan = problem.planner(BASIS_TOLERANCE).plan(first_demand(problem))
        if problem.family.conjugate:
            self.plan = replace(self.plan, nugget=NUGGET)
        if method != "map":
            self.plan = replace(self.plan, fixed_prior=np.zeros_like(self.plan.fixed_prior))
        self.whole = marginal_for(problem, self.plan, method == "reml")
        self.positions = np.searchsorted(self.whole.lengthscales, problem.slots)
        self.start = problem.space.start

    def saturated(self, point: Point) -> bool:
        """Whether many inputs serve to interpolate the noise, where the likelihood has no bound."""
        if not self.problem.family.conjugate or point.support.size <= self.count / 4:
            return False
        wide = 2 * self.problem.slots.size > self.count
        return wide and self.freedom(point) > SATURATION * self.count

    def freedom(self, point: Point) -> float:
        """The effective degrees of freedom; all the rows' where the likelihood is not finite."""
        marginal = self.marginal_on(point.support)
        if not np.isfinite(self.log_likelihood(marginal, point)):
            return self.count
        return Conditional(marginal.plan, marginal.solver, integrate=True).freedom()

    def marginal_on(self, inputs: Integers) -> Marginal:
        plan = self.plan.on(self.problem.on_inputs(inputs), self.plan.fixed, self.plan.fixed_prior)
        return marginal_for(self.problem, plan, self.method == "reml")

    def log_likelihood(self, marginal: Marginal, point: Point) -> float:
        problem, inputs = self.problem, point.support
        values = problem.space.values(point.theta)
        values[problem.slots[inputs]] = problem.spreads[inputs] / np.sqrt(point.w[inputs])
        marginal.theta = point.theta
        offset = marginal.offset_for(values)
        return marginal.at(values, offset)

    def _log_prior(self, theta: Floats) -> tuple[float, Floats]:
        if self.method != "map":
            return 0.0, np.zeros(theta.size)
        return self.problem.space.log_prior(theta, jacobian=False)

    def measured(self, point: Point, marginal: Marginal) -> Point:
        height = self.log_likelihood(marginal, point) + self._log_prior(point.theta)[0]
        return replace(point, height=height)

    def value(self, point: Point, penalty: Penalty) -> float:
        """What the search maximises."""
        inputs = point.support
        if not penalty.allowed[inputs].all():
            return -np.inf
        return float(point.height - self.count * penalty(point.w[inputs], inputs)[0].sum())

    def pulls(self, point: Point, penalty: Penalty) -> Floats:
        """How fast the value rises as each idle input comes in; −∞ for the others."""
        out, idle = np.full(point.w.size, -np.inf), np.flatnonzero(penalty.allowed & (point.w == 0))
        if idle.size and np.isfinite(self.log_likelihood(self.whole, point)):
            self.whole.gradient()
            inputs = np.append(idle, point.support)
            charges = self.count * penalty(point.w[inputs], inputs)[1][: idle.size]
            out[idle] = self._slopes(self.whole, idle) - charges
        return out

    def _slopes(self, marginal: Marginal, inputs: Integers) -> Floats:
        return marginal.in_relevances[self.positions[inputs]] / self.problem.spreads[inputs] ** 2

    def solve(self, point: Point, penalty: Penalty, tolerance: float = TOLERANCE) -> Point:
        """Climb on the inputs in use, then let in those that break the optimality conditions."""
        point = replace(point, w=point.w * penalty.allowed)
        if penalty.cusp and penalty.lam2:  # no gradient crosses a cusp, so the ridge lets them in
            point = self.solve(point, replace(penalty, lam=0), tolerance)
        point = self.climb(point, penalty, point.support, tolerance)
        for _ in range(0 if penalty.cusp else MOST_ROUNDS):
            if tolerance >= TOLERANCE and self.saturated(point):
                break
            pulls, before = self.pulls(point, penalty), self.value(point, penalty)
            entrants = np.argsort(-pulls)[: max(FEWEST_ENTRANTS, point.support.size)]
            entrants = entrants[pulls[entrants] > 0]
            if pulls[entrants].sum() * point.typical < 30 * tolerance:
                break
            point = self.climb(point, penalty, np.union1d(point.support, entrants), tolerance)
            if self.value(point, penalty) < before + 20 * tolerance:
                break
        return point

    def climb(
        self, point: Point, penalty: Penalty, inputs: Integers, tolerance: float = TOLERANCE
    ) -> Point:
        """By L-BFGS-B in u = log(1 + w/unit) ≥ 0, which is logarithmic in w yet reaches zero.

        A last coordinate scales all the units, to follow the ridge where w falls as sd grows.
        """
        from scipy.optimize import Bounds, minimize

        marginal, size = self.marginal_on(inputs), inputs.size
        begin = point.w[inputs]
        grain = (GRAIN if self.problem.family.conjugate else LATENT_GRAIN) * begin.sum() or 0.01
        steepness = self.count * penalty(begin, inputs)[1]
        units = np.maximum(begin / 2, grain / np.maximum(1, grain * steepness / 10))
        if begin.any() and np.isfinite(self.log_likelihood(marginal, point)):
            # The likelihood of a faint input bends where its signal matches the noise.
            bend = 2 * begin + 10 / max(marginal.signal_to_noise(), 1e-300)
            units = np.where(begin > 0, np.minimum(units, bend), units)
        knee = begin * 1e-3 * penalty.cusp  # below it a tangent stands in for the cusp
        pace = np.where(self.problem.kinds[self.problem.space.free] == "sd", 1, self.count**-0.25)

        origin: float | None = None  # the value at the start

        def unpack(z: Floats) -> Point:
            w = np.zeros(point.w.size)
            w[inputs] = units * np.expm1(z[:size]) * np.exp(z[-1])
            return Point(w, pace * z[size:-1])

        def loss(z: Floats) -> tuple[float, Floats]:
            nonlocal origin
            at = unpack(z)
            prior, in_prior = self._log_prior(at.theta)
            height, w = self.log_likelihood(marginal, at) + prior, at.w[inputs]
            if not np.isfinite(height):
                return LEVEL + 1e3, np.zeros(z.size)
            in_theta = marginal.gradient()[0] + in_prior
            charges, slopes = penalty(np.maximum(w, knee), inputs)
            value = height - self.count * (charges + slopes * np.minimum(w - knee, 0)).sum()
            in_w = self._slopes(marginal, inputs) - self.count * slopes
            in_u = in_w * (w + units * np.exp(z[-1]))
            origin = value if origin is None else origin
            return LEVEL + origin - value, -np.r_[in_u, pace * in_theta, in_w @ w]

        z = np.r_[np.log1p(begin / units), point.theta / pace, 0]
        if z.size == 1:
            return self.measured(point, marginal)
        lower = np.r_[np.zeros(size), (self.start - REACH) / pace, -SCALE_REACH]
        upper = np.r_[np.log1p(MOST_RELEVANCE / units), (self.start + REACH) / pace, SCALE_REACH]
        upper[:size] = np.minimum(upper[:size], z[:size] + REACH)
        # With every variable boxed in, the first step would be the whole gradient.
        lower[size:][:1] = -np.inf
        options = {"ftol": tolerance / LEVEL, "gtol": 0.0, "maxiter": MOST_ITERATIONS, "maxcor": 20}
        result = minimize(
            loss, z, jac=True, method="L-BFGS-B", bounds=Bounds(lower, upper), options=options
        )
        end = unpack(result.x)
        end.w[inputs[end.w[inputs] <= knee]] = 0
        return self.measured(replace(end, converged=result.status != 1), marginal)
