"""The reference posteriors of data seed 0, and how far a sampler's draws are from them.

They come from long NUTS runs: exact for `cars` and `ard`, a large Hilbert basis for the rest.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Run
from benchmarks.workloads import Array

# workload -> parameter -> quantiles, mean, sd and ess_bulk
REFERENCE = json.loads(Path(__file__).with_suffix(".json").read_text())
QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}

Draws = Mapping[str, Array]  # parameter -> (chains, draws)


def by_chain(draws: pd.DataFrame) -> Draws:
    """A fit's `draws` as one (chains, draws) array for each parameter."""
    return {name: column.unstack().to_numpy() for name, column in draws.items()}


def quantile_errors(workload: str, draws: Draws) -> dict[tuple[str, str], float]:
    """The error at each (parameter, quantile) of the reference, in Monte Carlo standard errors.

    The share of draws below the reference's p-quantile has mean p and variance
    p(1 − p)(1/ESS + 1/ESS of the reference).
    """
    from arviz_stats.base import array_stats

    errors = {}
    for name, reference in REFERENCE[workload].items():
        for key, p in QUANTILES.items():
            ess = array_stats.ess(draws[name], method="quantile", prob=p)
            error = np.sqrt(p * (1 - p) * (1 / ess + 1 / reference["ess_bulk"]))
            errors[name, key] = float((np.mean(draws[name] <= reference[key]) - p) / error)
    return errors


def score_draws(workload: str, draws: Draws) -> Run:
    """The worst bulk ESS, R-hat and quantile error over the reference's parameters."""
    from arviz_stats.base import array_stats

    stacked = np.stack([draws[name] for name in REFERENCE[workload]])
    return {
        "ess": array_stats.ess(stacked, method="bulk").min(),
        "rhat": array_stats.rhat(stacked).max(),
        "mc_errors": np.abs(list(quantile_errors(workload, draws).values())).max(),
    }
