"""The regressions for one incomplete column, with their default priors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpreg._types import Floats, Integers
from gpreg.design.gaps import Gap
from gpreg.errors import DataError
from gpreg.missing.equation import Equation
from gpreg.priors import Distribution, Parameter

CANDIDATES, FEW_CANDIDATES = 12, 8  # a linear term gives a missing value no further modes
MANY_CANDIDATES = 36  # enough to stand for a missing value's whole distribution
SLOPE_SD = 2.5  # for a standardised column, when columns are few
SELECTION_SD = 1.0  # for the log odds of being missing, per sd of the value itself
LOGIT_SPREAD = 2.0  # stands for the outcome's sd on the logit scale
MOST_COPIES = 20_000  # of rows with frequency weights, that a mixture holds one by one

Indices = NDArray[np.intc]


def moments(columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Means and sds. A constant column's scale is its size, or 1."""
    shares = weights / weights.sum()
    shifted = columns - columns[0]
    means = shares @ shifted
    sds = np.sqrt(shares @ np.square(shifted - means))
    return columns[0] + means, np.where(sds > 0, sds, np.where(columns[0], abs(columns[0]), 1.0))


def slope_sds(columns: int, observed: float, spread: float) -> Floats:
    """As columns come to outnumber observations, their joint effect's sd falls to `spread`."""
    crowding = columns * min(1.0, columns / observed)
    return np.full(columns, (SLOPE_SD**-2 + crowding / spread**2) ** -0.5)


