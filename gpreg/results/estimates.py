"""The parameters' estimates, from draws or from an optimum, behind one interface."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.errors import NotAvailableError
from gpreg.results.checks import check_alpha

if TYPE_CHECKING:
    from gpreg.inference.posterior import Optimum, Posterior


def require_draws(posterior: Posterior, what: str) -> Floats:
    """The draws (chains, draws, P), which `what` cannot do without."""
    if posterior.draws is None:
        raise NotAvailableError(
            f"{what} needs posterior draws, and this fit used method={posterior.method!r}. "
            "Refit with method='mcmc', or use bse, conf_int(), aic and bic."
        )
    return posterior.draws


def require_optimum(posterior: Posterior, what: str) -> Optimum:
    if posterior.optimum is None:
        raise NotAvailableError(
            f"{what} needs a maximised likelihood, and this fit used method='mcmc'. "
            "Use dic(), or refit with method='ml'."
        )
    return posterior.optimum


class Estimates:
    """Arrays over all of the posterior's parameters, in its order."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._optimum = posterior.optimum

    @cached_property
    def pooled(self) -> Floats:
        """The draws of all chains, as (draws, P)."""
        draws = require_draws(self._posterior, "This")
        return draws.reshape(draws.shape[0] * draws.shape[1], -1)

    @cached_property
    def values(self) -> Floats:
        return np.median(self.pooled, axis=0) if self._optimum is None else self._optimum.values

    @cached_property
    def sd(self) -> Floats:
        if self._optimum is None:
            return (self.pooled - self.values).std(axis=0, ddof=self._ddof)  # exactly 0 where fixed
        return self._optimum.errors

    @property
    def _ddof(self) -> int:
        return min(1, len(self.pooled) - 1)

    def covariance(self) -> Floats:
        if self._optimum is None:
            return np.atleast_2d(np.cov(self.pooled - self.values, rowvar=False, ddof=self._ddof))
        return self._optimum.covariance

    def interval(self, alpha: float) -> Floats:
        """Lower and upper limits, as (P, 2)."""
        check_alpha(alpha)
        if self._optimum is None:
            return np.quantile(self.pooled, [alpha / 2, 1 - alpha / 2], axis=0).T
        return self._optimum.interval(alpha)


def draw_index(draws: Floats) -> pd.MultiIndex:
    """For an array that starts (chains, draws), once pooled."""
    return pd.MultiIndex.from_product(list(map(range, draws.shape[:2])), names=["chain", "draw"])
