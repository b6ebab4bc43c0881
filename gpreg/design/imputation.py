"""Decide which columns are imputed, in which order, and from what."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from math import inf
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpreg._types import Floats
from gpreg.design.aliasing import find_aliased, is_constant
from gpreg.design.arrays import GPTerm, Rows
from gpreg.design.curves import Curve
from gpreg.design.data.columns import (
    Column,
    Columns,
    clean,
    conform,
    is_missing,
    is_time,
    looks_numeric,
    observed_levels,
    to_factor,
    to_numbers,
)
from gpreg.design.data.integers import is_long
from gpreg.design.encoder import Encoder, Predictors
from gpreg.design.expressions.domains import Domain, evident_domain, is_used_as_factor
from gpreg.design.expressions.evaluator import FORMAT_1, FORMAT_3, Evaluator
from gpreg.design.factors import learn_factor
from gpreg.design.gaps import Gap, GapCoding
from gpreg.design.linear import plan_blocks
from gpreg.design.right_side import RightSide
from gpreg.errors import DataError, FormulaError
from gpreg.formula.expression import Expression
from gpreg.formula.spec import ImputedSpec

_RESERVED = ("Intercept", "sd")  # parameters of a covariate's model
MOST_SCREENED = 20  # of spike_slab()'s columns, as predictors of one gap


def find_gaps(
    plan: RightSide, columns: Columns, subject_level: Mapping[str, tuple[str, ...]]
) -> dict[str, GapCoding]:
    """The columns to impute, each after those that it is `given`.

    Those of the coarsest groups come first, and then the most complete.
    """
    names = dict.fromkeys([*plan.covariates, *plan.given_reads])
    counts = {name: np.count_nonzero(is_missing(columns[name])) for name in names}
    waiting = sorted((n for n in names if counts[n] or n in plan.marks), key=counts.__getitem__)
    ranks = {group: rank for rank, group in enumerate(dict.fromkeys(subject_level.values()))}
    waiting.sort(key=lambda name: ranks.get(subject_level.get(name, ()), len(ranks)))
    _check_curves(plan, waiting)
    needs = {name: _given_gaps(plan, name, waiting) for name in plan.given}
    codings: dict[str, GapCoding] = {}
    while waiting:
        name = next((n for n in waiting if all(p in codings for p in needs.get(n, ()))), None)
        if name is None:
            raise FormulaError(
                f"The given= options of {[n for n in waiting if n in needs]} go round in a circle. "
                "Incomplete columns are modelled in sequence, so one must not be given the others."
            )
        waiting.remove(name)
        codings[name] = _coding(plan, name, columns[name])
    return codings


def learn_predictors(
    plan: RightSide,
    encoder: Encoder,
    rows: Rows,
    coefficients: Sequence[str],
    gps: Sequence[GPTerm],
) -> tuple[Predictors, ...]:
    """For each gap, its complete predictors and any columns that bound it."""
    found = _complete_predictors(plan, encoder, rows, coefficients, gps)
    marks = (plan.marks.get(name) for name in encoder.codings)
    return tuple(
        replace(each, limits=mark.limits) if mark and any(mark.limits) else each
        for each, mark in zip(found, marks, strict=True)
    )


def _complete_predictors(
    plan: RightSide,
    encoder: Encoder,
    rows: Rows,
    coefficients: Sequence[str],
    gps: Sequence[GPTerm],
) -> tuple[Predictors, ...]:
    """Gaps without `given=` share theirs."""
    gaps = encoder.codings.keys()
    chosen = {
        name: _predictors(rows, {}, {}, [t for t in terms if t[0].reads[0] not in gaps])
        for name, terms in plan.given.items()
        if name in gaps
    }
    if len(chosen) == len(gaps):
        return tuple(chosen[name] for name in gaps)
    offsets = tuple(f"offset({key})" for keys in plan.side_offsets[1:] for key in keys)
    linear = {
        coefficients[j]: j
        for j, reads in enumerate(encoder.linear_reads)
        if reads and gaps.isdisjoint(reads) and not coefficients[j].endswith(offsets)
    }
    inputs = {
        gp.inputs[j]: (gp.label, j)
        for gp in gps
        for j, key in encoder.inputs[gp.label].scalars
        if gaps.isdisjoint(plan.evaluators[key].reads)
    }
    for label in filter(plan.offered.get, plan.offered):
        names = [name for block in encoder.inputs[label].blocks for name in block.names]
        for values, coding in zip(rows.gaps.T, encoder.codings.values(), strict=True):
            related = _related(rows.inputs[label], values, len(coding.levels))
            inputs |= {names[j]: (label, j) for j in related}
    # An offset may be part of the outcome, as a time at risk is, so its columns predict nothing.
    others = [name for each in plan.computed.values() for name in each.reads]
    others += plan.reads(plan.offsets) if FORMAT_1 in plan.context else ()
    multiplying = dict.fromkeys(key for keys in plan.multiplying.values() for key in keys)
    terms = [
        (plan.evaluator(Expression.of_column(name)),)
        for name in dict.fromkeys(others)
        if name not in gaps
    ]
    terms += [(plan.evaluators[key],) for key in multiplying if gaps.isdisjoint(plan.reads([key]))]
    default = _predictors(rows, linear, inputs, terms)
    return tuple(chosen.get(name, default) for name in gaps)


def _related(x: Floats, values: Floats, levels: int) -> list[int]:
    """The columns that go with a gap's observed values more than the best of so many by chance.

    Left out of its model, they would be selected for standing in for its missing values.
    """
    seen = ~np.isnan(values)
    x, y = x[seen], values[seen, None]
    if not seen.any():
        return []
    y = y == np.arange(levels) if levels else y
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    norms = np.outer(np.linalg.norm(x, axis=0), np.linalg.norm(y, axis=0))
    scores = len(x) * np.square(x.T @ y / norms.clip(1e-300)).max(axis=1)
    best = np.argsort(-scores, kind="stable")[:MOST_SCREENED]
    return sorted(best[scores[best] > 2 * np.log(scores.size)].tolist())


def describe_gaps(plan: RightSide, encoder: Encoder, rows: Rows) -> tuple[Gap, ...]:
    names = list(encoder.codings)
    gaps = []
    for v, (name, coding) in enumerate(encoder.codings.items()):
        mark = plan.marks.get(name) or ImputedSpec(Expression.of_column(name))
        values = rows.gaps[:, v].copy()
        parents = map(names.index, _given_gaps(plan, name, names)) if mark.given else range(v)
        _check_limits(mark, coding, rows.columns, names)
        domain = _domain(plan, mark, coding, values[~np.isnan(values)])
        unbounded = mark.lower is None and mark.upper is None
        gaps.append(
            Gap(
                name=name,
                values=values,
                unit=encoder.units(name, rows),
                predictor_names=encoder.predictors[v].names,
                parents=tuple(sorted(parents)),
                levels=coding.levels,
                lower=domain.lower,
                upper=domain.upper,
                logged=domain.logged,
                mechanism=mark.mechanism or "mar",
                slope=None if mark.slope is None else float(mark.slope),
                flexible=mark.given is None and FORMAT_1 not in plan.context,
                plain=_is_plain(plan, name),
                may_be_uneven=unbounded and FORMAT_3 not in plan.context,
                stated=(mark.bounds[0] is not None, mark.bounds[1] is not None),
                limits=mark.limits,
            )
        )
    return tuple(gaps)


def _is_plain(plan: RightSide, name: str) -> bool:
    inputs = [key for label in plan.inputs for key in plan.input_keys(label)]
    readers = (each for each in plan.every_evaluator if name in each.reads)
    return name not in plan.reads(inputs) and all(each.expression.column for each in readers)


def _check_curves(plan: RightSide, gaps: Sequence[str]) -> None:
    for label, inputs in plan.inputs.items():
        keys = (key for each in inputs if isinstance(each, Curve) for key in each.keys)
        if name := next((name for name in plan.reads(keys) if name in gaps), None):
            raise DataError(
                f"{name!r} cannot be imputed, as it is a point of a curve in {label}. Interpolate "
                'along each curve first, or pass missing="drop" to leave incomplete curves out.'
            )


def _given_gaps(plan: RightSide, name: str, gaps: Sequence[str]) -> list[str]:
    """The gaps among the terms that a column is given."""
    found = []
    for term in plan.given[name]:
        for read in (read for each in term for read in each.reads if read in gaps):
            if len(term) > 1 or term[0].expression.column is None:
                text = ":".join(each.expression.text for each in term)
                raise FormulaError(
                    f"In {plan.marks[name].label}, given= cannot use {text}, because {read!r} is "
                    "imputed too. Give its plain name."
                )
            found.append(read)
    return found


def _coding(plan: RightSide, name: str, column: Column) -> GapCoding:
    observed = column[~is_missing(column)]
    if len(observed) == 0:
        raise DataError(f"The column {name!r} is missing in every row that has a response.")
    readers = [each for each in plan.every_evaluator if name in each.reads]
    if is_used_as_factor(name, readers) or not _holds_numbers(plan, name, observed):
        coding = GapCoding(name, column[:0], tuple(observed_levels(to_factor(observed))))
        values = coding.to_values(observed)
        placeholder = float(np.bincount(values.astype(int)).argmax())
    else:
        values = to_numbers(observed, name)
        if np.isinf(values).any():
            raise DataError(
                f"{name!r} is infinite in some rows. Correct them or mark them missing."
            )
        coding = GapCoding(name, column[:0] if is_time(column) else values[:0])
        placeholder = float(np.median(values))
        if _is_indicator(plan, name, observed, values):
            coding = replace(coding, levels=tuple(np.unique(values).tolist()), indicator=True)
            placeholder = float(coding.to_values(values).mean().round())
    if is_constant(values):
        raise DataError(
            f"The column {name!r} is constant where it is observed ({observed[0]} in "
            f"{len(observed)} row(s)), so there is nothing to impute it from. Leave it out."
        )
    return replace(coding, placeholder=placeholder)


def _is_indicator(plan: RightSide, name: str, observed: Column, values: Floats) -> bool:
    """Whether numbers stand for two classes, so that no other value is to be imputed.

    Two values other than 0 and 1 must both recur, and bounds in mi() declare a continuous column.
    """
    mark = plan.marks.get(name)
    if is_time(observed) or (mark and (mark.lower is not None or mark.upper is not None)):
        return False
    distinct, counts = np.unique(values, return_counts=True)
    return distinct.size == 2 and (distinct.tolist() == [0, 1] or counts.min() > 2)


def _holds_numbers(plan: RightSide, name: str, column: Column) -> bool:
    """Whether a column is numbers or times, or text that the formula reads as numbers."""
    if not isinstance(column, pd.Categorical):
        return True
    if plan.table.is_categorical(name) or is_long(column) or not looks_numeric(column):
        return False
    if any(plan.evaluators[key].expression.column == name for key in plan.factors):
        return False
    readers = [each for each in plan.every_evaluator if name in each.reads]
    return bool(readers) and not any(each.mentions_text for each in readers)


def _predictors(
    rows: Rows,
    linear: Mapping[str, int],
    inputs: Mapping[str, tuple[str, int]],
    terms: Sequence[tuple[Evaluator, ...]],
) -> Predictors:
    evaluators = {each.expression.text: each for term in terms for each in term}
    factors = {key: learn_factor(each, rows.columns)[0] for key, each in evaluators.items()}
    keys = [tuple(each.expression.text for each in term) for term in terms]
    blocks = tuple(plan_blocks(keys, factors, has_constant=True, reserved=()))
    names = [*linear, *inputs, *(name for block in blocks for name in block.names)]
    names = [f"`{name}`" if name in _RESERVED else name for name in names]
    kept = ~pd.Index(names).duplicated()
    found = Predictors((*linear.values(),), (*inputs.values(),), factors, blocks, kept, ())
    kept[np.flatnonzero(kept)] = ~find_aliased(found.evaluate(rows), has_constant=True)
    return replace(found, kept=kept, names=tuple(compress(names, kept)))


def _check_limits(
    mark: ImputedSpec, coding: GapCoding, columns: Columns, gaps: Sequence[str]
) -> None:
    for name in filter(None, mark.limits):
        if name in gaps:
            raise FormulaError(f"In {mark.label}, {name!r} cannot be a bound, as it is imputed.")
        kinds = [type(each) if is_time(each) else None for each in (columns[name], coding.like)]
        if kinds[0] is not kinds[1]:
            raise DataError(
                f"In {mark.label}, {name!r} must be of the same type as {coding.name!r}."
            )


def _domain(plan: RightSide, mark: ImputedSpec, coding: GapCoding, observed: Floats) -> Domain:
    bounded = mark.lower is not None or mark.upper is not None
    if coding.levels:
        if bounded:
            raise FormulaError(f"{mark.label} cannot have bounds: {coding.name!r} is a factor.")
        return Domain()
    evident = evident_domain(coding.name, plan.every_evaluator, observed)
    if mark.bounds == (None, None):
        return Domain(logged=True) if evident.logged else evident
    lower, upper = (
        known if stated is None else _bound(stated, mark, coding)
        for known, stated in zip((evident.lower, evident.upper), mark.bounds, strict=True)
    )
    if not lower < upper:
        raise FormulaError(f"In {mark.label}, the lower bound must be below the upper bound.")
    if (outside := observed[(observed < lower) | (observed > upper)]).size:
        side, bound = ("lower", mark.lower) if outside[0] < lower else ("upper", mark.upper)
        raise DataError(
            f"{coding.name!r} has {outside.size} observed value(s) outside the bounds of "
            f"{mark.label}, such as {coding.to_column(outside)[0]} with {side}={bound}. Widen the "
            "bounds, or mark those values as missing."
        )
    return Domain(lower, upper)


def _bound(value: Any, mark: ImputedSpec, coding: GapCoding) -> float:
    """A bound in the units of `Gap.values`."""
    if isinstance(value, Real) and not isinstance(value, bool | np.timedelta64):
        if abs(value) == inf or not (is_time(coding.like) or np.isnan(float(value))):
            return float(value)
    elif is_time(coding.like):
        try:
            column = conform(clean(pd.Series([value]), coding.name), coding.like, coding.name)
            return float(coding.to_values(column)[0])
        except DataError:
            pass
    kind = (
        'a time, as text such as "2020-01-31" or "3 days"' if is_time(coding.like) else "a number"
    )
    raise FormulaError(f"In {mark.label}, a bound must be {kind}, not {value!r}.")
