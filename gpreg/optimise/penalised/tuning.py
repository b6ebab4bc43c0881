"""Scores of the points along a path, from the training rows alone. Lower is better."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.formula.spec import PenaltySpec
from gpreg.optimise.gcv import gcv_score
from gpreg.optimise.penalised.path import Path
from gpreg.optimise.penalised.problem import SparseProblem
from gpreg.optimise.penalised.surface import Point, Surface
from gpreg.optimise.variances import is_scalable, with_variances_times
from gpreg.parallel import run_all
from gpreg.problem.ties import ties
from gpreg.solvers.conditional import Conditional

FOLDS = 5
FEWEST_ROWS = 2 * FOLDS
UNSEEN = 1e-8  # times its weight, so that a solver predicts a row without learning from it


def scored(path: Path, lams: Floats, tune: str, wanted: float) -> tuple[list[Point], Floats]:
    """The path, with its AIC, BIC or GCV.

    With many rows it ends, once past the λ that is `wanted`, where the deviance alone is above the
    best score. The deviance rises with λ, so no later fit could be chosen.
    """
    surface, problem, points, scores = path.surface, path.surface.problem, [], []
    others = sum(each.fixed is None for each in problem.parameters) - problem.slots.size
    per_other, per_input = (2, 2) if tune == "aic" else (np.log(problem.count), problem.price)
    for lam, point in zip(lams, path.points(lams), strict=True):
        marginal = surface.marginal_on(point.support)
        floor = others * per_other - 2 * surface.log_likelihood(marginal, point)
        criterion = floor + point.support.size * per_input
        points.append(point)
        scores.append(gcv_score(marginal)[0] if tune == "gcv" else criterion)
        if problem.has_many_rows and tune != "gcv" and lam >= wanted and floor > min(scores):
            break
    return points, np.array(scores)


def choose(surface: Surface, points: list[Point], tune: str, scores: Floats, errors: Floats) -> int:
    """The lowest score, if that beats the fit with no input by more than its standard error.

    BIC only picks the inputs. Among fits with the same inputs it is just the deviance, which always
    favours the least λ and so overfits curvature. There each effective degree of freedom costs 2.
    """
    best = int(scores.argmin())
    if not points[-1].w.any() and scores[-1] <= scores[best] + errors[-1]:
        return scores.size - 1
    if tune != "bic" or not points[best].w.any():
        return best
    alike = [k for k, each in enumerate(points) if np.array_equal(each.w > 0, points[best].w > 0)]
    return min(alike, key=lambda k: scores[k] + 2 * surface.freedom(points[k]))


def held_out_losses(
    problem: SparseProblem,
    spec: PenaltySpec,
    lams: Floats,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Floats:
    """As (λ, rows). Each fold has a pilot and a path of its own, so these include the selection."""
    folds, out = assign_folds(problem, rng), np.empty((lams.size, len(problem.rows)))

    def losses(fold: int) -> list[Floats]:
        held = folds == fold
        path = Path.of(problem.sample_of(np.flatnonzero(~held)), spec)
        eta = replace(problem.eta, fixed_prior=path.surface.problem.fixed_prior)
        everyone = replace(problem.weighted(np.where(held, UNSEEN, 1)), eta=eta)
        judge = Surface(everyone, "map")
        return [_losses(problem, judge, point, np.flatnonzero(held)) for point in path.points(lams)]

    for fold, own in enumerate(run_all(losses, range(FOLDS), n_jobs)):
        out[:, folds == fold] = own
    return out


def mean_losses(problem: SparseProblem, losses: Floats) -> tuple[Floats, Floats]:
    """For each λ, with the standard error of its difference from the lowest."""
    rows = losses * len(problem.rows) / problem.count
    means, usable = rows.mean(axis=1), np.where(np.isfinite(rows), rows, 0)
    return means, (usable - usable[means.argmin()]).std(axis=1) / np.sqrt(rows.shape[1])


def widened(surface: Surface, point: Point, losses: Floats) -> tuple[Point, float | None]:
    """With all the variances raised by one factor, which changes no predicted mean.

    Inputs that were chosen for their fit make the noise look small. The factor is the mean ratio of
    a row's held-out squared error to the variance σ² / (1 − leverage) that the fit claims for it.
    """
    problem, marginal = surface.problem, surface.marginal_on(point.support)
    if not (problem.family.conjugate and np.isfinite(losses).all() and is_scalable(problem)):
        return point, None
    surface.log_likelihood(marginal, point)
    scale = marginal.solver.scale
    variances = Conditional(marginal.plan, marginal.solver, integrate=True).variances()
    factor = max(float(np.mean(losses * scale * (1 - scale * marginal.weights * variances))), 1.0)
    values = with_variances_times(problem, problem.space.values(point.theta), factor)
    return replace(point, theta=problem.space.theta(values)), factor


def assign_folds(problem: SparseProblem, rng: np.random.Generator) -> Integers:
    """Rows with the same covariates share a fold, and each fold spans the response's range."""
    unit, first = ties(problem.rows)
    if first.size < FEWEST_ROWS:
        raise DataError(
            f"tune='cv' needs {FEWEST_ROWS} distinct rows, and there are {first.size}. "
            "Use tune='aic', or give lam=."
        )
    order = np.lexsort((rng.random(first.size), problem.response.values[first]))
    dealt = rng.permuted(np.tile(np.arange(FOLDS), (first.size // FOLDS + 1, 1)), axis=1)
    return dealt.ravel()[np.argsort(order)][unit]


def _losses(problem: SparseProblem, judge: Surface, point: Point, held: Integers) -> Floats:
    """Squared errors or, for other responses, minus the log likelihood at the predicted η."""
    marginal, response = judge.marginal_on(point.support), problem.response.take(held)
    if not np.isfinite(judge.log_likelihood(marginal, point)):
        return np.full(held.size, np.inf)
    if problem.family.conjugate:
        residuals = marginal.scores() / (marginal.solver.scale * marginal.weights)
        return response.weights * residuals[held] ** 2
    eta = (marginal.offset + marginal.solver.mean()[0])[held]
    own = marginal.values[None, problem.family_slots]
    return -problem.family.log_density(response, eta[None], own)[0]
