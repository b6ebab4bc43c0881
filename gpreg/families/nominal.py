"""Unordered categories, by a multinomial logit."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from gpreg._cython.likelihoods import categorical
from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats, Mask
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.families.base import Response, Scale
from gpreg.families.categorical import MOST_IMPLIED_LEVELS, Levels, level_codes, read_levels
from gpreg.families.shared import contiguous, place_of_event


def _read_reference(given: Any) -> Any:
    if not isinstance(given, Hashable):
        raise FormulaError("reference= must be one value of the response.")
    return given


def _reference(response: Response) -> int:
    given = response.options.get("reference")
    if given is not None and given not in response.levels:
        hint = suggest(given, map(str, response.levels))
        raise DataError(f"The reference {given!r} is not a value of {response.name!r}. {hint}")
    return 0 if given is None else response.levels.index(given)


class Nominal(Levels):
    """Each level but the reference has an η, which is its log odds against the reference."""

    name, links = "nominal", ("logit",)
    options = {"reference": _read_reference, "levels": read_levels}  # noqa: RUF012
    per_level = unordered = True

    @classmethod
    def copies(cls, response: Response) -> tuple[str, ...]:
        names = [str(level) for level in response.levels]
        if len(set(names)) < len(names):
            raise DataError(f"Two values of {response.name!r} are written alike. Recode them.")
        del names[_reference(response)]
        return tuple(names)

    @classmethod
    def find_levels(
        cls, column: pd.Categorical, name: str, text: str, options: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        levels = column.categories.tolist()
        if len(levels) > MOST_IMPLIED_LEVELS and "levels" not in options:
            raise DataError(
                f"{name!r} has {len(levels)} different values, and nominal() would repeat the "
                "right side for each. Merge some, or confirm them with levels=."
            )
        return tuple(options.get("levels", levels))

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        _reference(response)
        seen = set(level_codes(response).tolist())
        if empty := [each for code, each in enumerate(response.levels) if code not in seen]:
            raise DataError(
                f"{response.name!r} has no rows at the level(s) {', '.join(map(repr, empty))}, "
                "whose odds cannot be estimated. Drop them with .cat.remove_unused_categories(), "
                "or list only the others in levels=."
            )

    def __init__(self, response: Response, offset: Floats) -> None:
        self._levels, self._reference = response.levels, _reference(response)
        counts = self._counts(response) + 0.5
        odds = np.delete(np.log(counts / counts[self._reference]), self._reference)
        self._log_odds = dict(zip(self.copies(response), odds.tolist(), strict=True))
        self.level = float(odds[0])

    def scale_of(self, predictor: str) -> Scale:
        return Scale(self._log_odds[predictor], self.amplitude)

    def remark(self, response: Response) -> str:
        return f"{len(self._levels)} levels, each against {self._levels[self._reference]}"

    def events(self, response: Response) -> list[tuple[int, Mask, str]]:
        rows = (response.values == code for code in range(len(self._levels)))
        return [(0, own, repr(level)) for own, level in zip(rows, self._levels, strict=True)]

    def compile(self, response: Response) -> Likelihood:
        count = len(self._levels) - 1
        predictors = np.insert(np.arange(count, dtype=np.intp), self._reference, -1)
        codes = predictors[level_codes(response)]
        return categorical.Nominal(codes, contiguous(response.weights), count)

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        by_level = np.moveaxis(np.atleast_3d(eta), 2, 0)  # so that sums over levels are quick
        by_level = np.insert(contiguous(by_level), self._reference, 0, axis=0)
        by_level -= by_level.max(axis=0)
        np.exp(by_level, out=by_level)
        by_level /= by_level.sum(axis=0)
        return np.moveaxis(by_level, 0, 2)

    def mean(self, eta: Floats, values: Floats) -> Floats:
        return self.probabilities(eta, values) @ np.arange(len(self._levels))

    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        """In the order of the levels, which serves for residuals however arbitrary it is."""
        chances = self.probabilities(eta, values) + 0 * response.values[:, None]
        observed = np.s_[:, np.arange(response.values.size), level_codes(response)]
        through = chances.cumsum(axis=2)[observed]
        return through - chances[observed], through

    def places(
        self, response: Response, eta: Floats, values: Floats, rng: Generator
    ) -> list[Floats]:
        return [
            place_of_event(response.values == code, chance, rng)
            for code, chance in enumerate(self.probabilities(eta, values)[0].T)
            if code != self._reference
        ]

    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        through = self.probabilities(eta, values).cumsum(axis=2)
        passed = rng.random((*eta.shape[:2], 1)) >= through[..., :-1]
        return passed.sum(axis=2) + 0 * through[..., -1]
