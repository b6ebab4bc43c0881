"""Simulated responses, labelled as the data were."""

from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.arrays import Response


def labelled(response: Response, codes: Floats) -> np.ndarray[Any, Any]:
    """The levels that the codes stand for, if the response has levels. NaN stays NaN."""
    if not response.levels:
        return codes
    levels, gaps = pd.Index(response.levels).to_numpy(), np.isnan(codes)
    if gaps.any():
        levels = np.append(levels if levels.dtype.kind in "iuf" else levels.astype("O"), np.nan)
    return levels[np.where(gaps, -1, codes).astype(int)]


def response_frame(response: Response, draws: Floats, rows: pd.Index) -> pd.DataFrame:
    """draws × rows"""
    table = labelled(response, draws)
    index = pd.RangeIndex(len(draws), name="draw")
    return pd.DataFrame(table, index, rows, dtype=table.dtype, copy=False)
