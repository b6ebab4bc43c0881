"""The prior of `spike_slab()`.

A unit is included with probability Φ(g), where g is a Gaussian process over the units with mean
`level` and variance 1. The coefficients of an included unit's standardised columns are N(0, sd²).
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gpreg._types import Floats
from gpreg.design import Design, Response, Rows
from gpreg.design.aliasing import is_constant
from gpreg.errors import DataError, FormulaError
from gpreg.families import Family
from gpreg.priors import Distribution, Parameter
from gpreg.selection.field import FieldFactors, Geometry, directions, factorise

MOST_ACTIVE = 1000  # columns in one model
MOST_STRUCTURED = 50_000  # units, since finding their neighbours takes quadratic time
LEVEL_SD = 0.5
SLAB_SPREAD, LATENT_SLAB_SPREAD = 1.0, 0.6  # on the log scale; separated classes need the second
COLUMNS_LENGTHSCALE = Distribution("lognorm", (0.4,), scale=0.7)
SPACINGS, SPACING_SPREAD = 5.0, 0.8  # the length-scale's median, in distances between neighbours


class SpikeSlab:
    """Its parameters are model_size, sd, level and, with a structure, lengthscale."""

    def __init__(
        self, design: Design, rows: Rows, response: Response, family: Family, amplitude: float
    ) -> None:
        assert design.candidates
        self.candidates, self.spec = design.candidates, design.candidates.spec
        self.label, self.units = self.spec.label, len(self.candidates.blocks)
        _check_response(self.label, response)
        x, shares = rows.inputs[self.label], response.weights / response.weights.sum()
        self.means = shares @ x
        has_constant = design.intercept or response.family == "ordinal"
        scales = np.sqrt(shares @ np.square(x - has_constant * self.means))
        idle = is_constant(x) if has_constant else scales == 0
        self.scales = np.where(idle, np.inf, scales)  # such a column's coefficient is 0
        self.centres = np.zeros_like(self.means)
        self.expected = self.spec.expected or min(self.units / 2, 10, max(len(x) / 10, 1))
        self.geometry = self._geometry(x)
        self.parameters: Sequence[Parameter] = self._defaults(family, amplitude)

    def _geometry(self, x: Floats) -> Geometry | None:
        structure = self.spec.structure
        if structure == "none":
            return None
        if self.units > MOST_STRUCTURED:
            raise DataError(
                f"{self.label} has {self.units:,} columns, and a structure allows "
                f"{MOST_STRUCTURED:,}. Use structure='none', or fewer columns."
            )
        if structure == "columns":
            return Geometry(directions(x / self.scales, self.candidates.starts), angular=True)
        points = self.spec.coordinates or np.arange(self.units)[:, None]
        return Geometry(np.array(points, float), angular=False)

    def _defaults(self, family: Family, amplitude: float) -> list[Parameter]:
        def parameter(name: str, prior: Distribution, lower: float = -np.inf) -> Parameter:
            start = float(prior.ppf(0.5))
            return Parameter(name, "selection", self.label, start, prior, lower=lower)

        label, spread = self.label, SLAB_SPREAD if family.gaussian else LATENT_SLAB_SPREAD
        slab = Distribution("lognorm", (spread,), scale=amplitude / max(self.expected, 1) ** 0.5)
        level = float(np.sqrt(2) * ndtri(self.expected / self.units))
        parameters = [
            Parameter("model_size", "selection", label, self.expected),
            parameter(f"{label}.sd", slab, 0),
            parameter(f"{label}.level", Distribution("norm", loc=level, scale=LEVEL_SD)),
        ]
        if self.geometry:
            prior = COLUMNS_LENGTHSCALE
            if not self.geometry.angular:
                median = SPACINGS * self.geometry.spacing()
                prior = Distribution("lognorm", (SPACING_SPREAD,), scale=median)
            parameters.append(parameter(f"{label}.lengthscale", prior, 0))
        return parameters

    def settle(
        self, parameters: Sequence[Parameter], chosen: Collection[str], centred: bool
    ) -> None:
        """Take the user's priors, and centre the columns if the intercept can make up for it."""
        if "model_size" in chosen:
            raise FormulaError(
                f"model_size takes no prior of its own. Give spike_slab() expected=, or give "
                f"{self.label}.level a prior."
            )
        self.parameters, self.centres = parameters, centred * self.means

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

    def draw_effects(self, values: Floats, rows: Rows, rng: np.random.Generator) -> Floats:
        """Its part of η under the prior: (draws, rows)."""
        included = self.draw_included(values, rng).repeat(np.diff(self.candidates.starts), axis=1)
        slopes = included * values[:, 1, None] * rng.standard_normal(included.shape)
        return slopes @ self.standardise(rows).T


def _check_response(label: str, response: Response) -> None:
    if response.family == "gaussian":
        return
    if response.family not in ("binary", "ordinal") or response.link not in ("logit", "probit"):
        raise FormulaError(
            f"{label} needs a Gaussian response, or binary() or ordinal() with the logit or probit "
            f"link, not {response.family}() with the {response.link} link."
        )
    if np.any(response.weights % 1):
        raise DataError(f"With {label}, the weights of categories must be whole numbers.")
