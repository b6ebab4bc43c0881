"""Predictions for any number of rows, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers, Mask
from gpreg.design import Design, Rows
from gpreg.errors import NotAvailableError
from gpreg.families import Response
from gpreg.posterior.integration import Integrator
from gpreg.posterior.posterior import Mixture, Posterior
from gpreg.results.arguments import check_alpha, find_label, read_probabilities
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.quantiles import response_quantiles
from gpreg.results.predictions.quantities import quantity
from gpreg.results.predictions.rates import highest_rate, rate_moments
from gpreg.results.withheld import without_intervals

CHUNK_CELLS = 2_000_000  # components × rows asked of the posterior at once
NOISY_COMPONENTS = 500  # enough for a quantile once the noise has smoothed each component
STATISTICS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]


def noise_variance(mixture: Mixture, weights: Floats) -> Floats:
    """σ²/w for a Gaussian response, as (S, n)."""
    return mixture.values[:, :1] ** 2 / weights


def observation_variance(mixture: Mixture, weights: Floats) -> Floats:
    noise = noise_variance(mixture, weights)
    return noise if mixture.variance is None else noise + mixture.variance


def kept_terms(posterior: Posterior, exclude: str | Iterable[str] | None) -> list[str] | None:
    """The labels that `exclude` leaves in, or None for all of them."""
    if exclude is None:
        return None
    design = posterior.design
    labels = dict.fromkeys([*design.term_labels, "offset"])
    labels |= {each.offset_label: None for each in design.submodels if each.offsets}
    labels |= {f"{each.prefix}Intercept": None for each in design.submodels if each.intercept}
    named = [exclude] if isinstance(exclude, str) else exclude
    excluded = {each for label in named for each in in_copies(design, label, labels)}
    excluded = {find_label(label, labels) for label in excluded}
    return [label for label in labels if label not in excluded]


def in_copies(design: Design, label: str, labels: Collection[str]) -> list[str]:
    """The labels of a term of the main right side, which may be repeated for several levels."""
    copies = design.submodels[: len(design.submodels) - len(design.response.modelled)]
    own = dict.fromkeys([label, *(f"{each.prefix}{label}" for each in copies)])
    return [each for each in own if each in labels] or [label]


def is_complete(rows: Rows) -> Mask:
    """The rows that lack nothing but what the fit can impute."""
    arrays = (rows.linear, rows.offset[:, None], *rows.inputs.values())
    return np.asarray(np.all([np.isfinite(each).all(axis=1) for each in arrays], axis=0))


def band_frame(
    posterior: Posterior,
    table: Floats,
    index: pd.Index,
    names: Sequence[str] = mix.STATISTICS,
    which: str = "mean",
) -> pd.DataFrame:
    """From (rows, statistics), or with a last axis for the response's levels."""
    table, columns = without_intervals(posterior, table), pd.Index(names)
    if table.ndim == 3:
        columns = pd.MultiIndex.from_product(list(map(range, table.shape[1:])))
        levels = quantity(posterior, which).levels
        columns = columns.set_levels([names, levels])  # in order, not alphabetical
    return pd.DataFrame(table.reshape(len(index), len(columns)), index, columns)


