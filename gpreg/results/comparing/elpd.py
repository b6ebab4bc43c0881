"""The expected log predictive density, by WAIC and by leave-one-out cross-validation.

Both follow Vehtari, Gelman and Gabry (2017).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers, Mask
from gpreg.errors import warn
from gpreg.posterior.held_out import log_mean_exp
from gpreg.posterior.posterior import Mixture, Posterior
from gpreg.results.comparing.psis import leave_out
from gpreg.results.estimates import require_draws
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction

# From log densities (draws, rows) to a few statistics of each row, (rows, width).
Reduction: TypeAlias = Callable[[Floats], Floats]

HIGH_K = 0.7  # however many draws there are
HIGH_VARIANCE = 0.4  # of a row's log density, above which WAIC's expansion fails
EVEN = 0.75  # the least weight over the greatest, above which they are not worth smoothing
EFFICIENT = 2 / 3  # the weights' effective sample size, as a share of the draws
GAP_DRAWS = 500  # for an incomplete row, in each of which it is completed many times
BLOCK = 256  # rows smoothed at once


@dataclass(frozen=True, eq=False, repr=False)
class Elpd:
    """An estimate of the log density that a fit would give to as many new rows; higher is better.

    `pointwise` holds each row's part, for one case of a row with a frequency. `p` is the
    effective number of parameters. `pareto_k` is NaN where no weights were smoothed, and None for
    WAIC. `unreliable` marks the rows whose part cannot be trusted. For WAIC their log density has
    a variance above 0.4. Otherwise their k is above `k_limit`, which is 0.7, or 1 − 1/log₁₀ S
    for a row with S < 2,200 draws. k is at most 0 where the weights are so even that their
    effective sample size is two thirds of S.
    """

    criterion: str
    pointwise: pd.Series
    frequencies: Floats
    p: float
    unreliable: pd.Series
    pareto_k: pd.Series | None = None
    k_limit: pd.Series | None = None
    unit: str = "row"  # what is left out, and what `pointwise` has a part for
    parts: Integers | None = None  # that each row counts towards, unless it has its own

    @property
    def elpd(self) -> float:
        return float(self.frequencies @ self.pointwise.to_numpy())

    @property
    def se(self) -> float:
        return standard_error(self.pointwise.to_numpy(), self.frequencies)

    @property
    def ic(self) -> float:
        """−2 elpd, on the scale of DIC and AIC."""
        return -2 * self.elpd

    @property
    def high_k(self) -> int:
        """The number of rows whose Pareto k is above its limit."""
        return 0 if self.pareto_k is None else int(self.unreliable.sum())

    @property
    def _limit_text(self) -> str:
        assert self.k_limit is not None
        return " to ".join(f"{limit:g}" for limit in np.unique(self.k_limit.round(2)))

    def __repr__(self) -> str:
        name = self.criterion
        size = "" if np.isnan(self.p) else f"p_{name} {self.p:.1f}, "
        text = (
            f"elpd_{name} {self.elpd:.1f} (se {self.se:.1f}), {size}"
            f"from {len(self.pointwise):,} {self.unit}s"
        )
        if self.pareto_k is None or self.pareto_k.isna().all():
            return text
        return (
            f"{text}\nPareto k: largest {self.pareto_k.max():.2f}, "
            f"above {self._limit_text} in {self.high_k or 'no'} "
            f"{self.unit}{'s' * (self.high_k != 1)}"
        )


def standard_error(values: Floats, frequencies: Floats) -> float:
    """Of the sum over the cases."""
    count = frequencies.sum()
    squares = frequencies @ (values - frequencies @ values / count) ** 2
    return float(np.sqrt(squares * count / (count - 1))) if count > 1 else np.nan


def reduce_rows(
    posterior: Posterior, fitted: Prediction, reduce: Reduction, width: int, gap_draws: int
) -> Floats:
    """Statistics of each row's log density given the draws of η, a few rows at a time."""
    design, cases = posterior.design, posterior.design.response.single_cases()
    complete = np.flatnonzero(~design.rows.incomplete)
    if complete.size < len(design.rows):
        fitted = Prediction(posterior, design.rows.take(complete), design.index[complete])

    def of_block(mixture: Mixture, rows: Integers) -> Floats:
        response = cases.take(complete[rows])
        return reduce(
            mix.at_points(mixture, lambda *at: posterior.family.log_density(response, *at), 1)
        )

    out = np.empty((len(design.rows), width))
    out[complete] = fitted.map(of_block, width)
    for rows, part in posterior.over_gaps(reduce, gap_draws):
        out[rows] = part
    return out


def waic(posterior: Posterior, fitted: Prediction) -> Elpd:
    require_draws(posterior, "waic()")

    def reduce(densities: Floats) -> Floats:
        return np.column_stack([log_mean_exp(densities), densities.var(axis=0)])

    within, penalty = reduce_rows(posterior, fitted, reduce, 2, GAP_DRAWS).T
    return _elpd("waic", posterior, within - penalty, within, penalty > HIGH_VARIANCE)


