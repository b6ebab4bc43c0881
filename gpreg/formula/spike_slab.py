"""The options of `spike_slab()`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpreg.errors import FormulaError, suggest
from gpreg.formula.imputed import is_number
from gpreg.formula.spec import Atom, SpikeSlabSpec

SPIKE_SLAB_OPTIONS = ("structure", "kernel", "expected", "name")
STRUCTURES = ("columns", "index", "none")
KERNELS = ("se", "matern12", "matern32", "matern52")


def read_spike_slab(atoms: tuple[Atom, ...], options: Mapping[str, Any]) -> SpikeSlabSpec:
    if not atoms:
        raise FormulaError('spike_slab() needs columns to choose from, as in cols("x_*").')
    texts = [atom.text for atom in atoms]
    texts = texts if len(texts) <= 3 else [texts[0], "...", texts[-1]]
    label = options.get("name", f"spike_slab({', '.join(texts)})")
    if not isinstance(label, str) or not label.strip():
        raise FormulaError(f"In spike_slab(), name= must be text, not {label!r}.")
    structure, coordinates = options.get("structure", STRUCTURES[0]), None
    if not isinstance(structure, str):
        structure, coordinates = "coordinates", _coordinates(structure)
    elif structure not in STRUCTURES:
        raise FormulaError(
            f"spike_slab() has no structure {structure!r}. {suggest(structure, STRUCTURES)} "
            "It may also be a matrix of coordinates from context=."
        )
    # Along positions, a rough field has nearly exact sparse factors, and its chain mixes faster.
    kernel = options.get("kernel", "se" if structure == "columns" else "matern12")
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise FormulaError(f"spike_slab() has no kernel {kernel!r}. {suggest(kernel, KERNELS)}")
    if structure == "none" and "kernel" in options:
        raise FormulaError("In spike_slab(), structure='none' takes no kernel=.")
    expected = options.get("expected")
    if expected is not None and not (is_number(expected) and expected > 0):
        raise FormulaError(f"In spike_slab(), expected= must be above 0, not {expected!r}.")
    return SpikeSlabSpec(label, atoms, structure, coordinates, kernel, expected)


def _coordinates(given: Any) -> tuple[tuple[float, ...], ...]:
    try:
        points = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        points = np.empty(())
    if points.ndim not in (1, 2) or not points.size or not np.isfinite(points).all():
        raise FormulaError(
            "In spike_slab(), coordinates for structure= must be finite numbers, with a row for "
            "each column."
        )
    return tuple(map(tuple, points.reshape(len(points), -1).tolist()))
