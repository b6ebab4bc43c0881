"""Quick fits to the observed values, which give the sampler its start, ranges and metric."""

from __future__ import annotations

from dataclasses import dataclass
from math import expm1, sqrt

import numpy as np

from gpreg._types import Floats
from gpreg.imputation.equation import Equation
from gpreg.imputation.gap_model import GapModel

TAIL = 4.0  # a normal leaves 6e-5 beyond ± this
MOST_TAIL = 9.0  # sds, however few the observations
EXPONENTIAL_TAIL = 5.0  # the further sds that a normal cut off on the other side may need
FREE_TILT = 1.5  # the shift, in sds, allowed for an estimated selection slope
NEWTON_STEPS = 25


def log_probabilities(eta: Floats) -> Floats:
    """A multinomial logit's, from the log odds against the first level along the last axis."""
    eta = np.concatenate([np.zeros((*eta.shape[:-1], 1)), eta], axis=-1)
    eta -= eta.max(axis=-1, keepdims=True)
    return eta - np.log(np.exp(eta).sum(axis=-1, keepdims=True))


def choose(probabilities: Floats, uniforms: Floats) -> Floats:
    """Invert the distributions along the last axis."""
    return (np.cumsum(probabilities, axis=-1)[..., :-1] < uniforms[..., None]).sum(axis=-1)


def find_mode(
    equation: Equation, data: tuple[Floats, Floats, Floats], theta: Floats, spent: float = 0.0
) -> tuple[Floats, Floats]:
    """The posterior mode by Newton's method, and a square root of the covariance there.

    `spent` degrees of freedom are returned to the sd, as if the coefficients were integrated out.
    """
    axes = np.eye(len(theta))[np.isnan(equation.fixed)]
    if not len(axes):
        return theta, axes.T
    evaluate = equation.compile(*data, theta).evaluate
    tilt = spent * (np.arange(len(theta)) >= equation.count)
    value, gradient = evaluate(theta)
    for _ in range(NEWTON_STEPS):
        hessian = axes @ np.transpose([gradient - evaluate(theta + 1e-6 * e)[1] for e in axes])
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2e-6)
        root = axes.T @ directions / np.sqrt(np.maximum(abs(curvatures), 1e-2))
        whitened = (gradient + tilt) @ root
        if whitened @ whitened < 0.1:
            break
        for step in np.outer(0.5 ** np.arange(12), root @ whitened):
            new_value, new_gradient = evaluate(theta + step)
            if value < new_value + tilt @ step < np.inf:
                theta, value, gradient = theta + step, new_value, new_gradient
                break
        else:
            break
    return theta, root


def _ridge(
    equation: Equation, design: Floats, z: Floats, weights: Floats
) -> tuple[Floats, Floats, float]:
    """θ without truncation, the coefficients' covariance, and the degrees of freedom they use."""
    theta, prior = equation.start.copy(), equation.parameters[-1].prior
    gamma, free = theta[:-1], np.isnan(equation.fixed[:-1])
    gram, moments = (design.T * weights) @ design, (z * weights) @ design
    covariance = np.zeros_like(gram)
    for _ in range(4):
        variance = np.exp(2 * theta[-1])
        precision = gram / variance + equation.precision
        block = np.ix_(free, free)
        covariance[block] = np.linalg.pinv(precision[block], 1e-14, hermitian=True)
        gamma += covariance @ (moments / variance + equation.pull - precision @ gamma)
        spent = float(np.sum(covariance * gram) / variance)
        if prior is None or equation.parameters[-1].fixed is not None:
            break
        grid = theta[-1] + np.linspace(-4, 4, 401)
        grid = grid[grid > np.log(2 * equation.least_sd)]
        score = prior.logpdf(equation.scale * np.exp(grid)) + (1 + spent - weights.sum()) * grid
        score -= 0.5 * weights @ np.square(z - design @ gamma) * np.exp(-2 * grid)
        theta[-1] = grid[score.argmax()]
    return theta, covariance, spent


@dataclass(frozen=True, eq=False)
class Pilot:
    """A gap's own regression, fitted to its observed units."""

    model: GapModel
    theta: Floats
    limits: tuple[float, float]  # in the data's units
    spent: float = 0.0  # the coefficients' degrees of freedom

    def fill(self, completed: Floats, rng: np.random.Generator | None) -> Floats:
        """The gap's column given its parents: with draws or, without `rng`, with typical values."""
        model = self.model
        design = model.average(model.own_design(model.predictors, completed))[model.missing]
        eta = design @ model.equations[0].coefficients(self.theta).T
        if model.gap.levels:
            scores = log_probabilities(eta)
            filled = (scores + (rng.gumbel(size=scores.shape) if rng else 0)).argmax(axis=1)
        else:
            z = eta[:, 0] + (rng.normal(0, np.exp(self.theta[-1]), len(eta)) if rng else 0)
            low, high = model.standardise(np.array(self.limits))
            # Reflection keeps draws from piling up on a bound.
            z = high - abs(high - low - abs(z - low))
            margin = 1e-3 * (high - low)
            filled = np.clip(model.restore(np.clip(z, low + margin, high - margin)), *self.limits)
        values = model.values.copy()
        values[model.missing] = filled
        return values[model.gap.unit]


def fit_pilot(model: GapModel, completed: Floats) -> Pilot:
    """`completed` holds draws of the parents, so the residual sd covers their uncertainty."""
    equation, gap, seen = model.equations[0], model.gap, ~np.isnan(model.values)
    design = model.average(model.own_design(model.predictors, completed))
    data = design[seen], model.standardise(model.values[seen]), model.weights[seen]
    if gap.levels:
        theta = find_mode(equation, data, equation.start)[0]
        return Pilot(model, theta, (0.0, len(gap.levels) - 1.0))
    theta, covariance, spent = _ridge(equation, *data)

    # New rows may be missing too, so an average row is covered as well.
    rows = np.vstack([design[~seen], design.mean(axis=0)])
    means, sd = rows @ theta[:-1], np.exp(theta[-1])
    spreads = np.sqrt(sd**2 + np.sum(rows @ covariance * rows, axis=1))
    tail = TAIL
    if equation.parameters[-1].fixed is None:  # Student's quantile, approximately
        df = max(data[2].sum() - spent, 3.0)
        tail = min(sqrt(df * expm1(TAIL**2 * (df - 1.5) / (df - 1) ** 2)), MOST_TAIL)
    lower, upper = equation.bounds or (-np.inf, np.inf)
    means = np.clip(means, lower, upper)
    room = np.array([upper - means, means - lower]) / sd
    below, above = tail + EXPONENTIAL_TAIL * np.clip((3 - room) / 2, 0, 1)
    if gap.mechanism == "mnar":
        # The missing values' density is the observed ones' times exp(slope x).
        selection = model.equations[1].parameters[-1]
        per_sd = sd * equation.scale * (model.restore(means) if gap.logged else 1)
        shift, doubt = (selection.fixed or 0.0) * per_sd, 0.0
        if selection.fixed is None:
            prior = selection.prior
            shift = prior.loc * per_sd if prior else 0.0
            doubt = FREE_TILT * (prior.scale * per_sd if prior else 2)
        most = 2 if gap.logged else MOST_TAIL
        below, above = (
            below + np.clip(doubt - shift, 0, most),
            above + np.clip(doubt + shift, 0, most),
        )
    low, high = model.restore([(means - below * spreads).min(), (means + above * spreads).max()])
    low = max(min(low, np.nanmin(model.values)), gap.lower)
    high = min(max(high, np.nanmax(model.values)), gap.upper)
    return Pilot(model, theta, (float(low), float(high)), spent)
