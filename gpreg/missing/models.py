"""The joint model of the incomplete columns: each is regressed on those before it."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from gpreg._cython.missing.covariates import Covariates, Link
from gpreg._cython.missing.regressions import Regression
from gpreg._types import Floats
from gpreg.design.gaps import Gap
from gpreg.missing.completion import OwnModel, complete
from gpreg.missing.defaults import default_model
from gpreg.missing.equation import Equation
from gpreg.missing.gap_model import GapModel, Indices
from gpreg.missing.mixture import Mixture
from gpreg.missing.pilot import find_mode, fit_pilot
from gpreg.priors import Parameter

WARM_UP = 60  # updates of a default model before its chain starts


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
        return [equation for model in self._models for equation in model.listed]

    @property
    def parameters(self) -> list[Parameter]:
        return [each for equation in self._equations for each in equation.parameters]

    @property
    def size(self) -> int:
        """The numbers in a draw: `parameters`, and then those of the default models."""
        own = (pilot.size for pilot in self._pilots if pilot.model.gap.flexible)
        return len(self.parameters) + sum(own)

    def with_priors(self, parameters: Sequence[Parameter], chosen: set[str]) -> CovariateModels:
        """`parameters` with the user's priors applied; `chosen` names those that the user set."""
        if list(parameters) == self.parameters and not chosen & {each.name for each in parameters}:
            return self
        remaining, names = iter(parameters), frozenset(chosen)
        updated = CovariateModels([], [], np.empty(self._rows), np.empty(self._rows))
        for model in map(copy, self._models):
            model.equations = model.equations[: model.gap.flexible] + [
                replace(e, parameters=tuple(islice(remaining, len(e.parameters))), chosen=names)
                for e in model.listed
            ]
            updated._models.append(model)
        return updated

    def prior_text(self) -> dict[str, str]:
        return {name: text for e in self._equations for name, text in e.prior_text().items()}

    def notes(self) -> list[str]:
        """A sentence for each gap on how it is modelled."""
        return [pilot.model.note(pilot.kind) for pilot in self._pilots]

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """For each gap, an interval that holds its observed and imputed values."""
        return [pilot.limits for pilot in self._pilots]

    @property
    def widths(self) -> list[int]:
        """For each gap, the number of candidates that a unit is offered."""
        return [model.width for model in self._models]

    @property
    def free_slopes(self) -> list[bool]:
        """For each gap, whether it is of numbers whose selection slope is estimated."""
        return [model.has_free_slope and not model.gap.levels for model in self._models]

    @property
    def last_mixture(self) -> Mixture | None:
        """The default model of the last gap, if it is of numbers and no other model reads them."""
        last = self._pilots[-1]
        return last if isinstance(last, Mixture) and len(last.model.equations) == 1 else None

    @property
    def units(self) -> list[tuple[Indices, Indices]]:
        """For each gap, (starts, rows): missing unit k fills rows[starts[k]:starts[k + 1]]."""
        return [model.missing_rows for model in self._models]

    @cached_property
    def initial(self) -> Floats:
        """The gaps, completed with their regressions' means and likeliest levels."""
        return self._fill(None)

    @cached_property
    def _pilots(self) -> list[OwnModel]:
        completed, rng = np.empty((self._rows, len(self._models))), np.random.default_rng(0)
        pilots = []
        for slot, model in enumerate(self._models):
            pilots.append((default_model if model.gap.flexible else fit_pilot)(model, completed))
            completed[:, slot] = pilots[-1].fill(completed, rng)
        return pilots

    def _fill(self, rng: np.random.Generator | None) -> Floats:
        completed = np.empty((self._rows, len(self._models)), order="F")
        for slot, pilot in enumerate(self._pilots):
            completed[:, slot] = pilot.fill(completed, rng)
        return completed

    @cached_property
    def _prepared(self) -> list[tuple[OwnModel, tuple[Floats, Floats] | None]]:
        """Each gap's own model, ready to compile, and the mode of any selection model."""
        completed, prepared = self._fill(np.random.default_rng(0)), []
        for slot, (model, pilot) in enumerate(zip(self._models, self._pilots, strict=True)):
            mode = None
            for equation in model.equations[1:]:
                mode = find_mode(equation, model.selection_data(completed[:, slot]), equation.start)
            prepared.append((pilot.prepared(completed, slot), mode))
        return prepared

    def compile(self, state: Any = None, rng: np.random.Generator | None = None) -> Covariates:
        """A chain that resumes from `state`, or starts from missing values drawn with `rng`."""
        completed = self._fill(rng) if state is None else state[0]
        width = max(self.widths, default=1)
        owns, named, unnamed = [], list[Regression](), list[Regression]()
        links = [list[Link]() for _ in self._models]
        for slot, (pilot, mode) in enumerate(self._prepared):
            model, compiled = pilot.model, pilot.compile(completed, slot, width)
            owns.append(compiled[0])
            (unnamed if model.gap.flexible else named).extend(compiled)
            column = model.equations[0].steady
            for parent_slot, parent in zip(model.gap.parents, model.parents, strict=True):
                overlap = parent.overlap(model)
                links[parent_slot] += [
                    Link(each, column, False, *overlap) for each in compiled if each.reads_gaps
                ]
                column += len(parent.names)
            if mode:
                equation, data = model.equations[1], model.selection_data(completed[:, slot])
                named.append(equation.compile(*data, *mode, width))
                starts, units, shares = model.overlap(model)
                shares /= equation.scales[-1]
                links[slot].append(Link(named[-1], equation.steady, True, starts, units, shares))
        columns = [
            pilot.column(own, own_links)
            for pilot, own, own_links in zip(self._pilots, owns, links, strict=True)
        ]
        chain = Covariates(completed, columns, named + unnamed)
        if state is not None:
            chain.resume(state)
        elif rng:
            chain.warm_up(rng, WARM_UP)
        return chain

    def complete(
        self,
        gaps: Floats,
        predictors: Sequence[Floats],
        parameters: Floats,
        uniforms: Floats | None = None,
        confined: bool = False,
    ) -> Floats:
        """Equally likely completions (Q, m, V) of new rows (m, V), under draws (Q, size).

        `confined` keeps them within `ranges`. For the other options, see `completion.complete`.
        """
        thetas = self._thetas(np.asarray(parameters))
        return complete(
            self._pilots, thetas, np.asarray(gaps, float), predictors, uniforms, confined
        )

    def _thetas(self, parameters: Floats) -> list[list[Floats]]:
        """For each gap, its own model's θ and then any selection model's."""
        sizes = [len(equation.parameters) for equation in self._equations]
        sizes += [pilot.size for pilot in self._pilots if pilot.model.gap.flexible]
        parts = iter(np.split(parameters, np.cumsum(sizes), axis=1))
        named = [[each.theta(next(parts)) for each in model.listed] for model in self._models]
        return [
            [next(parts), *own] if model.gap.flexible else own
            for model, own in zip(self._models, named, strict=True)
        ]

    def draw_parameters(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws (size, k) from the prior; NaN where it is improper."""
        return np.hstack([np.empty((size, 0)), *(e.draw(rng, size) for e in self._equations)])
