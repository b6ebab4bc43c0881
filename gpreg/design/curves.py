"""Whole curves as covariates: their columns' order, derivatives and quadrature."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpreg._types import Floats
from gpreg.errors import DataError
from gpreg.formula.spec import CurveSpec

_NUMBER = re.compile(r"(?:(?<=_)-)?\d+(?:\.\d+)?")


@dataclass(frozen=True, eq=False)
class Curve:
    """From a curve's values to a term's columns. Expressions are known by their text."""

    label: str
    keys: tuple[str, ...]
    grid: Floats
    axis: str  # what the grid measures, for plots
    deriv: int = 0
    mean: Floats | None = None  # of the training curves, in `flinear`

    @classmethod
    def of(cls, spec: CurveSpec, keys: Sequence[str], label: str) -> "Curve":
        """The curve in these columns of the term `label`."""
        if len(keys) < spec.deriv + 2:
            raise DataError(
                f"In {label}, a curve needs at least {spec.deriv + 2} columns, not {len(keys)}."
            )
        grid = np.linspace(0, 1, len(keys)) if spec.grid is None else np.array(spec.grid)
        if grid.size != len(keys):
            raise DataError(
                f"In {label}, grid= has {grid.size} points, but the curve has {len(keys)} columns."
            )
        ordered = list(keys)
        if len(spec.columns) == 1 and len({_NUMBER.sub("", key) for key in keys}) == 1:
            ordered.sort(key=lambda key: [*map(float, _NUMBER.findall(key))])  # x_2 before x_10
            if grid[0] > grid[-1] and ordered[::-1] == list(keys):  # both run downwards
                ordered.reverse()
        axis = spec.grid_name or "position on the grid"
        if spec.grid is None:
            axis = f"position, from {ordered[0]} at 0 to {ordered[-1]} at 1"
        return cls(spec.text, tuple(ordered), grid, axis, spec.deriv)

    def values(self, numbers: Mapping[str, Floats]) -> Floats:
        return np.concatenate([numbers[key] for key in self.keys], axis=1)

    def evaluate(self, numbers: Mapping[str, Floats]) -> Floats:
        """Columns whose distance is the L² one or, in `flinear`, whose product with β is ∫βx."""
        x = self.values(numbers)
        steps = np.abs(np.diff(self.grid))
        weights = (np.append(steps, 0) + np.append(0, steps)) / 2  # the trapezoidal rule
        if self.mean is not None:
            return np.asarray((x - self.mean) * weights)
        for _ in range(self.deriv):
            x = np.gradient(x, self.grid, axis=1, edge_order=2)
        return np.asarray(x * np.sqrt(weights))
