"""The joint model of the incomplete columns: each is regressed on those before it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from gpreg._cython.covariates import Column, Covariates, Link
from gpreg._types import Floats
from gpreg.design.gaps import Gap
from gpreg.imputation.completion import complete
from gpreg.imputation.equation import Equation
from gpreg.imputation.gap_model import GapModel, Indices
from gpreg.imputation.pilot import Pilot, find_mode, fit_pilot
from gpreg.priors import Parameter


class CovariateModels:
    """The covariate models for n rows. `y`, the response or its codes, enters selection models."""

    def __init__(
        self, gaps: Sequence[Gap], predictors: Sequence[Floats], y: Floats, frequencies: Floats
    ) -> None:
        y, frequencies = np.asarray(y, float), np.asarray(frequencies, float)
        self._rows = len(y)
        self._models: list[GapModel] = []
        for gap, columns in zip(gaps, predictors, strict=True):
            parents = [self._models[slot] for slot in gap.parents]
            self._models.append(GapModel(gap, columns, parents, y, frequencies))

    @property
    def _equations(self) -> list[Equation]:
        return [equation for model in self._models for equation in model.equations]

    @property
    def parameters(self) -> list[Parameter]:
        return [each for equation in self._equations for each in equation.parameters]

    def with_priors(self, parameters: Sequence[Parameter], chosen: set[str]) -> CovariateModels:
        """`parameters` with the user's priors applied; `chosen` names those that the user set."""
        remaining, names = iter(parameters), frozenset(chosen)
        updated = CovariateModels([], [], np.empty(self._rows), np.empty(self._rows))
        for model in map(copy, self._models):
            model.equations = [
                replace(e, parameters=tuple(islice(remaining, len(e.parameters))), chosen=names)
                for e in model.equations
            ]
            updated._models.append(model)
        return updated

    def prior_text(self) -> dict[str, str]:
        return {name: text for e in self._equations for name, text in e.prior_text().items()}

    def notes(self) -> list[str]:
        """A sentence for each gap on how it is modelled."""
        return [model.note() for model in self._models]

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """For each gap, an interval that holds its observed and imputed values."""
        return [pilot.limits for pilot in self._pilots]

    @property
    def widths(self) -> list[int]:
        """For each gap, the number of candidates that a unit is offered."""
        return [model.width for model in self._models]

    @property
    def units(self) -> list[tuple[Indices, Indices]]:
        """For each gap, (starts, rows): missing unit k fills rows[starts[k]:starts[k + 1]]."""
        return [model.missing_rows for model in self._models]

    @cached_property
    def initial(self) -> Floats:
        """The gaps, completed with their regressions' means and likeliest levels."""
        return self._fill(None)

    @cached_property
    def _pilots(self) -> list[Pilot]:
        completed, rng = np.empty((self._rows, len(self._models))), np.random.default_rng(0)
        pilots = []
        for slot, model in enumerate(self._models):
            pilots.append(fit_pilot(model, completed))
            completed[:, slot] = pilots[-1].fill(completed, rng)
        return pilots

    def _fill(self, rng: np.random.Generator | None) -> Floats:
        completed = np.empty((self._rows, len(self._models)), order="F")
        for slot, pilot in enumerate(self._pilots):
            completed[:, slot] = pilot.fill(completed, rng)
        return completed

    @cached_property
    def _modes(self) -> list[list[tuple[Floats, Floats | None]]]:
        """For each gap's equations, a typical θ and the preconditioner of its updates."""
        completed = self._fill(np.random.default_rng(0))
        modes: list[list[tuple[Floats, Floats | None]]] = []
        for slot, pilot in enumerate(self._pilots):
            own, *selection = pilot.model.equations
            data = pilot.model.data(completed, slot)
            theta = pilot.theta
            modes.append(
                [(theta, None) if own.conjugate else find_mode(own, data[0], theta, pilot.spent)]
            )
            modes[-1] += [find_mode(equation, data[1], equation.start) for equation in selection]
        return modes

    def compile(self, state: Any = None, rng: np.random.Generator | None = None) -> Covariates:
        """A chain that resumes from `state`, or starts from missing values drawn with `rng`."""
        completed = self._fill(rng) if state is None else state[0]
        width = max(self.widths, default=1)
        regressions, links = [], [list[Link]() for _ in self._models]
        for slot, model in enumerate(self._models):
            parts = zip(
                model.equations, model.data(completed, slot), self._modes[slot], strict=True
            )
            compiled = [equation.compile(*data, *mode, width) for equation, data, mode in parts]
            regressions.append(compiled)
            column = model.equations[0].steady
            for parent_slot, parent in zip(model.gap.parents, model.parents, strict=True):
                links[parent_slot].append(Link(compiled[0], column, False, *parent.overlap(model)))
                column += len(parent.names)
            for equation, selection in zip(model.equations[1:], compiled[1:], strict=True):
                starts, units, shares = model.overlap(model)
                shares /= equation.scales[-1]
                links[slot].append(Link(selection, equation.steady, True, starts, units, shares))
        columns = [
            Column(pilot.model, compiled[0], own_links, pilot.limits)
            for pilot, compiled, own_links in zip(self._pilots, regressions, links, strict=True)
        ]
        chain = Covariates(completed, columns, [each for own in regressions for each in own])
        if state is not None:
            chain.resume(state)
        return chain

    def complete(self, gaps: Floats, predictors: Sequence[Floats], parameters: Floats) -> Floats:
        """Equally likely completions (Q, m, V) of new rows (m, V), under parameters (Q, k)."""
        return complete(self._pilots, np.asarray(gaps, float), predictors, np.asarray(parameters))

    def draw_parameters(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws (size, k) from the prior; NaN where it is improper."""
        return np.hstack([np.empty((size, 0)), *(e.draw(rng, size) for e in self._equations)])
