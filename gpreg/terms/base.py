"""What a problem asks of a term. The defaults suit one that has no part in that question."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpreg._types import Floats, Integers, Matrix
from gpreg.design import Design, Rows
from gpreg.families import Family, Response, Scale
from gpreg.missing import CovariateModels
from gpreg.priors import Parameter
from gpreg.solvers.process import Process
from gpreg.terms.amplitude import process_amplitude
from gpreg.terms.drawn import DrawnCoefficients


@dataclass(frozen=True, eq=False)
class Training:
    """The data from which terms take their scales and default priors."""

    design: Design
    family: Family
    used: Integers | slice  # the design's rows that count
    rows: Rows  # those rows, with a starting value in each gap
    response: Response
    missing: Any  # (rows, gaps): a mask of the missing values
    covariates: CovariateModels | None
    given: Collection[str]  # the keys of the user's priors
    predictor: int = field(default=0, kw_only=True)  # whose terms are asking

    @cached_property
    def scales(self) -> list[Scale]:
        """Of each linear predictor."""
        return [self.family.scale_of(each.name) for each in self.design.submodels]

    @property
    def scale(self) -> Scale:
        return self.scales[self.predictor]

    @cached_property
    def amplitude(self) -> float:
        submodel, scale = self.design.submodels[self.predictor], self.scale
        if not (self.design.gps and scale.vague_priors and submodel.intercept):
            return scale.amplitude
        slopes = self.rows.linear[:, submodel.slopes]
        return process_amplitude(slopes, self.rows.offset, self.response, scale.amplitude)

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """Of each gap's values."""
        if self.covariates:
            return self.covariates.ranges
        return [(gap.values.min(), gap.values.max()) for gap in self.design.gaps]


class Value(NamedTuple):
    """A part of η for each draw at each row: `table` itself, or `table` times `columns`."""

    table: Matrix  # (draws, rows), or (draws, columns)
    columns: Floats | None = None  # (columns, rows)

    def at(self, draws: Integers | slice) -> Floats:
        return self._spread(self.table[draws])

    def mean(self) -> Floats:
        return self._spread(self.table.mean(axis=0))

    def _spread(self, table: Matrix) -> Floats:
        return np.asarray(table if self.columns is None else table @ self.columns)


@dataclass(frozen=True, eq=False)
class Term:
    """One summand of a linear predictor, beyond the linear terms.

    It enters η in one of three ways: as processes that the solver holds; through the offset, as a
    known function of θ; or with coefficients that an update of its own draws. `values` is always
    (draws, all of the problem's parameters).
    """

    label: str
    first: int  # the slot of its first parameter
    parameters: tuple[Parameter, ...]

    heading: ClassVar[str]  # of its parameters' table in a summary
    in_offset: ClassVar[bool] = False
    has_update: ClassVar[bool] = False  # which draws its `updated_slots`
    # Whether that update puts its value in the offset, and so needs a draw of the rest of η.
    updates_offset: ClassVar[bool] = False

    @classmethod
    def of(cls, spec: Any, training: Training, first: int) -> Self:
        """With its default priors."""
        raise NotImplementedError

    @property
    def slots(self) -> slice:
        return slice(self.first, self.first + len(self.parameters))

    @property
    def discrete_slots(self) -> list[int]:
        """Of parameters that the data may leave only one value, though the chains mix well."""
        return []

    def under(
        self, parameters: Sequence[Parameter], chosen: Collection[str], may_centre: bool
    ) -> Self:
        """Under the problem's final priors, of which the user gave the `chosen`.

        With `may_centre`, an intercept or the cutpoints can make up for centring its columns.
        """
        return replace(self, parameters=tuple(parameters[self.slots]))

    def on(self, training: Training) -> Self:
        """On further rows, with the same parameters and scales."""
        return self

    def processes(self, training: Training) -> Iterator[Process]:
        return iter(())

    def value(self, values: Floats, rows: Rows, slopes: Matrix | None = None) -> Value | None:
        """What it adds to η besides its processes. `slopes` are those that its update drew."""
        return None

    def derivatives(self, at: Floats, slots: Integers, rows: Rows) -> Floats:
        """Of its `value` in these of its parameters, at one parameter vector: (slots, rows)."""
        sizes = 1e-6 * (
            np.abs(at[slots]) + [1e-3 * self.parameters[j - self.first].scale for j in slots]
        )
        steps = np.zeros((slots.size, at.size))
        steps[np.arange(slots.size), slots] = sizes
        value = self.value(at + np.vstack([steps, -steps]), rows)
        assert value
        above, below = np.split(value.at(slice(None)), 2)
        return (above - below) / (2 * sizes[:, None])

    def draw_parameters(self, values: Floats, rng: np.random.Generator) -> None:
        """Fill in the prior draws of any parameters that have no distribution of their own."""

    def prior_text(self) -> dict[str, str]:
        """For any parameters whose prior is not their `Parameter.prior`."""
        return {}

    def settle(self, centre: Floats, draws: Floats) -> None:
        """Mend the draws' medians, where those of its parameters make no sense together."""

    @property
    def updated_slots(self) -> Integers:
        """Of the parameters that an update of its own draws, and θ leaves out."""
        return np.r_[self.slots] if self.has_update else np.zeros(0, np.intp)

    def draw_multipliers(
        self, values: Floats, rows: Rows, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """From the prior, for each of its processes whose multiplier moves: (draws, rows)."""
        return {}

    def require_slope(self, name: str, design: Design, rows: Rows) -> None:
        """Raise if it changes in steps with this column at these rows, whatever its kernel."""

    def footnotes(self) -> list[str]:
        """For a summary, on how to read its parameters."""
        return []

    # Only for a term that has an update.

    @property
    def drawn_columns(self) -> int:
        """Of the slopes that `pool` gives."""
        raise NotImplementedError

    def draw(self, values: Floats, rows: Rows, rng: np.random.Generator) -> Floats:
        """Its value under the prior, given these parameters."""
        raise NotImplementedError

    def pool(self, records: Sequence[Mapping[str, Any]], values: Floats) -> DrawnCoefficients:
        """Its draws, from the record of each chain. It fills in its `values`."""
        raise NotImplementedError

    def restore(self, record: Mapping[str, Any], slopes: Matrix, chains: int) -> DrawnCoefficients:
        """The same from a saved fit."""
        raise NotImplementedError

    def centring(self, slopes: Matrix) -> Floats:
        """How much less than its `value` the sampler saw, in each draw."""
        return np.zeros(slopes.shape[0])
