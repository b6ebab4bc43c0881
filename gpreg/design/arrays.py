"""Validated arrays: all that inference and prediction know of the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpreg._types import Floats, Integers, Mask
from gpreg.design.data.columns import Column, concatenate
from gpreg.errors import DataError
from gpreg.formula.groups import group_text
from gpreg.formula.spec import KernelSpec


@dataclass(frozen=True)
class Grouping:
    """The subjects of `group=`, or the levels of a random effect. New ones get later codes."""

    name: str
    levels: tuple[Any, ...]  # of a grouping by several columns, text such as "a:b"
    columns: tuple[str, ...] = ()  # the data columns that hold the ids


@dataclass(frozen=True)
class Classes:
    """Unknown classes of subjects, each with a process whose multiplier says if a row is in it.

    A row's multipliers are all 1 while its class is open. Under the term's own label,
    `Rows.inputs` has the covariates of the classes' probabilities, and then the subjects' codes.
    """

    term: str
    count: int
    group: tuple[str, ...]
    given: tuple[str, ...]  # the names of those covariates

    @property
    def column(self) -> str:
        """In which new rows may state their class, from 1 up."""
        return f"latent({group_text(self.group)})"

    @property
    def levels(self) -> range:
        return range(1, self.count + 1)

    @property
    def curves(self) -> list[str]:
        """The labels of the processes."""
        return [f"{self.term}[{level}]" for level in self.levels]

    def subjects(self, rows: Rows) -> Integers:
        return rows.inputs[self.term][:, -1].astype(np.intp)

    def covariates(self, rows: Rows) -> Floats:
        return rows.inputs[self.term][:, :-1]

    def of_subjects(self, rows: Rows) -> Floats:
        """The covariates of each subject, from rows that hold them all."""
        subjects, x = self.subjects(rows), self.covariates(rows)
        own = x[np.unique(subjects, return_index=True)[1]]
        for j in np.flatnonzero(~np.isclose(x, own[subjects], 1e-9, 0).all(axis=0)):
            raise DataError(
                f"In {self.term}, given= takes one value for each subject, but {self.given[j]!r} "
                "varies within some. Use its first value or its mean."
            )
        return own

    def _multipliers(self, rows: Rows) -> Floats:
        return np.column_stack([rows.inputs[label][:, -1] for label in self.curves])

    def is_open(self, rows: Rows) -> Mask:
        return np.asarray(self._multipliers(rows).sum(axis=1) > 1)

    def stated(self, rows: Rows) -> Integers:
        """Each row's class, from 0 up, or else −1."""
        multipliers = self._multipliers(rows)
        return np.where(multipliers.sum(axis=1) == 1, multipliers.argmax(axis=1), -1)

    def assign(self, rows: Rows, classes: Integers | Floats | int) -> Rows:
        """The rows in these classes. NaN leaves a row open, and −1 gives it no curve."""
        inputs = {label: rows.inputs[label].copy() for label in self.curves}
        for c, x in enumerate(inputs.values()):
            x[:, -1] = np.equal(classes, c) | np.isnan(classes)
        return replace(rows, inputs=rows.inputs | inputs)


@dataclass(frozen=True, eq=False)
class GPTerm:
    """A Gaussian term: `gp()`, one level of it under a factor `by`, random effects or `flinear()`.

    Its columns in `Rows.inputs` are the inputs, then any multiplier, then any group's codes.
    """

    label: str  # what its parameters' names start with
    inputs: tuple[str, ...]
    kernel: KernelSpec  # empty for random effects, whose inputs are their design columns
    ard: bool
    units: tuple[str, ...]  # per input: "days" for dates and durations, otherwise ""
    term: str = ""  # the label of its term in the formula; by default its own
    by: bool = False
    group: Grouping | None = None
    scales: tuple[str, ...] = ()  # per input, the length-scale's name, where a curve shares one
    grid: Floats | None = None  # of `flinear`, whose inputs are the centred curve × ds
    classes: Classes | None = None  # if it is the curve of one of them
    shape: tuple[str, ...] = ()  # that every draw has, such as "increasing"

    def __post_init__(self) -> None:
        object.__setattr__(self, "term", self.term or self.label)
        object.__setattr__(self, "scales", self.scales or self.inputs)

    @property
    def has_curve(self) -> bool:
        """Whether it is a function to draw, as opposed to a few effects for each level."""
        return bool(self.kernel)

    @property
    def unobserved(self) -> dict[str, range]:
        """The levels of each factor that splits it, and which only new rows have a column for."""
        return {self.classes.column: self.classes.levels} if self.classes else {}

    @property
    def has_own_axis(self) -> bool:
        """Whether that function runs along `grid`, and not along the data's columns."""
        return self.grid is not None

    @property
    def is_surface(self) -> bool:
        """Whether it runs along a last input too, as in `flinear(..., over=t)`."""
        return self.grid is not None and len(self.inputs) > self.grid.size

    @property
    def own_axis(self) -> str:
        """The name of a position on `grid`."""
        return "s_curve" if self.is_surface and self.inputs[-1] == "s" else "s"


@dataclass(frozen=True)
class Rows:
    """The covariates of n rows, in the data's units.

    A missing value of one of the design's gaps is NaN in `gaps`, and the first three arrays hold a
    placeholder for it. Whatever depends on any other missing value is NaN.
    """

    linear: Floats  # (n, p), the intercept's column included
    offset: Floats  # (n,)
    inputs: dict[str, Floats]  # (n, d) for each process, or term with columns of its own
    gaps: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (n, V), as in `Gap.values`
    predictors: tuple[Floats, ...] = ()  # (n, p) for each gap
    columns: dict[str, Column] = field(default_factory=dict)  # only with gaps or computed terms
    source: Integers | None = None  # positions among the training rows; None for new data

    def __post_init__(self) -> None:
        if self.gaps.shape[1] == 0:
            object.__setattr__(self, "gaps", np.empty((len(self), 0)))

    def __len__(self) -> int:
        return self.offset.size

    @property
    def incomplete(self) -> Mask:
        return np.asarray(np.isnan(self.gaps).any(axis=1))

    def take(self, rows: Integers | Mask | slice) -> Rows:
        shared = {id(x): x for x in self.predictors}  # gaps with the same predictors share them
        taken = {key: x[rows] for key, x in shared.items()}
        return Rows(
            self.linear[rows],
            self.offset[rows],
            {label: x[rows] for label, x in self.inputs.items()},
            self.gaps[rows],
            tuple(taken[id(x)] for x in self.predictors),
            {name: column[rows] for name, column in self.columns.items()},
            None if self.source is None else self.source[rows],
        )

    @staticmethod
    def stack(parts: Sequence[Rows]) -> Rows:
        """The parts in turn. If any is new data, all count as new."""
        sources = [part.source for part in parts if part.source is not None]
        return Rows(
            np.concatenate([part.linear for part in parts]),
            np.concatenate([part.offset for part in parts]),
            {key: np.concatenate([part.inputs[key] for part in parts]) for key in parts[0].inputs},
            np.concatenate([part.gaps for part in parts]),
            tuple(map(np.concatenate, zip(*(part.predictors for part in parts), strict=True))),
            {key: concatenate([part.columns[key] for part in parts]) for key in parts[0].columns},
            np.concatenate(sources) if len(sources) == len(parts) else None,
        )
