"""A rough draw of the crossed effects, given which the search for modes can treat them as known.

It is a draw and not a mean, which would leave too little noise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpreg._cython.crossed.levels import Levels
from gpreg._types import Floats
from gpreg.marginal.modes import find_modes
from gpreg.mcmc.crossed.choice import crossed_terms, first_plan
from gpreg.parallel import stop_if_abandoned
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.bases.crossed import Crossed
from gpreg.solvers.plan import Plan
from gpreg.solvers.stacking import part

ROUNDS = 25
SHORTER = 0.3  # the first length-scales, against typical ones: effects must not imitate a curve
LONGEST_STEP = 0.5  # in θ, in one round
LONGEST_LEAP = 2  # of the point at which a row's likelihood is expanded, in the family's units

TermState = tuple[Floats, Floats, Floats]  # as in `Levels.state`


class Pilot(NamedTuple):
    states: list[TermState]
    effect: Floats  # of all the terms, on η


def compile_levels(problem: Problem, term: Crossed, grams: Floats, state: TermState) -> Levels:
    plain = term.inputs.shape[1] == 1 and np.all(term.inputs == 1)
    prior = _space(problem, term).compile()
    return Levels(
        term.level, None if plain else term.inputs, grams, prior, state, term.process.predictor
    )


def _space(problem: Problem, term: Crossed) -> ParameterSpace:
    return ParameterSpace([problem.parameters[slot] for slot in term.slots])


def find_pilot(problem: Problem, tolerance: float) -> Pilot:
    """Beside curves of a typical scale, and then at the mode of θ that this leads to."""
    states = []
    for term in crossed_terms(problem):
        start, effects = _space(problem, term).start, np.zeros((term.copies, len(term.points)))
        states.append((effects, start, np.full(start.size, -LONGEST_STEP)))
    theta = problem.space.start + np.log(SHORTER) * (
        problem.kinds[problem.space.free] == "lengthscale"
    )
    nothing = Pilot(states, np.zeros(problem.offset.size))
    pilot = _backfit(problem, first_plan(problem, tolerance), theta, nothing)
    if not (problem.processes or problem.offset_varies):
        return pilot
    shifted = problem.shifted(pilot.effect)
    modes = find_modes(shifted, shifted.planner(tolerance), headroom=1.0)
    return _backfit(problem, modes.plan, modes.peaks[0].theta, pilot)


def _backfit(problem: Problem, plan: Plan, theta: Floats, start: Pilot) -> Pilot:
    """Iteratively reweighted least squares, in which each crossed term is drawn and not estimated.

    Of θ, only the family's parameters move.
    """
    family, observed, rng = problem.family, problem.response, np.random.default_rng(0)
    terms, n = crossed_terms(problem), len(problem.rows)
    likelihood = None if family.conjugate else family.compile(observed)
    solver, states, values = plan.compile(), list(start.states), problem.space.values(theta)

    def own_values(theta: Floats) -> Floats:
        return problem.space.values(theta)[problem.family_slots]

    def log_density(theta: Floats) -> float:
        own, prior = own_values(theta), problem.space.log_prior(theta, True)[0]
        if likelihood:
            return prior + likelihood.total(own, point)
        return prior + float(family.log_density(observed, point[None], own[None]).sum())

    def working_data() -> tuple[Floats, Floats]:
        own = own_values(theta)
        if not likelihood:
            return observed.weights / own[0] ** 2, np.array(observed.values)
        _, first, second = map(np.nan_to_num, likelihood.derivatives(own, point))
        # A larger weight leaves the score as it is, and keeps a badly fitted row from overshooting.
        # Coupled predictors are each taken to have the curvature of all, for the same reason.
        curvatures = -second[: first.size] * (problem.predictors if likelihood.coupled else 1)
        weights = problem.floored(np.maximum(curvatures, np.abs(first) / (2 * leap)))
        return weights, point + first / weights

    offset, fitted = problem.compile_offset()(values), np.zeros(problem.offset.size)
    eta, point = offset + start.effect, np.array(family.starting_eta(observed, offset))
    leap = (
        np.inf
        if family.conjugate
        else LONGEST_LEAP * np.repeat([x.unit for x in problem.scales], n)
    )
    for _ in range(ROUNDS):
        stop_if_abandoned()
        weights, response = working_data()
        for term, (effects, *_) in zip(terms, states, strict=True):
            if term.process.predictor in problem.linear.intercepts and np.all(
                term.inputs[:, 0] == 1
            ):
                level = effects[:, 0].mean()  # which the intercept takes over
                effects[:, 0] -= level
                part(eta, term.process.predictor, n)[:] -= level
        solver.rows.observe(weights, response - eta + fitted)
        if solver.condition(values):
            eta, fitted = eta - fitted, solver.mean()[0]
            eta += fitted
        for k, term in enumerate(terms):
            own = [part(each, term.process.predictor, n) for each in (weights, response, eta)]
            levels = compile_levels(problem, term, term.sums(own[0], term.inputs), states[k])
            levels.draw(own[0], own[1], own[2], rng.bit_generator)
            states[k] = levels.state()
        point += np.clip(eta - point, -leap, leap)
        for coordinate in np.flatnonzero(problem.space.free >= problem.family_slots.start).tolist():
            theta = _newton_step(log_density, theta, coordinate)
    effect = np.zeros(eta.size)
    for term, (effects, *_) in zip(terms, states, strict=True):
        part(effect, term.process.predictor, n)[:] += term.times(effects)
    return Pilot(states, effect)


def _newton_step(function: Callable[[Floats], float], theta: Floats, coordinate: int) -> Floats:
    """Up the function, along one coordinate."""
    step = 1e-2 * (np.arange(theta.size) == coordinate)
    below, here, above = (function(theta + sign * step) for sign in (-1, 0, 1))
    if not np.isfinite(below + above):
        return theta
    length = (above - below) / 2 / max(2 * here - above - below, 1e-12)
    return theta + np.clip(length * step, -LONGEST_STEP, LONGEST_STEP)
