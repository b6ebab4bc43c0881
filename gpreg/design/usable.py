"""Which columns a formula's wildcards stand for, and which rows the model can use."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from functools import cache

import numpy as np

from gpreg._types import Floats, Mask
from gpreg.design.data.columns import Columns, is_missing
from gpreg.errors import DataError, suggest
from gpreg.formula.expression import Expression
from gpreg.formula.spec import Atom, Spec, Wildcard
from gpreg.formula.terms import Resolver


def wildcard_resolver(
    spec: Spec, names: Collection[str], weights: str | None, *, linear: bool = False
) -> Resolver:
    """A function from an atom to the expressions that it stands for in data with these columns.

    No wildcard takes the response or the weights. Among the `linear` terms `.` takes every column
    but ids and the inputs of special terms; inside a special term, those used nowhere else.
    """
    barred = {*spec.response.names, weights}
    free = [name for name in names if name not in barred]

    @cache
    def expand(wildcard: Wildcard) -> list[Expression]:
        if (pattern := wildcard.pattern) is None:
            used = columns_in_use(spec, free, inputs_only=linear)
            chosen = [name for name in free if name not in used]
        elif not (chosen := _matching(pattern, free)):
            hint = suggest(pattern, free) if free else ""
            raise DataError(f"cols({pattern!r}) matches no covariate in the data. {hint}".strip())
        return [Expression.of_column(name) for name in chosen]

    def resolve(atom: Atom) -> Sequence[Atom]:
        return expand(atom) if isinstance(atom, Wildcard) else (atom,)

    return resolve


def columns_in_use(spec: Spec, names: Collection[str], *, inputs_only: bool = False) -> set[str]:
    """The names that the right side mentions.

    With `inputs_only`, not linear terms, `by=` or random slopes, which go with a main effect.
    """
    atoms = [*spec.offsets, *(atom for term in spec.terms for atom in term.mentions(inputs_only))]
    for mark in spec.imputed:
        atoms += [
            Expression.of_column(name) for name in (*mark.limits, *(mark.group or ())) if name
        ]
    if not inputs_only:
        atoms += [atom for term in spec.linear for atom in term]
    used: set[str] = set()
    for atom in dict.fromkeys(atoms):
        if isinstance(atom, Expression):
            used.update(atom.names)
        elif atom.pattern is not None:
            used.update(_matching(atom.pattern, names))
    return used


def _matching(pattern: str, names: Collection[str]) -> list[str]:
    return [name for name in names if fnmatchcase(name, pattern)]


def select_rows(
    columns: Columns, n: int, response: Sequence[str], weights: Floats, missing: str
) -> tuple[Mask, dict[str, int]]:
    """The rows to use, and how many were left out for each reason."""
    if n == 0:
        raise DataError(f"The data has no rows, so there are no values of {list(columns)[:5]}.")
    gaps = {name: gap for name, column in columns.items() if (gap := is_missing(column)).any()}
    for name, gap in gaps.items():
        if gap.all():
            raise DataError(f"The column {name!r} is missing in every row.")

    used = np.ones(n, dtype=bool)
    dropped: dict[str, int] = {}

    def leave_out(rows: Mask, reason: str) -> None:
        if count := int(np.count_nonzero(rows & used)):
            dropped[reason] = dropped.get(reason, 0) + count
            used[rows] = False

    for name in gaps.keys() & response:
        leave_out(gaps[name], "missing response")
    leave_out(weights == 0, "zero weight")
    if missing == "impute" and (count := np.count_nonzero(np.isnan(weights) & used)):
        raise DataError(
            f"The weights are missing in {count} of {n} rows, and cannot be imputed. Fill in the "
            'weights, or pass missing="drop" to leave those rows out.'
        )
    for name, gap in gaps.items():
        if missing == "raise" and (count := np.count_nonzero(gap & used)):
            raise DataError(
                f"The column {name!r} is missing in {count} of {n} rows. Fill those in, or pass "
                'missing="impute" to model them or missing="drop" to leave those rows out.'
            )
    leave_out(np.isnan(weights), "missing weight")
    for gap in gaps.values() if missing == "drop" else ():
        leave_out(gap, "missing covariate")
    if not used.any():
        where = f" Values are missing in {list(gaps)[:12]}." if gaps else ""
        raise DataError(f"No rows are left to use: {dropped}.{where}")
    return used, dropped
