"""Successes in a known number of trials, each with probability 1 − F(−η)."""

from __future__ import annotations

import numpy as np
from scipy.special import betainc, betaln, xlogy

from gpreg._cython.likelihoods.categorical import Likelihood
from gpreg._types import Floats
from gpreg.design.arrays import Response
from gpreg.families.categorical import Thresholded


class Binomial(Thresholded):
    def __init__(self, response: Response) -> None:
        successes, failures = _outcomes(response)
        super().__init__(response, np.array([failures, successes]) @ response.weights)

    def compile(self, response: Response) -> Likelihood:
        (successes, failures), weights = _outcomes(response), response.weights
        ways = weights * _log_ways(successes, failures)
        link = self._link
        return link.binomial(link.compiled(), weights * successes, weights * failures, ways)

    def saturated(self, response: Response, values: Floats) -> Floats:
        (successes, failures), share = _outcomes(response), self.observed(response)
        best = _log_ways(successes, failures) + xlogy(successes, share) + xlogy(failures, 1 - share)
        return np.tile(response.weights * best, (len(values), 1))

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return self.link_curve(eta, values)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self.link_curve(eta, values) * self._tail(0.0, eta, values)

    def observed(self, response: Response) -> Floats:
        successes, failures = _outcomes(response)
        return successes / np.maximum(successes + failures, 1)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        (successes, failures), miss = _outcomes(response), self._tail(0.0, eta, values)
        return (
            np.where(successes == 0, 0 * miss, betainc(failures + 1, successes, miss)),
            np.where(failures == 0, 1 + 0 * miss, betainc(failures, successes + 1, miss)),
        )

    def sample(
        self,
        eta: Floats,
        values: Floats,
        weights: Floats,
        rng: np.random.Generator,
        trials: Floats | None = None,
    ) -> Floats:
        chance, counts = self.mean(eta, values), np.ones(1) if trials is None else trials
        draws = rng.binomial(np.nan_to_num(counts).astype(np.int64), np.nan_to_num(chance))
        return np.where(np.isnan(chance + counts), np.nan, draws)


def _outcomes(response: Response) -> tuple[Floats, Floats]:
    """Successes and failures."""
    assert response.trials is not None
    return response.values, response.trials - response.values


def _log_ways(successes: Floats, failures: Floats) -> Floats:
    return -betaln(successes + 1, failures + 1) - np.log1p(np.maximum(successes + failures, 0))
