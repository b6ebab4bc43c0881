"""Rank-normalised R-hat and bulk effective sample size (Vehtari et al. 2021)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats

MOST_RHAT = 1.01
LEAST_ESS = 400
SUSPECTS = 8


@dataclass(frozen=True)
class Convergence:
    rhat: Floats  # NaN for a fixed parameter
    ess_bulk: Floats
    warmup: int  # sweeps of each chain before the first draw
    thin: int
    failures: int  # proposals rejected because their density could not be computed
    imputed_rhat: float = 1.0  # the worst among the imputed values

    def problems(self, names: list[str]) -> list[str]:
        found = []
        if np.any(self.rhat > MOST_RHAT):
            worst = np.nanargmax(self.rhat)
            found.append(f"R-hat is {self.rhat[worst]:.3f} for {names[worst]}")
        if np.any(self.ess_bulk < LEAST_ESS):
            worst = np.nanargmin(self.ess_bulk)
            found.append(
                f"the effective sample size is {self.ess_bulk[worst]:.0f} for {names[worst]}"
            )
        if self.imputed_rhat > MOST_RHAT:
            found.append(f"R-hat is {self.imputed_rhat:.3f} for an imputed value")
        return found


def diagnose(draws: Floats, free: np.ndarray) -> tuple[Floats, Floats]:
    """R-hat and ESS of (chain, draw, parameter) draws. A free one that never moved fails both."""
    from arviz_stats.base import array_stats

    rhat, ess = np.full((2, draws.shape[2]), np.nan)
    if draws.shape[1] < 4:
        ess[free] = draws.shape[0]
        return rhat, ess
    moved = free & (np.ptp(draws, axis=(0, 1)) > 0)
    rhat[free], ess[free] = np.inf, 1
    if moved.any():
        series = np.moveaxis(draws[..., moved], 2, 0)
        ess[moved] = array_stats.ess(series, method="bulk")
        if draws.shape[0] == 1:  # compare the halves of a single chain
            series = series[..., : series.shape[2] // 2 * 2].reshape(len(series), 2, -1)
        rhat[moved] = array_stats.rhat(series)
    return rhat, ess


def worst_rhat(draws: Floats) -> float:
    """Of many quantities, (chain, draw, quantity), trying those whose half-chains differ most."""
    chains, length, size = draws.shape
    if not size or length < 4:
        return 1.0
    halves = draws[:, : length // 2 * 2].reshape(2 * chains, -1, size)
    spreads = halves.std(axis=1)
    within = np.square(spreads).mean(axis=0) + 1e-300
    disagreement = (halves.mean(axis=1).var(axis=0) + 2 * spreads.var(axis=0)) / within
    suspects = draws[..., np.argsort(-disagreement)[:SUSPECTS]]
    rhat = diagnose(suspects, np.ptp(suspects, axis=(0, 1)) > 0)[0]
    return float(np.nanmax(rhat, initial=1))
