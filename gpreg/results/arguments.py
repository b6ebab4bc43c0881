"""Checks on what a user asks of a fit."""

from collections.abc import Collection
from numbers import Real

import numpy as np

from gpreg._types import Floats
from gpreg.errors import suggest


def check_alpha(alpha: object) -> None:
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise ValueError(f"alpha must lie between 0 and 1 (0.05 for 95% intervals), not {alpha!r}.")


def read_probabilities(q: object) -> Floats:
    levels = np.atleast_1d(np.asarray(q))
    numeric = levels.dtype.kind in "iuf" and levels.ndim == 1 and levels.size
    if not (numeric and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"q must be one or more numbers between 0 and 1, not {q!r}.")
    return levels.astype(float)


def check_choice(option: str, value: object, valid: Collection[str]) -> None:
    if not (isinstance(value, str) and value in valid):
        raise ValueError(f"Unknown {option} {value!r}. {suggest(value, valid)}")


def find_label(label: str, labels: Collection[str]) -> str:
    """The term that `label` names, however it is spaced."""
    if label not in labels:
        for known in labels:
            if known.replace(" ", "") == str(label).replace(" ", ""):
                return known
    check_choice("term", label, labels)
    return label
