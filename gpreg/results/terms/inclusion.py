"""What a fit says of the columns of `spike_slab()`, or of the inputs of `select=True`."""

from __future__ import annotations

import pandas as pd

from gpreg.errors import NotAvailableError
from gpreg.posterior.posterior import Posterior
from gpreg.terms.spike_slab.selection import SELECTED_ABOVE, Averaged


def has_inclusion(posterior: Posterior) -> bool:
    return isinstance(posterior.drawn, Averaged)


def require_averaged(posterior: Posterior, what: str) -> Averaged:
    if not isinstance(posterior.drawn, Averaged):
        raise NotAvailableError(
            f"{what} needs a term that selects columns, such as spike_slab(cols('x*')), "
            "gp(cols('x*'), select=True) or gp(cols('x*'), penalty='lasso')."
        )
    return posterior.drawn


def inclusion(posterior: Posterior, what: str = "inclusion") -> pd.Series:
    averaged = require_averaged(posterior, what)
    return pd.Series(averaged.inclusion, averaged.prior.units.names, name="inclusion")


def selected(posterior: Posterior) -> list[str]:
    probabilities = inclusion(posterior, "selected")
    return list(probabilities.index[probabilities > SELECTED_ABOVE])
