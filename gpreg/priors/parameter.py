"""One scalar parameter of a model."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from gpreg.priors.distributions import Distribution


@dataclass(frozen=True)
class Parameter:
    """A parameter in the data's units. Its slot is its position in the model's list of them."""

    name: str
    kind: str  # "coefficient", "sd", "lengthscale", "shape", "sigma", "cutpoint", "family", ...
    term: str  # the label of the term that owns it; "" for the response's own
    start: float  # a typical value, inside the bounds
    prior: Distribution | None = None  # None is flat
    fixed: float | None = None
    lower: float = -inf
    upper: float = inf
    scale: float = 1.0  # the size of a typical change, for a parameter with no bounds
    ordered: bool = False  # must exceed the parameter in the slot before
    penalised: bool = False  # by its prior, even under a method that uses no others
    # Whether a mode is that of its log. A density of its own would favour small values, and so any
    # other parameter that decides its units would move with the data's.
    mode_of_log: bool = False
    break_point: float | None = None  # a value at which the likelihood has no derivative
