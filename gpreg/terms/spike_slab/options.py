"""`structure=` and `expected=`, which say how likely each unit is to be included."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpreg.errors import FormulaError, suggest
from gpreg.formula.imputed import is_number
from gpreg.formula.spec import TermSpec

STRUCTURES = ("columns", "index", "none")


@dataclass(frozen=True, kw_only=True)
class SelectionSpec(TermSpec):
    label: str
    structure: str  # one of STRUCTURES, or "coordinates"
    coordinates: tuple[tuple[float, ...], ...] | None
    expected: float | None

    @property
    def field_kernel(self) -> str:
        """Of the process behind the inclusion probabilities."""
        return default_kernel(self.structure)

    def check_units(self, count: int) -> None:
        if self.expected is not None and self.expected >= count:
            raise FormulaError(
                f"In {self.label}, expected= must be below the number of columns, {count:,}."
            )
        if self.coordinates and len(self.coordinates) != count:
            raise FormulaError(
                f"{self.label} chooses among {count:,} columns, but structure= has "
                f"coordinates for {len(self.coordinates):,}. Give a row for each, in their order."
            )

    @property
    def selection_options(self) -> dict[str, Any]:
        """As a formula would give them."""
        return {"structure": self.coordinates or self.structure, "expected": self.expected}


def default_kernel(structure: str) -> str:
    """Along positions, a rough field has nearly exact sparse factors, and it mixes faster."""
    return "se" if structure == "columns" else "matern12"


def read_selection(options: Mapping[str, Any], call: str, default: str) -> dict[str, Any]:
    """The fields of a `SelectionSpec`, but for its label. `default` is the structure's."""
    structure, coordinates = options.get("structure", default), None
    if not isinstance(structure, str):
        structure, coordinates = "coordinates", _coordinates(structure, call)
    elif structure not in STRUCTURES:
        raise FormulaError(
            f"{call} has no structure {structure!r}. {suggest(structure, STRUCTURES)} "
            "It may also be a matrix of coordinates from context=."
        )
    expected = options.get("expected")
    if expected is not None and not (is_number(expected) and expected > 0):
        raise FormulaError(f"In {call}, expected= must be above 0, not {expected!r}.")
    return {"structure": structure, "coordinates": coordinates, "expected": expected}


def _coordinates(given: Any, call: str) -> tuple[tuple[float, ...], ...]:
    try:
        points = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        points = np.empty(())
    if points.ndim not in (1, 2) or not points.size or not np.isfinite(points).all():
        raise FormulaError(
            f"In {call}, coordinates for structure= must be finite numbers, with a row for "
            "each column."
        )
    return tuple(map(tuple, points.reshape(len(points), -1).tolist()))
