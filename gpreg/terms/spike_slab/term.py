"""The slab of `spike_slab()`, and the models that its chains visited.

The coefficients of an included unit's standardised columns are N(0, sd²).
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gpreg._types import Floats, Integers, Matrix
from gpreg.design import Rows
from gpreg.design.aliasing import is_constant
from gpreg.errors import DataError, FormulaError
from gpreg.families import Response
from gpreg.priors import Distribution, Parameter
from gpreg.terms.base import Training, Value
from gpreg.terms.spike_slab.selection import Averaged, Selection, Units
from gpreg.terms.spike_slab.spec import Candidates, SpikeSlabSpec

MOST_ACTIVE = 1000  # columns in one model
LEVEL_SD = 0.5
SLAB_SPREAD, LATENT_SLAB_SPREAD = 1.0, 0.6  # on the log scale; separated classes need the second
WATCHED = 5  # coefficients whose convergence is checked


@dataclass(frozen=True, eq=False)
class SpikeSlab(Selection):
    candidates: Candidates
    centres: Floats
    scales: Floats  # infinite for a constant column, whose coefficient is 0

    heading, updates_offset = "Spike and slab", True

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
        units = Units.of(spec, candidates.units, candidates.starts, x / scales)
        return cls(spec.label, first, _defaults(units, training), units, candidates, means, scales)

    def under(
        self, parameters: Sequence[Parameter], chosen: Collection[str], may_centre: bool
    ) -> Self:
        centres = may_centre * self.centres
        return replace(super().under(parameters, chosen, may_centre), centres=centres)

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
        inclusion = np.mean([chain.inclusion for chain in chains], axis=0)
        return Coefficients(len(chains), slopes, self, inclusion)

    def restore(self, record: Mapping[str, Any], slopes: Matrix, chains: int) -> Averaged:
        return Coefficients(chains, slopes, self, self.restored_inclusion(record))

    def standardise(self, rows: Rows) -> Floats:
        return (rows.inputs[self.label] - self.centres) / self.scales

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
class Coefficients(Averaged):
    prior: SpikeSlab

    quantity = "coefficient × the column's sd"

    @property
    def names(self) -> list[str]:
        return self.prior.candidates.names

    @property
    def capacity(self) -> int:
        return MOST_ACTIVE

    @cached_property
    def watched(self) -> Integers:
        """The columns with the largest standardised effects, among those often included."""
        sizes = np.abs(self.mean[self.often]) * self.prior.scales[self.often]
        return self.often[np.argsort(-sizes)[:WATCHED]]

    def comparable(self, columns: Integers) -> Floats:
        scales = np.nan_to_num(self.prior.scales[columns], posinf=0)
        return np.asarray(np.concatenate(self.draws(columns)) * scales)


def _defaults(units: Units, training: Training) -> tuple[Parameter, ...]:
    expected = units.spec.expected or min(len(units) / 2, 10, max(len(training.rows) / 10, 1))
    spread = SLAB_SPREAD if training.family.vague_priors else LATENT_SLAB_SPREAD
    slab = Distribution("lognorm", (spread,), scale=training.amplitude / max(expected, 1) ** 0.5)
    return units.parameters(expected, LEVEL_SD, units.parameter("sd", slab, 0), "lengthscale")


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
