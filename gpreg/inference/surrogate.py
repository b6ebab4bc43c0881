"""The Gaussian observations that chains condition on: the data, or stand-ins for them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpreg._cython.following import Following
from gpreg._types import Floats
from gpreg.inference.problem import Problem

DRAWS_TO_CURVE = 25  # on one side of a kink, for a quadratic dependence rather than a line
# The surrogate follows a process's sd if that moves the log precision by this much, over the
# square root of the number of values that the precision acts on.
LEAST_EFFECT = 0.7


class Feature(NamedTuple):
    """A parameter or its log, clipped to an interval, and squared about any `vertex`."""

    slot: int
    logged: bool
    lower: float = -np.inf
    upper: float = np.inf
    vertex: float = np.nan

    def of(self, values: Floats) -> Floats:
        x = values[:, self.slot]
        x = np.clip(np.log(x) if self.logged else x, self.lower, self.upper)
        return x if np.isnan(self.vertex) else np.square(x - self.vertex)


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

        features = _features(problem, values, level, LEAST_EFFECT / np.sqrt(_dimension(problem)))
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
        slots, logged, *shapes = np.reshape(self.features, (-1, 5)).T
        return Following(slots, logged, np.array([*shapes, self.centre, self.rates]), self.slopes)


def _dimension(problem: Problem) -> float:
    """Roughly how many values the data inform: a couple of dozen, and one or more a subject."""
    return 20 + sum(each.x[:, -1].max() + 1 for each in problem.processes if each.layout.grouped)


def _features(problem: Problem, values: Floats, level: Floats, least: float) -> tuple[Feature, ...]:
    """Cutpoints shift the pseudo-observations; other parameters bend and rescale them."""
    features = []
    for slot in problem.space.free.tolist():
        parameter = problem.parameters[slot]
        whole = Feature(slot, parameter.lower >= 0 and parameter.kind != "cutpoint")
        x = whole.of(values)
        if not np.ptp(x):
            continue
        if parameter.kind == "cutpoint":
            features.append(whole)
        elif slot >= problem.family_slots.start:
            edges = [x.min() - 2 * x.std(), x.max() + 2 * x.std()]
            if parameter.kink is not None:
                kink = np.log(parameter.kink) if whole.logged else parameter.kink
                edges[1:1] = [kink] if x.min() < kink < x.max() else []
            for low, high in pairwise(edges):
                side, piece = x[(x > low) & (x < high)], whole._replace(lower=low, upper=high)
                features.append(piece)
                if np.unique(side).size >= DRAWS_TO_CURVE:
                    features.append(piece._replace(vertex=side.mean()))
        elif parameter.kind == "sd" and abs(np.cov(x, level)[0, 1]) > least * x.std():
            # Separated classes let η grow with the sd, and the likelihood flattens as it does.
            features.append(whole._replace(lower=x.min() - x.std(), upper=x.max() + x.std()))
    return tuple(features)


def _regress(x: Floats, y: Floats) -> Floats:
    """Least squares on centred columns, ignoring directions in which the draws hardly vary."""
    scales = np.maximum(x.std(axis=0), 1e-300)
    return (np.linalg.pinv(x / scales, rcond=1e-3) / scales[:, None]) @ y
