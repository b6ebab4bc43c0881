"""Each row's log density, with whatever would let the row fit itself integrated out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats, Integers, Mask, Matrix
from gpreg.design.arrays import Rows
from gpreg.marginal.gaussian import GaussianMarginal
from gpreg.posterior.components import GOLDEN
from gpreg.posterior.imputations import completed_gaps
from gpreg.posterior.integration import Integrator
from gpreg.posterior.predictor import Densities, Predictor, jointly
from gpreg.problem.problem import Problem
from gpreg.problem.ties import ties
from gpreg.solvers.conditional import Conditional, RowSpread, mean_coefficients
from gpreg.solvers.plan import Plan

MOST_DRAWS = 400  # of the hyperparameters
FEWEST_DRAWS = 50  # with very many rows, no one row moves them, and this many are enough
CELLS = 4_000_000  # densities held at once
OPERATIONS = 1e10  # for all the draws
DENSE_COMPLETIONS, FEW_SITES = 50, 100  # each costs a dense fit sites² in every component

SLIGHT = 0.01  # a leverage, below which a row's share of the total hardly depends on θ

# A draw's position, and the rows' residuals and leverages given its θ.
Moments = tuple[int, Floats, Floats]


class HeldOut(NamedTuple):
    densities: Floats  # log p(yᵢ | the other rows, θ): (draws of θ, rows)
    within: Floats  # log p(yᵢ | all the rows), averaged over those draws
    # The rows that alone determine a coefficient with a flat prior. They have no density given the
    # others, and get the response's overall one.
    lone: Mask


def given_others(model: Predictor | Integrator, count: int | None) -> HeldOut:
    """For a Gaussian response.

    With residual r, noise variance s and leverage h = var(ηᵢ | y) / s, the residual without the
    row is r / (1 − h), and has variance s / (1 − h). With the row, r has variance s (1 + h).
    """
    fit = model.fit
    problem, response = fit.problem, fit.problem.response
    operations = fit.plan.solved.report_operations() + 1
    affordable = min(CELLS / len(problem.rows), OPERATIONS / operations)
    count = count or int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
    chosen = fit.evenly(min(count, len(fit.values)))
    lone = _lone_rows(fit)
    out = np.full((chosen.size, len(problem.rows)), np.nan)
    within = np.full(len(problem.rows), -np.inf)
    densities = fit.own_densities(chosen, (_completed(model, k) for k in chosen))
    for draw, left_out, own in densities or _from_leverages(model, chosen):
        out[draw] = left_out
        np.logaddexp(within, own, out=within)
    failed = np.isnan(out[:, 0])
    if failed.any():  # a draw that could not be factorised repeats another, to keep its place
        out[failed] = np.resize(out[~failed], (failed.sum(), out.shape[1]))
    family = problem.family
    z = (response.values[lone] - family.level) / family.amplitude
    out[:, lone] = -0.5 * (z**2 + np.log(2 * np.pi * family.amplitude**2))
    counted = _counted_as(problem)
    return HeldOut(out[:, counted], within[counted] - np.log(np.sum(~failed)), lone[counted])


class _Leverages:
    """Each costs a product with a matrix, at each θ. So the slight ones are found at the first θ
    alone, and at any other are scaled so that all of them add up to the hat matrix's trace."""

    def __init__(self, plan: Plan, weights: Floats) -> None:
        self.site, self.weights = plan.site, weights
        self.first, self.slight = np.full(weights.size, np.nan), np.zeros(weights.size, bool)

    def exact(
        self, rows: slice, columns: Matrix, spreads: Sequence[RowSpread], scales: Floats
    ) -> Floats:
        """Of those among these rows of Φ that are not slight: (θ, rows)."""
        site, weights = self.site[rows], self.weights[rows]
        if np.isnan(self.first[rows][0]):
            self.first[rows] = scales[0] * weights * spreads[0].variances(columns, site)
            slight = self.first[rows] < SLIGHT
            self.slight[rows] = slight & (slight.mean() > 0.5)  # or else little would be saved
        if self.slight[rows].any():
            own = np.flatnonzero(~self.slight[rows])
            columns, site, weights = columns[own], site[own] if site.size else site, weights[own]
        return np.outer(scales, weights) * [each.variances(columns, site) for each in spreads]

    def completed(self, exact: Floats, trace: float) -> Floats:
        if not self.slight.any():
            return exact
        out = self.first * max(trace - exact.sum(), 0) / (self.first @ self.slight + 1e-300)
        out[~self.slight] = exact
        return out


def row_densities(residuals: Floats, leverages: Floats, precisions: Floats) -> list[Floats]:
    """Of each row without it, and with it."""
    squares, left = precisions * residuals**2, np.maximum(1 - leverages, 1e-14)
    without = np.log(precisions * left / (2 * np.pi)) - squares / left
    within = np.log(precisions / (2 * np.pi * (1 + leverages))) - squares / (1 + leverages)
    return [without / 2, within / 2]


def _from_leverages(model: Predictor | Integrator, chosen: Integers) -> Iterator[Densities]:
    fit = model.fit
    moments = _streamed_moments if fit.problem.summarises(fit.plan) else _moments
    for draw, residuals, leverages in moments(model, chosen):
        precisions = fit.scales[chosen[draw]] * fit.problem.response.weights
        without, within = row_densities(residuals, leverages, precisions)
        yield draw, without, within