def loo(posterior: Posterior, fitted: Prediction) -> Elpd:
    if posterior.family.conjugate:
        table = _gaussian_table(posterior)
    else:
        require_draws(posterior, "loo() of a response that is not Gaussian")
        table = reduce_rows(posterior, fitted, _smoothed, 4, GAP_DRAWS)
    held_out, k, within, limit = table.T
    index = posterior.design.index
    return replace(
        _elpd("loo", posterior, held_out, within, k > limit),
        pareto_k=pd.Series(k, index, name="pareto_k"),
        k_limit=pd.Series(limit, index, name="k_limit"),
    )


def loo_of_units(densities: Floats, index: pd.Index, unit: str, parts: Integers) -> Elpd:
    """From the log densities (draws, units) of sets of rows. It has no `p`, since those have some
    of the model integrated out already."""
    table = _smoothed(densities)
    held_out, k, _, limit = (pd.Series(each, index) for each in table.T)
    names = held_out.rename("elpd_loo"), (k > limit).rename("unreliable")
    limits = k.rename("pareto_k"), limit.rename("k_limit")
    return Elpd("loo", names[0], np.ones(len(index)), np.nan, names[1], *limits, unit, parts)


def _gaussian_table(posterior: Posterior) -> Floats:
    """As `_smoothed`, from densities that are exact given θ."""
    densities, within, lone = posterior.given_others()
    design = posterior.design
    complete = np.flatnonzero(~design.rows.incomplete)
    table = np.empty((len(design.rows), 4))
    for start in range(0, complete.size, BLOCK):
        block = complete[start : start + BLOCK]
        table[block] = _smoothed(densities[:, block])
    table[complete, 2] = within[complete]
    table[lone, 1] = np.inf
    for rows, part in posterior.over_gaps(_smoothed, GAP_DRAWS):
        table[rows] = part
    return table


def warn_if_unreliable(estimate: Elpd, fit: str = "") -> None:
    if not (count := int(estimate.unreliable.sum())):
        return
    rows = f"{count:,} of {len(estimate.pointwise):,} {estimate.unit}s{fit}"
    if estimate.pareto_k is None:
        warn(
            f"The log density has a posterior variance above {HIGH_VARIANCE} in {rows}, so WAIC is "
            "unreliable. Use loo() or gpreg.cross_validate().",
            RuntimeWarning,
        )
        return
    high = estimate.pareto_k[estimate.unreliable.to_numpy()]
    remedy = "; gpreg.cross_validate() refits instead" * (estimate.unit == "row")
    warn(
        f"Pareto k is above {estimate._limit_text} in {rows}, the worst being "
        f"{high.sort_values(ascending=False).index[:5].tolist()}. They sway the fit too much for "
        f"their leave-one-out densities to be reliable{remedy}.",
        RuntimeWarning,
    )


def k_limit(draws: int) -> float:
    """A tail of shape k needs about 10^(1/(1 − k)) draws (Vehtari et al. 2024)."""
    return float(min(1 - 1 / np.log10(max(draws, 10)), HIGH_K))


def _smoothed(densities: Floats) -> Floats:
    """The leave-one-out log density, Pareto's k, the log density within the sample, k's limit."""
    densities = np.asfortranarray(densities)  # NumPy is slow to reduce across a few columns
    least = densities.min(axis=0)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        weights = np.exp(least - densities)
        within = least + np.log(np.reciprocal(weights).mean(axis=0))
    overflowed = ~np.isfinite(within)
    within[overflowed] = log_mean_exp(densities[:, overflowed])
    means, squares = weights.mean(axis=0), np.einsum("ij,ij->j", weights, weights) / len(weights)
    held_out, k = least - np.log(means), np.zeros(means.size)
    uneven = ~(weights.min(axis=0) > EVEN)
    held_out[uneven], k[uneven] = leave_out(densities[:, uneven])
    # A tail that is fitted to efficient weights describes only noise. Among many rows with few
    # draws each, hundreds would pass the limit by chance.
    k = np.where(means**2 > EFFICIENT * squares, np.minimum(k, 0), k)
    limit = np.full(k.size, k_limit(len(densities)))
    return np.column_stack([held_out, k, within, limit])


def _elpd(
    name: str, posterior: Posterior, held_out: Floats, within: Floats, unreliable: Mask
) -> Elpd:
    design = posterior.design
    counts = design.response.frequencies
    pointwise = pd.Series(held_out, design.index, name=f"elpd_{name}")
    flags = pd.Series(unreliable, design.index, name="unreliable")
    return Elpd(name, pointwise, counts, float(counts @ (within - held_out)), flags)
