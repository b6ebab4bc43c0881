"""How much of the response is left for the processes to explain."""

from __future__ import annotations

import numpy as np

from gpreg.design import Design, Rows
from gpreg.families import Family, Response


def process_amplitude(design: Design, rows: Rows, response: Response, family: Family) -> float:
    """The scale of a process's prior: for a Gaussian response, what least squares leaves."""
    (n, p), amplitude = rows.linear.shape, family.amplitude
    if not (family.conjugate and design.gps and 1 < p <= n - 8 and design.intercept):
        return amplitude
    shares = response.weights / response.weights.sum()
    table = np.column_stack([rows.linear[:, 1:], response.values - rows.offset])
    table = (table - shares @ table) * np.sqrt(shares)[:, None]
    x, y = table[:, :-1] / np.linalg.norm(table[:, :-1], axis=0).clip(1e-300), table[:, -1]
    left = np.linalg.norm(y - x @ np.linalg.lstsq(x, y)[0]) * np.sqrt((n - 1) / (n - p))
    return max(float(left), 1e-3 * amplitude)
