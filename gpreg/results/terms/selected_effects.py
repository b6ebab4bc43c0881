"""The effects of the inputs of `gp(..., select=True)`, averaged over the sets of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gpreg.errors import DataError, NotAvailableError
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_choice
from gpreg.results.estimates import Estimates
from gpreg.results.terms import grids, roles
from gpreg.results.terms.curve import CurvePart, TermCurve
from gpreg.results.terms.effects import Effect, effect_labels, find_effect
from gpreg.terms.spike_slab.inputs import Relevances
from gpreg.terms.spike_slab.selection import MOST_SHOWN, SELECTED_ABOVE

LIKELIEST = 3  # inputs to show, where none is selected
MOST_PAIRED = 10  # columns, in a table of interactions


def effect_of(
    posterior: Posterior, estimates: Estimates, term: str, template: pd.DataFrame
) -> Effect:
    """Of the term that this names. An input of one that selects, or two as "a:b", narrow it."""
    design, drawn = posterior.design, posterior.drawn
    if isinstance(drawn, Relevances):
        inputs = roles.of_term(design, drawn.prior.label).inputs
        names = [term] if term in inputs else [name.strip() for name in str(term).split(":")]
        if len(set(names) & {*inputs}) == len(names) <= 2 and term not in effect_labels(design):
            return SelectedEffect(posterior, estimates, template, names)
    label = find_effect(design, term)
    if isinstance(drawn, Relevances) and label == drawn.prior.label:
        return SelectedEffect(posterior, estimates, template)
    return Effect(posterior, estimates, label, template)


class SelectedEffect(Effect):
    """It varies a few of the term's columns, and holds all the others at typical values."""

    def __init__(
        self,
        posterior: Posterior,
        estimates: Estimates,
        template: pd.DataFrame,
        varied: Sequence[str] = (),
    ) -> None:
        """By default it varies the selected ones."""
        if not isinstance(drawn := posterior.drawn, Relevances):
            raise NotAvailableError(
                "interactions() needs a term such as gp(cols('x*'), select=True). For any other, "
                "use contrast() or effect()."
            )
        super().__init__(posterior, estimates, drawn.prior.label, template)
        self.inputs = list(varied) or self._likeliest(drawn)
        self.columns = list(dict.fromkeys([*self.inputs, *self.splits]))
        self.is_slice = bool(self.held)

    def _likeliest(self, drawn: Relevances) -> list[str]:
        encoder, count = self._design.encoder, np.sum(drawn.inclusion > SELECTED_ABOVE)
        keys = [key for _, key in encoder.inputs[self.gps[0].label].scalars]
        order = np.argsort(-drawn.inclusion, kind="stable")[: min(count, MOST_SHOWN) or LIKELIEST]
        reads = (encoder.numbers[keys[q]].evaluator.reads for q in order)
        return list(dict.fromkeys(name for names in reads for name in names))

    def curve(
        self, at: Any, deriv: int = 0, along: str | None = None, reference: Any = None
    ) -> TermCurve:
        """Any of its columns can be named, whether or not it was selected."""
        named = grids.names_in(at)
        for name in named if isinstance(at, Mapping) else ():  # a frame may hold anything else
            check_choice("column for at=", name, self._design.columns)
        varied = [name for name in self.all_inputs if name in named]
        if at is None and along in self.all_inputs:
            varied = [along]
        own = SelectedEffect(self._posterior, self._estimates, self.template, varied or self.inputs)
        return Effect.curve(own, at, deriv, along, reference)

    def interactions(
        self, columns: Sequence[str] | None, alpha: float, rng: np.random.Generator
    ) -> pd.DataFrame:
        """f(high, high) − f(high, low) − f(low, high) + f(low, low), for each pair of columns."""
        names = self.inputs[:MOST_PAIRED] if columns is None else list(dict.fromkeys(columns))
        if isinstance(columns, str) or (columns is not None and len(names) < 2):
            raise DataError(f"interactions() takes a list of two or more columns, not {columns!r}.")
        for name in names:
            check_choice(f"input of {self.label}", name, self.all_inputs)
        pairs = np.array(list(combinations(range(len(names)), 2)), int).reshape(-1, 2)
        levels = [np.array(names, object)[each] for each in pairs.T]
        points = pd.DataFrame(index=pd.MultiIndex.from_arrays(levels, names=["first", "second"]))
        if not len(pairs):
            return points.reindex(columns=["mean", "se", "lower", "upper"])
        # For each corner, pair and column: 0 for low, 1 for high, and 2 for typical.
        corners = np.array([[1, 1], [1, 0], [0, 1], [0, 0]])
        places = np.full((len(corners), len(pairs), len(names)), 2)
        places[:, np.arange(len(pairs))[:, None], pairs] = corners[:, None]
        values = {
            name: pd.concat([self._ends(name), self.template[name]]).iloc[places[..., j].ravel()]
            for j, name in enumerate(names)
        }
        prediction = self._prediction(self._design.encode(grids.fill(self.template, values)))
        signs = np.outer([1, -1, -1, 1], np.ones(len(pairs)))
        whole = CurvePart(np.arange(len(pairs)), prediction, weights=signs)
        return TermCurve(self._posterior, points, [whole]).table(alpha, False, rng, None)

    def _ends(self, name: str) -> pd.Series:
        """A column's quartiles, or its least and greatest values if those are the same."""
        seen = self._design.frame[name].dropna().sort_values()
        quartiles = seen.iloc[[(len(seen) - 1) // 4, -1 - (len(seen) - 1) // 4]]
        return quartiles if quartiles.nunique() > 1 else seen.iloc[[0, -1]]