def _completed(model: Predictor | Integrator, k: int) -> Problem:
    """With any values that this component imputed."""
    problem = model.fit.problem
    if isinstance(model, Integrator):
        return problem.completed(completed_gaps(problem, model.imputations.values[k]))
    return problem


def _moments(model: Predictor | Integrator, chosen: Integers) -> Iterator[Moments]:
    fit = model.fit
    problem, plan = fit.problem, fit.plan.solved
    marginal, drawn = GaussianMarginal(problem, plan, integrate=True), _DrawnMoments(fit, chosen)
    weights = problem.response.weights
    leverages = _Leverages(plan, weights)
    for draw, k in enumerate(chosen):
        if (filled := _completed(model, k)) is not problem:
            marginal = GaussianMarginal(filled, filled.adopt(plan), integrate=True)
        values = fit.values[k]
        offset = marginal.offset_for(values)
        if fit.slopes is not None:
            offset = offset + marginal.problem.eta.updated_part(values[None], fit.slopes[[k]])[0]
        offset = sum(drawn.parts(draw), offset)
        plan.pin(marginal.solver, fit.basis[k])
        if marginal.at(values, offset) > -np.inf:
            residuals = marginal.response - offset - marginal.solver.mean()[0]
            conditional = Conditional(marginal.plan, marginal.solver, True)
            if filled is not problem:
                own = fit.scales[k] * weights * conditional.variances()
            else:
                spreads = [conditional.spread()]
                exact = leverages.exact(slice(None), plan.matrix, spreads, fit.scales[[k]])[0]
                own = leverages.completed(exact, conditional.freedom())
            yield draw, *drawn.freest(draw, filled, residuals, own)


class _DrawnMoments:
    """Drawn bases cannot be integrated out together with the rest. So each row has one part of
    η integrated out, the one that it sways most: the solver's, or one drawn basis."""

    def __init__(self, fit: Predictor, chosen: Integers) -> None:
        self.fit, self.terms = fit.take(chosen), fit.plan.drawn
        self.spans = fit.plan.spans[len(fit.plan.solved.bases) :]
        self.choice: Integers | None = None  # made at the first draw, and then kept

    def parts(self, k: int) -> list[Floats]:
        pairs = zip(self.terms, self.spans, strict=True)
        return [term.times(self.fit.basis[k, span]) for term, span in pairs]

    @cached_property
    def _etas(self) -> Floats:
        return self.fit.mixture(self.fit.problem.rows, None, None, variance=False).mean

    def freest(
        self, k: int, problem: Problem, residuals: Floats, leverages: Floats
    ) -> tuple[Floats, Floats]:
        """The rows' residuals and leverages in a component, given those for the solver's part."""
        if not self.terms:
            return residuals, leverages
        fit, options = self.fit, [(residuals, leverages)]
        same = problem is fit.problem
        eta = self._etas[k] if same else fit.take(slice(k, k + 1)).mean(problem.rows, None)
        errors, precisions = problem.response.values - eta, fit.scales[k] * problem.response.weights
        for term, part in zip(self.terms, self.parts(k), strict=True):
            mean, variance = term.moments(fit.values[k], precisions, errors + part)
            options.append((errors + part - mean, precisions * variance))
        table = np.array(options).transpose(1, 0, 2).reshape(2, -1)
        if self.choice is None:
            self.choice = table[1].reshape(-1, eta.size).argmax(axis=0) * eta.size
            self.choice += np.arange(eta.size)
        return table[0, self.choice], table[1, self.choice]


def _streamed_moments(fit: Predictor | Integrator, chosen: Integers) -> Iterator[Moments]:
    """The same in few passes over the rows, for a plan that does not hold Φ."""
    assert isinstance(fit, Predictor)
    problem, plan = fit.problem, fit.plan
    solver = plan.compile_summarised(fit.weights, problem.centred)
    leverages = _Leverages(plan, problem.response.weights)
    cells = chosen.size * ((plan.width + 1) * (plan.width + plan.site_count) + len(problem.rows))
    for batch in np.array_split(np.arange(chosen.size), min(cells // (8 * CELLS) + 1, chosen.size)):
        states = []
        for draw in batch.tolist():
            if solver.condition(fit.values[chosen[draw]], fit.scales[chosen[draw]]):
                own, mean = Conditional(plan, solver, True), mean_coefficients(solver, plan.width)
                states.append((draw, mean, solver.site_values, own.spread(), own.freedom()))
        if not states:
            continue
        draws, means, fields, spreads, traces = zip(*states, strict=True)
        scales, exact = fit.scales[chosen[list(draws)]], []
        residuals = np.empty((len(draws), len(problem.rows)))
        for rows, columns in plan.chunks():
            residuals[:, rows] = problem.centred[rows] - (columns @ np.transpose(means)).T
            exact.append(leverages.exact(rows, columns, spreads, scales))
        for k, own in enumerate(np.hstack(exact)):
            field = fields[k][plan.site] if plan.structure else 0
            yield draws[k], residuals[k] - field, leverages.completed(own, traces[k])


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
            ratios = GOLDEN * np.pi ** np.arange(problem.predictors)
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
