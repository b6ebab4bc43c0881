"""The parameters' estimates, from draws or from an optimum, behind one interface."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpreg._types import Floats
from gpreg.errors import NotAvailableError
from gpreg.posterior.convergence import diagnose
from gpreg.posterior.posterior import Optimum, Posterior
from gpreg.results.arguments import check_alpha
from gpreg.results.levels import Levels
from gpreg.results.origins import Origins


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
    """Arrays over all of the posterior's parameters, in its order, as they are reported.

    They differ from the model's own where a coefficient takes in the level of a curve, and
    where a random intercept is moved to the zero of its slopes' columns.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._optimum = posterior.optimum
        self.levels, self.origins = Levels(posterior), Origins(posterior.problem)

    @cached_property
    def pooled(self) -> Floats:
        """The draws of all chains, as (draws, P)."""
        draws = require_draws(self._posterior, "This")
        pooled = self.origins.at_zero(draws.reshape(draws.shape[0] * draws.shape[1], -1))
        return self.levels.in_draws(pooled) if self.levels.slots.size else pooled

    @property
    def draws(self) -> Floats:
        """As (chains, draws, P)."""
        return self.pooled.reshape(require_draws(self._posterior, "This").shape)

    @cached_property
    def root(self) -> Floats:
        """An optimum's covariance is root' root."""
        optimum = require_optimum(self._posterior, "This")
        root = self.origins.in_root(optimum.values, optimum.root)
        return self.levels.in_root(root) if self.levels.slots.size else root

    @cached_property
    def values(self) -> Floats:
        if self._optimum is None:
            return self._posterior.problem.centre(self.pooled)
        values = self.origins.at_zero(self._optimum.values)
        return self.levels.in_estimates(values) if self.levels.slots.size else values

    @cached_property
    def diagnostics(self) -> Floats:
        """R-hat and the effective sample size, as (2, P) or wider."""
        checks = self._posterior.convergence
        slots = np.append(self.levels.slots, self.origins.slots)
        assert checks
        table = np.array([checks.rhat, checks.ess_bulk])
        table[:, slots] = diagnose(self.draws[..., slots], np.ones(slots.size, bool))
        return table

    @cached_property
    def sd(self) -> Floats:
        if self._posterior.withholds_intervals:
            return np.full(self.values.size, np.nan)
        if self._optimum is None:
            return (self.pooled - self.values).std(axis=0, ddof=self._ddof)  # exactly 0 where fixed
        return np.asarray(np.linalg.norm(self.root, axis=0))

    @property
    def _ddof(self) -> int:
        return min(1, len(self.pooled) - 1)

    def covariance(self) -> Floats:
        if self._posterior.withholds_intervals:
            return np.outer(self.sd, self.sd)
        if self._optimum is None:
            return np.atleast_2d(np.cov(self.pooled - self.values, rowvar=False, ddof=self._ddof))
        return self.root.T @ self.root

    def interval(self, alpha: float) -> Floats:
        """Lower and upper limits, as (P, 2)."""
        check_alpha(alpha)
        if self._posterior.withholds_intervals:
            return np.full((self.values.size, 2), np.nan)
        if self._optimum is None:
            return np.quantile(self.pooled, [alpha / 2, 1 - alpha / 2], axis=0).T
        limits, slots = self._optimum.interval(alpha), self.levels.slots
        reach = np.outer(self.sd, ndtri([alpha / 2, 1 - alpha / 2]))
        limits[slots] = self.values[slots, None] + reach[slots]
        limits[self.origins.slots] = self.origins.limits(self.values, reach)
        return limits


def draw_index(draws: Floats) -> pd.MultiIndex:
    """For an array that starts (chains, draws), once pooled."""
    return pd.MultiIndex.from_product(list(map(range, draws.shape[:2])), names=["chain", "draw"])
