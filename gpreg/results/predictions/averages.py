"""Average predictions, comparisons and slopes, as the marginaleffects package defines them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpreg._types import Floats, Seed
from gpreg.design.expressions.transforms import CALENDAR
from gpreg.errors import DataError, NotAvailableError
from gpreg.posterior import scenarios as sc
from gpreg.results.arguments import check_alpha, check_choice
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.population import Change, Population
from gpreg.results.predictions.prediction import Prediction, band_frame
from gpreg.results.terms import derivatives, grids

if TYPE_CHECKING:
    from gpreg.posterior.posterior import Posterior

# Of a difference quotient: this share of the column's range, or of a positive value if that is less
RANGE_STEP, RELATIVE_STEP = 1e-4, 1e-3
STEPWISE = {*CALENDAR, "round", "floor", "ceiling", "sign"}


class _Statistic(NamedTuple):
    of: Callable[[Floats], Floats]  # the averages (draws, scenarios, ...)
    logged: bool = False  # it is the log of what is reported


def _log_ratio(averages: Floats, odds: bool) -> Floats:
    if (averages <= 0).any() or (odds and (averages >= 1).any()):
        need = "that are probabilities" if odds else "that are surely above zero"
        raise NotAvailableError(
            f"comparison={'odds_ratio' if odds else 'ratio'!r} needs averages {need}, and these "
            f"reach from {averages.min():.3g} to {averages.max():.3g}. Use 'difference'."
        )
    logs = np.log(averages / (1 - averages) if odds else averages)
    return np.asarray(logs[:, 1] - logs[:, 0])


COMPARISONS = {  # each with the sign that its rows' labels show
    "difference": (_Statistic(lambda averages: averages[:, 1] - averages[:, 0]), "-"),
    "ratio": (_Statistic(partial(_log_ratio, odds=False), logged=True), "/"),
    "odds_ratio": (_Statistic(partial(_log_ratio, odds=True), logged=True), "/"),
}


class Averages:
    """Tables with a row for each thing asked and each of the population's groups."""

    def __init__(
        self,
        posterior: Posterior,
        population: Population,
        terms: Collection[str] | None,
        alpha: float,
        seed: Seed,
        times: Floats | None = None,
    ) -> None:
        """With `times`, the averages are of survival to each."""
        check_alpha(alpha)
        self._posterior, self._design, self._population = posterior, posterior.design, population
        self._terms, self._alpha, self._times = terms, alpha, times
        # Every row of a table uses the same random numbers, so that a curve of them is smooth.
        self._seed = np.random.default_rng(seed).integers(2**63)

    def predictions(self, at: Mapping[str, Any]) -> pd.DataFrame:
        axes = {name: self._values(name, given) for name, given in at.items()}
        points = [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]
        only = _Statistic(lambda averages: averages[:, 0])
        changes = [[Change(values=point)] for point in points]
        return self._table(pd.DataFrame(points), changes, only)

    def comparisons(self, name: str, values: Any, comparison: str) -> pd.DataFrame:
        check_choice("comparison", comparison, COMPARISONS)
        self._population.require_covariate(name)
        statistic, sign = COMPARISONS[comparison]
        if values is None and grids.is_discrete(self._design, name):
            values = grids.grid(self._design, [name]).axes[0]
        if pd.api.types.is_list_like(values):
            first, *others = self._values(name, values)
            if not others:
                raise DataError(f"values= needs two or more values of {name!r} to compare.")
            labels = [f"{_shown(each)} {sign} {_shown(first)}" for each in others]
            changes = [[Change({name: first}), Change({name: each})] for each in others]
        else:
            step = self._step(name, 1 if values is None else values)
            labels, changes = [f"{step:+g}"], [[Change(), Change(shifts={name: np.array(step)})]]
        return self._table(pd.DataFrame({"contrast": labels}), changes, statistic)

    def slopes(self, name: str) -> pd.DataFrame:
        self._population.require_covariate(name)
        self._require_smooth(name)
        x, seen = self._population.numbers(name), self._population.training_numbers(name)
        low, high = np.nanmin(seen), np.nanmax(seen)
        step = np.full(x.size, RANGE_STEP * (high - low))
        if low > 0:  # the formula may take its log
            step = np.fmin(step, RELATIVE_STEP * np.where(x > 0, x, low))
        # No step crosses an end of the data, beyond which a transform may be undefined.
        down = np.where(x >= low, np.minimum(step, x - low), step)
        up = np.where(x <= high, np.minimum(step, high - x), step)
        pair = [Change(shifts={name: shift}, factors=1 / (up + down)) for shift in (-down, up)]
        return self._table(pd.DataFrame({"slope": [name]}), [pair], COMPARISONS["difference"][0])

    def _values(self, name: str, given: Any) -> list[Any]:
        self._population.require_covariate(name)
        values = list(given) if pd.api.types.is_list_like(given) else [given]
        if not values or not all(pd.api.types.is_scalar(v) and pd.notna(v) for v in values):
            raise DataError(f"Give {name!r} one value or a list of them, with none missing.")
        return values

    def _step(self, name: str, given: Any) -> float:
        if isinstance(given, pd.Timedelta | np.timedelta64):
            given = given / pd.Timedelta(days=1)
        is_number = pd.api.types.is_number(given) and np.isfinite(given)
        if grids.is_factor(self._design, name) or not is_number:
            raise DataError(
                f"Cannot add {given!r} to {name!r}. values= takes the values to compare, as in "
                "values=[a, b], or for a numeric column one number to add."
            )
        return float(given)

    def _require_smooth(self, name: str) -> None:
        design, encoder = self._design, self._design.encoder
        steps = any(
            each.levels or not STEPWISE.isdisjoint(each.evaluator.expression.functions)
            for each in (*encoder.factors.values(), *encoder.numbers.values())
            if name in each.evaluator.reads
        )
        steps |= any(gap.levels and gap.name == name for gap in design.gaps)
        if steps or grids.is_factor(design, name):
            raise NotAvailableError(
                f"The model takes {name!r} in steps or as levels, so it has no slope. "
                f"Use avg_comparisons({name!r})."
            )
        for term in self._posterior.problem.eta.terms:
            if self._terms is None or term.label in self._terms:
                term.require_slope(name, design, self._population.rows)
        for gp in design.gps:
            reads = encoder.inputs[gp.label].scalars
            varies = any(name in encoder.numbers[key].evaluator.reads for _, key in reads)
            if varies and (self._terms is None or gp.term in self._terms):
                derivatives.require_smooth(gp, 1)

    def _table(
        self, labels: pd.DataFrame, changes: Sequence[Sequence[Change]], statistic: _Statistic
    ) -> pd.DataFrame:
        """`labels` has a row for each set of changes, of whose averages the statistic is taken."""
        population = self._population.predictable(changes[0], self._terms)
        bands = [self._band(population, each, statistic) for each in changes]
        groups = population.groups
        index, table = _crossed(labels, groups), np.concatenate(bands)
        if self._times is not None:
            index = _crossed(index, pd.DataFrame({self._design.response.name: self._times}))
            table = table.swapaxes(1, 2).reshape(len(index), -1)
        return band_frame(self._posterior, table, _as_index(index))

    def _band(
        self, population: Population, changes: Sequence[Change], statistic: _Statistic
    ) -> Floats:
        """As (groups, 4), with a last axis for any levels."""
        posterior, terms, alpha = self._posterior, self._terms, self._alpha
        actual, scenarios = population.scenarios(changes, terms)
        scenarios = [each._replace(times=self._times) for each in scenarios]
        reported = np.exp if statistic.logged else np.asarray
        if posterior.is_glm:  # the delta method
            nearby = statistic.of(sc.averages_near_optimum(posterior, actual, scenarios, terms))
            mean, (ahead, behind) = nearby[0], np.split(nearby[1:], 2)
            se = np.linalg.norm(ahead - behind, axis=0) / (2 * sc.STEP)
            limits = [reported(mean + ndtri(p) * se) for p in (alpha / 2, 1 - alpha / 2)]
            se = se * np.exp(mean) if statistic.logged else se
            return np.stack([reported(mean), se, *limits], axis=1)
        rng = np.random.default_rng(self._seed)
        draws = reported(statistic.of(sc.average_draws(posterior, actual, scenarios, terms, rng)))
        mean = draws.mean(axis=0)
        if posterior.optimum:  # where predictions are exact, and cheap
            exact = np.stack([self._predicted(each) for each in scenarios], axis=1)
            mean = reported(statistic.of(exact))[0]
        return np.stack([mean, draws.std(axis=0), *mix.interval(draws, alpha)], axis=1)

    def _predicted(self, scenario: sc.Scenario) -> Floats:
        index = pd.RangeIndex(len(scenario.rows))
        prediction = Prediction(self._posterior, scenario.rows, index, terms=self._terms)
        means = prediction.predicted() if self._times is None else prediction.survival(self._times)
        return sc.weighted(scenario.weights, means.to_numpy()[None])


def _crossed(slow: pd.DataFrame, fast: pd.DataFrame) -> pd.DataFrame:
    """Each row of the first beside each of the second."""
    first, second = np.divmod(np.arange(len(slow) * len(fast)), len(fast))
    parts = slow.iloc[first], fast.iloc[second]
    return pd.concat([each.reset_index(drop=True) for each in parts], axis=1)


def _shown(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _as_index(labels: pd.DataFrame) -> pd.Index:
    if labels.shape[1] > 1:
        return pd.MultiIndex.from_frame(labels)
    return pd.Index(labels.iloc[:, 0]) if labels.shape[1] else labels.index
