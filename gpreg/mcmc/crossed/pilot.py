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
from gpreg.parallel import stop_if_abandoned
from gpreg.priors import ParameterSpace
from gpreg.problem.problem import Problem
from gpreg.solvers.bases.crossed import Crossed

ROUNDS = 25
LONGEST_STEP = 0.5  # in θ, in one round
LONGEST_LEAP = 2  # of the point at which a row's likelihood is expanded, in the family's units

TermState = tuple[Floats, Floats, Floats]  # as in `Levels.state`


class Pilot(NamedTuple):
    states: list[TermState]
    effect: Floats  # of all the terms, at each row


def compile_levels(problem: Problem, term: Crossed, grams: Floats, state: TermState) -> Levels:
    plain = term.inputs.shape[1] == 1 and np.all(term.inputs == 1)
    prior = _space(problem, term).compile()
    return Levels(term.level, None if plain else term.inputs, grams, prior, state)


def _space(problem: Problem, term: Crossed) -> ParameterSpace:
    return ParameterSpace([problem.parameters[slot] for slot in term.slots])


def find_pilot(problem: Problem, tolerance: float) -> Pilot:
    """First beside the linear terms alone, and then beside the curves that that leaves."""
    theta = problem.space.start
    pilot = _backfit(problem, problem.compile_offset()(problem.space.values(theta)), theta)
    if not (problem.processes or problem.offset_varies):
        return pilot
    shifted = problem.shifted(pilot.effect)
    modes = find_modes(shifted, shifted.planner(tolerance), headroom=1.0)
    marginal = modes.objective.marginal
    rest = marginal.offset + marginal.solver.mean()[0] - pilot.effect
    return _backfit(problem, rest, modes.peaks[0].theta)


def _backfit(problem: Problem, offset: Floats, theta: Floats) -> Pilot:
    """Iteratively reweighted least squares, in which each term is drawn and not estimated."""
    family, x, rng = problem.family, problem.columns, np.random.default_rng(0)
    observed, states = problem.response, []
    likelihood = None if family.conjugate else family.compile(observed)
    for term in problem.crossed:
        start = _space(problem, term).start
        effects = np.zeros((term.copies, len(term.points)))
        states.append((effects, start, np.full(start.size, -LONGEST_STEP)))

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
        weights = np.maximum(-second, problem.least_curvature)
        return weights, point + first / weights

    eta, point = np.array(offset), np.array(family.starting_eta(observed, offset))
    gamma, prior = np.zeros(x.shape[1]), problem.fixed_prior
    leap = np.inf if family.conjugate else LONGEST_LEAP * family.unit
    for _ in range(ROUNDS):
        stop_if_abandoned()
        weights, response = working_data()
        weighted = x.T * weights
        gradient = weighted @ (response - eta) - prior[:-1] @ np.append(gamma, -1)
        step = np.linalg.lstsq(weighted @ x + prior[:-1, :-1], gradient)[0]
        gamma, eta = gamma + step, eta + x @ step
        for k, term in enumerate(problem.crossed):
            levels = compile_levels(problem, term, term.sums(weights, term.inputs), states[k])
            levels.draw(weights, response, eta, rng.bit_generator)
            states[k] = levels.state()
        point += np.clip(eta - point, -leap, leap)
        for coordinate in np.flatnonzero(problem.space.free >= problem.family_slots.start):
            theta = _newton_step(log_density, theta, coordinate)
    pairs = zip(problem.crossed, states, strict=True)
    return Pilot(states, np.sum([term.times(state[0]) for term, state in pairs], axis=0))


def _newton_step(function: Callable[[Floats], float], theta: Floats, coordinate: int) -> Floats:
    """Up the function, along one coordinate."""
    step = 1e-2 * (np.arange(theta.size) == coordinate)
    below, here, above = (function(theta + sign * step) for sign in (-1, 0, 1))
    if not np.isfinite(below + above):
        return theta
    length = (above - below) / 2 / max(2 * here - above - below, 1e-12)
    return theta + np.clip(length * step, -LONGEST_STEP, LONGEST_STEP)
