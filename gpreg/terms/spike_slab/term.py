"""The prior of `spike_slab()`, and the models that its chains visited.

A unit is included with probability Φ(g), where g is a Gaussian process over the units with mean
`level` and variance 1. The coefficients of an included unit's standardised columns are N(0, sd²).
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats, Integers, Matrix
from gpreg.design import Rows
from gpreg.design.aliasing import is_constant
from gpreg.errors import DataError, FormulaError
from gpreg.families import Response
from gpreg.priors import Distribution, Parameter
from gpreg.terms.base import Term, Training, Value
from gpreg.terms.drawn import DrawnCoefficients, Listing
from gpreg.terms.spike_slab.field import FieldFactors, Geometry, directions, factorise
from gpreg.terms.spike_slab.spec import Candidates, SpikeSlabSpec

MOST_ACTIVE = 1000  # columns in one model
MOST_STRUCTURED = 50_000  # units, since finding their neighbours takes quadratic time
FIELD_CELLS = 4_000_000  # of the inclusion field, drawn at once
LEVEL_SD = 0.5
SLAB_SPREAD, LATENT_SLAB_SPREAD = 1.0, 0.6  # on the log scale; separated classes need the second
COLUMNS_LENGTHSCALE = Distribution("lognorm", (0.4,), scale=0.7)
SPACINGS, SPACING_SPREAD = 5.0, 0.8  # the length-scale's median, in distances between neighbours
WATCHED = 5  # coefficients whose convergence is checked
OFTEN = 0.1  # of the draws
SELECTED_ABOVE = 0.5
FEWEST_SHOWN, MOST_SHOWN = 10, 30  # units in a summary


@dataclass(frozen=True, eq=False)
class SpikeSlab(Term):
    """Its parameters are model_size, sd, level and, with a structure, lengthscale."""

    candidates: Candidates
    centres: Floats
    scales: Floats  # infinite for a constant column, whose coefficient is 0
    geometry: Geometry | None

    heading = "Spike and slab"
    has_update = True

    @classmethod
    def of(cls, spec: SpikeSlabSpec, training: Training, first: int) -> Self:
        design, response, candidates = (
            training.design,
            training.response,
            training.design.encoder.inputs[spec.label],
        )
        assert isinstance(candidates, Candidates)
        _check_response(spec.label, response)
        x, shares = training.rows.inputs[spec.label], response.weights / response.weights.sum()
        means, has_constant = shares @ x, design.intercept or response.family.has_cutpoints
        scales = np.sqrt(shares @ np.square(x - has_constant * means))
        scales[is_constant(x) if has_constant else scales == 0] = np.inf
        geometry = _geometry(candidates, x, scales)
        parameters = _defaults(candidates, geometry, training)
        return cls(spec.label, first, parameters, candidates, means, scales, geometry)

    def under(
        self, parameters: Sequence[Parameter], chosen: Collection[str], may_centre: bool
    ) -> Self:
        if "model_size" in chosen:
            raise FormulaError(
                f"model_size takes no prior of its own. Give spike_slab() expected=, or give "
                f"{self.label}.level a prior."
            )
        own = tuple(parameters[self.slots])
        return replace(self, parameters=own, centres=may_centre * self.centres)

    @property
    def spec(self) -> SpikeSlabSpec:
        return self.candidates.spec

    @property
    def units(self) -> int:
        return len(self.candidates.blocks)

    @property
    def discrete_slots(self) -> list[int]:
        return [self.first]  # model_size

    def value(self, values: Floats, rows: Rows, slopes: Matrix | None = None) -> Value:
        assert slopes is not None
        return Value(slopes, np.ascontiguousarray(rows.inputs[self.label].T))

    def centring(self, slopes: Matrix) -> Floats:
        return np.asarray(slopes @ self.centres)

    def pool(self, records: Sequence[Mapping[str, Any]], values: Floats) -> Averaged:
        from scipy.sparse import csr_array

        chains = [Visited(*record["models"]) for record in records]
        columns, entries = np.concatenate([chain.entries for chain in chains]).T
        sizes = np.concatenate([[0], *(chain.heads[:, 0] for chain in chains)]).astype(np.intp)
        columns = columns.astype(np.intp)
        slopes = csr_array(
            (entries / self.scales[columns], columns, sizes.cumsum()),
            shape=(sizes.size - 1, self.scales.size),
        )
        heads = np.concatenate([chain.heads for chain in chains])
        values[:, self.slots] = heads[:, 1 : 1 + len(self.parameters)]
        return Averaged(len(chains), slopes, self, np.mean([c.inclusion for c in chains], axis=0))

    def restore(self, record: Mapping[str, Any], slopes: Matrix, chains: int) -> Averaged:
        if record["inclusion"].shape != (self.units,):
            raise ValueError(f"its inclusion probabilities do not suit {self.label}")
        return Averaged(chains, slopes, self, record["inclusion"])

    def standardise(self, rows: Rows) -> Floats:
        return (rows.inputs[self.label] - self.centres) / self.scales

    @cached_property
    def factors(self) -> FieldFactors | None:
        if self.geometry is None:
            return None
        return factorise(self.geometry, self.spec.kernel, self.parameters[3])

    def prior_text(self) -> dict[str, str]:
        return {"model_size": f"from the level, among {self.units:,}"}

    def draw_included(self, values: Floats, rng: np.random.Generator) -> np.ndarray:
        """Which units are included, (draws, units), given draws of this term's parameters."""
        noise = rng.standard_normal((len(values), self.units + 1))
        field = noise[:, 1:]
        if self.factors:
            gaps = np.log(values[:, 3, None] / self.factors.lengthscales)
            field = self.factors.colour(np.abs(gaps).argmin(axis=1), noise)
        return np.asarray(values[:, 2, None] + field > rng.standard_normal(field.shape))

    def draw_parameters(self, values: Floats, rng: np.random.Generator) -> None:
        step = max(1, FIELD_CELLS // self.units)
        for part in np.split(values[:, self.slots], range(step, len(values), step)):
            part[:, 0] = self.draw_included(part, rng).sum(axis=1)

    def draw(self, values: Floats, rows: Rows, rng: np.random.Generator) -> Floats:
        values = values[:, self.slots]
        included = self.draw_included(values, rng).repeat(np.diff(self.candidates.starts), axis=1)
        slopes = included * values[:, 1, None] * rng.standard_normal(included.shape)
        return slopes @ self.standardise(rows).T


class Visited(NamedTuple):
    """What one chain's `Selector` recorded."""

    inclusion: Floats
    heads: Floats  # for each draw: its number of columns, then the term's parameters
    entries: Floats  # pairs of a column and its standardised coefficient, draw after draw


@dataclass(frozen=True, eq=False)
class Averaged(DrawnCoefficients):
    """The coefficients over all the models that were visited."""

    prior: SpikeSlab
    inclusion: Floats  # of each unit

    @property
    def names(self) -> list[str]:
        return self.prior.candidates.names

    @cached_property
    def watched(self) -> Integers:
        """The columns with the largest standardised effects, among those often included."""
        visits = np.bincount(self.slopes.indices, minlength=self.mean.size)
        moved = np.flatnonzero((visits > OFTEN * self.slopes.shape[0]) & (self.mean != 0))
        return moved[np.argsort(-np.abs(self.mean[moved]) * self.prior.scales[moved])[:WATCHED]]

    def leading(self) -> tuple[Integers, Integers]:
        """The columns of the few likeliest units, and the unit of each."""
        count = np.clip(np.sum(self.inclusion > SELECTED_ABOVE), FEWEST_SHOWN, MOST_SHOWN)
        units = np.argsort(-self.inclusion.round(3), kind="stable")[:count]
        starts = self.prior.candidates.starts
        columns = np.concatenate([np.arange(starts[unit], starts[unit + 1]) for unit in units])
        return columns, units.repeat(np.diff(starts)[units])

    def listing(self) -> Listing:
        columns, units = self.leading()
        heading = f"Likeliest {np.unique(units).size}"
        return Listing(heading, columns, {"inclusion": self.inclusion[units]})

    def overview(self) -> dict[str, str]:
        spec, count = self.prior.spec, np.sum(self.inclusion > SELECTED_ABOVE)
        text = f"{count:,} of {self.prior.units:,} have inclusion above {SELECTED_ABOVE}"
        if spec.structure != "none":
            text += f"; {spec.kernel} kernel over {spec.structure}"
        return {"Selected:": text}

    def record(self) -> dict[str, Any]:
        return {"inclusion": self.inclusion}

    def notes(self) -> list[str]:
        if np.diff(self.slopes.indptr).max() < MOST_ACTIVE:
            return []
        return [f"{self.prior.label} reached its limit of {MOST_ACTIVE:,} columns in one model."]


def _geometry(candidates: Candidates, x: Floats, scales: Floats) -> Geometry | None:
    spec, units = candidates.spec, len(candidates.blocks)
    if spec.structure == "none":
        return None
    if units > MOST_STRUCTURED:
        raise DataError(
            f"{spec.label} has {units:,} columns, and a structure allows "
            f"{MOST_STRUCTURED:,}. Use structure='none', or fewer columns."
        )
    if spec.structure == "columns":
        return Geometry(directions(x / scales, candidates.starts), angular=True)
    return Geometry(np.array(spec.coordinates or np.arange(units)[:, None], float), angular=False)


def _defaults(
    candidates: Candidates, geometry: Geometry | None, training: Training
) -> tuple[Parameter, ...]:
    label, units = candidates.label, len(candidates.blocks)

    def parameter(name: str, prior: Distribution, lower: float = -np.inf) -> Parameter:
        start = float(prior.ppf(0.5))
        return Parameter(f"{label}.{name}", "selection", label, start, prior, lower=lower)

    expected = candidates.spec.expected or min(units / 2, 10, max(len(training.rows) / 10, 1))
    spread = SLAB_SPREAD if training.family.vague_priors else LATENT_SLAB_SPREAD
    slab = Distribution("lognorm", (spread,), scale=training.amplitude / max(expected, 1) ** 0.5)
    level = float(np.sqrt(2) * ndtri(expected / units))
    parameters = (
        Parameter("model_size", "selection", label, expected),
        parameter("sd", slab, 0),
        parameter("level", Distribution("norm", loc=level, scale=LEVEL_SD)),
    )
    if not geometry:
        return parameters
    prior = COLUMNS_LENGTHSCALE
    if not geometry.angular:
        prior = Distribution("lognorm", (SPACING_SPREAD,), scale=SPACINGS * geometry.spacing())
    return *parameters, parameter("lengthscale", prior, 0)


def _check_response(label: str, response: Response) -> None:
    if response.family.conjugate:
        return
    if not response.family.categorical or response.link not in ("logit", "probit"):
        raise FormulaError(
            f"{label} needs a Gaussian response, or binary() or ordinal() with the logit or probit "
            f"link, not {response.family.name}() with the {response.link} link."
        )
    if np.any(response.weights % 1):
        raise DataError(f"With {label}, the weights of categories must be whole numbers.")
