"""Ordered categories: P(y ≤ j) = F(cutpoint_j − η). A binary response has one cutpoint, at 0."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import log
from statistics import NormalDist

import numpy as np

from gpreg._cython import likelihoods, links
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.families.base import Family
from gpreg.priors import Distribution, Parameter


@dataclass(frozen=True)
class _Link:
    compiled: type[links.Link]
    distribution: str  # the name of F as a prior
    quantile: Callable[[float], float]  # F⁻¹
    binomial: type[likelihoods.Binomial] = likelihoods.Binomial
    ordinal: type[likelihoods.Ordinal] = likelihoods.Ordinal


_LINKS = {
    "logit": _Link(
        links.Logit,
        "logistic",
        lambda p: log(p / (1 - p)),
        likelihoods.LogitBinomial,
        likelihoods.LogitOrdinal,
    ),
    "probit": _Link(links.Probit, "norm", NormalDist().inv_cdf),
}


class _Categorical(Family):
    categorical = True
    amplitude = 2.5

    def __init__(self, response: Response, levels: int) -> None:
        self._link_name = response.link
        # Half a row in each level, so that one never observed still has room between cutpoints.
        counts = 0.5 + np.bincount(response.values.astype(np.intp), response.weights, levels)
        cumulative = np.cumsum(counts)[:-1] / counts.sum()
        self._quantiles = [self._link.quantile(float(p)) for p in cumulative]
        self.level = -self._quantiles[0]

    @property
    def _link(self) -> _Link:
        return _LINKS[self._link_name]

    @abstractmethod
    def _cutpoints(self, values: Floats) -> Floats:
        """(S, levels − 1)"""

    def _shapes(self, link: links.Link, values: Floats) -> Floats:
        return _contiguous(values[:, -1]) if link.has_shape else np.zeros(len(values))

    def _tail(self, cutpoint: Floats, eta: Floats, values: Floats, upper: bool = False) -> Floats:
        """F(cutpoint − η), or its complement."""
        link = self._link.compiled()
        return link.cdf(self._shapes(link, values), _contiguous(cutpoint - eta), upper)

    def log_density(self, response: Response, eta: Floats, values: Floats) -> Floats:
        missing = np.isnan(response.values)
        likelihood = self.compile(replace(response, values=np.nan_to_num(response.values)))
        out = likelihood.pointwise(_contiguous(values), _contiguous(eta))
        out[:, missing] = np.nan
        return out

    def mean(self, eta: Floats, values: Floats) -> Floats:
        # E(y) = Σⱼ P(y > j)
        tails = (self._tail(cut[:, None], eta, values, True) for cut in self._cutpoints(values).T)
        total = next(tails)
        for tail in tails:
            total += tail
        return total

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        link, cutpoints = self._link.compiled(), _contiguous(self._cutpoints(values))
        by_level = link.probabilities(self._shapes(link, values), cutpoints, _contiguous(eta))
        return by_level.transpose(0, 2, 1)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        edges = np.pad(self._cutpoints(values), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        codes = np.nan_to_num(response.values).astype(np.intp)
        eta = np.where(np.isnan(response.values), np.nan, eta)
        below, above = edges[:, codes], edges[:, codes + 1]
        return self._tail(below, eta, values), self._tail(above, eta, values)

    def sample(
        self, eta: Floats, values: Floats, weights: Floats, rng: np.random.Generator
    ) -> Floats:
        uniform = rng.random(eta.shape)
        codes = np.where(np.isnan(eta), np.nan, 0.0)
        for cutpoint in self._cutpoints(values).T:
            codes += uniform >= self._tail(cutpoint[:, None], eta, values)
        return codes


class Binary(_Categorical):
    def __init__(self, response: Response) -> None:
        super().__init__(response, levels=2)

    def parameters(self, intercept: bool) -> list[Parameter]:
        return []

    def compile(self, response: Response) -> likelihoods.Likelihood:
        y, weights = response.values, _contiguous(response.weights)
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
        prior = Distribution(self._link.distribution, loc=centre)
        return [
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

    def compile(self, response: Response) -> likelihoods.Likelihood:
        codes, weights = response.values.astype(np.intp), _contiguous(response.weights)
        return self._link.ordinal(self._link.compiled(), codes, weights, len(self._levels))

    def _cutpoints(self, values: Floats) -> Floats:
        return values[:, : len(self._levels) - 1]


def _contiguous(array: Floats) -> Floats:
    return np.ascontiguousarray(array, dtype=float)
