"""Ordered categories, with P(y ≤ j) = F(cutpoint_j − η), and counts of binary trials.

A binary response has one cutpoint, at 0.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import betainc, betaln, xlogy

from gpreg._cython.likelihoods.categorical import ScaledOrdinal
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats, Integers
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.families.base import Extra, Family, Response, Scale
from gpreg.families.links import LINKS, ORDINAL_LINKS, LinkSpec
from gpreg.families.shared import contiguous, whole_numbers
from gpreg.priors import Parameter

MOST_IMPLIED_LEVELS = 50
# Of the log of an ordinal response's scale. Levels say little about it, and it seldom doubles.
LATENT_SCALE = Scale(level=0.0, amplitude=0.5, unit=0.2, gradual=True)


class _Thresholded(Family):
    """A family with a link F, whose shape, if it has one, is the last parameter."""

    links, _links = tuple(LINKS), LINKS
    thresholded = discrete = True

    def __init__(self, response: Response, offset: Floats) -> None:
        self._link_name, self._levels = response.link, response.levels
        self.log_concave = self._link.log_concave
        # Half a row in each level, so that one never observed still has room between cutpoints.
        cumulative = np.cumsum(self._counts(response) + 0.5)
        self._quantiles = [self._link.quantile(float(p)) for p in cumulative[:-1] / cumulative[-1]]
        self.level = -self._quantiles[0]

    @abstractmethod
    def _counts(self, response: Response) -> Floats:
        """The number of cases at each level."""

    @property
    def _link(self) -> LinkSpec:
        return self._links[self._link_name]

    def parameters(self, intercept: bool) -> list[Parameter]:
        return list(self._link.shape)

    def link_curve(self, eta: Floats, values: Floats) -> Floats:
        return self._tail(0.0, eta, values, upper=True)

    def _shapes(self, values: Floats) -> Floats:
        return contiguous(values[:, -1]) if self._link.shape else np.zeros(len(values))

    def _tail(
        self, cutpoint: Floats | float, eta: Floats, values: Floats, upper: bool = False
    ) -> Floats:
        """F((cutpoint − η)/scale), or its complement. The scale is 1 unless it has a formula."""
        x = cutpoint - eta if eta.ndim == 2 else (cutpoint - eta[..., 0]) * np.exp(-eta[..., 1])
        return self._link.compiled().cdf(self._shapes(values), contiguous(x), upper)


class Levels(Family):
    """A response that is one of some levels, whose `probabilities` a subclass gives."""

    categorical = discrete = True
    _levels: tuple[Any, ...]

    @classmethod
    def declared_levels(cls, options: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(options.get("levels", ()))

    def _counts(self, response: Response) -> Floats:
        return np.bincount(level_codes(response), response.weights, len(self._levels)).astype(float)

    def saturated(self, response: Response, eta: Floats, values: Floats) -> Floats:
        return np.tile(0 * response.values, (len(values), 1))

    def explained(self, response: Response, offset: Floats, eta: Floats, values: Floats) -> float:
        counts = self._counts(response)
        null = xlogy(counts, counts / counts.sum()).sum()
        return float(1 - self.log_density(response, eta[None], values[None]).sum() / null)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        probabilities = self.probabilities(eta, values)
        codes = np.arange(probabilities.shape[2])
        return np.sum(probabilities * (codes - (probabilities @ codes)[..., None]) ** 2, axis=2)


class _Categorical(Levels, _Thresholded):
    @abstractmethod
    def _cutpoints(self, values: Floats) -> Floats:
        """(S, levels − 1)"""

    def remark(self, response: Response) -> str:
        if len(self._levels) == 2:
            return f"the event is {self._levels[1]}, against {self._levels[0]}"
        return f"levels {' < '.join(map(str, self._levels))}"

    def mean(self, eta: Floats, values: Floats) -> Floats:
        # E(y) = Σⱼ P(y > j)
        tails = (self._tail(cut[:, None], eta, values, True) for cut in self._cutpoints(values).T)
        return sum(tails, next(tails))

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        link, cutpoints = self._link.compiled(), contiguous(self._cutpoints(values))
        if eta.ndim == 3:  # each from the tail in which it is accurate
            edges = [-np.inf, *cutpoints.T[..., None], np.inf]
            below, above = (
                np.array([self._tail(edge, eta, values, upper) for edge in edges])
                for upper in (False, True)
            )
            chances = np.where(below[1:] < 0.5, np.diff(below, axis=0), above[:-1] - above[1:])
            return np.moveaxis(chances, 0, 2)
        by_level = link.probabilities(self._shapes(values), cutpoints, contiguous(eta))
        return by_level.transpose(0, 2, 1)

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        edges = np.pad(self._cutpoints(values), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        codes, gaps = level_codes(response), 0 * response.values
        below, above = edges[:, codes] + gaps, edges[:, codes + 1] + gaps
        return self._tail(below, eta, values), self._tail(above, eta, values)

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        uniform = rng.random(eta.shape[:2])
        codes = np.where(np.isnan(np.atleast_3d(eta)).any(axis=2), np.nan, 0.0)
        for cutpoint in self._cutpoints(values).T:
            codes += uniform >= self._tail(cutpoint[:, None], eta, values)
        return codes


def level_codes(response: Response) -> Integers:
    return np.nan_to_num(response.values).astype(np.intp)


def _read_event(given: Any) -> Any:
    if not isinstance(given, Hashable):
        raise FormulaError("event= must be one value of the response.")
    return given


class Binary(_Categorical):
    name, options = "binary", {"event": _read_event}

    @classmethod
    def declared_levels(cls, options: Mapping[str, Any]) -> tuple[Any, ...]:
        return (0, 1)

    @classmethod
    def find_levels(
        cls, column: pd.Categorical, name: str, text: str, options: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        levels = column.remove_unused_categories().categories.tolist()
        if len(levels) > 2:
            raise DataError(
                f"binary() needs two values, but {name!r} has {len(levels)}, such as {levels[:5]}. "
                f"Write ordinal({text}), nominal({text}), or a comparison such as "
                f"binary({text} == {levels[-1]!r})."
            )
        event = options.get("event", levels[-1])
        if len(levels) == 2 and event not in levels:
            hint = suggest(event, map(str, levels))
            raise DataError(f"The event {event!r} is not a value of {name!r}. {hint}")
        return tuple(reversed(levels) if event == levels[0] else levels)

    def compile(self, response: Response) -> Likelihood:
        y, weights = response.values, contiguous(response.weights)
        return self._link.binomial(self._link.compiled(), weights * y, weights * (1 - y))

    def _cutpoints(self, values: Floats) -> Floats:
        return np.zeros((len(values), 1))


def read_levels(given: Any) -> tuple[Any, ...]:
    ordered = isinstance(given, Iterable) and not isinstance(given, str | set | frozenset)
    levels = tuple(given.tolist() if hasattr(given, "tolist") else given) if ordered else ()
    hashable = all(isinstance(level, Hashable) and level is not None for level in levels)
    if len(levels) < 2 or not hashable or len(set(levels)) < len(levels):
        raise FormulaError(f"levels= must list two or more different values, not {given!r}.")
    return levels


class Ordinal(_Categorical):
    name, options, _links = "ordinal", {"levels": read_levels}, ORDINAL_LINKS
    per_level = has_cutpoints = True
    relative_parameters = ("scale",)

    @classmethod
    def formula_parameters(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return ("scale",)

    @classmethod
    def find_levels(
        cls, column: pd.Categorical, name: str, text: str, options: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        levels = column.categories.tolist()
        if options or column.ordered:
            return tuple(options.get("levels", levels))
        if column.categories.dtype.kind not in "biuf":
            raise DataError(
                f"The values of {name!r} have no order: they include "
                f"{' and '.join(map(repr, levels[:2]))}, among {len(levels)}. List them all "
                f"yourself in ordinal({text}, levels=[lowest, ..., highest]), or use an ordered "
                f"categorical. If there is no order, write nominal({text})."
            )
        if len(levels) > MOST_IMPLIED_LEVELS:
            raise DataError(
                f"{name!r} has {len(levels)} different values, which looks continuous. Leave out "
                "ordinal(), or confirm the categories with levels=."
            )
        return tuple(sorted(levels))

    def __init__(self, response: Response, offset: Floats) -> None:
        super().__init__(response, offset)
        self._scaled = bool(response.modelled)
        self.log_concave &= not self._scaled

    def scale_of(self, predictor: str) -> Scale:
        return LATENT_SCALE if predictor else super().scale_of(predictor)

    def parameters(self, intercept: bool) -> list[Parameter]:
        # At η = centre, Dirichlet(1) level probabilities make the F(cutpoint − η) sorted uniforms,
        # so the cutpoints are sorted draws from F, shifted to the centre.
        centre = self.level if intercept else 0.0
        prior = replace(self._link.distribution, loc=centre)
        cutpoints = [
            Parameter(
                f"cutpoint[{low}|{high}]",
                "cutpoint",
                "",
                start=centre + self._quantiles[j],
                prior=prior,
                fixed=0.0 if intercept and j == 0 else None,
                ordered=j > 0,
            )
            for j, (low, high) in enumerate(pairwise(self._levels))
        ]
        return cutpoints + super().parameters(intercept)

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        remedy = (
            f'Add it to a formula "; scale ~ ...", try another link=, or write nominal({text}).'
        )
        return {"proportional_odds": remedy} if len(self._levels) > 2 else {}

    def simpler_remedies(self, response: Response, text: str) -> dict[str, str]:
        return {"proportional_odds": "Try another link=, or fit binary() at each cutpoint."}

    def compile(self, response: Response) -> Likelihood:
        link, weights = self._link, contiguous(response.weights)
        kind = ScaledOrdinal if self._scaled else link.ordinal
        return kind(link.compiled(), level_codes(response), weights, len(self._levels))

    def _cutpoints(self, values: Floats) -> Floats:
        return values[:, : len(self._levels) - 1]


def _whole_trials(trials: Floats, name: str) -> Floats:
    return whole_numbers(trials, f"binomial() needs numbers of trials, but {name}", "Correct it.")


class Binomial(_Thresholded):
    """Successes in a known number of trials, each with probability 1 − F(−η)."""

    name, extras, mean_name = "binomial", {"trials": Extra(1.0, _whole_trials)}, "proportion"
    usage = (
        "takes the successes and the number of trials, as in binomial(k, n), unlike {}. "
        "For one trial in each row, write binary(y)."
    )

    @classmethod
    def checked(cls, response: Response) -> Response:
        name, trials = response.name, response.sizes
        subject = f"binomial() needs counts of successes, but {name!r}"
        advice = "For a proportion p, write binomial(round(p * n), n)."
        values = whole_numbers(response.values, subject, advice)
        if (rows := np.flatnonzero(values > trials)).size:
            raise DataError(
                f"{name!r} exceeds the trials in {rows.size} row(s), first with "
                f"{values[rows[0]]:.15g} of {trials[rows[0]]:.15g}. The second argument of "
                "binomial() counts successes and failures together."
            )
        values[np.isnan(trials)] = np.nan
        weights = np.where(trials == 0, 0, response.weights)  # as in R
        return replace(response, values=values, weights=weights)

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        for counts, other in zip(_outcomes(response), ("failure", "success"), strict=True):
            if not counts.any():
                raise DataError(
                    f"The response {response.name!r} is constant: every trial is a {other}."
                )

    @classmethod
    def sizes(cls, response: Response) -> Floats:
        return response.extras["trials"]

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        remedies = {
            "dispersion": "Add (1 | row), where the column row numbers the rows.",
            "underdispersion": f"Model the proportion as Gaussian, or write ordinal({text}).",
        }
        return remedies if response.sizes.max() > 1 else {}

    def _counts(self, response: Response) -> Floats:
        return np.array(_outcomes(response)[::-1]) @ response.weights

    def remark(self, response: Response) -> str:
        return f"{response.weights @ response.sizes:,.0f} trials in all"

    def compile(self, response: Response) -> Likelihood:
        (successes, failures), weights, link = _outcomes(response), response.weights, self._link
        ways = weights * _log_ways(successes, failures)
        return link.binomial(link.compiled(), weights * successes, weights * failures, ways)

    def saturated(self, response: Response, eta: Floats, values: Floats) -> Floats:
        (successes, failures), share = _outcomes(response), response.observed
        best = _log_ways(successes, failures) + xlogy(successes, share) + xlogy(failures, 1 - share)
        return np.tile(response.weights * best, (len(values), 1))

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return self.link_curve(eta, values)

    def variance(self, eta: Floats, values: Floats) -> Floats:
        return self.link_curve(eta, values) * self._tail(0.0, eta, values)

    def largest(self, response: Response) -> Floats:
        return response.sizes

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        (successes, failures), miss = _outcomes(response), self._tail(0.0, eta, values)
        return (
            np.where(successes == 0, 0 * miss, betainc(failures + 1, successes, miss)),
            np.where(failures == 0, 1 + 0 * miss, betainc(failures, successes + 1, miss)),
        )

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        chance, trials = self.mean(eta, values), rows.sizes
        draws = rng.binomial(np.nan_to_num(trials).astype(np.int64), np.nan_to_num(chance))
        return np.where(np.isnan(chance + trials), np.nan, draws)


def _outcomes(response: Response) -> tuple[Floats, Floats]:
    """Successes and failures."""
    return response.values, response.sizes - response.values


def _log_ways(successes: Floats, failures: Floats) -> Floats:
    return -betaln(successes + 1, failures + 1) - np.log1p(np.maximum(successes + failures, 0))
