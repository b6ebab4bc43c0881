"""Quick fits to the observed values, which give the sampler its start, ranges and metric."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import expm1, sqrt

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from gpreg._cython.missing.covariates import Column, Link
from gpreg._cython.missing.regressions import Regression
from gpreg._types import Floats
from gpreg.missing.equation import Equation
from gpreg.missing.gap_model import GapModel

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


def linear_predictors(design: Floats, coefficients: Floats) -> Floats:
    """(draws, rows, particles, outcomes), from coefficients (draws, outcomes, columns)."""
    return design @ coefficients.transpose(0, 2, 1)[:, None]


def _lower_tail(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
    """A sign that reflects (a, b) into the lower tail, where Φ is accurate, and log Φ at each."""
    sign = np.where(a > -b, -1.0, 1.0)
    return sign, log_ndtr(sign * a), log_ndtr(sign * b)


def log_mass(a: Floats, b: Floats) -> Floats:
    """log(Φ(b) − Φ(a))"""
    _, a, b = _lower_tail(a, b)
    return np.maximum(a, b) + np.log(-np.expm1(-abs(a - b)))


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
    """A gap's own regression, normal or logit, fitted to its observed units."""

    model: GapModel
    equation: Equation
    theta: Floats
    limits: tuple[float, float]  # in the data's units
    spent: float = 0.0  # the coefficients' degrees of freedom
    mode: tuple[Floats, Floats] | None = None  # a typical θ, and its updates' preconditioner

    @property
    def size(self) -> int:
        return len(self.theta)

    @property
    def kind(self) -> str:
        gap, curved = self.model.gap, "curved " * bool(len(self.equation.basis))
        if gap.levels:
            return f"a {curved}{'multinomial ' if len(gap.levels) > 2 else ''}logit model"
        return f"a {'log-' if gap.logged else ''}normal model"

    def fill(self, completed: Floats, rng: np.random.Generator | None) -> Floats:
        """The gap's column given its parents: with draws or, without `rng`, with typical values."""
        model = self.model
        design = self.equation.basis.expand(model.unit_design(completed)[model.missing])
        eta = design @ self.equation.coefficients(self.theta).T
        if model.gap.levels:
            scores = log_probabilities(eta)
            return model.filled((scores + (rng.gumbel(size=scores.shape) if rng else 0)).argmax(1))
        z = eta[:, 0] + (rng.normal(0, np.exp(self.theta[-1]), len(eta)) if rng else 0)
        limits = np.clip(model.bounds, *self.limits)
        low, high = model.standardise(limits)
        # Reflection keeps draws from piling up on a bound.
        z = high - abs(high - low - abs(z - low))
        margin = 1e-3 * (high - low)
        return model.filled(
            np.clip(model.restore(np.clip(z, low + margin, high - margin)), *limits)
        )

    def _data(self, completed: Floats, slot: int) -> tuple[Floats, Floats, Floats]:
        model = self.model
        design = self.equation.basis.expand(model.unit_design(completed))
        return design, model.standardise(model.unit_values(completed[:, slot])), model.own_weights

    def prepared(self, completed: Floats, slot: int) -> Pilot:
        """With the mode on these completed data, if its updates need one."""
        if self.equation.conjugate:
            return self
        data = self._data(completed, slot)
        return replace(self, mode=find_mode(self.equation, data, self.theta, self.spent))

    def compile(self, completed: Floats, slot: int, width: int) -> list[Regression]:
        """The regressions that read the column's design, its own first."""
        theta, root = self.mode or (self.theta, None)
        return [self.equation.compile(*self._data(completed, slot), theta, root, width)]

    def column(self, own: Regression, links: Sequence[Link]) -> Column:
        limits = np.clip(self.model.bounds, *self.limits)
        return Column(self.model, own, links, limits, self.model.standardise(limits))

    def _eta(self, design: Floats, theta: Floats) -> Floats:
        equation = self.equation
        return linear_predictors(equation.basis.expand(design), equation.coefficients(theta))

    def quantile(
        self, design: Floats, theta: Floats, levels: Floats, bounds: Floats, confined: bool
    ) -> Floats:
        """(draws, rows, particles), for θ (draws, size) and the rows' `bounds` (2, rows, 1).

        The `limits` suit the training rows. Unless `confined`, they widen to suit these too.
        """
        model, eta = self.model, self._eta(design, theta)
        mean = eta[..., :1].sum(axis=-1)
        if model.gap.levels:
            return np.where(np.isnan(mean), np.nan, choose(np.exp(log_probabilities(eta)), levels))
        sd, (least, most) = np.exp(theta[:, -1, None, None]), np.array(self.limits)
        if not confined:
            least = np.clip(model.restore(mean - TAIL * sd), model.gap.lower, least)
            most = np.clip(model.restore(mean + TAIL * sd), most, model.gap.upper)
        limits = np.clip(bounds[:, None], least, most)
        low, high = model.standardise(limits)
        sign, at_low, at_high = _lower_tail((low - mean) / sd, (high - mean) / sd)
        with np.errstate(invalid="ignore"):
            z = sign * ndtri_exp(np.logaddexp(at_low + np.log1p(-levels), at_high + np.log(levels)))
        return np.clip(np.clip(model.restore(mean + sd * z), *limits), *bounds)

    def log_density(self, design: Floats, theta: Floats, values: Floats) -> Floats:
        """Of observed values, up to what is the same for every particle."""
        model, equation, eta = self.model, self.equation, self._eta(design, theta)
        if equation.bounds is None:
            observed = values[..., None] == np.arange(len(model.gap.levels))
            return np.sum(log_probabilities(eta) * observed, axis=-1)
        mean, sd = eta[..., 0], np.exp(theta[:, -1, None, None])
        density = -0.5 * np.square((model.standardise(values) - mean) / sd)
        if not equation.conjugate:
            density -= log_mass(*((bound - mean) / sd for bound in equation.bounds))
        return density


def fit_pilot(model: GapModel, completed: Floats) -> Pilot:
    """`completed` holds draws of the parents, so the residual sd covers their uncertainty."""
    equation, gap, seen = model.equations[0], model.gap, ~np.isnan(model.values)
    design = model.unit_design(completed)
    data = design[seen], model.standardise(model.values[seen]), model.weights[seen]
    if gap.levels:
        theta = find_mode(equation, data, equation.start)[0]
        return Pilot(model, equation, theta, (0.0, len(gap.levels) - 1.0))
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
    if any(gap.limits):  # the values seen understate the spread, and miss the mean
        with np.errstate(divide="ignore"):
            bounds = model.standardise(np.maximum(model.bounds, 0 if gap.logged else -np.inf))
        means[:-1], spreads = np.clip(means[:-1], *bounds), 2 * spreads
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
    return Pilot(model, equation, theta, (float(low), float(high)), spent)
