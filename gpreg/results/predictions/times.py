"""The times at which a user asks about survival."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.errors import DataError, NotAvailableError, warn

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Posterior


def read_times(posterior: Posterior, given: Any, option: str = "times") -> Floats:
    """One or several, as numbers or as durations, which count in days. None stands for the
    deciles of the events."""
    if not (baseline := posterior.family.baseline):
        raise NotAvailableError("Survival to a time needs a survival() response.")
    if given is None:
        response = posterior.design.response
        events = response.values[response.extras["event"] == 1]
        return np.unique(np.quantile(events, np.arange(1, 10) / 10, method="inverted_cdf"))
    index = pd.Index(list(given) if pd.api.types.is_list_like(given) else [given])
    if index.dtype.kind == "m":
        index = index / pd.Timedelta(days=1)
    if index.dtype.kind not in "iuf" or not np.all(np.isfinite(index) & (index >= 0)):
        raise DataError(
            f"{option}= takes one or more finite times of at least 0, not {given!r:.60}."
        )
    times = index.to_numpy(float)
    if baseline.labels and times.max() > baseline.end:
        warn(
            f"Follow-up ends at {baseline.end:g}, and {option}= reaches {times.max():g}. Beyond "
            "the end, the hazard is taken to stay as it last was."
        )
    return times
