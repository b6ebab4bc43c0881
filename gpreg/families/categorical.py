"""Ordered categories: P(y ≤ j) = F(cutpoint_j − η). A binary response has one cutpoint, at 0."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpreg._cython.likelihoods.categorical import Likelihood
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.families.base import Family, contiguous
from gpreg.families.links import LinkSpec, link_for
from gpreg.priors import Parameter


class Thresholded(Family):
    """A family with a link F, whose shape, if it has one, is the last parameter."""

    thresholded = discrete = True

    def __init__(self, response: Response, counts: Floats) -> None:
        """`counts` holds the number of cases at each level."""
        self._names = response.family, response.link
        self.log_concave = self._link.log_concave
        # Half a row in each level, so that one never observed still has room between cutpoints.
        cumulative = np.cumsum(counts + 0.5)
        self._quantiles = [self._link.quantile(float(p)) for p in cumulative[:-1] / cumulative[-1]]
        self.level = -self._quantiles[0]

    @property
    def _link(self) -> LinkSpec:
        return link_for(*self._names)

    def parameters(self, intercept: bool) -> list[Parameter]:
        return list(self._link.shape)

    def link_curve(self, eta: Floats, values: Floats) -> Floats:
        return self._tail(0.0, eta, values, upper=True)

    def _shapes(self, values: Floats) -> Floats:
        return contiguous(values[:, -1]) if self._link.shape else np.zeros(len(values))

    def _tail(
        self, cutpoint: Floats | float, eta: Floats, values: Floats, upper: bool = False
    ) -> Floats:
        """F(cutpoint − η), or its complement."""
        return self._link.compiled().cdf(self._shapes(values), contiguous(cutpoint - eta), upper)


class _Categorical(Thresholded):
    categorical = True

    def __init__(self, response: Response, levels: int) -> None:
        codes = response.values.astype(np.intp)
        super().__init__(response, np.bincount(codes, response.weights, levels).astype(float))

    @abstractmethod
    def _cutpoints(self, values: Floats) -> Floats:
        """(S, levels − 1)"""

    def saturated(self, response: Response, values: Floats) -> Floats:
        return np.tile(0 * response.values, (len(values), 1))

    def variance(self, eta: Floats, values: Floats) -> Floats:
        probabilities = self.probabilities(eta, values)
        codes = np.arange(probabilities.shape[2])
        return np.sum(probabilities * (codes - (probabilities @ codes)[..., None]) ** 2, axis=2)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        # E(y) = Σⱼ P(y > j)
        tails = (self._tail(cut[:, None], eta, values, True) for cut in self._cutpoints(values).T)
        total = next(tails)
        for tail in tails:
            total += tail
        return total

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        link, cutpoints = self._link.compiled(), contiguous(self._cutpoints(values))
        by_level = link.probabilities(self._shapes(values), cutpoints, contiguous(eta))
        return by_level.transpose(0, 2, 1)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        edges = np.pad(self._cutpoints(values), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        codes = np.nan_to_num(response.values).astype(np.intp)
        eta = np.where(np.isnan(response.values), np.nan, eta)
        below, above = edges[:, codes], edges[:, codes + 1]
        return self._tail(below, eta, values), self._tail(above, eta, values)

    def sample(
        self,
        eta: Floats,
        values: Floats,
        weights: Floats,
        rng: np.random.Generator,
        trials: Floats | None = None,
    ) -> Floats:
        uniform = rng.random(eta.shape)
        codes = np.where(np.isnan(eta), np.nan, 0.0)
        for cutpoint in self._cutpoints(values).T:
            codes += uniform >= self._tail(cutpoint[:, None], eta, values)
        return codes


class Binary(_Categorical):
    def __init__(self, response: Response) -> None:
        super().__init__(response, levels=2)

    def compile(self, response: Response) -> Likelihood:
        y, weights = response.values, contiguous(response.weights)
        return self._link.binomial(self._link.compiled(), weights * y, weights * (1 - y))

    def _cutpoints(self, values: Floats) -> Floats:
        return np.zeros((len(values), 1))


class Ordinal(_Categorical):
    def __init__(self, response: Response) -> None:
        super().__init__(response, len(response.levels))
        self._levels = response.levels

    def parameters(self, intercept: bool) -> list[Parameter]:
        # At η = centre, Dirichlet(1) level probabilities make the F(cutpoint − η) sorted uniforms,
        # so the cutpoints are sorted draws from F, shifted to the centre.
        centre = self.level if intercept else 0.0
        prior = replace(self._link.distribution, loc=centre)
        cutpoints = [
            Parameter(
                f"cutpoint[{low}|{high}]",
                "cutpoint",
                "",
                start=centre + self._quantiles[j],
                prior=prior,
                fixed=0.0 if intercept and j == 0 else None,
                ordered=j > 0,
            )
            for j, (low, high) in enumerate(pairwise(self._levels))
        ]
        return cutpoints + super().parameters(intercept)

    def compile(self, response: Response) -> Likelihood:
        codes, weights = response.values.astype(np.intp), contiguous(response.weights)
        return self._link.ordinal(self._link.compiled(), codes, weights, len(self._levels))

    def _cutpoints(self, values: Floats) -> Floats:
        return values[:, : len(self._levels) - 1]
