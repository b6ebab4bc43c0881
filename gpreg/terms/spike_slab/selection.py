"""The prior on which units are included, and what the chains found of that.

A unit is included with probability Φ(g), where g is a Gaussian process over the units with mean
`level` and variance 1. Each kind of term says what a unit is, and what its slab is.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri

from gpreg._cython.likelihoods.links import Probit
from gpreg._cython.selection.inclusion import InclusionField
from gpreg._types import Floats, Integers, Mask
from gpreg.errors import DataError, FormulaError
from gpreg.priors import Distribution, Parameter, ParameterSpace
from gpreg.terms.base import Term
from gpreg.terms.drawn import DrawnCoefficients, Listing
from gpreg.terms.spike_slab.field import FieldFactors, Geometry, directions, factorise
from gpreg.terms.spike_slab.options import SelectionSpec

MOST_STRUCTURED = 50_000  # units, since finding their neighbours takes quadratic time
FIELD_CELLS = 4_000_000  # of the inclusion field, drawn at once
COLUMNS_LENGTHSCALE = Distribution("lognorm", (0.4,), scale=0.7)
SPACINGS, SPACING_SPREAD = 5.0, 0.8  # the length-scale's median, in distances between neighbours
OFTEN = 0.1  # of the draws
SELECTED_ABOVE = 0.5
FEWEST_SHOWN, MOST_SHOWN = 10, 30  # units in a summary


@dataclass(frozen=True, eq=False)
class Units:
    """What a term chooses among. A unit's columns enter together."""

    spec: SelectionSpec
    names: list[str]
    starts: Integers  # each unit's first column, and then the number of columns
    geometry: Geometry | None

    @classmethod
    def of(cls, spec: SelectionSpec, names: list[str], starts: Integers, x: Floats) -> Units:
        """`x` holds their standardised columns."""
        if spec.structure == "none":
            return cls(spec, names, starts, None)
        if len(names) > MOST_STRUCTURED:
            raise DataError(
                f"{spec.label} has {len(names):,} columns, and a structure allows "
                f"{MOST_STRUCTURED:,}. Use structure='none', or fewer columns."
            )
        if spec.structure == "columns":
            return cls(spec, names, starts, Geometry(directions(x, starts), angular=True))
        points = np.array(spec.coordinates or np.arange(len(names))[:, None], float)
        return cls(spec, names, starts, Geometry(points, angular=False))

    def __len__(self) -> int:
        return len(self.names)

    def parameter(self, name: str, prior: Distribution, lower: float = -np.inf) -> Parameter:
        label, start = self.spec.label, float(prior.ppf(0.5))
        return Parameter(f"{label}.{name}", "selection", label, start, prior, lower=lower)

    def parameters(
        self, expected: float, level_sd: float, slab: Parameter, reach: str
    ) -> tuple[Parameter, ...]:
        """Those of a `Selection`. `reach` is the name of the structure's length-scale."""
        level = float(np.sqrt(2) * ndtri(expected / len(self)))
        parameters = (
            Parameter("model_size", "selection", self.spec.label, expected),
            slab,
            self.parameter("level", Distribution("norm", loc=level, scale=level_sd)),
        )
        if not self.geometry:
            return parameters
        prior = COLUMNS_LENGTHSCALE
        if not self.geometry.angular:
            median = SPACINGS * self.geometry.spacing()
            prior = Distribution("lognorm", (SPACING_SPREAD,), scale=median)
        return *parameters, self.parameter(reach, prior, 0)


