"""The Gaussian observations that chains condition on: the data, or stand-ins for them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpreg._cython.following import Following
from gpreg._types import Floats
from gpreg.inference.problem import Problem

DRAWS_PER_PIECE = 40  # of a piecewise linear dependence on one parameter
LEAST_EFFECT = 0.15  # on the log precision, for the surrogate to follow a process's sd


class Feature(NamedTuple):
    """A parameter, or its log, clipped to an interval."""

    slot: int
    logged: bool
    lower: float = -np.inf
    upper: float = np.inf

    def of(self, values: Floats) -> Floats:
        x = values[:, self.slot]
        return np.clip(np.log(x) if self.logged else x, self.lower, self.upper)


@dataclass(frozen=True)
class Surrogate:
    """η is observed as response + slopes x, with precisions weights × exp(rates'x).

    x holds the features of the parameters, less `centre`.
    """

    weights: Floats
    response: Floats
    features: tuple[Feature, ...]
    centre: Floats
    rates: Floats
    slopes: Floats

    @classmethod
    def exact(cls, problem: Problem) -> Surrogate:
        response, none = problem.response, np.zeros(0)
        slopes = np.zeros((response.values.size, 0))
        return cls(response.weights, response.values, (), none, none, slopes)

    @classmethod
    def fitted(cls, problem: Problem, values: Floats, etas: Floats) -> Surrogate:
        """Match the likelihood's first two derivatives in η, on average over these draws.

        That gives the best Gaussian in the variational sense. The working response η + ℓ′/w hardly
        varies with η, so regressing it on the parameters needs few draws.
        """
        likelihood = problem.family.compile(problem.response)
        scores, curvatures = np.empty((2, *etas.shape))
        for k, (own, eta) in enumerate(zip(values[:, problem.family_slots], etas, strict=True)):
            _, scores[k], curvatures[k] = likelihood.derivatives(own, eta)
        curvatures = -np.nan_to_num(curvatures)
        floor = problem.least_curvature
        level = np.log(np.maximum(curvatures, floor).sum(axis=1))

        features = _features(problem, values, level)
        x = np.reshape([each.of(values) for each in features], (-1, len(values))).T
        centre = x.mean(axis=0)
        x = x - centre
        scaling = problem.kinds[[each.slot for each in features]] != "cutpoint"
        rates = np.zeros(len(features))
        rates[scaling] = _regress(x[:, scaling], level - level.mean())
        scales = np.exp(x @ rates)[:, None]
        weights = np.maximum((curvatures / scales).mean(axis=0), floor)
        working = etas + np.nan_to_num(scores) / (scales * weights)
        response = working.mean(axis=0)
        return cls(weights, response, features, centre, rates, _regress(x, working - response).T)

    def compile_following(self) -> Following:
        slots, logged, lower, upper = np.reshape(self.features, (-1, 4)).T
        return Following(slots, logged, lower, upper, self.centre, self.rates, self.slopes)


def _features(problem: Problem, values: Floats, level: Floats) -> tuple[Feature, ...]:
    """Cutpoints shift the pseudo-observations; other parameters bend and rescale them."""
    features = []
    for slot in problem.space.free.tolist():
        parameter = problem.parameters[slot]
        whole = Feature(slot, parameter.lower >= 0 and parameter.kind != "cutpoint")
        x = whole.of(values)
        if not np.ptp(x):
            continue
        ends = [x.min() - x.std(), x.max() + x.std()]
        if parameter.kind == "cutpoint":
            features.append(whole)
        elif slot >= problem.family_slots.start:
            pieces = np.clip(len(x) // DRAWS_PER_PIECE, 1, 4)
            knots = np.quantile(x, np.arange(1, pieces) / pieces)
            if parameter.kink is not None and knots.size:
                kink = np.log(parameter.kink) if whole.logged else parameter.kink
                if x.min() < kink < x.max():
                    knots[np.abs(knots - kink).argmin()] = kink
            edges = np.unique([*ends, *knots])
            features += [whole._replace(lower=low, upper=high) for low, high in pairwise(edges)]
        elif parameter.kind == "sd" and abs(np.cov(x, level)[0, 1]) > LEAST_EFFECT * x.std():
            # Separated classes let η grow with the sd, and the likelihood flattens as it does.
            features.append(whole._replace(lower=ends[0], upper=ends[1]))
    return tuple(features)


def _regress(x: Floats, y: Floats) -> Floats:
    """Least squares on centred columns, ignoring directions in which the draws hardly vary."""
    scales = np.maximum(x.std(axis=0), 1e-300)
    return (np.linalg.pinv(x / scales, rcond=1e-3) / scales[:, None]) @ y
