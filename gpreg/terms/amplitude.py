"""How much of the response is left for the processes to explain."""

from __future__ import annotations

import numpy as np

from gpreg._types import Floats
from gpreg.families import Response
from gpreg.terms.least_squares import least_squares


def process_amplitude(
    columns: Floats, offset: Floats, response: Response, amplitude: float
) -> float:
    """What least squares on an intercept and these columns leaves of a measurement's amplitude."""
    n, p = len(columns), columns.shape[1] + 1
    if not 1 < p <= n - 8:
        return amplitude
    shares = response.weights / response.weights.sum()
    table = np.column_stack([columns, response.values - offset])
    table = (table - shares @ table) * np.sqrt(shares)[:, None]
    x, y = table[:, :-1] / np.linalg.norm(table[:, :-1], axis=0).clip(1e-300), table[:, -1]
    left = np.linalg.norm(y - x @ least_squares(x, y)) * np.sqrt((n - 1) / (n - p))
    return max(float(left), 1e-3 * amplitude)
