"""Separated classes and cells of zero counts, for which the likelihood has no maximum."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats, Integers
from gpreg.errors import DataError
from gpreg.problem.problem import Problem
from gpreg.terms.least_squares import least_squares

MOST_ROWS = 2000  # tried first: if a sample's classes overlap, so do everyone's
CONSEQUENCE = (
    ", so the likelihood has no maximum. Use method='map' or the default 'mcmc', whose priors keep "
    "the estimates finite."
)

NEWTON_STEPS = 8


def refuse_separation(problem: Problem) -> None:
    """Raise if the linear terms, or a line in one process's inputs, separate the classes."""
    family, response = problem.family, problem.response
    for predictor, event, name in family.events(response):
        x = _free_columns(problem, predictor)
        if x.size and _is_separated(x, event.astype(np.intp), 2, completely=False):
            raise DataError(f"The linear terms separate {name} from the other rows{CONSEQUENCE}")
    if family.unordered or not (family.discrete or family.mass_at_zero or family.censored):
        return
    rows, codes = _cases(problem)
    linear = _free_columns(problem, 0)[rows]
    if linear.size and problem.linear.moved_cutpoints:  # which stand in for an intercept
        linear = np.column_stack([np.ones(codes.size), linear])
    candidates = [("the linear terms", linear)] if linear.size else []
    for process in problem.processes:
        # Many inputs separate any few rows, and the process's prior then does its job.
        plain = process.layout.is_plain and process.x.std(axis=0).all()
        few = plain and 10 * process.x.shape[1] <= response.values.size
        if (
            family.thresholded
            and few
            and not process.predictor
            and _has_free_sd(problem, process.label)
        ):
            x = process.x[rows] / process.x.std(axis=0)
            candidates.append((f"the inputs of {process.label}", np.hstack([linear, x])))
    for position, (name, x) in enumerate(candidates):
        completely = position > 0 or not linear.size
        if _is_separated(x, codes, max(len(response.levels), 2), completely):
            cause = f"The classes of {response.name} are separated by {name}"
            if not family.thresholded:
                low = " or ".join(map(str, range(family.limit() + 1)))
                state = f"{response.name} is {'censored' if family.censored else low}"
                cause = f"{state} in every row of a group that {name} can single out"
            raise DataError(cause + CONSEQUENCE)


def _free_columns(problem: Problem, predictor: int) -> Floats:
    if problem.predictors == 1:
        return problem.columns
    own = np.r_[problem.design.submodels[predictor].columns]
    x = problem.rows.linear[:, [j for j in own if problem.parameters[j].fixed is None]]
    return x / np.maximum(np.abs(x).max(axis=0), np.finfo(float).tiny)


def _is_separated(x: Floats, codes: Integers, levels: int, completely: bool) -> bool:
    step = -(-codes.size // MOST_ROWS)
    # A sample that lacks a class or a factor's level says nothing about it.
    telling = step > 1 and _rank(x[::step], codes[::step]) == _rank(x, codes)
    strides = (step, 1) if telling else (1,)
    return all(_separates(x[::k], codes[::k], levels, completely) for k in strides)


def _cases(problem: Problem) -> tuple[Integers, Integers]:
    """Rows, and a class for each. A row that is harmed whichever way η moves has both classes."""
    y, most = problem.response.values, problem.family.largest(problem.response)
    if problem.family.categorical:
        return np.arange(y.size), y.astype(np.intp)
    harmed = [y < most, y > problem.family.limit()]  # as η rises, and as it falls
    if problem.family.censored:
        lower, upper = np.isfinite(problem.family.bounds(problem.response))
        harmed = [lower, upper] if problem.family.timed else [upper, lower]
    rows, codes = np.nonzero(np.column_stack(harmed))
    return rows, codes


def _rank(x: Floats, codes: np.ndarray) -> int:
    """How many directions of the coefficients and cutpoints these rows bear on."""
    return int(np.linalg.matrix_rank(x.T @ x, hermitian=True)) + np.unique(codes).size


def _has_free_sd(problem: Problem, label: str) -> bool:
    return any(
        each.term == label and each.kind == "sd" and each.fixed is None
        for each in problem.parameters
    )


def _separates(x: Floats, codes: np.ndarray, levels: int, completely: bool) -> bool:
    """Whether some direction of the coefficients and cutpoints harms no row and helps one.

    If `completely`, it must help every row.
    """
    if levels > 2:  # renumber, as an unobserved level's cutpoint may move freely
        codes = np.unique(codes, return_inverse=True)[1]
        levels = codes.max() + 1
    cutpoints = np.eye(levels - 1)[:, : levels - 1 if levels > 2 else 0]
    above, below = codes > 0, codes < levels - 1
    margins = np.vstack(
        [
            np.hstack([x[above], -cutpoints[codes[above] - 1]]),
            np.hstack([-x[below], cutpoints[codes[below]]]),
        ]
    )
    if _balance(margins):
        return False
    from scipy.optimize import linprog

    if completely:
        result = linprog(
            np.zeros(margins.shape[1]), -margins, -np.ones(len(margins)), bounds=(None, None)
        )
        return bool(result.status == 0)
    result = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return bool(result.status == 0 and result.fun < -1e-6)


def _balance(margins: Floats) -> bool:
    """Whether positive weights are quickly found under which the rows add up to zero.

    Then no direction helps one row without harming another. Newton's method on Σ exp(−row·β) finds
    such weights for most data, in far less time than a linear program takes.
    """
    weights = np.ones(len(margins))
    for _ in range(NEWTON_STEPS):
        roots = np.sqrt(weights)
        change = margins @ least_squares(margins * roots[:, None], roots)
        if change.max() < 0.5:  # weights × (1 − change) balance exactly
            return True
        weights *= np.exp(-change.clip(-2, 2))
    return False