@dataclass(frozen=True, eq=False)
class Selection(Term):
    """Its parameters start with model_size, the slab's scale, level and, with a structure, that
    structure's length-scale."""

    units: Units

    has_update = True

    def under(
        self, parameters: Sequence[Parameter], chosen: Collection[str], may_centre: bool
    ) -> Self:
        if "model_size" in chosen:
            raise FormulaError(
                f"model_size takes no prior of its own. Give {self.label} expected=, or give "
                f"{self.label}.level a prior."
            )
        return super().under(parameters, chosen, may_centre)

    @property
    def discrete_slots(self) -> list[int]:
        return [self.first]  # model_size

    @property
    def drawn_columns(self) -> int:
        return int(self.units.starts[-1])

    def prior_text(self) -> dict[str, str]:
        return {"model_size": f"from the level, among {len(self.units):,}"}

    @cached_property
    def factors(self) -> FieldFactors | None:
        if self.units.geometry is None:
            return None
        return factorise(self.units.geometry, self.units.spec.field_kernel, self.parameters[3])

    def compile_field(self, state: Any, rng: np.random.Generator) -> InclusionField:
        """Going on from the state of another, or from None in a new chain."""
        level, count = ParameterSpace([self.parameters[2]]), len(self.units)
        if state is None:
            grid = int(self.factors.log_masses.argmax()) if self.factors else 0
            state = level.start.sum(), 0.0, grid, rng.standard_normal(count)
        return InclusionField(Probit(), level.compile(), count, self.factors, state)

    def draw_included(self, values: Floats, rng: np.random.Generator) -> Mask:
        """Which units are included, (draws, units), given draws of this term's parameters."""
        noise = rng.standard_normal((len(values), len(self.units) + 1))
        field = noise[:, 1:]
        if self.factors:
            gaps = np.log(values[:, 3, None] / self.factors.lengthscales)
            field = self.factors.colour(np.abs(gaps).argmin(axis=1), noise)
        return np.asarray(values[:, 2, None] + field > rng.standard_normal(field.shape))

    def draw_parameters(self, values: Floats, rng: np.random.Generator) -> None:
        step = max(1, FIELD_CELLS // len(self.units))
        for part in np.split(values[:, self.slots], range(step, len(values), step)):
            self.include(part, self.draw_included(part, rng), rng)

    def include(self, values: Floats, included: Mask, rng: np.random.Generator) -> None:
        """Complete these prior draws of its own parameters."""
        values[:, 0] = included.sum(axis=1)

    def restored_inclusion(self, record: Any) -> Floats:
        if record["inclusion"].shape != (len(self.units),):
            raise ValueError(f"its inclusion probabilities do not suit {self.label}")
        return np.asarray(record["inclusion"])


@dataclass(frozen=True, eq=False)
class Averaged(DrawnCoefficients):
    """What each column had from its slab, over all the models that were visited."""

    prior: Selection
    inclusion: Floats  # of each unit

    quantity: ClassVar[str]  # what `comparable` gives, for an axis

    @abstractmethod
    def comparable(self, columns: Integers) -> Floats:
        """Their draws, (draws, columns), in units that are the same for all."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The most columns that one model can hold."""

    @property
    def reached_capacity(self) -> bool:
        return bool(np.diff(self.slopes.indptr).max() >= self.capacity)

    @cached_property
    def often(self) -> Integers:
        """The columns that are often included."""
        visits = np.bincount(self.slopes.indices, minlength=self.mean.size)
        return np.flatnonzero((visits > OFTEN * self.slopes.shape[0]) & (self.mean != 0))

    def leading(self) -> tuple[Integers, Integers]:
        """The columns of the few likeliest units, and the unit of each."""
        count = np.clip(np.sum(self.inclusion > SELECTED_ABOVE), FEWEST_SHOWN, MOST_SHOWN)
        units = np.argsort(-self.inclusion.round(3), kind="stable")[:count]
        starts = self.prior.units.starts
        columns = np.concatenate([np.arange(starts[unit], starts[unit + 1]) for unit in units])
        return columns, units.repeat(np.diff(starts)[units])

    def listing(self) -> Listing:
        columns, units = self.leading()
        heading = f"Likeliest {np.unique(units).size}"
        return Listing(heading, columns, {"inclusion": self.inclusion[units]})

    def overview(self) -> dict[str, str]:
        units, count = self.prior.units, np.sum(self.inclusion > SELECTED_ABOVE)
        text = f"{count:,} of {len(units):,} have inclusion above {SELECTED_ABOVE}"
        if units.geometry:
            text += f"; {units.spec.field_kernel} kernel over {units.spec.structure}"
        return {"Selected:": text}

    def record(self) -> dict[str, Any]:
        return {"inclusion": self.inclusion}

    def notes(self) -> list[str]:
        if not (self.reached_capacity and self.capacity < self.mean.size):
            return []
        return [f"{self.prior.label} reached its limit of {self.capacity:,} columns in one model."]
