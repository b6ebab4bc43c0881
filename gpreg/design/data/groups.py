"""Subjects: from ids of any type to codes, and the covariates that are constant within them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Integers
from gpreg.design.arrays import Grouping
from gpreg.design.data.columns import Column, Columns, is_missing, spelt_number, take, to_factor
from gpreg.design.data.source import DataSource
from gpreg.errors import DataError
from gpreg.formula.spec import ImputedSpec

_REPEATS = 3  # agreeing repeats within subjects that show a covariate to be the subject's own


@dataclass(frozen=True, eq=False)
class Subjects:
    """The known groups of one grouping."""

    columns: tuple[str, ...]
    ids: tuple[tuple[Any, ...], ...]  # for each code, its value in each column

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @cached_property
    def grouping(self) -> Grouping:
        levels = (id[0] if len(id) == 1 else ":".join(map(str, id)) for id in self.ids)
        return Grouping(self.name, tuple(levels), self.columns)

    def encode(self, columns: Columns) -> Integers:
        """Each unseen id, and each row that has none, gets its own code after the known ones."""
        return self._match(columns)[0]

    def extended(self, columns: Columns) -> Subjects:
        """With the unseen ids of these rows, under the codes that `encode` gives them."""
        return replace(self, ids=self._match(columns)[1])

    def spell(self, codes: Integers) -> dict[str, Column]:
        """The id columns of rows with these codes."""
        table = DataSource(pd.DataFrame(list(self.ids), columns=self.columns, dtype=object))
        return {name: column[codes] for name, column in table.read_ids(self.columns).items()}

    def _match(self, columns: Columns) -> tuple[Integers, tuple[tuple[Any, ...], ...]]:
        local, found = _distinct([columns[name] for name in self.columns])
        own = zip(zip(*found, strict=True), zip(*self.ids, strict=True), strict=False)
        codes = {id: code for code, id in enumerate(self.ids)}
        spelt = zip(*(_respell(values, known) for values, known in own), strict=True)
        table = np.array([*(codes.setdefault(id, len(codes)) for id in spelt), -1], np.intp)
        result, absent = table[local], local < 0
        result[absent] = len(codes) + np.arange(np.count_nonzero(absent))
        return result, tuple(codes)


def learn_groups(
    groupings: Iterable[tuple[str, ...]], columns: Columns
) -> tuple[dict[tuple[str, ...], Subjects], dict[tuple[str, ...], Integers]]:
    """Each grouping's subjects, coarsest first, and its codes in the training rows.

    Subjects are in the order of their ids, within each group of any grouping that they nest in.
    """
    found = {names: _distinct([columns[name] for name in names]) for names in groupings}
    subjects: dict[tuple[str, ...], Subjects] = {}
    codes: dict[tuple[str, ...], Integers] = {}
    for names, (own, ids) in sorted(found.items(), key=lambda item: len(item[1][1])):
        check_ids(names, columns, 'pass missing="drop" to leave those rows out')
        if len(ids) < 2:
            raise DataError(
                f"The grouping {':'.join(names)!r} has only one group, so nothing can vary "
                "between groups. Leave the grouping out."
            )
        a_row = np.empty(len(ids), np.intp)
        a_row[own] = np.arange(own.size)
        outer = [each[a_row] for each in codes.values() if (each[a_row][own] == each).all()]
        order = np.lexsort([np.arange(len(ids)), *outer[::-1]])
        subjects[names] = Subjects(names, tuple(ids[k] for k in order))
        codes[names] = np.argsort(order)[own]
    return subjects, codes


def check_ids(names: Iterable[str], columns: Columns, remedy: str) -> None:
    for name in names:
        if count := np.count_nonzero(is_missing(columns[name])):
            raise DataError(
                f"The id {name!r} is missing in {count} row(s), and a group cannot be imputed. "
                f"Fill in the missing ids, or {remedy}."
            )


def find_subject_level(
    names: Iterable[str],
    groupings: Iterable[tuple[str, ...]],
    columns: Columns,
    marks: Mapping[str, ImputedSpec],
) -> dict[str, tuple[str, ...]]:
    """For each column, the grouping that `mi()` names or the coarsest within which it is constant.

    The columns of the coarsest groupings come first.
    """
    found = {group: _distinct([columns[name] for name in group]) for group in groupings}
    waiting = {name: pd.factorize(columns[name])[0] for name in names if found}
    owners: dict[str, tuple[str, ...]] = {}
    for group, (codes, ids) in sorted(found.items(), key=lambda item: len(item[1][1])):
        for name, values in waiting.items():
            seen = (values >= 0) & (codes >= 0)
            one = np.full(len(ids), -1)
            one[codes[seen]] = values[seen]
            repeats = np.count_nonzero(seen) - np.count_nonzero(one >= 0)
            varying = codes[seen][one[codes[seen]] != values[seen]]
            named = marks[name].group if name in marks else None
            if named == group and varying.size:
                raise DataError(
                    f"{marks[name].label} has one value for each {':'.join(group)}, but {name!r} "
                    f"varies within {np.unique(varying).size} of them, such as "
                    f"{':'.join(map(str, ids[varying[0]]))}. Correct the data, or leave group= out."
                )
            if named == group or (not named and repeats >= _REPEATS and not varying.size):
                owners[name] = owners.get(name, group)
    return owners


def fill_within(column: Column, ids: Sequence[Column]) -> Column:
    """The column, with each gap filled from another row of the same subject where there is one."""
    codes, found = _distinct(ids)
    gaps = is_missing(column)
    donors = np.flatnonzero(~gaps & (codes >= 0))
    donor = np.full(len(found) + 1, np.nan)
    donor[codes[donors]] = donors
    return take(column, np.where(gaps, donor[codes], np.arange(codes.size)))


def _distinct(columns: Sequence[Column]) -> tuple[Integers, list[tuple[Any, ...]]]:
    """Each row's position among the sorted ids, −1 where it has none, and those ids."""
    factors = [to_factor(column) for column in columns]
    present = np.flatnonzero(np.all([factor.codes >= 0 for factor in factors], axis=0))
    own = np.zeros(present.size, np.intp)
    for factor in factors:
        own, _ = pd.factorize(own * len(factor.categories) + factor.codes[present], sort=True)
    codes, a_row = np.full(len(factors[0]), -1), np.empty(own.max(initial=-1) + 1, np.intp)
    codes[present], a_row[own] = own, present
    values = (factor.categories[factor.codes[a_row]].tolist() for factor in factors)
    return codes, list(zip(*values, strict=True))


def _respell(values: Sequence[Any], known: Sequence[Any]) -> list[Any]:
    """Ids in the type of the known ones, so that 3, 3.0 and "3" are the same subject."""
    exact = set(known)
    if all(isinstance(id, str) for id in exact):
        if all(isinstance(value, str) for value in values):
            return list(values)
        spelt: Mapping[Any, str] = {
            spelt_number(id): id for id in sorted(exact, key=len, reverse=True)
        }
        return [v if isinstance(v, str) else spelt.get(v, str(v)) for v in values]
    return [v if v in exact or not isinstance(v, str) else spelt_number(v) for v in values]
