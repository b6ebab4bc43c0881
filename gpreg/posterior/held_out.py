"""Each row's log density, with whatever would let the row fit itself integrated out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, ndtri

from gpreg._types import Floats, Integers, Mask
from gpreg.design.arrays import Rows
from gpreg.marginal.likelihood import GaussianMarginal
from gpreg.posterior.classes.left_out import InEachClass
from gpreg.posterior.imputations import completed_gaps
from gpreg.posterior.integration import Integrator
from gpreg.posterior.predictor import Predictor, jointly
from gpreg.problem.problem import Problem
from gpreg.problem.ties import ties
from gpreg.solvers.conditional import Conditional, mean_coefficients

MOST_DRAWS = 400  # of the hyperparameters
FEWEST_DRAWS = 50  # with very many rows, no one row moves them, and this many are enough
CELLS = 4_000_000  # densities held at once
OPERATIONS = 1e10  # for all the draws
DENSE_COMPLETIONS, FEW_SITES = 50, 100  # each costs a dense fit sites² in every component

# A draw's position, some rows, and their residuals and variances of η given its θ.
Moments = tuple[int, slice, Floats, Floats]


def given_others(model: Predictor | Integrator, count: int | None) -> tuple[Floats, Mask]:
    """log p(yᵢ | the other rows, θ) for a Gaussian response, as (draws of θ, rows).

    With residual r, noise variance s and leverage h = var(ηᵢ | y) / s, the residual without the
    row is r / (1 − h), and has variance s / (1 − h). The mask marks the rows that alone determine
    a coefficient with a flat prior. They have no such density, and get the response's overall one.
    """
    fit = model.fit
    problem, response = fit.problem, fit.problem.response
    affordable = min(CELLS / len(problem.rows), OPERATIONS / (fit.plan.solved.operations() + 1))
    count = count or int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
    chosen = fit.evenly(min(count, len(fit.values)))
    lone = _lone_rows(fit)
    out = np.full((chosen.size, len(problem.rows)), np.nan)
    if problem.design.classes:
        out[:] = list(_over_classes(model, chosen))
    else:
        moments = _streamed_moments if problem.summarises(fit.plan) else _moments
        for draw, rows, residuals, variances in moments(model, chosen):
            precisions = fit.scales[chosen[draw]] * response.weights[rows]
            out[draw, rows] = _left_out(residuals, variances, precisions)
    failed = np.isnan(out[:, 0])
    if failed.any():  # a draw that could not be factorised repeats another, to keep its place
        out[failed] = np.resize(out[~failed], (failed.sum(), out.shape[1]))
    family = problem.family
    z = (response.values[lone] - family.level) / family.amplitude
    out[:, lone] = -0.5 * (z**2 + np.log(2 * np.pi * family.amplitude**2))
    counted = _counted_as(problem)
    return out[:, counted], lone[counted]


def _left_out(residuals: Floats, variances: Floats, precisions: Floats) -> Floats:
    left = np.maximum(1 - precisions * variances, 1e-14)
    return (np.log(precisions * left / (2 * np.pi)) - precisions * residuals**2 / left) / 2


def _completed(model: Predictor | Integrator, k: int) -> Problem:
    """With any values that this component imputed."""
    problem = model.fit.problem
    if isinstance(model, Integrator):
        return problem.completed(completed_gaps(problem, model.imputations.values[k]))
    return problem


def _over_classes(model: Predictor | Integrator, chosen: Integers) -> Iterator[Floats]:
    fit = model.fit
    rows = InEachClass(fit, fit.problem)
    for k in chosen:
        if (filled := _completed(model, k)) is not fit.problem:
            rows = InEachClass(fit, filled)
        residuals, variances, logs = rows.moments(k)
        densities = _left_out(residuals, variances, fit.scales[k] * filled.response.weights)
        yield -logsumexp(logs - densities, axis=0)


def _moments(model: Predictor | Integrator, chosen: Integers) -> Iterator[Moments]:
    fit = model.fit
    problem, plan = fit.problem, fit.plan.solved
    marginal, drawn = GaussianMarginal(problem, plan, integrate=True), _DrawnMoments(fit)
    for draw, k in enumerate(chosen):
        if (filled := _completed(model, k)) is not problem:
            marginal = GaussianMarginal(filled, filled.adopt(plan), integrate=True)
        values = fit.values[k]
        offset = marginal.offset_for(values)
        if fit.slopes is not None:
            offset = offset + marginal.problem.eta.updated_part(values[None], fit.slopes[[k]])[0]
        offset = sum(drawn.parts(k), offset)
        plan.pin(marginal.solver, fit.basis[k])
        if marginal.at(values, offset) > -np.inf:
            residuals = marginal.response - offset - marginal.solver.mean()[0]
            variances = Conditional(marginal.plan, marginal.solver, True).variances()
            yield draw, slice(None), *drawn.freest(k, marginal.problem, residuals, variances)


class _DrawnMoments:
    """Drawn bases cannot be integrated out together with the rest. So each row has one part of
    η integrated out, the one that it sways most: the solver's, or one drawn basis."""

    def __init__(self, fit: Predictor) -> None:
        self.fit, self.terms = fit, fit.plan.drawn
        self.spans = fit.plan.spans[len(fit.plan.solved.bases) :]
        self.choice: Integers | None = None  # made at the first draw, and then kept

    def parts(self, k: int) -> list[Floats]:
        pairs = zip(self.terms, self.spans, strict=True)
        return [term.times(self.fit.basis[k, span]) for term, span in pairs]

    def freest(
        self, k: int, problem: Problem, residuals: Floats, variances: Floats
    ) -> tuple[Floats, Floats]:
        """The rows' residuals and variances in a component, given those for the solver's part."""
        if not self.terms:
            return residuals, variances
        fit, options = self.fit, [(residuals, variances)]
        errors = problem.response.values - fit.take(slice(k, k + 1)).mean(problem.rows, None)
        precisions = fit.scales[k] * problem.response.weights
        for term, part in zip(self.terms, self.parts(k), strict=True):
            mean, variance = term.moments(fit.values[k], precisions, errors + part)
            options.append((errors + part - mean, variance))
        table = np.array(options)
        if self.choice is None:
            self.choice = table[:, 1].argmax(axis=0)
        return tuple(table[self.choice, :, np.arange(errors.size)].T)


