"""The Gaussian observations that chains condition on: the data, or stand-ins for them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpreg._cython.hazards.moves import GivenEta
from gpreg._cython.mcmc.surrogate import SurrogateData, feature
from gpreg._types import Floats, Integers
from gpreg.families import Curves
from gpreg.problem.cutpoints import Cutpoints
from gpreg.problem.problem import Problem
from gpreg.solvers.stacking import pairs, unweighted, weighted

DRAWS_TO_CURVE = 25  # on one side of a breakpoint, for a quadratic dependence rather than a line
# The surrogate follows a process's sd if that moves the log precision by this much, over the
# square root of the number of values that the precision acts on.
LEAST_EFFECT = 0.7
# The sd of a link's noise, against the typical sd of a process. Below it, η does not grow.
LINK_NOISE = 0.85
_NO_CUTPOINTS: tuple[Integers, Floats] = np.zeros((2, 0), np.intp), np.zeros((2, 0))


class Feature(NamedTuple):
    """A parameter or its log, clipped to an interval, and squared about any `vertex`."""

    slot: int
    logged: bool
    lower: float = -np.inf
    upper: float = np.inf
    vertex: float = np.nan
    floor: float = 0.0  # added in quadrature before the log

    def of(self, values: Floats) -> Floats:
        shape = self[1:]
        return np.array([feature(x, *shape) for x in values[:, self.slot].tolist()])


@dataclass(frozen=True)
class Surrogate:
    """η is observed as response + slopes (x, c − 1), with precisions weights × exp(rates'x)/c².

    x holds the features of the parameters, less `centre`. Where classes are nearly separated, η
    as a whole grows with the processes' sds, by the factor c = exp(growth'x). An ordinal row's
    observation also gains its `shares` of the two cutpoints `beside` it.
    """

    weights: Floats
    response: Floats
    features: tuple[Feature, ...]
    centre: Floats
    rates: Floats
    growth: Floats
    slopes: Floats
    beside: Integers
    shares: Floats

    @classmethod
    def exact(cls, problem: Problem) -> Surrogate:
        response, none = problem.response, np.zeros(0)
        slopes = np.zeros((response.values.size, 0))
        return cls(response.weights, response.values, (), none, none, none, slopes, *_NO_CUTPOINTS)

    @classmethod
    def fitted(
        cls, problem: Problem, values: Floats, etas: Floats, wide: bool = False
    ) -> Surrogate:
        """Match the likelihood's first two derivatives in η, on average over these draws.

        That gives the best Gaussian in the variational sense. The working response η + ℓ′/w hardly
        varies with η, so regressing it on the parameters needs few draws.

        A `wide` one suits importance sampling. Its precisions are the slopes of −ℓ′ on η, which
        match the posterior's variances, as expectation propagation does. It follows more
        parameters too: a count of zero only bounds η, whose level is then the prior's to set.
        """
        likelihood = problem.family.compile(problem.response)
        n, size = likelihood.size, etas.shape[1]
        if problem.latent_slots.size:  # it does not follow a baseline's curves, so one set serves
            values, slots = values.copy(), problem.family_slots
            typical, eta = np.median(values[:, slots], axis=0), np.log(np.exp(etas).mean(axis=0))
            values[:, slots] = curves_given_eta(problem).mode(typical, eta)
        scores = np.empty(etas.shape)
        curvatures = np.empty((len(etas), n * len(pairs(problem.predictors, likelihood.coupled))))
        for k, (own, eta) in enumerate(zip(values[:, problem.family_slots], etas, strict=True)):
            _, first, second = likelihood.derivatives(own, eta)
            scores[k], curvatures[k] = np.nan_to_num(first), -np.nan_to_num(second)
        totals = [problem.floored(each[:size]).reshape(-1, n).sum(axis=1) for each in curvatures]
        level = np.log(totals).mean(axis=1)

        features = _features(problem, values, level, wide)
        x = np.reshape([each.of(values) for each in features], (-1, len(values))).T
        centre, kinds = x.mean(axis=0), problem.kinds[[each.slot for each in features]]
        x = x - centre
        level = level - level.mean()
        # The share of the rows that lie near a threshold, and so their curvature, falls as 1/c.
        growing = (kinds == "sd") & grows(problem)
        growth, rates = np.clip(-_regress(x, level), 0, 1) * growing, np.zeros(len(features))
        # Given the growth as clipped, or a rate could offset a slope that is no longer there.
        rates[~growing] = _regress(x[:, ~growing], level + x @ growth)

        # From here on η is in units of c.
        sizes, scales = np.exp(x @ growth)[:, None], np.exp(x @ rates)[:, None]
        curvatures *= sizes**2
        weights = np.divide(curvatures, scales, out=curvatures).mean(axis=0)
        del curvatures  # these arrays are a large fit's largest, so they are worked on in place
        beside, pulls, drawn = *_NO_CUTPOINTS, np.zeros(1)
        if cutpoints := Cutpoints.of(problem):
            even = _even_slopes(problem, cutpoints, values, etas, scores)
            even = (even * sizes**2 / scales).mean(axis=0)
            both = weighted(weights, np.append(np.ones(n), np.zeros(size - n)))
            beside = np.tile(cutpoints.beside, problem.predictors)
            pulls = np.array([even, both - even])
            drawn = np.einsum("kji,ji->ki", values[:, beside], pulls) / sizes  # on the scores
        etas = etas / sizes if growth.any() else etas
        scores *= sizes
        scores /= scales
        x = (x / sizes)[:, ~growing]
        middle = x.mean(axis=0)
        if wide and not likelihood.coupled:
            spread = etas - drawn / problem.floored(weights)
            spread -= spread.mean(axis=0)
            spread -= (x - middle) @ _regress(x - middle, spread)
            slope = -np.einsum("ij,ij->j", scores, spread) / np.square(spread).sum(axis=0)
            weights = np.clip(np.nan_to_num(slope), weights / 10, weights)
        weights = problem.floored(weights)
        scores -= drawn
        working = unweighted(weights, scores)
        working += etas
        working -= (mean := working.mean(axis=0))
        slopes = np.zeros((len(features) + 1, etas.shape[1]))
        slopes[:-1][~growing] = own = _regress(x - middle, working)
        slopes[-1] = mean - middle @ own
        shares = unweighted(weights, pulls) if cutpoints else pulls
        return cls(weights, slopes[-1], features, centre, rates, growth, slopes.T, beside, shares)

    def compile(self) -> SurrogateData:
        slots, logged, *shapes = np.reshape(self.features, (-1, 6)).T
        table = np.array([*shapes, self.centre, self.rates, self.growth])
        return SurrogateData(slots, logged, table, self.slopes, self.beside, self.shares)


def curves_given_eta(problem: Problem) -> GivenEta:
    curves = problem.family.baseline
    assert isinstance(curves, Curves)
    return GivenEta(curves.compile(problem.response), curves.nodes, curves.shares)


def grows(problem: Problem) -> bool:
    """Whether all of η can grow together, as it does when classes are nearly separated."""
    return problem.family.thresholded and problem.predictors == 1


def _even_slopes(
    problem: Problem, cutpoints: Cutpoints, values: Floats, etas: Floats, scores: Floats
) -> Floats:
    """The derivative of each score in the row's even cutpoint. The odd one has the rest of the
    curvature, since moving both is the same as moving η the other way."""
    likelihood, slopes = problem.family.compile(problem.response), np.empty_like(etas)
    for k, (own, eta) in enumerate(zip(values, etas, strict=True)):
        step, change = cutpoints.nudge(own, 0)
        nudged = likelihood.derivatives((own + change)[problem.family_slots], eta)[1]
        slopes[k] = (np.nan_to_num(nudged) - scores[k]) / step
    return slopes


def _dimension(problem: Problem) -> float:
    """Roughly how many values the data inform: a couple of dozen, and one or more a subject."""
    return 20 + sum(each.x[:, -1].max() + 1 for each in problem.processes if each.layout.grouped)


def _features(problem: Problem, values: Floats, level: Floats, wide: bool) -> tuple[Feature, ...]:
    """The parameters, cutpoints apart, that bend and rescale the pseudo-observations."""
    features, grouped = [], {each.term for each in problem.processes if each.layout.grouped}
    least = LEAST_EFFECT / np.sqrt(_dimension(problem))
    follows = ("sd", "lengthscale") if wide and not grows(problem) else ()
    for slot in problem.space.free[problem.kinds[problem.space.free] != "cutpoint"].tolist():
        parameter = problem.parameters[slot]
        whole = Feature(slot, parameter.lower >= 0)
        if growing := parameter.kind == "sd" and grows(problem):
            whole = whole._replace(floor=LINK_NOISE * parameter.start)
        x = whole.of(values)
        if not np.ptp(x):
            continue
        if slot >= problem.family_slots.start:
            edges = [x.min() - 2 * x.std(), x.max() + 2 * x.std()]
            if (at := parameter.break_point) is not None:
                at = np.log(at) if whole.logged else at
                # A slope fitted to a sliver of draws would be extrapolated without bound.
                edges[1:1] = [at] if min(at - x.min(), x.max() - at) > x.std() / 2 else []
            for low, high in pairwise(edges):
                side, piece = x[(x > low) & (x < high)], whole._replace(lower=low, upper=high)
                features.append(piece)
                if np.unique(side).size >= DRAWS_TO_CURVE:
                    features.append(piece._replace(vertex=side.mean()))
        elif growing and parameter.term in grouped:
            # Whatever these draws show, a subject's curve can turn to noise of any size.
            features.append(whole)
        elif parameter.kind in follows or (
            parameter.kind == "sd" and abs(np.cov(x, level)[0, 1]) > least * x.std()
        ):
            clipped = whole._replace(lower=x.min() - x.std(), upper=x.max() + x.std())
            features.append(whole if growing else clipped)
    return tuple(features)


def _regress(x: Floats, y: Floats) -> Floats:
    """Least squares on centred columns, ignoring directions in which the draws hardly vary."""
    scales = np.maximum(x.std(axis=0), 1e-300)
    return (np.linalg.pinv(x / scales, rcond=1e-3) / scales[:, None]) @ y
