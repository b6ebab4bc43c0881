"""Apply the user's `priors` dict to a model's parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np

from gpreg.errors import FormulaError, suggest
from gpreg.priors.distributions import Distribution
from gpreg.priors.parameter import Parameter
from gpreg.priors.space import ordered_bounds


def apply_priors(parameters: list[Parameter], priors: Mapping[str, Any]) -> list[Parameter]:
    """The parameters with the user's priors in place of the defaults.

    A key is a parameter's name, or the part before "[" that several share; the more specific key
    wins. A value is a frozen scipy.stats distribution, a number, "flat", or a sequence of these
    with one for each element.
    """
    chosen: dict[int, Any] = {}
    for key in sorted(priors, key=lambda key: len(str(key))):
        chosen.update(_assign(parameters, key, priors[key]))
    updated = list(parameters)
    for slot, prior in chosen.items():
        updated[slot] = _with_prior(parameters[slot], prior)
    return _with_ordered_starts(updated)


def _assign(parameters: list[Parameter], key: str, prior: Any) -> dict[int, Any]:
    """The prior that a key gives to each slot it covers."""
    slots = [slot for slot, p in enumerate(parameters) if p.name == key]
    slots = slots or [slot for slot, p in enumerate(parameters) if p.name.startswith(f"{key}[")]
    if not slots:
        names = [p.name for p in parameters]
        shared = [name.rpartition("[")[0] for name in names if name.endswith("]")]
        hint = suggest(key, dict.fromkeys(names + shared))
        raise FormulaError(f"`priors` names {key!r}, which is not a parameter of the model. {hint}")
    # A key for all the cutpoints passes over the one that is pinned beside the intercept.
    movable = [slot for slot in slots if not _is_pinned(parameters[slot])] or slots
    if not isinstance(prior, list | tuple) and np.ndim(prior) == 0:
        return dict.fromkeys(movable, prior)
    if len(prior) not in (len(slots), len(movable)):
        covered = ", ".join(parameters[slot].name for slot in slots)
        raise FormulaError(f"`priors` gives {len(prior)} values for {key!r}, which is {covered}.")
    return dict(zip(slots if len(prior) == len(slots) else movable, prior, strict=True))


def _is_pinned(parameter: Parameter) -> bool:
    """Whether it is fixed to identify the model. A fixed shape is only a default."""
    return parameter.fixed is not None and parameter.kind != "shape"


def _with_prior(parameter: Parameter, prior: Any) -> Parameter:
    name = parameter.name
    if isinstance(prior, Real) and not isinstance(prior, bool):
        return _fixed_at(parameter, float(prior))
    if _is_pinned(parameter):
        raise FormulaError(
            f"{name} is fixed at {parameter.fixed:g} to identify the model, so it takes no prior."
        )
    if isinstance(prior, str):
        if prior != "flat":
            raise FormulaError(
                f"The prior for {name} is the text {prior!r}. Give a frozen scipy.stats "
                'distribution, a number or "flat".'
            )
        imputes = parameter.kind == "covariate" and parameter.lower == -inf
        if parameter.kind not in ("coefficient", "cutpoint") and not imputes:
            raise FormulaError(
                f"A flat prior on {name} can make the posterior improper. Only coefficients and "
                "cutpoints may be flat; give it a wide distribution instead."
            )
        return replace(parameter, prior=None)
    try:
        distribution = prior if isinstance(prior, Distribution) else Distribution.from_scipy(prior)
    except FormulaError as error:
        raise FormulaError(f"The prior for {name} is not valid. {error}") from None
    return _distributed_as(parameter, distribution)


def _fixed_at(parameter: Parameter, value: float) -> Parameter:
    if not (isfinite(value) and parameter.lower < value <= parameter.upper):
        raise FormulaError(
            f"{parameter.name} cannot be fixed at {value:g}: it must be {_range(parameter)}."
        )
    return replace(parameter, fixed=value, start=value)


def _distributed_as(parameter: Parameter, prior: Distribution) -> Parameter:
    lower, upper = max(parameter.lower, prior.support[0]), min(parameter.upper, prior.support[1])
    below, above = prior.cdf([lower, upper])
    if not below < above:
        raise FormulaError(
            f"The prior {prior} gives no probability to the values that {parameter.name} can "
            f"take: it must be {_range(parameter)}."
        )
    # The default start suits the data, so it stays unless the prior all but rules it out.
    least, low, high, most = prior.ppf(below + (above - below) * np.array([1e-3, 0.1, 0.9, 0.999]))
    start = parameter.start
    on_plateau = lower < start < upper and prior.logpdf(start) >= prior.logpdf([low, high]).max()
    if not (least < start < most or on_plateau):
        start = float(np.clip(start, low, high))
    return replace(parameter, prior=prior, fixed=None, lower=lower, upper=upper, start=start)


def _range(parameter: Parameter) -> str:
    limits = ["finite"] if parameter.upper == inf else [f"at most {parameter.upper:g}"]
    if parameter.lower > -inf:
        limits.insert(0, f"above {parameter.lower:g}")
    return " and ".join(limits)


def _with_ordered_starts(parameters: list[Parameter]) -> list[Parameter]:
    """Check that the order can be met, and move each start strictly inside its bounds."""
    placed: list[Parameter] = []
    previous = -inf
    for parameter, (lower, upper) in zip(parameters, ordered_bounds(parameters), strict=True):
        floor = previous if parameter.ordered else -inf
        lower = max(lower, floor)
        if parameter.fixed is None:
            feasible = lower < upper
            previous = _inside(parameter.start, lower, upper, parameter.scale / 2)
        else:
            feasible = floor < parameter.fixed
            previous = parameter.fixed
        if not feasible:
            raise FormulaError(
                f"The {parameter.kind}s must increase, but `priors` leaves no room for "
                f"{parameter.name} between its neighbours."
            )
        placed.append(replace(parameter, start=previous))
    return placed


def _inside(start: float, lower: float, upper: float, step: float) -> float:
    if lower < start < upper:
        return start
    step = min(step, (upper - lower) / 2)
    return lower + step if start <= lower else upper - step