def _streamed_moments(fit: Predictor | Integrator, chosen: Integers) -> Iterator[Moments]:
    """The same in few passes over the rows, for a plan that does not hold Φ."""
    assert isinstance(fit, Predictor)
    problem, plan = fit.problem, fit.plan
    solver = plan.compile_summarised(fit.weights, problem.centred)
    cells = chosen.size * (plan.width + 1) * (plan.width + plan.site_count)
    for batch in np.array_split(np.arange(chosen.size), min(cells // (8 * CELLS) + 1, chosen.size)):
        states = {}
        for draw in batch.tolist():
            if solver.condition(fit.values[chosen[draw]], fit.scales[chosen[draw]]):
                mean = mean_coefficients(solver, plan.width)
                states[draw] = mean, solver.site_values, Conditional(plan, solver, True).spread()
        for rows, columns in plan.chunks():
            site = plan.site[rows]
            for draw, (mean, field, spread) in states.items():
                fitted = columns @ mean + (field[site] if plan.structure else 0)
                yield draw, rows, problem.centred[rows] - fitted, spread.variances(columns, site)


def _lone_rows(fit: Predictor) -> Mask:
    flat = fit.plan.fixed_prior.diagonal()[:-1] == 0
    return np.asarray(np.square(np.linalg.qr(fit.plan.fixed[:, flat])[0]).sum(axis=1) > 1 - 1e-9)


def _counted_as(problem: Problem) -> Integers | slice:
    """Each training row's place among those that count: exact copies are left out together."""
    return problem.used if isinstance(problem.used, slice) else ties(problem.design.rows)[0]


def over_gaps(model: Integrator, most: int) -> Iterator[tuple[Integers, Floats]]:
    """The incomplete rows in chunks, with log ∫ p(yᵢ | ηₛ(x)) p(x) dx in up to `most` draws s.

    x comes from the covariate models alone, since its posterior has already seen yᵢ.
    """
    fit = model.fit.take(model.fit.evenly(min(most, len(model.fit.values))))
    problem, size = fit.problem, len(fit.values)
    rows, cases = problem.design.rows, problem.design.response.single_cases()
    incomplete = np.flatnonzero(rows.incomplete)
    step = max(CELLS // (100 * size), 1)
    for start in range(0, incomplete.size, step):
        chunk = incomplete[start : start + step]
        unseen = replace(rows.take(chunk), source=None)
        versions = list(
            model.completions(
                unseen, DENSE_COMPLETIONS if fit.plan.site_count > FEW_SITES else None
            )
        )
        mixture = fit.mixture(Rows.stack(versions), jointly(problem, None), None, variance=True)
        eta = mixture.mean
        if mixture.variance is not None:
            # Irrational steps spread the scores evenly over both draws and completions. Given a
            # draw, the predictors are independent.
            steps = np.arange(1, size * len(versions) + 1).reshape(size, -1, 1)
            ratios = 0.6180339887498949 * np.pi ** np.arange(problem.predictors)
            scores = ndtri(steps * ratios % 1).repeat(chunk.size, axis=1).reshape(eta.shape)
            variance = mixture.variance
            eta += scores * np.sqrt(variance if eta.ndim == 2 else variance.diagonal(0, 2, 3))
        if problem.family.conjugate:
            noise = mixture.values[:, None] ** 2 / cases.weights[chunk]
            density = _bridged(cases.values[chunk], eta.reshape(size, -1, chunk.size), noise)
        else:
            response = cases.take(np.tile(chunk, len(versions)))
            density = problem.family.log_density(response, eta, mixture.values)
        yield chunk, log_mean_exp(np.moveaxis(density.reshape(size, -1, chunk.size), 1, 0))


def _bridged(y: Floats, eta: Floats, noise: Floats) -> Floats:
    """Gaussian log densities about η (draws, completions, rows), each reaching its neighbours.

    With little noise, y would otherwise fall between two completions and seem impossible.
    """
    eta = np.sort(eta, axis=1)
    padded = np.pad(eta, ((0, 0), (2, 2), (0, 0)), mode="edge")
    variance = np.maximum(noise, (padded[:, 4:] - padded[:, :-4]) ** 2 / 4)
    return -0.5 * ((y - eta) ** 2 / variance + np.log(2 * np.pi * variance))


def log_mean_exp(values: Floats) -> Floats:
    """Along the first axis."""
    top = np.maximum(values.max(axis=0), np.finfo(float).min)
    shifted = values - top
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(shifted, out=shifted).mean(axis=0))
