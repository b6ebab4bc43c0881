"""Checks on what a user asks of a fit."""

from collections.abc import Collection
from numbers import Real

from gpreg.errors import suggest


def check_alpha(alpha: object) -> None:
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise ValueError(f"alpha must lie between 0 and 1 (0.05 for 95% intervals), not {alpha!r}.")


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
