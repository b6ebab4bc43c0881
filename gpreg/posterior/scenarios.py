"""The posterior of averages of the mean response, over rows whose columns have been changed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpreg._types import Floats, Integers, Matrix
from gpreg.design.arrays import Rows
from gpreg.parallel import blas_threads
from gpreg.posterior.integration import Integrator
from gpreg.posterior.optimum import Optimum
from gpreg.posterior.posterior import Posterior
from gpreg.posterior.predictor import Predictor, jointly
from gpreg.problem.problem import Problem

MOST_DRAWS, COSTLY_DRAWS, FEWEST_DRAWS = 4000, 1000, 400
CELLS = 80_000_000  # draws × rows, beyond which the draws become fewer
BATCH_CELLS = 16_000_000  # held at once
BLOCK_CELLS = 200_000  # passed through the link at once
STEP = 1e-4  # of the delta method's differences, in standard errors
Terms = Collection[str] | None


class Scenario(NamedTuple):
    """A version of some actual rows. Each keeps the missing values that the actual row has."""

    rows: Rows
    shifts: Floats  # to add to those: (rows, gaps)
    weights: Matrix  # (averages, rows)
    times: Floats | None = None  # at which to average survival, in place of the mean response

    def expected(self, problem: Problem, eta: Floats, values: Floats) -> Floats:
        if self.times is None:
            return problem.family.expected(eta, values)
        cases = problem.design.with_multipliers(problem.response.blank(len(self.rows)), self.rows)
        return problem.family.survival(cases, self.times, eta, values)


@blas_threads(1)
def average_draws(
    posterior: Posterior,
    actual: Rows,
    scenarios: Sequence[Scenario],
    terms: Terms,
    rng: np.random.Generator,
) -> Floats:
    """Joint draws as (draws, scenarios, averages), with a last axis for any levels."""
    model, fit = posterior.for_responses.model, posterior.for_responses.fit
    width = sum(1 if each.times is None else each.times.size for each in scenarios)
    size = np.clip(CELLS // (len(actual) * width), FEWEST_DRAWS, MOST_DRAWS)
    if posterior.draws is not None:
        size = min(size, posterior.components)
    if np.isnan(actual.gaps).any() or (fit.plan.structure and len(fit.runs) > COSTLY_DRAWS):
        size = min(size, COSTLY_DRAWS)  # each takes an encoding or a factorisation of its own
    optimum = posterior.optimum if posterior.family.has_cutpoints else None
    return _averages(model, fit.evenly(int(size)), actual, scenarios, terms, rng, optimum)


@blas_threads(1)
def averages_near_optimum(
    posterior: Posterior, actual: Rows, scenarios: Sequence[Scenario], terms: Terms
) -> Floats:
    """For a model with no process: the averages at the estimates, then `STEP` along each row of
    their covariance's root, and then as far back."""
    assert posterior.optimum
    fit, steps = posterior.fit, STEP * posterior.optimum.root
    values = np.vstack([fit.values, fit.values + steps, fit.values - steps])
    nearby = replace(fit.take(np.zeros(len(values), np.intp)), values=values, spread=None)
    unused = np.random.default_rng(0)
    return _averages(nearby, np.arange(len(values)), actual, scenarios, terms, unused)


def _averages(
    model: Predictor | Integrator,
    components: Integers,
    actual: Rows,
    scenarios: Sequence[Scenario],
    terms: Terms,
    rng: np.random.Generator,
    cutpoints_of: Optimum | None = None,
) -> Floats:
    fit = model.fit
    rows, problem, averages = Rows.stack([each.rows for each in scenarios]), fit.problem, []
    shifts = np.vstack([each.shifts for each in scenarios])
    asked, cells = jointly(problem, terms), len(rows) * problem.predictors
    for batch in _pieces(components, BATCH_CELLS // cells):
        own = fit.values[batch, problem.family_slots]
        if isinstance(model, Integrator) and np.isnan(actual.gaps).any():
            eta = model.scenario_draws(actual, rows, shifts, batch, rng, asked)
        else:
            eta, own = fit.take(np.unique(batch)).draws(rows, rng, batch.size, asked, None)
        if cutpoints_of:
            _vary_cutpoints(cutpoints_of, rows, terms, eta, own, rng)
        for block in _pieces(np.arange(batch.size), BLOCK_CELLS // cells):
            pairs = zip(scenarios, np.split(eta[block], len(scenarios), 1), strict=True)
            means = [weighted(x.weights, x.expected(problem, at, own[block])) for x, at in pairs]
            averages.append(np.stack(means, 1))
        del eta  # before the next is made
    return np.concatenate(averages)


def _vary_cutpoints(
    optimum: Optimum, rows: Rows, terms: Terms, eta: Floats, own: Floats, rng: np.random.Generator
) -> None:
    """Add the error in the spacing of an optimum's cutpoints, and what goes with it in η.

    In one row it is small beside the error in η, but it does not average out over rows.
    """
    problem, root = optimum.problem, optimum.root
    slots = np.flatnonzero(problem.kinds == "cutpoint")
    spacing = np.diff(root[:, slots])
    directions = np.linalg.qr(spacing[:, spacing.any(axis=0)])[0].T @ root
    changes = rng.standard_normal((len(eta), len(directions))) @ directions
    linear = problem.parameters[: rows.linear.shape[1]]
    kept = [j for j, each in enumerate(linear) if terms is None or each.term in terms]
    for k, submodel in enumerate(problem.design.submodels):
        columns = np.intersect1d(kept, np.r_[submodel.columns]).astype(np.intp)
        np.atleast_3d(eta)[..., k] += changes[:, columns] @ rows.linear[:, columns].T
    places, widths = slots - problem.family_slots.start, np.diff(optimum.values[slots])
    widths = widths * np.exp(np.diff(changes[:, slots]) / widths)  # so that they stay in order
    own[:, places[0]] += changes[:, slots[0]]
    own[:, places[1:]] = own[:, places[:1]] + widths.cumsum(axis=1)


def weighted(weights: Matrix, means: Floats) -> Floats:
    """From (draws, rows, ...) to (draws, averages, ...)."""
    by_row = np.moveaxis(means, 1, 0)
    sums = weights @ by_row.reshape(len(by_row), -1)
    return np.moveaxis(sums.reshape(-1, *by_row.shape[1:]), 0, 1)


def _pieces(positions: Integers, most: int) -> list[Integers]:
    return np.array_split(positions, -(-positions.size // max(most, 1)))