class Prediction:
    """The posterior at some rows. A row with a gap that the fit has no model for gets NaN.

    `terms` and `baseline` are as in `Posterior.predictor`. `cases` has any weights and extras.
    With `linear_scale`, `map` and `draw` are to describe the sum of the `terms`, which belong
    to one linear predictor. Otherwise they describe the response, and so have every predictor.
    """

    def __init__(
        self,
        posterior: Posterior,
        rows: Rows,
        index: pd.Index,
        cases: Response | None = None,
        terms: Collection[str] | None = None,
        baseline: Rows | None = None,
        linear_scale: bool = False,
    ) -> None:
        self._posterior, self._linear_scale = posterior, linear_scale
        self._rows = rows if terms is None else fill_unused(posterior, rows, terms)
        cases = cases or posterior.design.response.blank(len(rows))
        self._cases = posterior.design.with_multipliers(cases, self._rows)
        self._terms = terms
        self._baseline = baseline
        self.index = index
        # Small mixtures, since a dense fit pays a factorisation per component for each.
        self._kept: dict[bool, Mixture] = {}
        self._complete = np.flatnonzero(is_complete(self._rows))

    def __repr__(self) -> str:
        return f"<gpreg prediction for {len(self.index):,} rows; see .summary_frame()>"

    def summary_frame(self, alpha: float = 0.05, which: str = "mean") -> pd.DataFrame:
        """The mean response with its standard deviation and interval, and a new row's interval.

        For an ordinal response each of the six columns holds a column per level, and describes
        the event that a row falls in that level. For a binomial one all six are proportions of the
        row's trials, which count as 1 if the new rows lack their column.

        Any other `which` of `predict`, such as "sigma", has only the first four columns. So has
        the hazard of a survival response.
        """
        check_alpha(alpha)
        if which != "mean" or self._posterior.family.timed:
            return self._other_frame(alpha, which)
        family = self._posterior.family
        describe = self._event_frame if family.categorical else self._number_frame
        describe = self._gaussian_frame if family.conjugate else describe
        shape = (len(STATISTICS), *[len(self._levels)] * family.per_level)

        def table(mixture: Mixture, rows: Integers) -> Floats:
            return np.moveaxis(describe(mixture, rows, alpha), 0, 1).reshape(rows.size, -1)

        values = self.map(table, prod(shape)).reshape(len(self.index), *shape)
        return band_frame(self._posterior, values, self.index, STATISTICS)

    def quantiles(self, q: Any) -> pd.DataFrame:
        """Of a new response, as rows × q."""
        levels = read_probabilities(q)
        if self._posterior.family.unordered:
            raise NotAvailableError("Levels that have no order have no quantiles. Use predict().")
        if self._posterior.family.categorical:
            below = self.probabilities.cumsum(axis=1)[:, :-1, None] < levels
            codes = np.where(np.isnan(self.probabilities[:, :1]), np.nan, below.sum(axis=1))
            return pd.DataFrame(self._cases.labelled(codes), self.index, levels)
        table = self.map(lambda part, rows: self._quantiles(part, rows, levels).T, levels.size)
        order = np.argsort(levels)  # close levels could cross, within the search's tolerance
        table[:, order] = np.maximum.accumulate(table[:, order], axis=1)
        return pd.DataFrame(table, self.index, levels)

    def predicted(self, which: str = "mean") -> pd.Series | pd.DataFrame:
        family = self._posterior.family
        if which == "class":
            if not family.categorical:
                raise NotAvailableError(
                    "which='class' needs a binary(), ordinal() or nominal() response."
                )
            codes = np.full(len(self.index), np.nan)
            codes[self._complete] = self.probabilities[self._complete].argmax(axis=1)
            return pd.Series(self._cases.labelled(codes), self.index, name=which)
        function, levels = quantity(self._posterior, which, "class")
        if which == "linear" or (which == "mean" and self._cases.link == "identity"):
            table = self.linear if levels is None else self.eta.reshape(-1, len(levels))
        elif which == "mean":
            table = self._mean if levels is None else self.probabilities
        elif which == "cumulative":
            table = np.minimum(self.probabilities.cumsum(axis=1), 1.0)
        elif self._posterior.is_glm:
            own = self._posterior.fit.values[:, self._posterior.family_slots]
            table = function(self.eta[None], own)[0]
        else:
            table = self._expected(function, 1)[:, 0]
        if levels is None:
            return pd.Series(table, self.index, name=which)
        return pd.DataFrame(table, self.index, levels)

    def sample(self, rng: np.random.Generator, size: int) -> pd.DataFrame:
        """Joint draws of the response, draws × rows."""
        family, cases = self._posterior.family, self._cases.take(self._complete)
        draws = self.draw(rng, size, lambda eta, own: family.sample(cases, eta, own, rng))
        return cases.frame(draws, self.index)

    def sample_mean(self, rng: np.random.Generator, size: int, which: str) -> pd.DataFrame:
        """Joint draws of the mean response or another quantity, draws × rows or (level, row)."""
        function, levels = quantity(self._posterior, which)
        table, draws = self.draw(rng, size, function), pd.RangeIndex(size, name="draw")
        if levels is None:
            return pd.DataFrame(table, draws, self.index, copy=False)
        frames = [pd.DataFrame(each, draws, self.index) for each in np.moveaxis(table, 2, 0)]
        return pd.concat(frames, axis=1, keys=levels)

    def survival(self, times: Floats) -> pd.DataFrame:
        """The probability of no event by each time, as rows × times."""

        def of_rows(mixture: Mixture, rows: Integers) -> Floats:
            survival = partial(self._posterior.family.survival, self._cases.take(rows), times)
            return mix.expectation(mixture, survival)

        return pd.DataFrame(self.map(of_rows, times.size), self.index, times)

    def sample_survival(self, rng: np.random.Generator, size: int, times: Floats) -> pd.DataFrame:
        """Joint draws of those, as draws × (time, row)."""
        survival = partial(self._posterior.family.survival, self._cases.take(self._complete), times)
        tables = np.moveaxis(self.draw(rng, size, survival), 2, 0)
        frames = [pd.DataFrame(x, pd.RangeIndex(size, name="draw"), self.index) for x in tables]
        return pd.concat(frames, axis=1, keys=pd.Index(times))

    def draw(self, rng: np.random.Generator, size: int, function: mix.Function) -> Floats:
        """Joint draws (size, n, ...) of a function of the linear predictor."""
        values = function(*self._joint(rng, size))
        if self._complete.size == len(self.index):
            return values
        draws = np.full((size, len(self.index), *values.shape[2:]), np.nan)
        draws[:, self._complete] = values
        return draws

    def _joint(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """η at the complete rows, and the family's parameters."""
        if not self._complete.size:
            fit = self._posterior.fit
            width = 1 if self._linear_scale else len(self._posterior.design.submodels)
            eta = np.empty((size, 0, width) if width > 1 else (size, 0))
            return eta, fit.values[fit.evenly(size), self._posterior.family_slots]
        rows = self._rows.take(self._complete)
        if self._linear_scale:
            return self._posterior.predictor_draws(rows, rng, size, self._terms, self._baseline)
        return self._posterior.for_responses.joint_draws(rows, rng, size, self._terms)

    @cached_property
    def linear(self) -> Floats:
        """The posterior mean of the first linear predictor, with no baseline subtracted."""
        return self._mean_predictor(0)

    @cached_property
    def eta(self) -> Floats:
        """The same as a family takes it: (n,), or (n, K) for several predictors."""
        others = map(self._mean_predictor, range(1, len(self._posterior.design.submodels)))
        return np.column_stack([self.linear, *rest]) if (rest := list(others)) else self.linear

    def _mean_predictor(self, k: int) -> Floats:
        submodels, terms = self._posterior.design.submodels, self._terms
        if len(submodels) > 1 and not self._linear_scale:
            terms = submodels[k].terms if terms is None else submodels[k].terms & {*terms}
        eta = np.full(len(self.index), np.nan)
        for rows in self._chunks(self._posterior.chunk_rows):
            eta[rows] = self._posterior.mean_predictor(self._rows.take(rows), terms)
        return eta

    @cached_property
    def probabilities(self) -> Floats:
        """The predictive probability of each level, as (n, J)."""
        return self._expected(self._posterior.family.probabilities, len(self._levels))

    @cached_property
    def _mean(self) -> Floats:
        if self._posterior.has_rates:
            return self.map(lambda mixture, rows: self._rate_moments(mixture, rows, 1))[:, 0]
        return self._expected(self._posterior.family.mean, 1)[:, 0]

    def band(
        self,
        mixture: Mixture,
        rows: Integers,
        mean: mix.Function,
        alpha: float,
        points: int = mix.POINTS,
    ) -> Floats:
        """`mix.function_band` of the mean response, for a block that `map` hands out."""
        parts = mix.blocks(mixture, points)
        band = np.hstack([mix.function_band(part, mean, alpha, points) for _, part in parts])
        if self._posterior.has_rates:
            band[:2] = self._rate_moments(mixture, rows, 2)
            band[3] = np.maximum(band[3], band[0])  # a very skewed rate's mean is in its far tail
        return band

    def _rate_moments(self, mixture: Mixture, rows: Integers, count: int) -> Floats:
        highest = self._highest_rate + self._rows.offset[rows]
        return rate_moments(self._posterior, mixture, highest, count)

    @cached_property
    def _highest_rate(self) -> float:
        return highest_rate(self._posterior)

    def map(self, function: Callable[[Mixture, Integers], Floats], width: int = 1) -> Floats:
        """`function(mixture, positions)` over small blocks of rows, gathered as (n, width)."""
        result = np.full((len(self.index), width), np.nan)
        for chunk, mixture in self._mixtures():
            sizes = mix.points_in_expectation(mixture), self._posterior.family.rows_at_once
            for block, part in mix.blocks(mixture, *sizes):
                result[chunk[block]] = function(part, chunk[block]).reshape(-1, width)
        return result

    def _expected(self, function: mix.Function, width: int) -> Floats:
        return self.map(lambda mixture, _: mix.expectation(mixture, function), width)

    def _chunks(self, size: int, rows: Integers | None = None) -> list[Integers]:
        rows = self._complete if rows is None else rows
        return [rows[at : at + size] for at in range(0, rows.size, size)]

    @cached_property
    def _integrated(self) -> Mask:
        """The new rows with a gap. Their mixtures are larger, and may be of any shape."""
        model = self._posterior.model
        if isinstance(model, Integrator) and self._rows.source is None:
            return model.open_rows(self._rows, self._terms)
        return np.zeros(len(self._rows), bool)

    @property
    def _cells_per_row(self) -> int:
        width = 1 if self._linear_scale else len(self._posterior.design.submodels)
        return self._posterior.components * width

    def _mixtures(self) -> Iterator[tuple[Integers, Mixture]]:
        size = min(CHUNK_CELLS // self._cells_per_row + 1, self._posterior.chunk_rows)
        model, integrated = self._posterior.model, self._integrated[self._complete]
        for kind in np.unique(integrated).tolist():
            repeats = model.repeats if kind and isinstance(model, Integrator) else 1
            chunks = self._chunks(max(size // repeats, 1), self._complete[integrated == kind])
            if len(chunks) == 1 and kind not in self._kept:
                self._kept[kind] = self._mixture(chunks[0])
            for rows in chunks:
                yield rows, self._kept.get(kind) or self._mixture(rows)

    def _mixture(self, rows: Integers) -> Mixture:
        if self._linear_scale:
            return self._posterior.predictor(self._rows.take(rows), self._terms, self._baseline)
        return self._posterior.for_responses.joint_predictor(self._rows.take(rows), self._terms)

    def _quantiles(self, mixture: Mixture, rows: Integers, levels: Iterable[float]) -> Floats:
        """Of a new response that is a number, as (levels, rows)."""
        family, cases, wide = (
            self._posterior.family,
            self._cases.take(rows),
            self._integrated[rows[0]],
        )
        if family.conjugate:
            few = mixture if wide else mix.thin(mixture, NOISY_COMPONENTS)
            means = few.mean - few.mean.mean(axis=0) + mixture.mean.mean(axis=0)
            return mix.gaussian_quantiles(means, observation_variance(few, cases.weights), levels)
        middle = family.mean(np.median(mixture.mean, axis=0)[None], mixture.values[:1])[0]
        cases = replace(cases, values=np.where(cases.sizes > 0, cases.sizes, np.nan) * middle)
        return response_quantiles(family, cases, mixture, levels, wide)

    def _other_frame(self, alpha: float, which: str) -> pd.DataFrame:
        function, levels = quantity(self._posterior, which)
        shape = (4,) if levels is None else (4, len(levels))

        def band(mixture: Mixture, rows: Integers) -> Floats:
            parts = [mix.function_band(part, function, alpha) for _, part in mix.blocks(mixture)]
            return np.moveaxis(np.hstack(parts), 0, 1)

        table = self.map(band, prod(shape)).reshape(len(self.index), *shape)
        table[:, 0] = self.predicted(which)
        return band_frame(self._posterior, table, self.index, STATISTICS[:4], which)

    def _gaussian_frame(self, mixture: Mixture, rows: Integers, alpha: float) -> Floats:
        band = mix.linear_band(mixture, alpha)
        limits = self._quantiles(mixture, rows, (alpha / 2, 1 - alpha / 2))
        if self._integrated[rows[0]] and self._baseline is None:  # the very number of predict()
            band[0] = self.linear[rows]
        # With next to no noise, Monte Carlo error could put these inside the mean's limits.
        return np.vstack([band, np.minimum(limits[0], band[2]), np.maximum(limits[1], band[3])])

    def _event_frame(self, mixture: Mixture, rows: Integers, alpha: float) -> Floats:
        band = self.band(mixture, rows, self._posterior.family.expected, alpha)
        return np.stack([*band, band[0] > 1 - alpha / 2, band[0] > alpha / 2])

    def _number_frame(self, mixture: Mixture, rows: Integers, alpha: float) -> Floats:
        family, cases = self._posterior.family, self._cases.take(rows)
        band = self.band(mixture, rows, family.mean, alpha)
        limits = self._quantiles(mixture, rows, (alpha / 2, 1 - alpha / 2)) / cases.sizes
        if cases.link == "identity":
            band[0] = self.linear[rows]  # the very number that predict() gives
            limits = np.array([np.minimum(limits[0], band[2]), np.maximum(limits[1], band[3])])
        return np.vstack([band, limits])

    @property
    def _levels(self) -> pd.Index:
        return pd.Index(self._cases.levels)


def joint_draws(parts: Sequence[Prediction], rng: np.random.Generator, size: int) -> list[Floats]:
    """Of the linear predictor, for predictions of the same terms that differ in their baselines."""
    first = parts[0]
    if len(parts) == 1:
        return [first.draw(rng, size, lambda eta, _: eta)]
    pieces = [rows for part in parts for rows in (part._rows, part._baseline) if rows is not None]
    rows = Rows.stack(pieces)
    whole = Prediction(
        first._posterior, rows, pd.RangeIndex(len(rows)), terms=first._terms, linear_scale=True
    )
    ends = np.cumsum([len(piece) for piece in pieces])[:-1]
    draws = np.split(whole.draw(rng, size, lambda eta, _: eta), ends, axis=1)
    pairs = zip(draws[::2], draws[1::2], strict=True)
    return [own - baseline.mean(axis=1, keepdims=True) for own, baseline in pairs]


def fill_unused(posterior: Posterior, rows: Rows, terms: Collection[str]) -> Rows:
    """The rows with a training row's values for the terms left out, whose gaps do not matter."""
    design = posterior.design
    linear = rows.linear.copy()
    unused = [each.term not in terms for each in posterior.problem.linear.parameters]
    linear[:, unused] = design.rows.linear[0, unused]
    owners = {gp.label: gp.term for gp in design.gps}
    inputs = rows.inputs | {
        label: np.tile(x[0], (len(rows), 1))
        for label, x in design.rows.inputs.items()
        if owners.get(label, label) not in terms
    }
    offset = rows.offset if "offset" in terms else np.zeros(len(rows))
    return replace(rows, linear=linear, offset=offset, inputs=inputs)
