"""The data and the few posterior draws that the checks share."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpreg._types import Floats, Integers
from gpreg.families import first_predictor
from gpreg.parallel import streams
from gpreg.results.predictions import mixture as mix
from gpreg.results.terms import grids, roles
from gpreg.results.terms.effects import effect_labels

if TYPE_CHECKING:
    from gpreg.design import Design
    from gpreg.families import Response
    from gpreg.posterior.posterior import Posterior

DRAWS = 8
MOST_OBSERVATIONS = 4000  # which show any fault large enough to matter
MOST_COLUMNS = 20
MOST_LEVELS = 30
PER_LEVEL = 10  # observations on average, for a factor's levels to be compared
FITTED = "the fitted value"


def sample_rows(response: Response, most: int, rng: np.random.Generator) -> Integers:
    """A row for each observation, or for a sample of them. A row repeats by its frequency."""
    ends = response.frequencies.cumsum()
    count = max(round(ends[-1]), ends.size)
    places = np.sort(rng.choice(count, min(count, most), replace=False))
    return np.searchsorted(ends, (places + 0.5) / count * ends[-1])


def normal_score(probability: Floats) -> Floats:
    return np.asarray(ndtri(np.clip(probability, 1e-12, 1 - 1e-12)))


def covariates(design: Design) -> list[str]:
    """The columns that terms are drawn along, and then those that split them or hold ids."""
    every = [roles.of_term(design, label) for label in effect_labels(design)]
    names = [name for each in every for name in each.inputs]
    names += [name for each in every for name in (each.coefficient, *each.splits)]
    return [name for name in dict.fromkeys(names) if name in design.columns][:MOST_COLUMNS]


class Observations:
    """Single observations, with a few equally likely values of η and the family's parameters.

    Were the model right, each value would fit the data as well as the truth does, however much
    the terms bend. So a discrepancy averaged over them needs no correction for overfitting.
    """

    def __init__(self, posterior: Posterior, smoothed: Floats | None) -> None:
        """`smoothed` is η without the wiggles of any curve that has taken up noise."""
        self._smoothed = smoothed
        self.design, self.family = posterior.design, posterior.family
        self._rng = streams(0, 1)[0]
        self.rows = sample_rows(self.design.response, MOST_OBSERVATIONS, self._rng)
        self.response = self.design.response.take(self.rows).single_cases()
        few = posterior.for_responses.thinned(DRAWS)
        self.eta, self.values = mix.equal_points(
            few.joint_predictor(self.design.rows.take(self.rows)), DRAWS
        )

    def about_smooth_curves(self) -> Observations:
        if self._smoothed is None:
            return self
        other = copy(self)
        other.eta = np.stack([self._smoothed[self.rows]] * len(self.eta))
        vars(other).pop("outcomes", None)
        return other

    @property
    def fitted(self) -> Floats:
        """The first linear predictor's mean."""
        return first_predictor(self.eta).mean(axis=0)

    @cached_property
    def outcomes(self) -> Floats:
        """The response, and one simulated from each draw: (2, draws, n)."""
        simulated = self.family.sample(self.response, self.eta, self.values, self._rng)
        return np.stack([np.broadcast_to(self.response.values, simulated.shape), simulated])

    @cached_property
    def scores(self) -> Floats:
        """Each outcome's ∂ log p in η and then in the family's parameters: (2, draws, n, K + k)."""
        width = len(self.design.submodels)
        steps = 1e-6 * np.eye(1 + width + self.values.shape[1])[:, 1:]  # the first is no step
        of_eta = steps[:, None, :width] if width > 1 else steps[:, :1]

        def slopes(y: Floats, eta: Floats, values: Floats) -> Floats:
            moved = eta + of_eta, values + steps[:, width:] * (1 + np.abs(values))
            density = self.family.log_density(replace(self.response, values=y), *moved)
            with np.errstate(invalid="ignore"):
                return np.nan_to_num(density[1:] - density[0], posinf=0, neginf=0).T / 1e-6

        return np.array([list(map(slopes, y, self.eta, self.values)) for y in self.outcomes])

    def coefficients(self) -> Iterator[tuple[str, Floats]]:
        """Each linear term's centred columns, and then trends in the columns of the other terms."""
        design = self.design
        terms = [(label, list(slots)) for label, slots in design.linear_terms.items()]
        terms = [each for each in terms if not design.submodel_of(each[0])]
        for label, slots in terms[:MOST_COLUMNS]:
            x = design.rows.linear[self.rows[:, None], slots]
            if 0 < len(slots) <= min(MOST_LEVELS, len(x) / PER_LEVEL) and np.ptp(x, axis=0).all():
                yield label, (x - x.mean(axis=0)) / x.std(axis=0)
        linear = {name for label, _ in terms for name in design.term_columns.get(label, ())}
        yield from self.trends(1, linear)

    def trends(self, degree: int, without: Collection[str] = ()) -> Iterator[tuple[str, Floats]]:
        """Ways in which a fault may vary: with a factor's levels, or with powers of ranks."""
        names = [name for name in covariates(self.design) if name not in without]
        columns = {name: self.design.frame[name].iloc[self.rows] for name in names}
        for name, column in [*columns.items(), (FITTED, pd.Series(self.fitted))]:
            codes, levels = pd.factorize(column, sort=True)
            if len(levels) < 2:
                continue
            if len(levels) > 2 and not (name in columns and grids.is_factor(self.design, name)):
                counts = np.bincount(codes[codes >= 0])
                ranks = (2 * counts.cumsum() - counts) / counts.sum() - 1
                features = np.append(ranks, 0)[codes, None] ** np.arange(1, degree + 1)
            elif len(levels) <= min(MOST_LEVELS, codes.size / PER_LEVEL):
                features = codes[:, None] == np.arange(1, len(levels))
            else:
                continue
            yield name, features - features.mean(axis=0)
