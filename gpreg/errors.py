"""The errors and warnings that gpreg raises, and the checks that several layers share."""

import warnings
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from inspect import currentframe
from numbers import Integral


class FormulaError(ValueError):
    """The formula, or an option or prior that goes with it, does not describe a model."""


class DataError(ValueError):
    """The data cannot be used as the formula asks."""


class NotAvailableError(AttributeError, ValueError):
    """This fit's method or response has no such result. `hasattr` is then False."""


class ConvergenceWarning(UserWarning):
    """The sampler or the optimiser did not converge."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep inside gpreg the cause was found."""
    frame, level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gpreg":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one."""
    choices = list(valid)
    if nearest := get_close_matches(str(name), choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    shown = ", ".join(map(repr, choices[:12]))
    return f"Choose from {shown}{', ...' if len(choices) > 12 else '.'}"


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_context(context: object) -> None:
    if not isinstance(context, Mapping | None):
        raise FormulaError("context= must be a dict of functions and constants.")
