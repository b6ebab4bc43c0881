"""The expected log predictive density, by WAIC and by leave-one-out cross-validation.

Both follow Vehtari, Gelman and Gabry (2017).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.errors import warn
from gpreg.inference.held_out import log_mean_exp, single_cases
from gpreg.results import criteria
from gpreg.results import mixture as mix
from gpreg.results.estimates import require_draws
from gpreg.results.prediction import Prediction
from gpreg.results.psis import leave_out

if TYPE_CHECKING:
    from gpreg.inference.posterior import Mixture, Posterior

# From log densities (draws, rows) to a few statistics of each row, (rows, width).
Reduction: TypeAlias = Callable[[Floats], Floats]

HIGH_K = 0.7
GAP_DRAWS = 500  # for an incomplete row, in each of which it is completed many times
BLOCK = 256  # rows smoothed at once


@dataclass(frozen=True, eq=False, repr=False)
class Elpd:
    """An estimate of the log density that a fit would give to as many new rows; higher is better.

    `pointwise` holds each row's part, for one case of a row with a frequency. `p` is the
    effective number of parameters. `pareto_k` is above 0.7 where a row's part is unreliable; it
    is NaN where no weights were smoothed, and None for WAIC.
    """

    criterion: str
    pointwise: pd.Series
    frequencies: Floats
    p: float
    pareto_k: pd.Series | None = None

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
        """The number of rows whose part is unreliable."""
        return 0 if self.pareto_k is None else int((self.pareto_k > HIGH_K).sum())

    def __repr__(self) -> str:
        name = self.criterion
        text = (
            f"elpd_{name} {self.elpd:.1f} (se {self.se:.1f}), p_{name} {self.p:.1f}, "
            f"from {len(self.pointwise):,} rows"
        )
        if self.pareto_k is None or self.pareto_k.isna().all():
            return text
        return (
            f"{text}\nPareto k: largest {self.pareto_k.max():.2f}, "
            f"above {HIGH_K} in {self.high_k or 'no'} row{'s' * (self.high_k != 1)}"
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
    design, cases = posterior.design, single_cases(posterior.problem)
    complete = np.flatnonzero(~np.isnan(design.rows.gaps).any(axis=1))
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
    return _elpd("waic", posterior, within - penalty, within)


def loo(posterior: Posterior, fitted: Prediction) -> Elpd:
    if not posterior.family.gaussian:
        require_draws(posterior, "loo() of a response that is not Gaussian")
        held_out, k, within = reduce_rows(posterior, fitted, _smoothed, 3, GAP_DRAWS).T
        return _elpd("loo", posterior, held_out, within, k)
    densities, lone = posterior.given_others()
    design = posterior.design
    complete = np.flatnonzero(~np.isnan(design.rows.gaps).any(axis=1))
    table = np.empty((len(design.rows), 3))
    for start in range(0, complete.size, BLOCK):
        block = complete[start : start + BLOCK]
        table[block] = _smoothed(densities[:, block])
    table[complete, 2] = criteria.log_predictive(posterior, fitted, design.response)[complete]
    table[lone, 1] = np.inf
    for rows, part in posterior.over_gaps(_smoothed, GAP_DRAWS):
        table[rows] = part
    return _elpd("loo", posterior, table[:, 0], table[:, 2], table[:, 1])


def warn_if_unreliable(estimate: Elpd, fit: str = "") -> None:
    if estimate.pareto_k is not None and estimate.high_k:
        worst = estimate.pareto_k.sort_values(ascending=False).index[: min(estimate.high_k, 5)]
        warn(
            f"Pareto k is above {HIGH_K} in {estimate.high_k:,} of {len(estimate.pointwise):,} "
            f"rows{fit}, the worst being {worst.tolist()}. They sway the fit too much for their "
            "leave-one-out densities to be reliable; gpreg.cross_validate() refits instead.",
            RuntimeWarning,
        )


def _smoothed(densities: Floats) -> Floats:
    """The leave-one-out log density, Pareto's k and the log density within the sample."""
    held_out, k = leave_out(densities)
    # Where no draw outweighs another by more than e, the fitted tail describes only noise.
    k = np.where(np.ptp(densities, axis=0) < 1, np.minimum(k, 0), k)
    return np.column_stack([held_out, k, log_mean_exp(densities)])


def _elpd(
    name: str, posterior: Posterior, held_out: Floats, within: Floats, k: Floats | None = None
) -> Elpd:
    design = posterior.design
    counts = criteria.frequencies(posterior, design.response)
    pointwise = pd.Series(held_out, design.index, name=f"elpd_{name}")
    pareto_k = None if k is None else pd.Series(k, design.index, name="pareto_k")
    return Elpd(name, pointwise, counts, float(counts @ (within - held_out)), pareto_k)
