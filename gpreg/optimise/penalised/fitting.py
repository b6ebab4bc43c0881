"""From a problem with a penalised or very wide term to its posterior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpreg.errors import DataError, FormulaError
from gpreg.formula.penalty import has_relevances
from gpreg.formula.spec import PenaltySpec, Spec, TermSpec
from gpreg.marginal.ascent import Peak
from gpreg.marginal.criterion import Criterion
from gpreg.optimise.estimate import HEADROOM, Estimate
from gpreg.optimise.maximum import BASIS_TOLERANCE, refuse_saturation
from gpreg.optimise.penalised import tuning
from gpreg.optimise.penalised.path import Path, empty, no_penalty, unpenalised
from gpreg.optimise.penalised.penalties import Penalty
from gpreg.optimise.penalised.problem import MOST_ERRORS, Selection, SparseProblem
from gpreg.optimise.penalised.surface import Point, Surface
from gpreg.posterior.posterior import Posterior
from gpreg.problem.problem import Problem
from gpreg.problem.separation import refuse_separation
from gpreg.problem.ties import ties

PATH_LENGTH = 20
POLISH = 1e-7
WIDE = 200  # length-scales in a term, above which a dense quasi-Newton search is too costly


def penalised_term(spec: Spec) -> TermSpec | None:
    terms = [term for term in spec.terms if term.penalty]
    if len(terms) > 1:
        raise FormulaError(
            f"Only one term can have a penalty, unlike {terms[0].label} and {terms[1].label}. "
            "Put their inputs in one gp()."
        )
    return terms[0] if terms else None


def wide_term(problem: Problem) -> str | None:
    """The label of a term with so many length-scales that only a sparse search will do."""
    for gp in problem.design.gps:
        if gp.ard and has_relevances(gp.kernel) and len(set(gp.scales)) > WIDE:
            return gp.term
    return None


def fit_wide(problem: Problem, term: str, method: str) -> Posterior:
    """Maximum likelihood, whose optimum leaves most relevances at their bound of zero."""
    problem = problem.for_optimiser(method)
    refuse_saturation(problem, method)
    refuse_separation(problem)
    surface = Surface(SparseProblem.selecting(problem, term, penalised=False), method)
    penalty = no_penalty(surface.problem.slots.size)
    point = surface.solve(unpenalised(surface, empty(surface)), penalty, POLISH)
    return _posterior(surface, point, penalty)


def fit_penalised(
    problem: Problem,
    term: TermSpec,
    method: str | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Posterior:
    assert term.penalty
    spec, tune = term.penalty, _tuning(problem, term, method)
    sparse = SparseProblem.selecting(problem.for_optimiser("map"), term.label, penalised=True)
    tune = tune or _default_tuning(sparse, spec)
    path = Path.of(sparse, spec)
    surface = path.surface
    grid = path.grid(PATH_LENGTH // 2 if sparse.has_many_rows else PATH_LENGTH)
    lams = np.array(spec.lams) if spec.lams[1:] else np.union1d(grid, spec.lams)
    losses = None
    if tune == "cv":
        points = list(path.points(lams))
        losses = tuning.held_out_losses(sparse, spec, lams, rng, n_jobs)
        scores, errors = tuning.mean_losses(sparse, losses)
    else:
        points, scores = tuning.scored(path, lams, tune, max(spec.lams, default=0))
        lams, errors = lams[: scores.size], np.zeros(scores.size)
    if len(spec.lams) == 1:
        chosen = int(np.searchsorted(lams, spec.lams[0]))
    else:
        chosen = tuning.choose(surface, points, tune, scores, errors)
    penalty, widening = path.penalty.at(lams[chosen]), None
    points[chosen] = surface.solve(points[chosen], penalty, POLISH)
    if losses is not None:
        points[chosen], widening = tuning.widened(surface, points[chosen], losses[chosen])
    relevances = np.array([point.w for point in points])
    selection = Selection(penalty, lams, relevances, tune, scores, errors, chosen, widening)
    return replace(_posterior(surface, points[chosen], penalty, selection), method="penalised")


def _tuning(problem: Problem, term: TermSpec, method: str | None) -> str | None:
    """Any criterion given for λ, once it is known that this model can be fitted."""
    assert term.penalty
    if method in ("mcmc", "reml") or problem.reference:
        given = "priors='reference'" if problem.reference else f"method={method!r}"
        raise FormulaError(
            f"{term.label} has a penalty, so it is fitted by penalised maximum likelihood and not "
            f"with {given}. Leave that out, or remove the penalty."
        )
    if problem.missing.any():
        raise DataError(
            f"A penalised fit cannot impute missing covariates. Use missing='drop' to leave out "
            f"the {problem.missing.any(axis=1).sum():,} incomplete rows, or fill them in."
        )
    if method == "gcv" and term.penalty.tune not in (None, "gcv"):
        raise FormulaError(f"method='gcv' contradicts tune={term.penalty.tune!r}. Leave one out.")
    tune = "gcv" if method == "gcv" else term.penalty.tune
    if tune == "gcv" and not problem.family.conjugate:
        raise FormulaError("GCV needs a Gaussian response. Use tune='cv' or tune='bic'.")
    if problem.family.conjugate:
        refuse_saturation(problem, "ml")
    return tune


def _default_tuning(problem: SparseProblem, spec: PenaltySpec) -> str:
    """Cross-validation, or AIC, which estimates the same loss without refits when rows are many."""
    too_few = ties(problem.rows)[1].size < tuning.FEWEST_ROWS
    return "aic" if len(spec.lams) == 1 or problem.has_many_rows or too_few else "cv"


def _posterior(
    surface: Surface, point: Point, penalty: Penalty, selection: Selection | None = None
) -> Posterior:
    """Given the support, with the penalty's curvature counted as a prior's would be."""
    method, marginal = surface.method, surface.whole
    surface.log_likelihood(marginal, point)
    problem = replace(surface.problem, selection=selection).on_support(point.w, penalty)
    planner, old = problem.planner(BASIS_TOLERANCE), surface.plan
    plan = planner.plan(marginal.demand(HEADROOM))
    criterion = Criterion(problem, plan.in_place_of(old), method)
    theta, fixed = problem.space.theta(marginal.values), marginal.solver.fixed
    if criterion.held and fixed:
        theta = np.append(theta, marginal.solver.mean()[1][-fixed:] / criterion.unit)
    peak = Peak(theta, criterion(theta), 0.01 * np.eye(theta.size), point.converged)
    estimate = Estimate(criterion, peak).refined(planner, Estimate.revalued).with_nugget_as_noise()
    return estimate.posterior(tuple(_remarks(point, selection)))


def _remarks(point: Point, selection: Selection | None) -> Iterator[str]:
    if selection is None:
        yield "Standard errors take the selected inputs as given, so they are too small."
        if point.support.size > MOST_ERRORS:
            yield "With so many inputs in use, their length-scales are taken as known."
        return
    yield (
        "No standard errors or confidence intervals are given, since they would ignore the "
        "selection. select=True gives ones that allow for it."
    )
    if selection.widening and selection.widening > 1:
        yield (
            f"sigma and the sds are {selection.widening**0.5:.3g} times the penalised estimates, "
            "so that the intervals for new rows match the cross-validated errors."
        )
    if (screen := selection.penalty.screen) is not None:
        yield (
            f"All the inputs together would interpolate the noise, so the penalty chose among the "
            f"{screen.sum()} that a stepwise search picked, or that are correlated with those."
        )
