"""Small pieces that several families use: parameters, checks and the shapes of η."""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from gpreg._types import Floats, Mask
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.priors import Distribution, Parameter

MOST_DEGREES = 1e4  # of freedom, where a t has long been normal


def degrees_of_freedom(name: str) -> Parameter:
    """Of a t distribution, with a prior that reaches from Cauchy to nearly normal."""
    prior = Distribution("gamma", (2.0,), scale=10.0)
    return Parameter(name, "family", "", 8.0, prior, lower=0.0, upper=MOST_DEGREES)


def weibull_shape(start: float) -> Parameter:
    """With a prior that favours neither a rising hazard nor a falling one."""
    return Parameter("shape", "family", "", start, Distribution("fisk", (1.5,)), lower=0.0)


def one_of(wrapper: str, option: str, choices: Collection[str]) -> Callable[[Any], str]:
    """What checks an option that names one of the choices."""

    def checked(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            hint = suggest(value, choices)
            raise FormulaError(f"In {wrapper}(), {option}= cannot be {value!r}. {hint}")
        return value

    return checked


def whole_numbers(values: Floats, subject: str, advice: str) -> Floats:
    fractions = np.abs(values - values.round()) > 1e-9 * np.maximum(values, 1)
    if (bad := values[(values < 0) | fractions]).size:
        raise DataError(
            f"{subject} holds {bad[0]:.15g}, which is not a whole number of at least 0. {advice}"
        )
    return values.round()


def place_of_event(happened: Mask, chance: Floats, rng: Generator) -> Floats:
    """A uniform value that is in the top `chance` of its range if the event happened."""
    uniform = rng.random(chance.size)
    return np.where(happened, 1 - chance * uniform, (1 - chance) * uniform)


def first_predictor(eta: Floats) -> Floats:
    """(S, n), from (S, n) or (S, n, K)."""
    return eta[..., 0] if eta.ndim == 3 else eta


def with_first_predictor(eta: Floats, first: Floats) -> Floats:
    out = np.array(eta, float)
    first_predictor(out)[:] = first
    return out


def stacked(eta: Floats) -> Floats:
    """(S, n) or (S, n, K) as compiled code reads it: (S, K n), one predictor after another."""
    return contiguous(np.moveaxis(eta, 1, -1)).reshape(len(eta), prod(eta.shape[1:]))


def unstacked(eta: Floats, predictors: int) -> Floats:
    """The inverse of `stacked`."""
    shape = len(eta), predictors, eta.shape[1] // predictors
    return eta if predictors == 1 else np.moveaxis(eta.reshape(shape), 1, -1)


def contiguous(array: Floats) -> Floats:
    return np.ascontiguousarray(array, dtype=float)
