"""Rank-normalised R-hat and bulk effective sample size (Vehtari et al. 2021).

Every fit needs them, and importing ArviZ for them would take longer than most fits do.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats

MOST_RHAT, GROSS_RHAT = 1.01, 1.05
LEAST_ESS = 400
SUSPECTS = 8
BATCH = 64  # parameters diagnosed at once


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
    chains, length, size = draws.shape
    rhat, ess = np.full((2, size), np.nan)
    if length < 4:
        ess[free] = chains
        return rhat, ess
    rhat[free], ess[free] = np.inf, 1
    moved = np.flatnonzero(free & (np.ptp(draws, axis=(0, 1)) > 0))
    for batch in np.array_split(moved, moved.size // BATCH + 1) if moved.size else ():
        series = np.moveaxis(draws[..., batch], 2, 0)
        halves = np.hstack([series[..., : length // 2], series[..., -(length // 2) :]])
        bulk = _normal_scores(halves)
        tails = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat[batch] = np.fmax(_rhat(bulk), _rhat(tails))
            ess[batch] = np.nan_to_num(_effective_size(bulk), nan=1)
    return rhat, ess


def _normal_scores(series: Floats) -> Floats:
    """Of the ranks within each (chain, draw) array. Ties share their mean rank."""
    flat = series.reshape(len(series), -1)
    n = flat.shape[1]
    order = flat.argsort(axis=1)
    starts = np.diff(np.take_along_axis(flat, order, axis=1), axis=1, prepend=-np.inf) > 0
    ends = np.roll(starts, -1, axis=1)
    first = np.maximum.accumulate(np.arange(n) * starts, axis=1)
    last = np.minimum.accumulate(np.where(ends, np.arange(n), n)[:, ::-1], axis=1)[:, ::-1]
    out = np.empty_like(flat)
    np.put_along_axis(out, order, _score_table(n)[first + last], axis=1)
    return out.reshape(series.shape)


@lru_cache(maxsize=2)
def _score_table(n: int) -> Floats:
    """For the ranks 1, 1½, ..., n."""
    return ndtri((np.arange(2 * n - 1) / 2 + 5 / 8) / (n + 1 / 4))


def _variances(series: Floats) -> tuple[Floats, Floats]:
    """Within the chains, and the estimate of the posterior's that includes their disagreement."""
    n = series.shape[2]
    within = series.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (n - 1) / n + series.mean(axis=2).var(axis=1, ddof=1)


def _rhat(series: Floats) -> Floats:
    within, total = _variances(series)
    return np.sqrt(total / within)


def _effective_size(series: Floats) -> Floats:
    """Sum the autocorrelations in pairs, while those stay positive and falling (Geyer 1992)."""
    _, chains, n = series.shape
    spectrum = np.abs(np.fft.rfft(series - series.mean(axis=2, keepdims=True), 2 * n)) ** 2
    covariances = np.fft.irfft(spectrum.mean(axis=1))[:, : n - n % 2] / n
    within, total = _variances(series)
    correlations = 1 - (within[:, None] - covariances) / total[:, None]
    correlations[:, 0] = 1
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    time = 2 * pairs.clip(min=0).sum(axis=1) - 1
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))


def worst_rhat(draws: Floats) -> float:
    """Of many quantities, (chain, draw, quantity), trying those whose half-chains differ most.

    Among hundreds a few exceed the limit by chance, so the worst 1% are passed over unless gross.
    """
    chains, length, size = draws.shape
    if not size or length < 4:
        return 1.0
    halves = draws[:, : length // 2 * 2].reshape(2 * chains, -1, size)
    spreads = halves.std(axis=1)
    within = np.square(spreads).mean(axis=0) + 1e-300
    disagreement = (halves.mean(axis=1).var(axis=0) + 2 * spreads.var(axis=0)) / within
    suspects = draws[..., np.argsort(-disagreement)[: SUSPECTS + size // 50]]
    rhat = diagnose(suspects, np.ptp(suspects, axis=(0, 1)) > 0)[0]
    ranked = -np.sort(-np.nan_to_num(rhat, nan=1))
    return float(ranked[0] if ranked[0] > GROSS_RHAT else ranked[size // 100])