class GapModel:
    """`equations` holds the column's linear regression and, if not at random, its selection model.

    A flexible column has a default model in place of the first, on the same standardised design.
    """

    def __init__(
        self,
        gap: Gap,
        predictors: Floats,
        parents: Sequence[GapModel],
        y: Floats,
        frequencies: Floats,
    ) -> None:
        self.gap, self.parents, self.y = gap, parents, y
        predictors, bounds = self.split(predictors)
        self.predictors = predictors
        self.term = f"mi({gap.name})"
        self._group(frequencies)
        seen = ~np.isnan(self.values)
        self.observed = float(self.weights[seen].sum())
        self.bounds = self._unit_bounds(bounds)
        if not seen.any():
            raise DataError(f"{gap.name} has no observed values, so it cannot be imputed.")
        # Copies of a row share one imputed value, whose density therefore counts once.
        self.own_weights = np.where(seen, self.weights, 1.0)
        if gap.levels:
            self.names = [f"[T.{level}]" for level in gap.levels[1:]]
            means = np.average(self.features(self.values[seen]), 0, self.weights[seen])
            self.moments = raw_moments = means, np.ones(len(means))
        else:
            self.names = [""]
            self.moments = moments(self.features(self.values[seen]), self.weights[seen])
            raw_moments = moments(self.values[seen, None], self.weights[seen])
        complete = moments(predictors, frequencies)
        self.equations = [self._own_equation(complete, self.observed)]
        if gap.mechanism == "mnar":
            response = moments(y[:, None], frequencies)
            self.equations.append(self._selection_equation(complete, response, raw_moments))

    def _group(self, frequencies: Floats) -> None:
        """Sort the rows into units."""
        unit = self.gap.unit
        self._order = np.argsort(unit, kind="stable")
        sizes = np.bincount(unit)
        self._firsts = np.cumsum(sizes) - sizes
        self.shares = frequencies / np.bincount(unit, frequencies)[unit]
        # Repeating a subject's row does not make another subject.
        self.weights = frequencies[self._order] if sizes.max() == 1 else np.ones(len(sizes))
        self.values = np.fmax.reduceat(self.gap.values[self._order], self._firsts)
        absent = np.isnan(self.values)
        self.missing = np.flatnonzero(absent).astype(np.intc)
        self.missing_rows = (
            np.append(0, np.cumsum(sizes[absent])).astype(np.intc),
            self._order[absent[unit[self._order]]].astype(np.intc),
        )

    def split(self, predictors: Floats) -> tuple[Floats, Floats]:
        """`Rows.predictors` as the predictors proper, and each row's lowest and highest value."""
        count = len(self.gap.predictor_names)
        bounds = predictors[:, count:].T if any(self.gap.limits) else np.array([[-inf], [inf]])
        return predictors[:, :count], np.broadcast_to(bounds, (2, len(predictors)))

    def _unit_bounds(self, bounds: Floats) -> Floats:
        """The missing units' lowest and highest values, from the tightest of their rows'."""
        gap = self.gap
        low = np.maximum.reduceat(bounds[0, self._order], self._firsts)[self.missing]
        high = np.minimum.reduceat(bounds[1, self._order], self._firsts)[self.missing]
        least = np.maximum(low, 0 if gap.logged else gap.lower)
        if count := np.count_nonzero(least >= np.minimum(high, gap.upper)):
            raise DataError(
                f"The bounds of {self.term} leave no room for {count} of its missing values. "
                "Each lower bound must be below its upper bound."
            )
        return np.array([low, high])

    @property
    def cases(self) -> tuple[Integers, Floats]:
        """The units and then their further copies, with their weights.

        Each copy of a row has its own component of a mixture, and its own unrounded value. Past
        MOST_COPIES, one stands for several, which adds a little noise to the draws.
        """
        further = np.ceil(self.own_weights) - 1
        further = np.floor(further * min(1, MOST_COPIES / max(further.sum(), 1))).astype(int)
        units = np.arange(further.size)
        units = np.append(units, units.repeat(further))
        return units, (self.own_weights / (further + 1))[units]

    @property
    def listed(self) -> list[Equation]:
        """The equations whose parameters the fit lists."""
        return self.equations[self.gap.flexible :]

    @property
    def hides_a_tail(self) -> bool:
        """Whether values go missing for their size, in a way that no other column shows."""
        return self.has_free_slope or any(self.gap.limits)

    @property
    def has_free_slope(self) -> bool:
        return self.gap.mechanism == "mnar" and self.equations[1].parameters[-1].fixed is None

    @property
    def width(self) -> int:
        """The number of candidates that a unit is offered."""
        if self.gap.levels:
            return len(self.gap.levels)
        if self.has_free_slope:
            return MANY_CANDIDATES
        return FEW_CANDIDATES if self.gap.flexible and self.gap.plain else CANDIDATES

    @property
    def sources(self) -> list[int]:
        """A number for each column of the design, which a parent's columns share."""
        steady = self.equations[0].steady
        own = (steady + k for k, parent in enumerate(self.parents) for _ in parent.names)
        return [*range(steady), *own]

    @property
    def label(self) -> str:
        return f"log({self.gap.name})" if self.gap.logged else self.gap.name

    def _own_equation(self, complete: tuple[Floats, Floats], observed: float) -> Equation:
        gap = self.gap
        names = [*gap.predictor_names, *(p.label + end for p in self.parents for end in p.names)]
        names = [f"`{name}`" if name in ("Intercept", "sd") else name for name in names]
        means, scales = np.hstack([([0.0], [1.0]), complete, *(p.moments for p in self.parents)])
        steady = 1 + len(gap.predictor_names)
        if gap.levels:
            sds = slope_sds(len(names), observed, LOGIT_SPREAD) / scales[1:]
            parameters = [
                parameter
                for level in gap.levels[1:]
                for parameter in self._coefficients(f"{self.term}[{level}]", names, sds)
            ]
            return Equation(tuple(parameters), means, scales, steady)
        centre, scale = (float(each[0]) for each in self.moments)
        sds = slope_sds(len(names), observed, 1.0) * scale / scales[1:]
        parameters = self._coefficients(self.term, names, sds)
        parameters[0] = replace(parameters[0], start=centre, scale=scale)
        prior = Distribution("halft", (3.0,), scale=scale)
        parameters.append(
            Parameter(f"{self.term}.sd", "covariate", self.term, scale, prior, lower=0.0)
        )
        with np.errstate(divide="ignore"):
            ends = np.maximum([gap.lower, gap.upper], 0 if gap.logged else -inf)
            lower, upper = (self.features(ends)[:, 0] - centre) / scale
        return Equation(tuple(parameters), means, scales, steady, centre, scale, (lower, upper))

    def _selection_equation(self, *parts: tuple[Floats, Floats]) -> Equation:
        reserved = ("Intercept", "response", "slope")
        names = [f"`{name}`" if name in reserved else name for name in self.gap.predictor_names]
        names.append("response")
        steady = 1 + len(names)
        means, scales = np.hstack([([0.0], [1.0]), *parts])
        sds = slope_sds(len(names), self.weights.sum(), LOGIT_SPREAD)
        sds = np.append(sds, np.full(len(self.names), SELECTION_SD)) / scales[1:]
        names += [f"slope{end}" for end in self.names]
        parameters = self._coefficients(f"{self.term}.missing", names, sds)
        if (slope := self.gap.slope) is not None:
            parameters[steady:] = [
                replace(each, prior=None, fixed=slope, start=slope) for each in parameters[steady:]
            ]
        return Equation(tuple(parameters), means, scales, steady)

    def _coefficients(self, prefix: str, names: Sequence[str], sds: Floats) -> list[Parameter]:
        """An intercept, whose default prior `Equation` supplies, and slopes."""
        parameters = [Parameter(f"{prefix}.Intercept", "covariate", self.term, 0.0)]
        for name, sd in zip(names, sds.tolist(), strict=True):
            prior = Distribution("norm", scale=sd)
            parameters.append(
                Parameter(f"{prefix}.{name}", "covariate", self.term, 0.0, prior, scale=sd)
            )
        return parameters

    def features(self, values: Floats, raw: bool = False) -> Floats:
        """Values as columns of a regression, along a new last axis."""
        column = values[..., None]
        if self.gap.levels:
            return np.where(np.isnan(column), np.nan, column == np.arange(1, len(self.gap.levels)))
        return np.log(column) if self.gap.logged and not raw else column

    def standardise(self, values: Floats) -> Floats:
        """Values as the outcome of their own regression."""
        own = self.equations[0]
        return ((np.log(values) if self.gap.logged else values) - own.centre) / own.scale

    def restore(self, z: ArrayLike) -> Floats:
        values = self.equations[0].centre + self.equations[0].scale * np.asarray(z)
        return np.exp(values) if self.gap.logged else values

    def own_design(self, predictors: Floats, completed: Floats) -> Floats:
        """The rows' design, from completed gaps along the last axis."""
        pairs = zip(self.gap.parents, self.parents, strict=True)
        blocks = [parent.features(completed[..., slot]) for slot, parent in pairs]
        return self.equations[0].design([predictors, *blocks])

    def selection_design(self, predictors: Floats, y: Floats, values: Floats) -> Floats:
        return self.equations[1].design([predictors, y[..., None], self.features(values, raw=True)])

    def average(self, design: Floats) -> Floats:
        """The units' design, from the rows'."""
        weighted = (design * self.shares[:, None])[self._order]
        return (
            np.add.reduceat(weighted, self._firsts) if len(self.values) < len(design) else weighted
        )

    def unit_design(self, completed: Floats) -> Floats:
        return self.average(self.own_design(self.predictors, completed))

    def unit_values(self, column: Floats) -> Floats:
        return column[self._order[self._firsts]]

    def filled(self, imputed: Floats) -> Floats:
        """The rows' values, given the missing units'."""
        values = self.values.copy()
        values[self.missing] = imputed
        return values[self.gap.unit]

    def selection_data(self, column: Floats) -> tuple[Floats, Floats, Floats]:
        """The selection model's design, outcome and weights."""
        design = self.average(self.selection_design(self.predictors, self.y, column))
        return design, np.isnan(self.values).astype(float), self.weights

    def overlap(self, child: GapModel) -> tuple[Indices, Indices, Floats]:
        """The share of each of the child's units that each missing unit fills, by sparse rows."""
        starts, rows = self.missing_rows
        count = len(child.values)
        owners = np.repeat(np.arange(len(self.missing)), np.diff(starts))
        pairs, entry = np.unique(owners * count + child.gap.unit[rows], return_inverse=True)
        starts = np.searchsorted(pairs // count, np.arange(len(starts))).astype(np.intc)
        shares = np.bincount(entry, child.shares[rows]).astype(float)
        return starts, (pairs % count).astype(np.intc), shares

    def note(self, model: str) -> str:
        """A sentence on how the column is imputed, from this kind of model."""
        gap = self.gap
        names = [*gap.predictor_names, *(parent.label for parent in self.parents)]
        given = ", ".join(names) if len(names) <= 6 else f"{len(names)} covariates"
        model += f" given {given}" if names else " with no predictors"
        if not gap.flexible and (gap.lower > -inf or gap.upper < inf):
            model += f", truncated to [{gap.lower:g}, {gap.upper:g}]"
        for side, column in zip(("above", "below"), gap.limits, strict=True):
            model += f", {side} {column}" if column else ""
        if len(self.values) < len(gap.values):
            model += ", once per subject"
        mechanism = "at random"
        if gap.mechanism == "mnar":
            slope = self.equations[1].parameters[-1].fixed
            how = "estimated" if slope is None else f"fixed at {slope:g}"
            mechanism = f"not at random (slope {how})"
        return f"{gap.name} is imputed from {model}, as missing {mechanism}."
