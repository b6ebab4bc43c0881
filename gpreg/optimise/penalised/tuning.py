"""Scores of the points along a path, from the training rows alone. Lower is better."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.formula.spec import PenaltySpec
from gpreg.optimise.gcv import gcv_score
from gpreg.optimise.penalised.path import prepare, trace
from gpreg.optimise.penalised.problem import SparseProblem
from gpreg.optimise.penalised.surface import Point, Surface
from gpreg.parallel import run_all
from gpreg.problem.ties import ties
from gpreg.solvers.conditional import Conditional

FOLDS = 5
UNSEEN = 1e-8  # times its weight, so that a solver predicts a row without learning from it


def scores(surface: Surface, points: list[Point], tune: str) -> Floats:
    """BIC or GCV."""
    problem, out = surface.problem, []
    others = sum(each.fixed is None for each in problem.parameters) - problem.slots.size
    for point in points:
        marginal = surface.marginal_on(point.support)
        deviance = -2 * surface.log_likelihood(marginal, point)
        bic = deviance + others * np.log(surface.count) + point.support.size * surface.price
        out.append(gcv_score(marginal)[0] if tune == "gcv" else bic)
    return np.array(out)


def choose(surface: Surface, points: list[Point], tune: str, scores: Floats) -> int:
    """The lowest score, except that BIC only picks the inputs.

    Among fits with the same inputs it is just the deviance, which always favours the least λ and so
    overfits curvature. There each effective degree of freedom is charged 2, as in AIC.
    """
    best = int(scores.argmin())
    if tune != "bic" or not points[best].w.any():
        return best
    alike = [k for k, each in enumerate(points) if np.array_equal(each.w > 0, points[best].w > 0)]
    return min(alike, key=lambda k: scores[k] + 2 * surface.freedom(points[k]))


def cross_validate(
    problem: SparseProblem,
    spec: PenaltySpec,
    lams: Floats,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Floats, Floats]:
    """The mean squared error or, for other responses, minus the mean log predictive density.

    Each fold has a pilot and a path of its own.
    """
    folds = assign_folds(problem, rng)

    def losses(fold: int) -> Floats:
        held = folds == fold
        surface, starts = prepare(problem.sample_of(np.flatnonzero(~held)))
        eta = replace(problem.eta, fixed_prior=surface.problem.fixed_prior)
        everyone = replace(problem.weighted(np.where(held, UNSEEN, 1)), linear_predictors=(eta,))
        judge = Surface(everyone, "map")
        path = trace(surface, starts, starts.penalty(spec), lams)
        return np.array([_losses(problem, judge, point, np.flatnonzero(held)) for point in path])

    rows = np.hstack(run_all(losses, range(folds.max() + 1), n_jobs))
    rows *= rows.shape[1] / problem.count
    means = rows.mean(axis=1)
    usable = np.where(np.isfinite(rows), rows, 0)
    return means, (usable - usable[means.argmin()]).std(axis=1) / np.sqrt(rows.shape[1])


def assign_folds(problem: SparseProblem, rng: np.random.Generator) -> Integers:
    """Rows with the same covariates share a fold, and each fold spans the response's range."""
    unit, first = ties(problem.rows)
    if first.size < 2 * FOLDS:
        raise DataError(
            f"tune='cv' needs {2 * FOLDS} distinct rows, and there are {first.size}. "
            "Use tune='bic', or give lam=."
        )
    order = np.lexsort((rng.random(first.size), problem.response.values[first]))
    dealt = rng.permuted(np.tile(np.arange(FOLDS), (first.size // FOLDS + 1, 1)), axis=1)
    return dealt.ravel()[np.argsort(order)][unit]


def _losses(problem: SparseProblem, judge: Surface, point: Point, held: Integers) -> Floats:
    marginal, response = judge.marginal_on(point.support), problem.response.take(held)
    if not np.isfinite(judge.log_likelihood(marginal, point)):
        return np.full(held.size, np.inf)
    eta = (marginal.offset + marginal.solver.mean()[0])[held]
    if problem.family.conjugate:
        return response.weights * (response.values - eta) ** 2
    variances = Conditional(marginal.plan, marginal.solver, integrate=True).variances()[held]
    nodes, shares = np.polynomial.hermite_e.hermegauss(40)
    own = np.tile(marginal.values[problem.family_slots], (nodes.size, 1))
    logs = problem.family.log_density(
        replace(response, weights=np.ones(held.size)),
        eta + nodes[:, None] * np.sqrt(variances.clip(0)),
        own,
    )
    return -response.weights * np.logaddexp.reduce(logs + np.log(shares / shares.sum())[:, None])
