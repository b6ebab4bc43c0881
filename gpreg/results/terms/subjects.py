"""The subjects of a grouped model, and their random effects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpreg._types import Floats, Integers
from gpreg.design.arrays import GPTerm, Rows
from gpreg.errors import DataError, NotAvailableError, suggest
from gpreg.results.arguments import check_alpha, check_choice
from gpreg.results.predictions import mixture as mix
from gpreg.results.predictions.prediction import Prediction
from gpreg.results.withheld import without_intervals

if TYPE_CHECKING:
    from gpreg.design import Design
    from gpreg.posterior.posterior import Posterior


@dataclass(frozen=True, eq=False)
class SubjectIndex:
    """The training levels of one term's group."""

    design: Design
    gp: GPTerm

    @classmethod
    def of(cls, design: Design, what: str, name: str | None = None) -> SubjectIndex:
        """The named group. By default, the finest one that has curves, or else the finest."""
        ranked = [(bool(g.kernel), len(g.group.levels), g) for g in design.gps if g.group]
        every = [cls(design, gp) for *_, gp in sorted(ranked, key=lambda r: r[:2], reverse=True)]
        if not every:
            raise NotAvailableError(f"{what} needs a term such as gp(t, group=id) or (1 | id).")
        if name is not None:
            check_choice("group", name, dict.fromkeys(each.name for each in every))
        return next(each for each in every if name in (None, each.name))

    @property
    def name(self) -> str:
        assert self.gp.group
        return self.gp.group.name

    @cached_property
    def levels(self) -> pd.Index:
        assert self.gp.group
        return pd.Index(self.gp.group.levels, tupleize_cols=False)

    @property
    def columns(self) -> tuple[str, ...]:
        assert self.gp.group
        return self.gp.group.columns

    def codes(self, rows: Rows) -> Integers:
        """Each row's place among `levels`, or beyond them if it is unseen."""
        return self.design.encoder.codes(rows)[self.columns]

    @cached_property
    def first_rows(self) -> Integers:
        return np.unique(self.codes(self.design.rows), return_index=True)[1]

    def find(self, named: Iterable[Any]) -> Integers:
        places = {level: code for code, level in enumerate(self.levels)}
        for level in (named := list(named)):
            if level not in places:
                hint = suggest(str(level), map(str, self.levels))
                raise DataError(f"The fit has no {self.name} {level!r}. {hint}")
        return np.array([places[level] for level in named], np.intp)

    def assign(self, frame: pd.DataFrame, codes: Integers) -> pd.DataFrame:
        """The frame's rows, as if they were these subjects'."""
        rows = self.first_rows[codes]
        own = {name: self.design.columns[name][rows] for name in self.columns}
        return frame.reset_index(drop=True).assign(**own)


def group_counts(design: Design) -> str:
    groups = (each for key, each in design.encoder.subjects.items() if key == each.columns)
    return ", ".join(f"{each.name} ({len(each.ids):,} levels)" for each in groups)


def at_inputs(posterior: Posterior, gp: GPTerm, inputs: Floats) -> Prediction:
    """One process alone, at any values of its columns in `Rows.inputs`."""
    rows = posterior.design.rows.take(np.zeros(len(inputs), np.intp))
    alone = {label: np.zeros_like(x) for label, x in rows.inputs.items()} | {gp.label: inputs}
    rows = replace(rows, inputs=alone, gaps=np.nan_to_num(rows.gaps), source=None)
    return Prediction(posterior, rows, pd.RangeIndex(len(rows)), terms=[gp.term], linear_scale=True)


def random_effects(posterior: Posterior, gp: GPTerm, alpha: float) -> pd.DataFrame:
    """A level's effect on a column is the term's value where that column alone is 1."""
    encoder, width = posterior.design.encoder, len(gp.inputs)
    known = encoder.subjects[encoder.inputs[gp.label].group].grouping.levels
    levels = pd.Index(known, tupleize_cols=False)
    level, column = np.divmod(np.arange(len(levels) * width), width)
    (layout,) = (each.layout for each in posterior.problem.processes if each.label == gp.label)
    inputs = np.eye(width)[column] + np.outer(column > 0, layout.centre[:width])
    prediction = at_inputs(posterior, gp, np.column_stack([inputs, level]))
    band = prediction.map(lambda part, _: mix.linear_band(part, alpha).T, 4)
    band = without_intervals(posterior, band)
    names = {"term": gp.term, "level": levels[level], "effect": np.array(gp.inputs)[column]}
    return pd.DataFrame(names | dict(zip(mix.STATISTICS, band.T, strict=True)))


def ranef(posterior: Posterior, alpha: float) -> pd.DataFrame:
    check_alpha(alpha)
    gps = [gp for gp in posterior.design.gps if not gp.has_curve]
    if not gps:
        raise NotAvailableError(
            "ranef() needs a term such as (1 | g). For the subjects' curves under "
            "gp(t, group=id), use effect() or plot('curves')."
        )
    return pd.concat([random_effects(posterior, gp, alpha) for gp in gps], ignore_index=True)
