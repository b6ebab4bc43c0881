"""What a fit says of the columns of `spike_slab()`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.errors import NotAvailableError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from gpreg.posterior.posterior import Posterior
    from gpreg.terms.spike_slab.term import Averaged

SELECTED_ABOVE = 0.5
FEWEST_SHOWN, MOST_SHOWN = 10, 30  # units in a summary


def require_averaged(posterior: Posterior, what: str) -> Averaged:
    if posterior.averaged is None:
        raise NotAvailableError(
            f"{what} needs a term that selects columns, such as spike_slab(cols('x*')) or "
            "gp(cols('x*'), penalty='lasso')."
        )
    return posterior.averaged


def inclusion(posterior: Posterior, what: str = "inclusion") -> pd.Series:
    averaged = require_averaged(posterior, what)
    return pd.Series(averaged.inclusion, averaged.prior.candidates.units, name="inclusion")


def selected(posterior: Posterior) -> list[str]:
    probabilities = inclusion(posterior, "selected")
    return list(probabilities.index[probabilities > SELECTED_ABOVE])


def covariance(others: Floats, slopes: csr_array) -> Floats:
    """Of the draws of the reported parameters and then those of the columns."""
    others, p, mean = others - others.mean(axis=0), others.shape[1], slopes.mean(axis=0)
    out = np.zeros((p + mean.size, p + mean.size))
    out[:p, :p], out[p:, :p] = others.T @ others, slopes.T @ others
    out[:p, p:] = out[p:, :p].T
    products = (slopes.T @ slopes).tocoo()
    out[p + products.row, p + products.col] = products.data
    for row, own in zip(out[p:, p:], len(others) * mean, strict=True):
        row -= own * mean
    out /= max(len(others) - 1, 1)
    return out


def leading(averaged: Averaged) -> tuple[Integers, Integers]:
    """The columns of the few likeliest units, and the unit of each."""
    count = np.clip(np.sum(averaged.inclusion > SELECTED_ABOVE), FEWEST_SHOWN, MOST_SHOWN)
    units = np.argsort(-averaged.inclusion.round(3), kind="stable")[:count]
    starts = averaged.prior.candidates.starts
    columns = np.concatenate([np.arange(starts[unit], starts[unit + 1]) for unit in units])
    return columns, units.repeat(np.diff(starts)[units])


def describe(posterior: Posterior) -> str:
    """For a summary's overview; empty without such a term."""
    if (averaged := posterior.averaged) is None:
        return ""
    spec = averaged.prior.spec
    structure = "" if spec.structure == "none" else f"; {spec.kernel} kernel over {spec.structure}"
    return (
        f"{len(selected(posterior)):,} of {averaged.prior.units:,} have inclusion above "
        f"{SELECTED_ABOVE}{structure}"
    )
