"""Resolve a specification against training data."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from gpreg._memory import require_memory
from gpreg._types import Floats, Mask
from gpreg.design.aliasing import find_aliased, is_constant
from gpreg.design.arrays import Rows
from gpreg.design.data.columns import Columns, check_text_factor, is_missing, to_numbers
from gpreg.design.data.groups import fill_within, find_subject_level, learn_groups
from gpreg.design.data.source import DataSource
from gpreg.design.design import Design
from gpreg.design.encoder import Encoder
from gpreg.design.expressions.programs import check_programs
from gpreg.design.factors import Variable, learn_factor, learn_number
from gpreg.design.imputation import describe_gaps, find_gaps, learn_predictors
from gpreg.design.linear import Block
from gpreg.design.processes import TermLearner
from gpreg.design.response import LeftSide, find_varying, read_weights
from gpreg.design.right_side import RightSide
from gpreg.design.submodels import Submodel, plan_submodels, without_aliased
from gpreg.design.usable import select_rows
from gpreg.errors import DataError, FormulaError, suggest
from gpreg.formula.spec import Spec

_MISSING = ("impute", "drop", "raise")
# No coefficient takes these names, whatever the family.
_PARAMETER_NAMES = ("Intercept", "sigma", "link.r", "link.xi", "link.df")
_TRIAL_ROWS = 1000


def build_design(
    spec: Spec,
    data: Any,
    *,
    missing: str = "impute",
    weights: str | None = None,
    context: Mapping[str, Any] | None = None,
    with_response: bool = True,
) -> Design:
    """Check the data against the specification, and turn it into arrays.

    Without `with_response` the data needs no response, and the response's values are NaN.
    """
    if not isinstance(missing, str) or missing not in _MISSING:
        raise FormulaError(f"missing= cannot be {missing!r}. {suggest(missing, _MISSING)}")
    if not isinstance(weights, str | None):
        raise FormulaError("weights= must be the name of a column of the data.")
    table = DataSource(data)
    plan = RightSide(spec, table, weights, context or {})
    left = LeftSide(spec.response, table.names, context or {})
    outcome_reads = (left.reads if with_response else ()) + left.extra_reads
    covariates = [*plan.covariates, *(plan.given_reads if missing == "impute" else ())]
    for name in left.outcomes & {*covariates, *plan.ids}:
        hint = " For an effect that varies with the time, write gp(time, by=z)." * left.family.timed
        raise FormulaError(f"The response {name!r} is also on the right side of ~.{hint}")

    # In the data's order, so that wildcards find the same columns in `Design.frame`.
    limits = plan.limits if missing == "impute" else ()
    found = table.read(
        [*outcome_reads, *covariates, *limits, *([] if weights is None else [weights])]
    )
    found |= table.read_ids([name for name in plan.labels if name in found or name in plan.ids])
    columns = {name: found[name] for name in table.names if name in found}
    index = table.index
    row_weights = np.ones(len(index)) if weights is None else read_weights(found[weights], weights)
    usable = left.family.checked(left.blank(columns, row_weights)).weights
    if with_response and (emptied := (usable == 0) & (row_weights != 0)).any():
        # The family drops these rows, but an impossible value in them is still a mistake.
        part = {name: columns[name][emptied] for name in outcome_reads}
        LeftSide(spec.response, table.names, context or {}).encode(part, usable[emptied])
    judged = left.with_true_gaps(columns, usable) if with_response else columns
    used, dropped = select_rows(judged, len(index), outcome_reads, usable, missing)
    subject_level = {}
    if missing == "impute" and plan.groups:  # a row without a response may hold a subject's value
        own = (name for name in covariates if name not in plan.ids)
        incomplete = [name for name in own if name in plan.marks or is_missing(columns[name]).any()]
        subject_level = find_subject_level(incomplete, plan.groups, columns, plan.marks)
        for name, group in subject_level.items():
            columns[name] = fill_within(columns[name], [columns[id] for id in group])
    if dropped:
        columns = {name: column[used] for name, column in columns.items()}
        index, row_weights = index[used], row_weights[used]
    response = (left.learn if with_response else left.blank)(columns, row_weights)

    if (repeated := spec.repeated(left.family.copies(response))) is not spec:
        spec, plan = repeated, RightSide(repeated, table, weights, context or {})

    subjects, codes = learn_groups(plan.groups, columns)
    codings = find_gaps(plan, columns, subject_level) if missing == "impute" else {}
    for key, coding in codings.items():
        if isinstance(coding.like, np.ndarray):  # it may be text that spells numbers
            columns[key] = to_numbers(columns[key], key)
    factors, values = _learn_factors(plan, table, columns)
    _require_room_for_levels(plan, factors, values)
    reserved = _PARAMETER_NAMES + left.family.parameter_names
    blocks, names, submodels = plan_submodels(spec, plan, factors, reserved)
    numbers, number_values = _learn_numbers(plan, columns)
    learner = TermLearner(
        plan, columns, factors, values, number_values, reserved, names, codings, subjects, codes
    )
    for term in spec.terms:
        term.learn(learner)
    gps = tuple(learner.gps)
    encoder = Encoder(
        factors=factors,
        blocks=tuple(blocks),
        intercept=spec.intercept,
        kept=np.ones(len(names), dtype=bool),
        numbers=numbers,
        offsets=plan.offsets,
        inputs=learner.inputs,
        computed=learner.computed,
        codings=codings,
        subjects=subjects,
        subject_level=subject_level,
    )
    rows = encoder.assemble(values, number_values, codes, columns, len(index))
    _check_linear(rows.linear, names)
    kept = _find_kept(encoder, rows, submodels)
    encoder = replace(encoder, kept=kept)
    rows = replace(
        rows,
        linear=rows.linear if kept.all() else rows.linear.compress(kept, axis=1),
        source=np.arange(len(index)),
    )
    coefficients = tuple(compress(names, kept))
    plain = [name.removeprefix(each.prefix) for each in submodels for name in names[each.columns]]
    known = learn_predictors(plan, encoder, rows, tuple(compress(plain, kept)), gps)
    encoder = replace(encoder, predictors=known)
    needed = {*encoder.reads, *encoder.auxiliary} if rows.columns else ()
    rows = replace(rows, columns={key: x for key, x in rows.columns.items() if key in needed})

    linear_keys = dict.fromkeys(key for term in plan.terms for key in term)
    linear_terms = _term_positions(blocks, kept, start=int(spec.intercept))
    for each in submodels[1:]:  # as in the first, these are not terms to report
        linear_terms.pop(each.prefix + "Intercept", None)
        linear_terms.pop(each.offset_label, None)
    term_keys = {block.term: block.factors for block in blocks if block.term in linear_terms}
    labels = Counter([*term_keys, *(term.label for term in spec.terms)])
    labels.update(gp.label for gp in gps if gp.label != gp.term)
    if clash := [label for label, count in labels.items() if count > 1]:
        raise FormulaError(f"Two terms are called {clash[0]}. Give the gp() or nl() another name=.")
    term_columns = {label: plan.reads(keys) for label, keys in term_keys.items()}
    term_columns |= {term.label: plan.term_reads(term.label) for term in spec.terms}
    design = Design(
        spec=spec,
        response=response,
        rows=encoder.with_predictors(rows),
        gps=gps,
        coefficients=coefficients,
        aliased=(*compress(names, ~kept), *_unused_levels(factors[key] for key in linear_keys)),
        linear_terms=linear_terms,
        term_columns=term_columns,
        columns=columns,
        subtracted=tuple(dict.fromkeys(name for name in plan.mentioned if name not in columns)),
        index=index,
        dropped=dropped,
        weights=weights,
        encoder=encoder,
        left=left,
        submodels=without_aliased(submodels, kept),
        gaps=describe_gaps(plan, encoder, rows),
        varying=find_varying(spec.response, linear_terms, coefficients, codings),
    )
    design = replace(design, response=design.with_multipliers(response, rows))
    if design.gaps or spec.computed:
        check_programs(design)
    return design


def _find_kept(encoder: Encoder, rows: Rows, submodels: Sequence[Submodel]) -> Mask:
    """The linear columns that are not aliased, whatever is imputed."""

    def aliased_in(linear: Floats) -> Mask:
        aliased = np.zeros(linear.shape[1], bool)
        for each in submodels:
            own = linear[:, each.slopes]
            aliased[each.slopes] = find_aliased(own, has_constant=each.has_constant)
        return aliased

    aliased = aliased_in(rows.linear)
    incomplete = np.flatnonzero(rows.incomplete)
    if aliased.any() and incomplete.size:
        # The placeholders may be to blame, so add the incomplete rows with other values.
        trial = rows.take(np.resize(incomplete, max(incomplete.size, _TRIAL_ROWS)))
        rng, gaps = np.random.default_rng(0), trial.gaps.copy()
        for coding, known, x in zip(encoder.codings.values(), rows.gaps.T, gaps.T, strict=True):
            if coding.levels:
                others = rng.integers(len(coding.levels), size=x.size).astype(float)
            else:
                others = rng.uniform(np.nanmin(known), np.nanmax(known), x.size)
            np.copyto(x, others, where=np.isnan(x))
        extra = encoder.complete(trial, gaps).linear
        linear = np.concatenate([rows.linear, extra[np.isfinite(extra).all(axis=1)]])
        aliased &= aliased_in(linear)
    return ~aliased


def _learn_factors(
    plan: RightSide, table: DataSource, columns: Columns
) -> tuple[dict[str, Variable], dict[str, Floats]]:
    factors, values = {}, {}
    for key in plan.factors:
        evaluator = plan.evaluators[key]
        name = evaluator.expression.column
        column = None if name is None else columns[name]
        if name and isinstance(column, pd.Categorical) and not table.is_categorical(name):
            check_text_factor(column, name)
        factors[key], values[key] = learn_factor(evaluator, columns)
        is_number = column is not None and not isinstance(column, pd.Categorical)
        if is_number and key in plan.named_effects and is_constant(values[key]):
            raise DataError(
                f"The column {name!r} is constant, so it has no effect to estimate. Leave it out."
            )
    return factors, values


def _require_room_for_levels(
    plan: RightSide, factors: Mapping[str, Variable], values: Mapping[str, Floats]
) -> None:
    for key in dict.fromkeys(key for term in plan.terms for key in term):
        if (levels := len(factors[key].levels)) > 1:
            require_memory(
                float(len(values[key])) * levels,
                f"A column for each of the {levels:,} levels of {factors[key].label}",
                "Make it a random effect, as in (1 | g), which needs no such columns.",
            )


def _learn_numbers(
    plan: RightSide, columns: Columns
) -> tuple[dict[str, Variable], dict[str, Floats]]:
    numbers, values = {}, {}
    for key in plan.offsets:
        numbers[key], values[key] = learn_number(plan.evaluators[key], columns, "an offset")
    for label in plan.inputs:
        role = f"an input of {label}"
        for key in plan.input_keys(label):
            numbers[key], values[key] = learn_number(plan.evaluators[key], columns, role)
    return numbers, values


def _check_linear(linear: Floats, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"Two coefficients would be called {name!r}. Rename a column or level.")
    for name in compress(names, np.atleast_1d(~np.isfinite(linear).all(axis=0))):
        raise DataError(f"The product {name!r} overflows. Rescale its columns.")


def _term_positions(blocks: Sequence[Block], kept: Mask, start: int) -> dict[str, tuple[int, ...]]:
    """Each term's columns once the aliased ones are gone. A term with none left is not listed."""
    owners = (block.term for block in blocks for _ in block.names)
    positions: dict[str, list[int]] = {}
    for position, term in enumerate(compress(owners, kept[start:]), start):
        positions.setdefault(term, []).append(position)
    return {term: tuple(columns) for term, columns in positions.items()}


def _unused_levels(factors: Iterable[Variable]) -> list[str]:
    return [f"{factor.label}[T.{level}]" for factor in factors for level in factor.unused_levels]
