"""A model's parameters as unconstrained coordinates θ, where samplers and optimisers work."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from gpreg._cython.priors.parameter_map import ParameterMap
from gpreg._types import Floats
from gpreg.errors import FormulaError
from gpreg.priors.parameter import Parameter

_PROPOSALS = 1000  # rounds of rejection before unlike priors are judged to contradict their order


def ordered_bounds(parameters: Sequence[Parameter]) -> list[tuple[float, float]]:
    """The range of each parameter, given the bounds and fixed values of those ordered with it."""
    lower = [p.lower if p.fixed is None else p.fixed for p in parameters]
    upper = [p.upper if p.fixed is None else p.fixed for p in parameters]
    ordered = [slot for slot, p in enumerate(parameters) if p.ordered]
    for slot in ordered:
        lower[slot] = max(lower[slot], lower[slot - 1])
    for slot in reversed(ordered):
        upper[slot - 1] = min(upper[slot - 1], upper[slot])
    return list(zip(lower, upper, strict=True))


class ParameterSpace:
    """Maps θ, a coordinate for each free parameter, to `values`, a slot for every parameter.

    A value is start + scale·θ with no bounds, lower + exp(θ) or upper − exp(−θ) with one, and
    logistic in θ with two. An ordered parameter is bounded below by the one before it.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.free = np.flatnonzero([p.fixed is None for p in parameters])
        self._logged = [
            k for k, p in enumerate(parameters) if p.mode_of_log and p.prior and p.fixed is None
        ]
        self._bounds = ordered_bounds(parameters)
        self._map = ParameterMap(parameters, self._bounds)

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.parameters,)

    def compile(self) -> ParameterMap:
        """The compiled map. It has no workspace, so threads may share it."""
        return self._map

    @property
    def start(self) -> Floats:
        return self.theta([p.start if p.fixed is None else p.fixed for p in self.parameters])

    def values(self, theta: ArrayLike) -> Floats:
        """The values at one θ, or at each row of many."""
        theta = _contiguous(theta)
        return self._map.values(theta[None])[0] if theta.ndim == 1 else self._map.values(theta)

    def theta(self, values: ArrayLike) -> Floats:
        """The inverse of `values`."""
        values = _contiguous(values)
        return self._map.theta(values[None])[0] if values.ndim == 1 else self._map.theta(values)

    def log_prior(self, theta: ArrayLike, jacobian: bool) -> tuple[float, Floats]:
        """The log prior density of the values, or with `jacobian` of θ, and its gradient in θ.

        A prior that bounds or order cut short is not normalised again.
        """
        density, gradient = self._map.log_prior(_contiguous(theta), jacobian)
        if jacobian or not self._logged:
            return density, gradient
        own, slopes = self.values(theta)[self._logged], np.zeros(len(self.parameters))
        slopes[self._logged] = 1 / own
        return density + float(np.log(own).sum()), gradient + self.pull(theta, slopes)

    def pull(self, theta: ArrayLike, gradient: ArrayLike) -> Floats:
        """Turn a gradient in the values into a gradient in θ."""
        return self._map.pull(_contiguous(theta), _contiguous(gradient))

    def jacobian(self, theta: ArrayLike) -> Floats:
        """∂values/∂θ, of shape (size, free)."""
        size = len(self.parameters)
        out = np.zeros((size, self.free.size))
        for slot in self.free:
            out[slot] = self.pull(theta, np.arange(size) == slot)
        return out

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws of the values from the prior, within their bounds and order, one to a row."""
        values = np.empty((size, len(self.parameters)))
        runs: list[list[int]] = []  # free slots that are ordered among themselves
        for slot, parameter in enumerate(self.parameters):
            if parameter.fixed is not None:
                values[:, slot] = parameter.fixed
            elif parameter.ordered and self.parameters[slot - 1].fixed is None:
                runs[-1].append(slot)
            else:
                runs.append([slot])
        for run in runs:
            values[:, run] = self._sample_increasing(run, rng, size)
        return values

    def _sample_increasing(self, run: list[int], rng: np.random.Generator, size: int) -> Floats:
        """Sorting puts neighbours with the same prior in order, and rejection does the rest."""
        alike = groupby(run, lambda slot: (self.parameters[slot].prior, self._bounds[slot]))
        groups = [list(slots) for _, slots in alike]
        batch = size if len(groups) == 1 else max(size, 1000)
        kept = np.empty((0, len(run)))
        for _ in range(_PROPOSALS):
            draws = np.hstack([self._sample_sorted(slots, rng, batch) for slots in groups])
            kept = np.vstack([kept, draws[(np.diff(draws) >= 0).all(axis=1)]])
            if len(kept) >= size:
                return kept[:size]
        names = ", ".join(self.parameters[slot].name for slot in run)
        raise FormulaError(f"The priors of {names} almost never put them in increasing order.")

    def _sample_sorted(self, slots: list[int], rng: np.random.Generator, size: int) -> Floats:
        parameter, bounds = self.parameters[slots[0]], self._bounds[slots[0]]
        if parameter.prior is None:
            raise FormulaError(
                f"{parameter.name} has a flat prior, which cannot be sampled. Give it a "
                "distribution or a value in `priors`."
            )
        below, above = parameter.prior.cdf(bounds)
        levels = rng.uniform(below, above, size=(size, len(slots)))
        return np.sort(np.clip(parameter.prior.ppf(levels), *bounds))


def _contiguous(array: ArrayLike) -> Floats:
    return np.ascontiguousarray(array, dtype=float)
