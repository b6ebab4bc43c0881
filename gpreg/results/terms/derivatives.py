"""Derivatives of a term along one of the data's columns, as weighted differences."""

from __future__ import annotations

from math import factorial

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design import Design
from gpreg.design.arrays import GPTerm, Rows
from gpreg.errors import NotAvailableError

# A Matérn process has k derivatives if ν > k.
SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5, "spherical": 0.5}
STEPS = (500, 20_000)  # across the data; a curve is no finer than its distinct values are many


def require_smooth(gp: GPTerm, order: int) -> None:
    """A curve with a shape is a cubic spline, whatever its kernel."""
    for factor in (factor for product in gp.kernel for factor in product if not gp.shape):
        nu = SMOOTHNESS.get(factor.name, np.inf)
        if factor.name == "matern":
            nu = factor.shape or nu
        if nu <= order or (factor.name == "powexp" and factor.shape != 2):
            raise NotAvailableError(
                f"The curves of the {factor.name} kernel in {gp.term} are too rough to have a "
                f"derivative of order {order}. Use kernel='matern52' or 'se'."
            )


def stencil(
    design: Design, gps: list[GPTerm], frame: pd.DataFrame, name: str, order: int
) -> tuple[Rows, Floats]:
    """Rows beside each of the frame's, and the weights (order + 2, n) that difference them.

    The derivative is per unit of the column itself, or per day. No stencil straddles an end of the
    data, where a spline or a basis gives way to extrapolation and a transform may be undefined.
    """
    seen = design.frame[name].dropna()
    dated = seen.dtype.kind in "mM"
    unit = pd.Timedelta(days=1) if dated else 1.0
    column = frame[name].astype(float) if not dated else frame[name].astype(seen.dtype)
    x = ((column - seen.min()) / unit).to_numpy(float)
    span = float((seen.max() - seen.min()) / unit)

    def moved(shifts: Floats) -> Rows:
        parts = [frame.assign(**{name: column + shift * unit}) for shift in shifts]
        return design.encode(pd.concat(parts, ignore_index=True))

    share = (1, 4)[order - 1] / np.clip(seen.nunique(), *STEPS)  # rounding grows as 1/step^order
    step, inwards = np.full(x.size, share * span), np.where(x < span / 2, 1.0, -1.0)
    for gp in gps[:1]:
        # Under a transform such as log(x), shorten the steps that move an input too far.
        reach = share * np.ptp(design.rows.inputs[gp.label][:, : len(gp.inputs)], axis=0)
        for _ in range(3):
            inputs = moved(np.stack([0 * step, inwards * step])).inputs[gp.label]
            here, there = np.split(inputs[:, : len(gp.inputs)], 2)
            excess = np.abs(there - here) / np.where(reach > 0, reach, np.inf)
            step /= np.fmax(excess.max(axis=1), 1)

    end = np.where(inwards > 0, 0.0, span)
    direction = np.where((x < 0) | (x > span), -inwards, inwards)  # away from the nearer end
    centred = np.abs(x - end) > 1.001 * step
    places = np.arange(order + 2.0)
    one_sided, central = (
        np.linalg.inv(np.vander(nodes, increasing=True))[order, :, None] * factorial(order)
        for nodes in (places, places - 1)
    )
    if gps and gps[0].shape:  # only a plain difference is sure to have the derivative's sign
        one_sided = np.diff(np.eye(order + 2), order)[:, :1]
    weights = np.where(centred, central, one_sided) / (direction * step) ** order
    return moved((places[:, None] - centred) * direction * step), weights
