"""The options of `gp()` that put a penalty on its inputs' relevances."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpreg.errors import FormulaError, suggest
from gpreg.formula.imputed import is_number
from gpreg.formula.spec import KernelSpec, PenaltySpec

PENALTY_OPTIONS = ("penalty", "lam", "tune", "lam2", "power", "a")
TUNINGS = ("cv", "aic", "bic", "gcv")
# Each penalty's own options, with their defaults.
PENALTIES: dict[str, dict[str, float | None]] = {
    "lasso": {},
    "ridge": {},
    "bridge": {"power": 0.25},
    "adaptive_lasso": {"power": 2.0},
    "scad": {"a": 3.7},
    "elastic_net": {"lam2": None},
    "scad_net": {"a": 3.7, "lam2": None},
    "bridge_net": {"power": 0.25, "lam2": None},
    "threshold": {},
}


def has_relevances(kernel: KernelSpec) -> bool:
    """Whether an input leaves this kernel when one length-scale, in its units, is infinite."""
    names = [factor.name for product in kernel for factor in product]
    return len(names) == 1 and names[0] not in ("linear", "periodic")


def read_penalty(options: Mapping[str, Any], kernel: KernelSpec, label: str) -> PenaltySpec | None:
    given = {key: options[key] for key in PENALTY_OPTIONS if key in options}
    if not given:
        return None
    name, tune = given.pop("penalty", None), given.pop("tune", None)
    if name is None:
        first = next(iter(given), "tune")
        raise FormulaError(f'In {label}, {first}= needs a penalty, such as penalty="lasso".')
    if not isinstance(name, str) or name not in PENALTIES:
        raise FormulaError(f"{label} has no penalty {name!r}. {suggest(name, PENALTIES)}")
    if tune is not None and (not isinstance(tune, str) or tune not in TUNINGS):
        raise FormulaError(f"{label} cannot be tuned by {tune!r}. {suggest(tune, TUNINGS)}")
    if not has_relevances(kernel) or options.get("ard") is False:
        raise FormulaError(
            f"In {label}, a penalty needs one length-scale for each input: ard=True, and a single "
            "kernel other than 'linear' or 'periodic'. Put other kernels in terms of their own."
        )
    lams = _lams(given.pop("lam"), label) if "lam" in given else ()
    if len(lams) == 1 and tune:
        raise FormulaError(f"In {label}, lam= leaves nothing to tune. Give lam= or tune=.")
    for key, value in given.items():
        _check_shape(name, key, value, label)
    shape: dict[str, Any] = PENALTIES[name] | given
    return PenaltySpec(name, lams, tune, **shape)


def _lams(given: Any, label: str) -> tuple[float, ...]:
    values = list(given) if isinstance(given, tuple | list) or np.ndim(given) else [given]
    if not values or not all(is_number(value) and value >= 0 for value in values):
        raise FormulaError(
            f"In {label}, lam= must be a number of at least 0, or a list of them, not {given!r}."
        )
    return tuple(sorted(set(map(float, values))))


def _check_shape(name: str, key: str, value: Any, label: str) -> None:
    if key not in PENALTIES[name]:
        users = ", ".join(other for other, own in PENALTIES.items() if key in own)
        raise FormulaError(f"In {label}, {key}= is an option of {users}, but not of {name}.")
    number = value if is_number(value) else np.nan
    valid, wanted = {
        "lam2": (number >= 0, "of at least 0"),
        "a": (number > 1, "above 1"),
        "power": (number > 0, "above 0")
        if name == "adaptive_lasso"
        else (0 < number < 1, "between 0 and 1"),
    }[key]
    if not valid:
        raise FormulaError(f"In {label}, {key}= must be a number {wanted}, not {value!r}.")
